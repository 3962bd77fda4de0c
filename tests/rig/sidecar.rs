//! `fusebox sidecar`, as an instance of `checkout`.

use tokio::process::Command;

use super::{Answer, Api, Server, fusebox, server::Process, until};

pub struct Sidecar {
    process: Process,
    pub url: String,
    pub api: Api,
    /// Its `--inbound` address.
    pub front: Option<Api>,
    /// Its `--outbound` addresses, as `HOST:PORT`.
    pub outbound: Vec<String>,
}

impl Sidecar {
    /// Flags are split at spaces. Each sidecar of one server has the same disk copy.
    pub fn command(server: &Server, token: &str, flags: &str) -> Command {
        let mut command = fusebox();
        command
            .env("FUSEBOX_URL", &server.url)
            .env("FUSEBOX_TOKEN", token)
            .current_dir(server.database.folder.path());
        command.args(["sidecar", "--service", "checkout", "--state-dir", "state"]);
        if !flags.contains("--instance") {
            command.args(["--instance", "side"]);
        }
        command.args(flags.split_whitespace());
        command
    }

    pub async fn spawn(command: &mut Command) -> Self {
        let fronts = command
            .as_std()
            .get_args()
            .any(|argument| argument == "--inbound");
        let arguments = command.as_std().get_args();
        let outbound_count = arguments
            .filter(|argument| *argument == "--outbound")
            .count();
        let mut process = Process::spawn(command);
        let front = if fronts {
            Some(Api::new(&process.printed("are taken on").await))
        } else {
            None
        };
        let mut outbound = Vec::new();
        for _ in 0..outbound_count {
            outbound.push(process.printed("are accepted on http://").await);
        }
        let url = process.printed("listening on").await;
        Self {
            process,
            api: Api::new(&url),
            url,
            front,
            outbound,
        }
    }

    /// Returns when it has its policy.
    pub async fn start(server: &Server, flags: &str) -> Self {
        let sidecar = Self::spawn(&mut Self::command(
            server,
            &server.admin.agent_token().await,
            flags,
        ))
        .await;
        server.admin.await_current_agents(1).await;
        sidecar
    }

    /// Like `start`, but for one of several sidecars, or one with a command that the test changes.
    pub async fn start_as(
        server: &Server,
        instance: &str,
        flags: &str,
        change: impl FnOnce(&mut Command),
    ) -> Self {
        let new =
            serde_json::json!({ "name": instance, "role": "agent", "environment": "production" });
        let flags = format!("--instance {instance} {flags}");
        let mut command = Self::command(server, &server.admin.token(new).await, &flags);
        change(&mut command);
        let sidecar = Self::spawn(&mut command).await;
        until(
            async || sidecar.get("/readyz").await.status,
            |status| *status == 200,
        )
        .await;
        sidecar
    }

    /// Returns its `--inbound` URL.
    pub fn front_url(&self) -> String {
        let request = self
            .front
            .as_ref()
            .unwrap()
            .request(reqwest::Method::GET, "/");
        request
            .build()
            .unwrap()
            .url()
            .origin()
            .ascii_serialization()
    }

    /// Returns the value of one series of its own metrics, such as `agent_ready`, or 0 if there is
    /// none.
    pub async fn metric(&self, series: &str) -> f64 {
        let text = self.get("/metrics").await.read::<String>();
        let prefix = format!("fusebox_{series} ");
        let value = text.lines().find_map(|line| line.strip_prefix(&prefix));
        value.map_or(0.0, |value| value.parse().unwrap())
    }

    /// Returns one of the counters of its calls to a dependency.
    pub async fn count(&self, dependency: &str, event: &str) -> u64 {
        let labels = format!("dependency=\"{dependency}\",event=\"{event}\"");
        self.metric(&format!("agent_dependency_events_total{{{labels}}}"))
            .await as u64
    }

    /// Like `start`, but under a limit on open files, which is written as `SOFT:HARD`.
    pub async fn with_file_limit(server: &Server, flags: &str, files: &str) -> Self {
        let plain = Self::command(server, &server.admin.agent_token().await, flags);
        let plain = plain.as_std();
        let mut limited = Command::new("prlimit");
        limited
            .arg(format!("--nofile={files}"))
            .arg(plain.get_program())
            .args(plain.get_args());
        limited.envs(
            plain
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        limited
            .current_dir(server.database.folder.path())
            .kill_on_drop(true);
        let sidecar = Self::spawn(&mut limited).await;
        server.admin.await_current_agents(1).await;
        sidecar
    }

    pub fn id(&self) -> u32 {
        self.process.child.id().unwrap()
    }

    /// Evaluates a switch over OFREP.
    pub async fn flag(&self, switch: &str) -> Answer {
        Answer::to(self.api.request(
            reqwest::Method::POST,
            &format!("/ofrep/v1/evaluate/flags/{switch}"),
        ))
        .await
    }

    pub async fn post(&self, path: &str, body: serde_json::Value) -> Answer {
        Answer::to(self.api.request(reqwest::Method::POST, path).json(&body)).await
    }

    pub async fn get(&self, path: &str) -> Answer {
        Answer::to(self.api.request(reqwest::Method::GET, path)).await
    }
}
