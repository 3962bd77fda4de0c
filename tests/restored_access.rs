//! Access that was taken away must not come back when the store goes backwards.

use reqwest::Method;
use serde_json::{Value, json};

use crate::rig::{
    Api, Database, PASSWORD, Postgres, Ran, SHOP, Server, checkout_agent, fusebox, run, until,
};

const NEW_PASSWORD: &str = "a password that has not leaked";

/// A server, with credentials that an older copy of its store will have in force.
struct Scene {
    server: Server,
    leaked_token: Api,
    kept_token: Api,
    ended_session: Api,
}

impl Scene {
    async fn on(database: Database) -> Self {
        let server = Server::on(database, &[]).await;
        server.admin.apply(SHOP).await.ok();
        for name in ["boss", "leaver", "demoted", "careless"] {
            server.admin.add_user(name, "admin").await;
        }
        Self {
            leaked_token: server.admin.as_token("leaked", "admin").await,
            kept_token: server.admin.as_token("kept", "viewer").await,
            ended_session: server.admin.signed_in("boss").await,
            server,
        }
    }

    async fn withdraw_access(&self) {
        let admin = &self.server.admin;
        admin.post("/tokens/leaked/revoke", json!({})).await.ok();
        admin
            .send(Method::PATCH, "/users/leaver", json!({ "disabled": true }))
            .await
            .ok();
        admin
            .send(Method::PATCH, "/users/demoted", json!({ "role": "viewer" }))
            .await
            .ok();
        admin
            .send(
                Method::PATCH,
                "/users/careless",
                json!({ "password": NEW_PASSWORD }),
            )
            .await
            .ok();
        self.ended_session.post("/sign-out", json!({})).await.ok();
    }

    async fn back_up_and_withdraw_access(&self) {
        assert_eq!(self.server.cli("backup old.gz").await.status, 0);
        self.withdraw_access().await;
    }

    /// From a shell that names no database but in `arguments`.
    async fn restore(&self, arguments: &[&str]) -> Ran {
        let backup = self.server.database.folder.path().join("old.gz");
        let elsewhere = tempfile::tempdir().unwrap();
        run(fusebox()
            .current_dir(elsewhere.path())
            .arg("restore")
            .arg(backup)
            .args(arguments))
        .await
    }

    async fn start_on(&mut self, database: Database) {
        self.server.kill().await;
        self.server.database = database;
        self.server.start_again().await;
    }

    /// Stops the server, and moves its SQLite files into `folder`, but for those whose names end
    /// with `left`.
    async fn move_files(&mut self, folder: &std::path::Path, left: &str) {
        self.server.stop().await;
        for entry in std::fs::read_dir(self.server.database.folder.path()).unwrap() {
            let entry = entry.unwrap();
            let name = entry.file_name().into_string().unwrap();
            if name.starts_with("fusebox.db") && !name.ends_with(left) {
                std::fs::rename(entry.path(), folder.join(name)).unwrap();
            }
        }
    }

    async fn review(&self) -> Value {
        self.server.admin.get("/session").await.body["access_review"].take()
    }

    async fn assert_review_is_asked(&self) {
        let asked = self.review().await.to_string();
        assert!(
            asked.contains("leaver") && asked.contains("leaked"),
            "{asked}"
        );
    }

    async fn assert_access_stays_withdrawn(&self) {
        let stranger = Api::new(&self.server.url);
        let sign_in = async |name: &str, password: &str| {
            stranger
                .post("/sign-in", json!({ "name": name, "password": password }))
                .await
        };
        self.leaked_token
            .try_engage("new-orders", json!({}))
            .await
            .refused(401, "unauthenticated");
        self.ended_session
            .get("/session")
            .await
            .refused(401, "unauthenticated");
        assert_eq!(sign_in("leaver", PASSWORD).await.status, 401);
        assert_eq!(sign_in("demoted", PASSWORD).await.body["role"], "viewer");
        assert_eq!(sign_in("careless", PASSWORD).await.status, 401);
        assert_eq!(sign_in("careless", NEW_PASSWORD).await.status, 200);
        self.kept_token.get("/session").await.ok();
        assert_eq!(self.review().await, Value::Null);
        assert_eq!(
            self.server.admin.audit("action=token.revoke").await[0]
                .source
                .name,
            "Fusebox"
        );
    }
}

#[tokio::test]
async fn a_restore_keeps_the_revocations_of_the_store_that_the_backup_is_from() {
    let mut scene = Scene::on(Database::new().await).await;
    scene.back_up_and_withdraw_access().await;
    let restored = Database::new().await;

    // The two PostgreSQL databases are behind different proxies, so only the shell's variable leads
    // to the old one.
    let ran = if restored.url.starts_with("sqlite") {
        scene.restore(&["--database", &restored.url]).await
    } else {
        scene
            .server
            .cli(&format!("restore old.gz --database {}", restored.url))
            .await
    };

    scene.start_on(restored).await;
    scene.assert_access_stays_withdrawn().await;
    assert!(
        ran.out.contains("token leaked") && !ran.out.contains("access again"),
        "{ran:?}"
    );
}

#[tokio::test]
async fn a_restore_in_the_place_of_a_sqlite_file_that_was_moved_away_keeps_its_revocations() {
    let mut scene = Scene::on(Database::on_sqlite()).await;
    scene.back_up_and_withdraw_access().await;
    scene
        .move_files(tempfile::tempdir().unwrap().path(), ".access")
        .await;

    let ran = scene
        .restore(&["--database", &scene.server.database.url])
        .await;

    assert_eq!(ran.status, 0, "{ran:?}");
    scene.server.start_again().await;
    scene.assert_access_stays_withdrawn().await;
}

#[tokio::test]
async fn a_restore_is_told_where_the_replaced_store_is_and_refuses_a_wrong_one() {
    let mut scene = Scene::on(Database::on_sqlite()).await;
    let unrelated = Server::start().await;
    let moved = Database::on_sqlite();
    scene.back_up_and_withdraw_access().await;
    scene
        .move_files(moved.folder.path(), "nothing is left")
        .await;
    let target = scene.server.database.url.clone();

    for wrong in ["sqlite://missing.db", unrelated.database.url.as_str()] {
        let ran = scene
            .restore(&["--database", &target, "--replaces", wrong])
            .await;
        assert!(
            ran.status == 1 && ran.err.contains("nothing was restored"),
            "{ran:?}"
        );
    }
    let ran = scene
        .restore(&["--database", &target, "--replaces", &moved.url])
        .await;

    assert_eq!(ran.status, 0, "{ran:?}");
    scene.server.start_again().await;
    scene.assert_access_stays_withdrawn().await;
}

#[tokio::test]
async fn with_the_old_store_lost_a_restore_names_who_has_access_and_an_admin_is_asked_to_review_them()
 {
    let mut scene = Scene::on(Database::on_sqlite()).await;
    scene.back_up_and_withdraw_access().await;
    scene
        .move_files(tempfile::tempdir().unwrap().path(), "nothing is left")
        .await;

    let ran = scene
        .restore(&["--database", &scene.server.database.url])
        .await;

    for line in [
        "user boss",
        "user careless",
        "user demoted",
        "user leaver",
        "token kept",
        "token leaked",
    ] {
        assert!(ran.out.contains(line), "{ran:?}");
    }
    scene.server.start_again().await;
    scene
        .ended_session
        .get("/session")
        .await
        .refused(401, "unauthenticated");
    assert_eq!(
        scene.kept_token.get("/session").await.body["access_review"],
        Value::Null
    );
    assert_eq!(scene.server.cli("token revoke leaked").await.status, 0);
    let asked = scene.server.cli("token review").await.out;
    assert!(
        asked.contains("Users: boss, careless, demoted, leaver. Tokens: kept."),
        "{asked}"
    );

    assert_eq!(scene.server.cli("token review --done").await.status, 0);
    assert_eq!(scene.review().await, Value::Null);
    assert_eq!(
        scene.server.admin.audit("action=token.review").await[0].before["tokens"],
        json!(["kept"])
    );
}

#[tokio::test]
async fn an_older_sqlite_file_put_back_by_hand_brings_no_access_back() {
    let mut scene = Scene::on(Database::on_sqlite()).await;
    scene.server.stop().await;
    let copy = scene.server.database.copy().await;
    scene.server.start_again().await;
    scene.withdraw_access().await;
    scene.server.stop().await;

    let file = |database: &Database| database.folder.path().join("fusebox.db");
    std::fs::copy(file(&copy), file(&scene.server.database)).unwrap();
    scene.server.start_again().await;

    scene.assert_access_stays_withdrawn().await;
}

#[tokio::test]
async fn a_store_that_loses_commits_under_a_running_server_brings_no_access_back() {
    let scene = Scene::on(Database::new().await).await;
    let tables =
        "CREATE TABLE old_users AS SELECT * FROM users; CREATE TABLE old_sessions AS SELECT * FROM sessions;
                  CREATE TABLE old_ends AS SELECT generation, (SELECT MAX(id) FROM audit) AS entry FROM meta";
    scene.server.database.execute(tables).await;
    scene.withdraw_access().await;

    let undo = "BEGIN; UPDATE meta SET generation = (SELECT generation FROM old_ends);
                DELETE FROM changes WHERE generation > (SELECT generation FROM old_ends);
                DELETE FROM audit WHERE id > (SELECT entry FROM old_ends);
                UPDATE tokens SET revoked_at = NULL; DELETE FROM sessions; DELETE FROM users;
                INSERT INTO users SELECT * FROM old_users; INSERT INTO sessions SELECT * FROM old_sessions; COMMIT";
    scene.server.database.execute(undo).await;
    // A write begins by making memory equal to the store.
    scene
        .server
        .admin
        .engage("recommendations", json!({}))
        .await;

    scene.assert_access_stays_withdrawn().await;
}

#[tokio::test]
async fn when_only_an_agent_knows_that_the_store_went_backwards_an_admin_is_asked_to_review() {
    let mut scene = Scene::on(Database::new().await).await;
    let token = scene.server.admin.agent_token().await;
    let _agent = checkout_agent(&scene.server.url, &token, "one")
        .start()
        .await
        .unwrap();
    scene.server.stop().await;
    // An earlier accident, on the same day, does not hide this one.
    scene
        .server
        .database
        .execute("INSERT INTO access_checks (at) SELECT MAX(at) FROM audit")
        .await;
    let copy = scene.server.database.copy_as_disk_snapshot().await;
    scene.server.start_again().await;
    scene.withdraw_access().await;
    scene.server.admin.await_current_agents(1).await;
    scene
        .server
        .admin
        .delivered(&scene.server.admin.engage("new-orders", json!({})).await)
        .await;

    scene.start_on(copy).await;

    let asked = until(async || scene.review().await, Value::is_string)
        .await
        .to_string();
    assert!(
        asked.contains("leaver") && asked.contains("leaked"),
        "{asked}"
    );
}

#[tokio::test]
async fn a_later_backup_that_replaces_a_restored_earlier_one_keeps_its_passwords() {
    let mut scene = Scene::on(Database::on_sqlite()).await;
    scene.back_up_and_withdraw_access().await;
    assert_eq!(scene.server.cli("backup later.gz").await.status, 0);
    scene
        .move_files(tempfile::tempdir().unwrap().path(), "nothing is left")
        .await;
    assert_eq!(
        scene
            .restore(&["--database", &scene.server.database.url])
            .await
            .status,
        0
    );
    scene.server.start_again().await;
    scene
        .server
        .admin
        .as_token("made-after-the-first-restore", "viewer")
        .await;
    scene
        .move_files(tempfile::tempdir().unwrap().path(), ".access")
        .await;

    assert_eq!(scene.server.cli("restore later.gz").await.status, 0);

    scene.server.start_again().await;
    let stranger = Api::new(&scene.server.url);
    for (password, status) in [(PASSWORD, 401), (NEW_PASSWORD, 200)] {
        let answer = stranger
            .post(
                "/sign-in",
                json!({ "name": "careless", "password": password }),
            )
            .await;
        assert_eq!(answer.status, status);
    }
}

#[tokio::test]
async fn a_copy_in_another_place_is_noticed_with_no_agent_and_only_once() {
    let mut scene = Scene::on(Database::new().await).await;
    scene.server.stop().await;
    let copy = scene.server.database.copy().await;
    scene.server.start_again().await;
    assert_eq!(scene.review().await, Value::Null);
    scene.withdraw_access().await;

    scene.start_on(copy).await;

    scene.assert_review_is_asked().await;
    assert_eq!(scene.server.cli("token review --done").await.status, 0);
    scene.server.stop().await;
    scene.server.start_again().await;
    assert_eq!(scene.review().await, Value::Null);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_dump_that_is_loaded_over_postgresql_is_noticed_with_no_agent() {
    let postgres = Postgres::start().await;
    let mut scene = Scene::on(postgres.database().await).await;
    let url = scene.server.database.url.clone();
    postgres
        .run(&format!(
            "pg_dump --format custom --file old.dump --dbname {url}"
        ))
        .await;
    scene.withdraw_access().await;
    scene.server.stop().await;

    postgres
        .run(&format!("pg_restore --clean --dbname {url} old.dump"))
        .await;
    scene.server.start_again().await;

    scene.assert_review_is_asked().await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_recovery_to_an_earlier_time_is_noticed_unless_a_running_server_has_made_up_for_it() {
    for is_running in [false, true] {
        let mut postgres = Postgres::start().await;
        let mut scene = Scene::on(postgres.database().await).await;
        postgres
            .run(&format!(
                "pg_basebackup --pgdata old --checkpoint fast --no-sync -d {}",
                postgres.url
            ))
            .await;
        scene.withdraw_access().await;
        if !is_running {
            scene.server.stop().await;
        }
        let identity =
            async |database: &Database| database.text("SELECT identity FROM store_identity").await;
        let before = identity(&scene.server.database).await;

        postgres.stop().await;
        for line in ["mv data new", "mv old data", "touch data/standby.signal"] {
            postgres.run(line).await;
        }
        postgres.start_again().await;
        postgres.run("pg_ctl promote --pgdata data --wait").await;

        if is_running {
            until(
                async || identity(&scene.server.database).await,
                |now| *now != before,
            )
            .await;
            scene.server.stop().await;
            scene.server.start_again().await;
            scene.assert_access_stays_withdrawn().await;
        } else {
            scene.server.start_again().await;
            scene.assert_review_is_asked().await;
        }
    }
}

#[tokio::test]
async fn a_sqlite_file_that_is_written_over_after_a_crash_brings_no_access_back() {
    let mut scene = Scene::on(Database::on_sqlite()).await;
    scene.server.stop().await;
    let copy = scene.server.database.copy().await;
    scene.server.start_again().await;
    scene.withdraw_access().await;
    scene.server.stop().await;
    scene.server.start_again().await;
    scene.server.admin.engage("new-orders", json!({})).await;
    scene.server.kill().await;

    let file = |database: &Database| database.folder.path().join("fusebox.db");
    std::fs::copy(file(&copy), file(&scene.server.database)).unwrap();
    scene.server.start_again().await;

    scene.assert_access_stays_withdrawn().await;
}
