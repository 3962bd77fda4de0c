//! Backups, restores, and what earlier releases have stored.

use std::os::unix::fs::PermissionsExt;

use fusebox_shared::api::{ActiveOverride, Handoff};
use serde_json::{Value, json};

use crate::rig::{Api, CHECKOUT, Database, Postgres, Server, until};

const BACKUP: &[u8] = include_bytes!("formats/backup-1.gz");

/// What the samples in `formats/` hold, through the API.
async fn contents(server: &Server) -> Vec<Value> {
    let mut stored = Vec::new();
    for path in ["/snapshot", "/versions", "/versions/1", "/versions/2", "/receipts/1"] {
        stored.push(server.admin.get(&format!("{CHECKOUT}{path}")).await.read());
    }
    for path in [
        "/audit?until=2026-12-28T00:00:00Z&source=admin-token",
        "/tokens",
        "/users",
        "/envs",
        "/envs/production/alert-rules",
        "/envs/production/handoffs/1",
    ] {
        stored.push(server.admin.get(path).await.read());
    }
    stored
}

async fn has_the_sample(server: &Server) {
    let oncall = Api::new(&server.url).signed_in("oncall").await;
    let held = oncall.list::<ActiveOverride>("/envs/production/overrides").await;
    assert_eq!(
        Vec::from_iter(held.iter().map(|it| (it.held.target.as_str(), &*it.held.reason))),
        [("new-orders", "Zoë’s \"double\" orders"), ("recommendations", "Slow")]
    );
    let service = oncall.checkout().await;
    assert_eq!((service.summary.policy_version, service.summary.rollout.unwrap().version), (Some(1), 2));
    assert!(service.switches.iter().any(|it| it.last_use.is_some() && it.stepping.is_some()));
    assert_eq!(
        oncall.get("/envs/production/handoffs/1").await.read::<Handoff>().notes[0].text,
        "Mind the model"
    );
    assert_eq!(
        oncall.get("/envs/production/services/pricing").await.body["conflict"]["differences"][0]["agents"],
        "FORCED OPEN"
    );
    assert_eq!(oncall.list::<Value>("/envs/production/alert-rules").await.len(), 1);
    server.admin.engage("new-orders", json!({})).await;
}

async fn restored(from: &Server, file: &str, database: Database) -> Server {
    let ran = from.cli(&format!("restore {file} --database {}", database.url)).await;
    assert_eq!(ran.status, 0, "{ran:?}");
    Server::on(database, &[]).await
}

#[tokio::test]
async fn the_first_releases_database_and_backup_open_whole() {
    let database = Database::on_sqlite();
    let mut packed = flate2::read::GzDecoder::new(&include_bytes!("formats/database-5.sqlite.gz")[..]);
    std::io::copy(
        &mut packed,
        &mut std::fs::File::create(database.folder.path().join("fusebox.db")).unwrap(),
    )
    .unwrap();
    let server = Server::on(database, &[]).await;
    has_the_sample(&server).await;

    server.save("sample.gz", BACKUP);
    has_the_sample(&restored(&server, "sample.gz", Database::new().await).await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_backup_of_a_running_server_goes_from_sqlite_to_postgresql_and_back_with_its_history() {
    let (postgres, shell) = (Postgres::start().await, Server::start().await);
    shell.save("sample.gz", BACKUP);
    let mut server = restored(&shell, "sample.gz", Database::on_sqlite()).await;
    let instance = server.under_load(1).await;
    let blocks = async |server: &Server| {
        server.database.history_numbers("SELECT start_at FROM history_blocks WHERE width > $1", 0).await.len()
    };
    until(async || server.admin.checkout().await.summary.health.requests, Option::is_some).await;
    until(async || blocks(&server).await, |blocks| *blocks > 0).await;
    instance[0].agent.sign_off().await;
    let before = contents(&server).await;

    for database in [postgres.database().await, Database::on_sqlite()] {
        assert!(server.cli("backup copy.gz --history").await.out.contains("with history"));
        server = restored(&server, "copy.gz", database).await;

        assert_eq!(contents(&server).await, before);
        assert!(blocks(&server).await > 0);
    }
}

#[tokio::test]
async fn nothing_is_overwritten_and_a_bad_file_restores_nothing() {
    let (server, fresh) = (Server::with_shop().await, Database::new().await);
    let refusal = async |command: &str| {
        let ran = server.cli(command).await;
        assert_eq!(ran.status, 1, "{ran:?}");
        ran.err
    };
    let restore = |file| format!("restore {file} --database {}", fresh.url);
    for _ in 0..2 {
        assert!(server.cli("backup good.gz").await.out.contains("without history"));
    }
    let path = server.database.folder.path().join("good.gz");
    let (good, mode) = (std::fs::read(&path).unwrap(), path.metadata().unwrap().permissions().mode());
    assert_eq!(mode & 0o077, 0);
    server.save("notes.txt", "mine");
    server.save("short.gz", &good[..good.len() - 4]);

    assert!(refusal("backup notes.txt").await.contains("would be overwritten"));
    assert!(refusal("backup x.gz --database sqlite://missing.db").await.contains("there is no database"));
    assert!(refusal(&restore("notes.txt")).await.contains("is not a file that fusebox backup made"));
    assert!(refusal(&restore("short.gz")).await.contains("damaged or cut short"));
    let in_use = refusal("restore good.gz").await;
    assert!(in_use.contains("a server is running") || in_use.contains("it is not empty"), "{in_use}");

    assert_eq!(server.cli(&restore("good.gz")).await.status, 0);
    assert!(refusal(&restore("good.gz")).await.contains("it is not empty"));
}

#[tokio::test]
async fn what_a_newer_release_made_is_refused() {
    let mut server = Server::start().await;
    server.stop().await;
    server.database.execute("UPDATE _sqlx_migrations SET version = 9999 WHERE version = 1").await;
    for (name, lines) in [
        ("format", r#"{"fusebox_backup":{"format":2,"made_at":"2030-01-01T00:00:00Z"}}"#),
        (
            "tables",
            concat!(
                r#"{"fusebox_backup":{"format":1,"made_at":"2030-01-01T00:00:00Z"}}"#,
                "\n",
                r#"{"part":{"name":"main","version":9999}}"#
            ),
        ),
    ] {
        let mut packed = Vec::new();
        std::io::copy(&mut flate2::read::GzEncoder::new(lines.as_bytes(), Default::default()), &mut packed)
            .unwrap();
        server.save(name, packed);
    }

    for command in
        ["serve --listen 127.0.0.1:0", "backup x.gz", "reset-admin ana", "restore format", "restore tables"]
    {
        let ran = server.cli(command).await;
        assert!(ran.status == 1 && ran.err.contains("a newer release of Fusebox"), "{command}: {ran:?}");
    }
}

#[tokio::test]
async fn a_second_server_on_one_sqlite_file_is_refused() {
    let server = Server::on(Database::on_sqlite(), &[]).await;
    let second = server.cli("serve --listen 127.0.0.1:0").await;
    assert!(second.status == 1 && second.err.contains("Several servers need PostgreSQL"), "{second:?}");
}
