//! These tests put a store back to an earlier state. This module has the scene that they share.

mod detection;
mod recovery_baseline;
mod resolution;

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
