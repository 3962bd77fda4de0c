//! A store that has gone backwards.

use fusebox_agent::Agent;
use fusebox_api::{AtExpiry, Conflict, Receipt, ReceiptState, ServiceState};
use serde_json::json;
use tempfile::TempDir;

use crate::rig::{Api, CHECKOUT, Database, Postgres, SHOP, Server, checkout_agent, until};

/// An agent of a store that has `recommendations` engaged, as the copy that is about to be made
/// will.
pub struct Scene {
    pub server: Server,
    pub agent: Agent,
    token: String,
    folder: TempDir,
}

impl Scene {
    pub async fn on(database: Database) -> Self {
        let server = Server::on(database, &[]).await;
        server.admin.apply(SHOP).await.ok();
        let (token, folder) = (server.admin.agent_token().await, TempDir::new().unwrap());
        let agent = checkout_agent(&server.url, &token, "one")
            .state_dir(folder.path())
            .start()
            .await
            .unwrap();
        server.admin.await_current_agents(1).await;
        server.admin.engage("recommendations", json!({})).await;
        Self {
            server,
            agent,
            token,
            folder,
        }
    }

    /// What the copy will not know: the brownout is released, the policy changes, and a kill switch
    /// is thrown.
    async fn move_on(&self) {
        let admin = &self.server.admin;
        admin.release("recommendations").await;
        admin
            .apply(&SHOP.replace("team-payments", "team-checkout"))
            .await
            .ok();
        admin
            .delivered(&admin.engage("new-orders", json!({})).await)
            .await;
    }

    async fn start_on(&mut self, database: Database) {
        self.server.kill().await;
        self.server.database = database;
        self.server.start_again().await;
    }

    async fn back_up(&self) {
        assert_eq!(self.server.cli("backup old.gz").await.status, 0);
    }

    /// A new database, with what the last backup holds.
    async fn restored(&self) -> Database {
        let restored = Database::new().await;
        let ran = self
            .server
            .cli(&format!("restore old.gz --database {}", restored.url))
            .await;
        assert_eq!(ran.status, 0, "{ran:?}");
        restored
    }

    /// Goes back to a backup that predates the kill switch.
    pub async fn restore_a_backup(&mut self) {
        self.back_up().await;
        self.move_on().await;
        let restored = self.restored().await;
        self.start_on(restored).await;
    }

    /// Throws a kill switch on `older` while the agent is away, and restarts twice. The agent has
    /// released the brownout that `older` still has. It must then obey the one and not the other.
    async fn assert_kill_switch_outlasts_restarts_on(&mut self, older: Database) {
        let mut unseen = Server::on(older, &[]).await;
        let flip = unseen.admin.engage("new-orders", json!({})).await;
        unseen.stop().await;
        unseen.start_again().await;
        unseen.stop().await;

        self.start_on(unseen.database).await;

        until(async || self.allows(), |allows| *allows == [false, true]).await;
        until(
            async || self.server.admin.receipt(&flip).await.stragglers,
            Vec::is_empty,
        )
        .await;

        // Another agent, which reports nothing new, gets the same from a server that starts later.
        let later = if self.server.database.url.starts_with("postgres") {
            Some(self.server.replica().await)
        } else {
            self.server.stop().await;
            self.server.start_again().await;
            None
        };
        let url = &later.as_ref().unwrap_or(&self.server).url;
        let bootstrap = self.folder.path().join("bootstrap.json");
        let second = checkout_agent(url, &self.token, "two")
            .bootstrap_file(bootstrap)
            .start()
            .await
            .unwrap();
        until(
            async || second.switch("new-orders").allows(),
            |allows| !allows,
        )
        .await;
        assert!(second.switch("recommendations").allows());
    }

    /// Releases the brownout, and keeps that revision as a bootstrap file.
    async fn release_the_brownout(&self) {
        self.server
            .admin
            .delivered(&self.server.admin.release("recommendations").await)
            .await;
        // A higher number than the older store will reach, so that only times can tell what is old.
        for _ in 0..3 {
            self.server.admin.engage("new-orders", json!({})).await;
            self.server
                .admin
                .delivered(&self.server.admin.release("new-orders").await)
                .await;
        }
        let snapshot = self.server.cli("snapshot checkout").await.out;
        std::fs::write(self.folder.path().join("bootstrap.json"), snapshot).unwrap();
    }

    /// Whether orders and recommendations run.
    pub fn allows(&self) -> [bool; 2] {
        ["new-orders", "recommendations"].map(|switch| self.agent.switch(switch).allows())
    }

    /// Also checks that the agent has neither released the kill switch nor taken up the old
    /// brownout.
    async fn conflict(&self) -> Conflict {
        let look = async || {
            assert_eq!(self.allows(), [false, true]);
            serde_json::from_value::<Conflict>(
                self.server.admin.get(CHECKOUT).await.body["conflict"].take(),
            )
            .ok()
        };
        until(look, |found| {
            found.as_ref().is_some_and(|conflict| conflict.agents == 1)
        })
        .await
        .unwrap()
    }

    async fn adopt(&self) {
        let ran = self.server.cli("conflict adopt checkout --wait").await;
        assert!(
            ran.status == 0 && ran.out.contains("Applied on 1 of 1"),
            "{ran:?}"
        );
        let service = self.server.admin.checkout().await;
        assert_eq!(
            (self.allows(), service.summary.state),
            ([false, true], ServiceState::Killed)
        );
        assert_eq!(
            (
                service.summary.owner.as_deref(),
                service.overrides().count()
            ),
            (Some("team-checkout"), 1)
        );
        self.server
            .admin
            .delivered(&self.server.admin.release("new-orders").await)
            .await;
        assert_eq!(self.allows(), [true, true]);
    }
}

#[tokio::test]
async fn a_restored_backup_releases_nothing_brings_nothing_back_and_can_adopt_what_the_agent_holds()
{
    let mut scene = Scene::on(Database::new().await).await;

    scene.restore_a_backup().await;

    let differences = Vec::from_iter(
        scene
            .conflict()
            .await
            .differences
            .into_iter()
            .map(|difference| [difference.what, difference.agents, difference.store]),
    );
    let expected = [
        ["new-orders", "KILLED", "NORMAL"],
        ["recommendations", "NORMAL", "DEGRADED 100%"],
        ["policy", "version 2", "version 1"],
        ["owner", "team-checkout", "team-payments"],
    ];
    assert_eq!(differences, expected);
    let status = scene.server.cli("status").await.out;
    assert!(
        status.contains("ON THE AGENTS") && status.contains("fusebox conflict adopt checkout"),
        "{status}"
    );
    scene.adopt().await;
}

#[tokio::test]
async fn so_does_a_copy_put_back_by_hand_even_once_its_revisions_outnumber_the_agents() {
    let mut scene = Scene::on(Database::new().await).await;
    scene.server.stop().await;
    let copy = scene.server.database.copy().await;
    scene.server.start_again().await;
    scene.move_on().await;
    let mut elsewhere = Server::on(copy, &[]).await;
    for _ in 0..5 {
        elsewhere.admin.engage("new-orders", json!({})).await;
        elsewhere.admin.release("new-orders").await;
    }
    elsewhere.stop().await;

    scene.start_on(elsewhere.database).await;

    assert_eq!(scene.conflict().await.revision.number, 5);
    scene.adopt().await;
}

#[tokio::test]
async fn so_does_an_empty_database_once_the_token_is_registered_again() {
    let mut scene = Scene::on(Database::new().await).await;
    scene.move_on().await;

    scene.start_on(Database::new().await).await;

    scene
        .server
        .save("token", format!("\u{feff}{}\r\n", scene.token));
    let register = async || {
        scene
            .server
            .cli("token create --role agent --service checkout --again token")
            .await
    };
    assert_eq!(register().await.out.trim(), scene.token);
    assert!(register().await.err.contains("The store has this token"));
    scene
        .server
        .admin
        .post(
            "/tokens",
            json!({ "role": "admin", "secret": "fusebox_weak" }),
        )
        .await
        .refused(422, "invalid_field");
    scene.conflict().await;
    scene.adopt().await;
    let text = scene.server.cli("policy show checkout").await.out;
    scene.server.save("adopted.yaml", text);
    assert!(
        scene
            .server
            .cli("apply adopted.yaml --reason test --json")
            .await
            .out
            .contains("\"created\": false")
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn so_does_a_postgresql_that_goes_back_under_a_running_server() {
    let mut postgres = Postgres::start().await;
    let scene = Scene::on(postgres.database().await).await;
    postgres.stop().await;
    postgres.run("cp -a data old").await;
    postgres.start_again().await;
    until(
        async || {
            scene
                .server
                .admin
                .try_engage("recommendations", json!({}))
                .await
                .status
        },
        |status| *status == 200,
    )
    .await;
    scene.server.admin.apply("service: newcomer").await.ok();
    scene.move_on().await;

    postgres.stop().await;
    postgres.run("mv data new").await;
    postgres.run("mv old data").await;
    postgres.start_again().await;

    scene.conflict().await;
    scene
        .server
        .admin
        .get("/envs/production/services/newcomer")
        .await
        .refused(404, "unknown_service");
    scene.adopt().await;
}

#[tokio::test]
async fn in_a_conflict_a_new_override_works_and_outlasts_restarts_and_a_release_says_that_it_did_not()
 {
    let mut scene = Scene::on(Database::new().await).await;
    scene.restore_a_backup().await;
    scene.conflict().await;

    let other = scene.server.admin.as_token("other", "operator").await;
    scene
        .server
        .admin
        .delivered(&other.engage("recommendations", json!({})).await)
        .await;
    scene.agent.sign_off().await;
    scene.server.kill().await;
    scene.server.start_again().await;
    scene.agent = checkout_agent(&scene.server.url, &scene.token, "one")
        .state_dir(scene.folder.path())
        .start()
        .await
        .unwrap();
    let admin = &scene.server.admin;
    until(
        async || admin.checkout().await.summary.agents,
        |agents| (agents.rejecting, agents.total) == (1, 1),
    )
    .await;
    assert_eq!(scene.allows(), [false, false]);

    admin.engage("new-orders", json!({})).await;
    let release = admin.release("new-orders").await;
    let receipt = until(
        async || admin.receipt(&release).await,
        |receipt| receipt.state == ReceiptState::Incomplete,
    )
    .await;
    assert!(
        receipt.stragglers[0]
            .explanation()
            .contains("it keeps new-orders engaged"),
        "{receipt:?}"
    );

    admin
        .post(
            &format!("{CHECKOUT}/conflict/adopt"),
            json!({ "seen": "another" }),
        )
        .await
        .refused(409, "stale_version");
    admin
        .post(&format!("{CHECKOUT}/conflict/adopt"), json!({}))
        .await
        .read::<Receipt>();
    admin.await_current_agents(1).await;
    assert_eq!(
        (
            scene.allows(),
            admin.switch("recommendations").await.overrides[0]
                .held
                .source
                .name
                .as_str()
        ),
        ([false, false], "other")
    );
}

#[tokio::test]
async fn discarding_gives_the_agent_what_the_store_holds() {
    let mut scene = Scene::on(Database::new().await).await;
    scene.restore_a_backup().await;
    scene.conflict().await;

    assert_eq!(
        scene
            .server
            .cli("conflict discard checkout --wait")
            .await
            .status,
        0
    );

    assert_eq!(scene.allows(), [true, false]);
    assert!(
        scene
            .server
            .cli("conflict discard checkout")
            .await
            .err
            .contains("has no conflict")
    );
}

#[tokio::test]
async fn where_nothing_differs_nobody_is_asked() {
    let mut scene = Scene::on(Database::new().await).await;
    scene.server.admin.release("recommendations").await;
    scene.server.cli("backup old.gz").await;
    scene.server.admin.engage("new-orders", json!({})).await;
    scene
        .server
        .admin
        .delivered(&scene.server.admin.release("new-orders").await)
        .await;
    let restored = Database::new().await;
    scene
        .server
        .cli(&format!("restore old.gz --database {}", restored.url))
        .await;

    scene.start_on(restored).await;

    scene.server.admin.await_current_agents(1).await;
    assert_eq!(
        scene.server.admin.checkout().await.summary.revision.number,
        6
    );
}

#[tokio::test]
async fn going_backwards_a_second_time_does_not_release_what_was_engaged_during_the_conflict() {
    let mut scene = Scene::on(Database::new().await).await;
    scene.restore_a_backup().await;
    scene.conflict().await;
    assert!(
        scene
            .server
            .cli("snapshot checkout")
            .await
            .err
            .contains("Settle that first")
    );
    scene
        .server
        .admin
        .delivered(
            &scene
                .server
                .admin
                .engage("recommendations", json!({}))
                .await,
        )
        .await;
    let empty = Server::start().await;
    let token = json!({ "role": "agent", "environment": "production", "secret": scene.token });
    empty.admin.token(token).await;

    scene.server.front.lead_to(&empty.url);

    let held = until(
        async || empty.admin.get(CHECKOUT).await.body["conflict"]["differences"][1].clone(),
        |value| !value.is_null(),
    )
    .await;
    assert_eq!(
        (held["agents"].as_str(), scene.allows()),
        (Some("DEGRADED 100%"), [false, false])
    );
}

#[tokio::test]
async fn a_kill_switch_thrown_after_a_restore_outlasts_restarts_that_come_before_any_agent() {
    let mut scene = Scene::on(Database::new().await).await;
    scene.back_up().await;
    scene.release_the_brownout().await;

    let restored = scene.restored().await;

    scene
        .assert_kill_switch_outlasts_restarts_on(restored)
        .await;
}

#[tokio::test]
async fn a_kill_switch_outlasts_a_restart_even_if_the_old_server_has_made_later_revisions_meanwhile()
 {
    let mut scene = Scene::on(Database::new().await).await;
    scene.back_up().await;
    let mut unseen = Server::on(scene.restored().await, &[]).await;
    unseen.admin.engage("new-orders", json!({})).await;
    unseen.stop().await;
    scene.release_the_brownout().await;

    scene.start_on(unseen.database).await;

    until(async || scene.allows(), |allows| *allows == [false, true]).await;
}

#[tokio::test]
async fn a_restore_that_agents_have_followed_since_does_not_hide_a_later_one_that_nothing_noticed()
{
    let mut scene = Scene::on(Database::new().await).await;
    scene.server.admin.release("recommendations").await;
    scene.back_up().await;
    let restored = scene.restored().await;
    scene.start_on(restored).await;
    scene.server.admin.await_current_agents(1).await;
    scene
        .server
        .admin
        .delivered(
            &scene
                .server
                .admin
                .engage("recommendations", json!({}))
                .await,
        )
        .await;
    scene.server.stop().await;
    let copy = scene.server.database.copy_as_disk_snapshot().await;
    scene.server.start_again().await;

    scene.release_the_brownout().await;

    scene.assert_kill_switch_outlasts_restarts_on(copy).await;
}

#[tokio::test]
async fn a_kill_switch_outlasts_restarts_on_a_copy_that_nothing_tells_from_the_store_itself() {
    let mut scene = Scene::on(Database::new().await).await;
    scene.server.stop().await;
    let copy = scene.server.database.copy_as_disk_snapshot().await;
    scene.server.start_again().await;

    scene.release_the_brownout().await;

    scene.assert_kill_switch_outlasts_restarts_on(copy).await;
}

#[tokio::test]
async fn an_agent_from_a_history_that_was_lost_long_ago_brings_back_nothing_that_a_later_backup_holds()
 {
    let mut scene = Scene::on(Database::new().await).await;
    scene.back_up().await;
    scene.release_the_brownout().await;
    let mut unseen = Server::on(scene.restored().await, &[]).await;
    unseen.admin.engage("new-orders", json!({})).await;
    assert_eq!(unseen.cli("backup later.gz").await.status, 0);
    unseen.admin.release("new-orders").await;
    let restored = Database::new().await;
    assert_eq!(
        unseen
            .cli(&format!("restore later.gz --database {}", restored.url))
            .await
            .status,
        0
    );
    unseen.kill().await;

    scene.start_on(restored).await;

    let admin = &scene.server.admin;
    until(async || admin.checkout().await.conflict, Option::is_some).await;
    let other = admin.as_token("other", "operator").await;
    admin
        .delivered(&other.engage("recommendations", json!({})).await)
        .await;
    assert_eq!(scene.allows(), [true, false]);
}

#[tokio::test]
async fn adopting_after_a_second_restore_keeps_what_was_engaged_during_the_conflict() {
    let mut scene = Scene::on(Database::new().await).await;
    scene.restore_a_backup().await;
    scene.conflict().await;
    scene
        .server
        .admin
        .delivered(
            &scene
                .server
                .admin
                .engage("recommendations", json!({}))
                .await,
        )
        .await;
    scene.back_up().await;
    let restored = scene.restored().await;

    scene.start_on(restored).await;

    let differences = async || {
        scene
            .server
            .admin
            .checkout()
            .await
            .conflict
            .unwrap()
            .differences
    };
    until(differences, |differences| {
        differences[1].agents == "DEGRADED 100%"
    })
    .await;
    assert_eq!(
        scene
            .server
            .cli("conflict adopt checkout --wait")
            .await
            .status,
        0
    );
    assert_eq!(scene.allows(), [false, false]);
}

#[tokio::test]
async fn adopted_overrides_expire_as_was_chosen() {
    let mut scene = Scene::on(Database::new().await).await;
    scene.back_up().await;
    let admin = &scene.server.admin;
    // The backup has the brownout, but to be released after an hour. It lacks the kill switch.
    admin
        .engage(
            "recommendations",
            json!({ "for": "8h", "at_expiry": "hold" }),
        )
        .await;
    admin
        .delivered(
            &admin
                .engage("new-orders", json!({ "for": "5m", "at_expiry": "release" }))
                .await,
        )
        .await;
    let expiries = async |server: &Server| {
        let mut expiries = Vec::new();
        for switch in ["new-orders", "recommendations"] {
            let held = server.admin.switch(switch).await.overrides.remove(0).held;
            expiries.push((held.until, held.at_expiry));
        }
        expiries
    };
    let chosen = expiries(&scene.server).await;
    let restored = scene.restored().await;
    scene.start_on(restored).await;
    until(
        async || scene.server.admin.checkout().await.conflict,
        Option::is_some,
    )
    .await;

    assert_eq!(scene.server.cli("conflict adopt checkout").await.status, 0);

    assert_eq!(expiries(&scene.server).await, chosen);
}

#[tokio::test]
async fn for_an_agent_that_does_not_say_what_was_chosen_the_stores_own_record_stands() {
    let mut server = Server::with_shop().await;
    server
        .admin
        .engage("recommendations", json!({ "at_expiry": "release" }))
        .await;
    let mut held: serde_json::Value =
        serde_json::from_str(&server.cli("snapshot checkout").await.out).unwrap();
    held["revision"] = json!({ "number": 9, "id": "lost" });
    held["overrides"] = json!([
        { "id": held["overrides"][0]["id"], "kind": "brownout", "target": "recommendations", "percent": 100 },
        { "id": "lost", "kind": "kill", "target": "new-orders", "percent": 100 },
    ]);
    let token = server.admin.agent_token().await;
    server.stop().await;
    server.start_again().await;
    let agent = Api::new(&server.url).bearing(&token);
    agent
        .post(&format!("{CHECKOUT}/instances/one/conflict"), held)
        .await
        .ok();

    assert_eq!(server.cli("conflict adopt checkout").await.status, 0);

    for (switch, at_expiry) in [
        ("recommendations", AtExpiry::Release),
        ("new-orders", AtExpiry::Hold),
    ] {
        assert_eq!(
            server.admin.switch(switch).await.overrides[0]
                .held
                .at_expiry,
            at_expiry
        );
    }
}
