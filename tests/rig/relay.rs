//! `fusebox relay`, between a test's agents and its server.

use std::path::PathBuf;

use serde_json::json;
use tempfile::TempDir;

use super::{Answer, Api, Proxy, Server, fusebox, server::Process, until};

pub struct Relay {
    process: Process,
    /// The way from the relay to the server.
    pub uplink: Proxy,
    /// Gives the relay one address across restarts.
    front: Proxy,
    pub url: String,
    token: String,
    folder: TempDir,
}

impl Relay {
    /// Returns when it has the whole environment.
    pub async fn start(server: &Server) -> Self {
        let token = server
            .admin
            .token(json!({ "name": "edge", "role": "agent", "environment": "production" }))
            .await;
        let (uplink, folder) = (Proxy::to(&server.url).await, TempDir::new().unwrap());
        let (process, url) = Self::spawn(&uplink, &token, &folder).await;
        let front = Proxy::to(&url).await;
        let relay = Self {
            process,
            uplink,
            url: front.url(),
            front,
            token,
            folder,
        };
        relay.await_probe("/readyz", 200).await;
        relay
    }

    async fn spawn(uplink: &Proxy, token: &str, folder: &TempDir) -> (Process, String) {
        let mut command = fusebox();
        command
            .env("FUSEBOX_URL", uplink.url())
            .env("FUSEBOX_TOKEN", token)
            .current_dir(folder.path());
        command.args([
            "relay",
            "--name",
            "edge",
            "--state-dir",
            "state",
            "--emergency",
            "emergency.yaml",
        ]);
        let mut process = Process::spawn(&mut command);
        let url = process.printed("listening on").await;
        (process, url)
    }

    /// With SIGKILL.
    pub async fn kill(&mut self) {
        self.process.child.kill().await.unwrap();
        self.front.cut();
    }

    pub async fn start_again(&mut self) {
        let (process, url) = Self::spawn(&self.uplink, &self.token, &self.folder).await;
        self.process = process;
        self.front.lead_to(&url);
    }

    pub fn cache_file(&self) -> PathBuf {
        self.folder.path().join("state/relay@production.cache")
    }

    pub fn write_emergency_file(&self, text: &str) {
        std::fs::write(self.folder.path().join("emergency.yaml"), text).unwrap();
    }

    pub async fn await_probe(&self, path: &str, status: u16) -> Answer {
        let probe =
            async || Answer::to(Api::new(&self.url).request(reqwest::Method::GET, path)).await;
        until(probe, |answer| answer.status == status).await
    }
}
