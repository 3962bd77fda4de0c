//! Backups, restores, and what earlier releases have stored.

use std::{
    io::Read,
    os::unix::fs::{MetadataExt, PermissionsExt},
};

use fusebox_api::{ActiveOverride, Handoff};
use serde_json::{Value, json};
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor};

use crate::rig::{Api, CHECKOUT, Database, Postgres, Server, fusebox, run, until};

const BACKUP: &[u8] = include_bytes!("formats/backup-1.gz");

/// What the samples in `formats/` hold, through the API.
async fn contents(server: &Server) -> Vec<Value> {
    let mut stored = Vec::new();
    for path in [
        "/snapshot",
        "/versions",
        "/versions/1",
        "/versions/2",
        "/receipts/1",
    ] {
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
    let engaged = oncall
        .list::<ActiveOverride>("/envs/production/overrides")
        .await;
    assert_eq!(
        Vec::from_iter(
            engaged
                .iter()
                .map(|active| (active.engaged.target.as_str(), &*active.engaged.reason))
        ),
        [
            ("new-orders", "Zoë’s \"double\" orders"),
            ("recommendations", "Slow")
        ]
    );
    let service = oncall.checkout().await;
    assert_eq!(
        (
            service.summary.policy_version,
            service.summary.rollout.unwrap().version
        ),
        (Some(1), 2)
    );
    assert!(
        service
            .switches
            .iter()
            .any(|switch| switch.last_use.is_some() && switch.stepping.is_some())
    );
    assert_eq!(
        oncall
            .get("/envs/production/handoffs/1")
            .await
            .read::<Handoff>()
            .notes[0]
            .text,
        "Mind the model"
    );
    assert_eq!(
        oncall.get("/envs/production/services/pricing").await.body["conflict"]["differences"][0]["agents"],
        "FORCED OPEN"
    );
    assert_eq!(
        oncall
            .list::<Value>("/envs/production/alert-rules")
            .await
            .len(),
        1
    );
    server.admin.engage("new-orders", json!({})).await;
}

async fn restored(from: &Server, file: &str, database: Database) -> Server {
    let ran = from
        .cli(&format!("restore {file} --database {}", database.url))
        .await;
    assert_eq!(ran.status, 0, "{ran:?}");
    Server::on(database, &[]).await
}

#[tokio::test]
async fn the_first_releases_database_and_backup_open_whole() {
    let database = Database::on_sqlite();
    let mut packed =
        flate2::read::GzDecoder::new(&include_bytes!("formats/database-5.sqlite.gz")[..]);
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
        server
            .database
            .history_numbers("SELECT start_at FROM history_blocks WHERE width > $1", 0)
            .await
            .len()
    };
    until(
        async || server.admin.checkout().await.summary.health.requests,
        Option::is_some,
    )
    .await;
    until(async || blocks(&server).await, |blocks| *blocks > 0).await;
    instance[0].agent.sign_off().await;
    let before = contents(&server).await;

    for database in [postgres.database().await, Database::on_sqlite()] {
        assert!(
            server
                .cli("backup copy.gz --history")
                .await
                .out
                .contains("with history")
        );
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
        assert!(
            server
                .cli("backup good.gz")
                .await
                .out
                .contains("without history")
        );
    }
    let path = server.database.folder.path().join("good.gz");
    let (good, mode) = (
        std::fs::read(&path).unwrap(),
        path.metadata().unwrap().permissions().mode(),
    );
    assert_eq!(mode & 0o077, 0);
    server.save("notes.txt", "mine");
    server.save("short.gz", &good[..good.len() - 4]);

    assert!(
        refusal("backup notes.txt")
            .await
            .contains("would be overwritten")
    );
    assert!(
        refusal("backup x.gz --database sqlite://missing.db")
            .await
            .contains("there is no database")
    );
    assert!(
        refusal(&restore("notes.txt"))
            .await
            .contains("is not a file that fusebox backup made")
    );
    assert!(
        refusal(&restore("short.gz"))
            .await
            .contains("damaged or cut short")
    );
    let in_use = refusal("restore good.gz").await;
    assert!(
        in_use.contains("a server is running") || in_use.contains("it is not empty"),
        "{in_use}"
    );

    assert_eq!(server.cli(&restore("good.gz")).await.status, 0);
    assert!(
        refusal(&restore("good.gz"))
            .await
            .contains("it is not empty")
    );
}

#[tokio::test]
async fn what_a_newer_release_made_is_refused() {
    let mut server = Server::start().await;
    server.stop().await;
    server
        .database
        .execute("UPDATE _sqlx_migrations SET version = 9999 WHERE version = 1")
        .await;
    for (name, lines) in [
        (
            "format",
            r#"{"fusebox_backup":{"format":2,"made_at":"2030-01-01T00:00:00Z"}}"#,
        ),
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
        std::io::copy(
            &mut flate2::read::GzEncoder::new(lines.as_bytes(), Default::default()),
            &mut packed,
        )
        .unwrap();
        server.save(name, packed);
    }

    for command in [
        "serve --listen 127.0.0.1:0",
        "backup x.gz",
        "reset-admin ana",
        "restore format",
        "restore tables",
    ] {
        let ran = server.cli(command).await;
        assert!(
            ran.status == 1 && ran.err.contains("a newer release of Fusebox"),
            "{command}: {ran:?}"
        );
    }
}

#[tokio::test]
async fn a_second_server_on_one_sqlite_file_is_refused() {
    let server = Server::on(Database::on_sqlite(), &[]).await;
    let second = server.cli("serve --listen 127.0.0.1:0").await;
    assert!(
        second.status == 1 && second.err.contains("Several servers need PostgreSQL"),
        "{second:?}"
    );
}

/// The sample, with one row of history.
fn sample_with_history() -> Vec<u8> {
    let mut text = String::new();
    flate2::read::GzDecoder::new(BACKUP)
        .read_to_string(&mut text)
        .unwrap();
    let (body, end) = text.trim_end().rsplit_once('\n').unwrap();
    let rows = serde_json::from_str::<Value>(end).unwrap()["end"]["rows"]
        .as_u64()
        .unwrap();
    // The sample ends with its table of breaker intervals, which is empty.
    let span = json!({
        "environment": "production", "service": "checkout", "dependency": "pricing", "instance": "one",
        "from_at": 1, "until_at": 2, "state": "open",
    });
    let text = format!(
        "{body}\n{}\n{}\n",
        json!({ "row": span }),
        json!({ "end": { "rows": rows + 1 } })
    );
    let mut packed = Vec::new();
    flate2::read::GzEncoder::new(text.as_bytes(), Default::default())
        .read_to_end(&mut packed)
        .unwrap();
    packed
}

#[tokio::test]
async fn a_restore_that_fails_at_either_of_its_commits_can_be_run_again() {
    let shell = Server::start().await;
    let whole = sample_with_history();
    shell.save("short.gz", &whole[..whole.len() - 4]);
    shell.save("whole.gz", whole);
    sqlx::any::install_default_drivers();
    for (table, sqlite_ending) in [("history_spans", ".history"), ("services", "")] {
        let database = Database::new().await;
        let restore = async |file: &str| {
            shell
                .cli(&format!("restore {file} --database {}", database.url))
                .await
        };
        // This leaves the tables, empty. A deferred constraint then fails the commit that fills one
        // of them.
        assert_eq!(restore("short.gz").await.status, 1);
        let (url, break_commit, mend) = if database.url.starts_with("sqlite") {
            let trigger = format!(
                "CREATE TABLE child (name TEXT REFERENCES parent (name) DEFERRABLE INITIALLY DEFERRED);
                 CREATE TRIGGER fail AFTER INSERT ON {table} BEGIN INSERT INTO child VALUES ('orphan'); END"
            );
            (
                format!("{}{sqlite_ending}", database.url),
                trigger,
                "DROP TRIGGER fail",
            )
        } else {
            let constraint = format!(
                "ALTER TABLE {table} ADD FOREIGN KEY (environment) REFERENCES parent DEFERRABLE INITIALLY DEFERRED"
            );
            (
                database.url.clone(),
                constraint,
                "DROP TABLE parent CASCADE",
            )
        };
        let mut db = AnyConnection::connect(&url).await.unwrap();
        db.execute("CREATE TABLE parent (name TEXT PRIMARY KEY)")
            .await
            .unwrap();
        db.execute(AssertSqlSafe(break_commit)).await.unwrap();
        let failed = restore("whole.gz").await;
        assert!(
            failed.status == 1 && failed.err.to_lowercase().contains("foreign key"),
            "{failed:?}"
        );
        db.execute(mend).await.unwrap();

        let again = restore("whole.gz").await;

        assert!(
            again.status == 0 && again.out.contains("with history"),
            "{table}: {again:?}"
        );
        assert_eq!(
            database
                .history_numbers("SELECT until_at FROM history_spans WHERE from_at = $1", 1)
                .await,
            [2]
        );
    }
}

#[tokio::test]
async fn a_restores_files_are_private_and_belong_to_the_owner_of_their_folder() {
    let shell = Server::start().await;
    shell.save("whole.gz", sample_with_history());
    let database = Database::on_sqlite();
    let folder = database.folder.path();
    // Only root can give the folder to the server's user. For anyone else, it stays their own.
    if folder.metadata().unwrap().uid() == 0 {
        std::os::unix::fs::chown(folder, Some(61_234), Some(61_234)).unwrap();
    }

    assert_eq!(
        shell
            .cli(&format!("restore whole.gz --database {}", database.url))
            .await
            .status,
        0
    );

    for name in ["fusebox.db", "fusebox.db.history", "fusebox.db.lock"] {
        let file = folder.join(name).metadata().unwrap();
        assert_eq!(
            (file.mode() & 0o077, file.uid()),
            (0, folder.metadata().unwrap().uid()),
            "{name}"
        );
    }
}

#[tokio::test]
async fn a_backup_to_standard_output_makes_the_file_that_it_lands_in_private() {
    let server = Server::start().await;
    let path = server.save("out.gz", "");
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o644)).unwrap();
    let output = std::fs::File::create(&path).unwrap();

    let status = fusebox()
        .args(["backup", "-", "--database", &server.database.url])
        .stdout(output)
        .status()
        .await;

    assert!(status.unwrap().success());
    assert_eq!(path.metadata().unwrap().mode() & 0o077, 0);
    let fresh = Database::new().await;
    assert_eq!(
        run(fusebox()
            .arg("restore")
            .arg(&path)
            .args(["--database", &fresh.url]))
        .await
        .status,
        0
    );
}
