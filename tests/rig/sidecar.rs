//! `fusebox sidecar`, as an instance of `checkout`.

use tokio::process::Command;

use super::{Answer, Api, Server, fusebox, server::Process};

pub struct Sidecar {
    process: Process,
    pub url: String,
    pub api: Api,
    /// Its `--inbound` address.
    pub front: Option<Api>,
}

impl Sidecar {
    /// Flags are split at spaces. Each sidecar of one server has the same disk copy.
    pub fn command(server: &Server, token: &str, flags: &str) -> Command {
        let mut command = fusebox();
        command
            .env("FUSEBOX_URL", &server.url)
            .env("FUSEBOX_TOKEN", token)
            .current_dir(server.database.folder.path());
        command.args([
            "sidecar",
            "--service",
            "checkout",
            "--instance",
            "side",
            "--state-dir",
            "state",
        ]);
        command.args(flags.split_whitespace());
        command
    }

    pub async fn spawn(command: &mut Command) -> Self {
        let fronts = command
            .as_std()
            .get_args()
            .any(|argument| argument == "--inbound");
        let mut process = Process::spawn(command);
        let front = if fronts {
            Some(Api::new(&process.printed("are taken on").await))
        } else {
            None
        };
        let url = process.printed("listening on").await;
        Self {
            process,
            api: Api::new(&url),
            url,
            front,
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

    pub async fn get(&self, path: &str) -> Answer {
        Answer::to(self.api.request(reqwest::Method::GET, path)).await
    }
}
