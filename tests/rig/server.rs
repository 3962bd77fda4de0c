//! The `fusebox` binary, as a server and as a command.

use std::process::{ExitStatus, Stdio};

use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
    time::timeout,
};

use super::{Answer, Api, Database, PATIENCE, Proxy, SHOP, until};

const ADMIN_TOKEN: &str = "a-token-for-tests-that-is-long-enough";

/// The binary, with none of the developer's own settings.
pub fn fusebox() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fusebox"));
    command.env_clear().stdin(Stdio::null()).kill_on_drop(true);
    command
}

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    /// Checks that the command failed, and said these words.
    #[track_caller]
    pub fn failed_with(&self, words: &str) {
        assert!(self.status != 0 && self.err.contains(words), "{self:?}");
    }
}

pub async fn run(command: &mut Command) -> Ran {
    let output = timeout(PATIENCE, command.output()).await.unwrap().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        status: output.status.code().unwrap(),
        out: text(output.stdout),
        err: text(output.stderr),
    }
}

pub async fn signal(process: u32, name: &str) {
    assert_eq!(
        run(Command::new("sh").args(["-c", &format!("kill -{name} {process}")]))
            .await
            .status,
        0
    );
}

/// A port under the range that the system hands out, for a program that cannot be told to choose
/// one.
pub fn unused_port() -> u16 {
    std::iter::repeat_with(|| fastrand::u16(10_000..30_000))
        .find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

pub(super) struct Process {
    pub(super) child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Process {
    pub(super) fn spawn(command: &mut Command) -> Self {
        command.args(["--listen", "127.0.0.1:0"]);
        if !command
            .as_std()
            .get_envs()
            .any(|(name, _)| name == "FUSEBOX_LOG")
        {
            command.env("FUSEBOX_LOG", "error");
        }
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        Self {
            lines: BufReader::new(child.stdout.take().unwrap()).lines(),
            child,
        }
    }

    /// What follows `label` on the next line that has it.
    pub(super) async fn printed(&mut self, label: &str) -> String {
        loop {
            let line = timeout(PATIENCE, self.lines.next_line())
                .await
                .unwrap()
                .unwrap();
            if let Some((_, rest)) = line.expect("the server stopped").split_once(label) {
                return rest.trim().into();
            }
        }
    }
}

pub struct Server {
    process: Process,
    /// Gives the server one address across restarts, with no port left free for another test to
    /// take.
    pub front: Proxy,
    pub direct_url: String,
    pub url: String,
    /// The link that it printed: for the first admin, or into the demo.
    pub link: String,
    pub token: String,
    pub admin: Api,
    pub database: Database,
}

impl Server {
    pub async fn start() -> Self {
        let mut server = Self::on(Database::new().await, &[]).await;
        server.link = server.process.printed("first admin at").await;
        server
    }

    pub async fn on(database: Database, flags: &[String]) -> Self {
        Self::spawn(Self::command(&database, &[]).args(flags), database).await
    }

    /// `fusebox serve`, run through the program and arguments in `wrapper` if there are any. If the
    /// database has a file called `log` beside it, it logs there.
    pub fn command(database: &Database, wrapper: &[&str]) -> Command {
        let serve = [
            env!("CARGO_BIN_EXE_fusebox"),
            "serve",
            "--database",
            &database.url,
        ];
        let words = [wrapper, &serve[..]].concat();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).env_clear().kill_on_drop(true);
        command.envs([
            ("FUSEBOX_ADMIN_TOKEN", ADMIN_TOKEN),
            ("FUSEBOX_OIDC_CLIENT_SECRET", "a secret"),
        ]);
        if let Ok(log) = std::fs::File::options()
            .append(true)
            .open(database.folder.path().join("log"))
        {
            command.stderr(log);
        }
        command
    }

    /// Returns when it listens, which it also does while it waits for its database.
    pub async fn spawn(command: &mut Command, database: Database) -> Self {
        let mut process = Process::spawn(command);
        let direct_url = process.printed("listening on").await;
        Self::behind_proxy(
            process,
            direct_url,
            String::new(),
            ADMIN_TOKEN.into(),
            database,
        )
        .await
    }

    /// A second server on the same PostgreSQL. Returns when each knows of the other.
    pub async fn replica(&self) -> Self {
        let replica = Self::on(self.database.by_another_way().await, &[]).await;
        self.await_metric("replicas", 2.0).await;
        replica
    }

    pub async fn metric(&self, name: &str) -> f64 {
        let text = Answer::to(self.admin.request(reqwest::Method::GET, "/metrics"))
            .await
            .body;
        let value = text
            .as_str()
            .unwrap()
            .lines()
            .find_map(|line| line.strip_prefix(&format!("fusebox_{name} ")));
        value.map_or(f64::NAN, |value| value.parse().unwrap())
    }

    pub async fn await_metric(&self, name: &str, value: f64) {
        until(
            async || (name, self.metric(name).await),
            |(_, seen)| *seen == value,
        )
        .await;
    }

    /// `path` is that of a probe, such as `/readyz`.
    pub async fn probe(&self, path: &str) -> Answer {
        Answer::to(self.admin.request(reqwest::Method::GET, path)).await
    }

    /// Waits until `/readyz` answers with this status, and gives its answer.
    pub async fn await_readiness(&self, status: u16) -> Answer {
        until(
            async || self.probe("/readyz").await,
            |answer| answer.status == status,
        )
        .await
    }

    pub fn id(&self) -> u32 {
        self.process.child.id().unwrap()
    }

    /// With the policies of `examples/shop.yaml`.
    pub async fn with_shop() -> Self {
        let server = Self::start().await;
        server.admin.apply(SHOP).await.ok();
        server
    }

    /// With a policy for `checkout` of these blocks.
    pub async fn with_policy(blocks: &str) -> Self {
        let server = Self::start().await;
        server.push(blocks).await;
        server
    }

    /// Returns when every agent has the new version.
    pub async fn push(&self, blocks: &str) {
        self.admin
            .apply(&format!("service: checkout\n{blocks}"))
            .await
            .ok();
        let agents = async || self.admin.checkout().await.summary.agents;
        until(agents, |agents| agents.current == agents.total).await;
    }

    pub async fn demo() -> Self {
        let database = Database::new().await;
        let mut process =
            Process::spawn(fusebox().arg("demo").env("TMPDIR", database.folder.path()));
        let link = process.printed("Dashboard:").await;
        let variables = process.printed("FUSEBOX_URL=").await;
        let (url, token) = variables.split_once(" FUSEBOX_TOKEN=").unwrap();
        Self::behind_proxy(process, url.into(), link, token.into(), database).await
    }

    async fn behind_proxy(
        process: Process,
        direct_url: String,
        link: String,
        token: String,
        database: Database,
    ) -> Self {
        let front = Proxy::to(&direct_url).await;
        let url = front.url();
        Self {
            admin: Api::new(&url).bearing(&token),
            process,
            front,
            direct_url,
            url,
            link,
            token,
            database,
        }
    }

    /// With SIGKILL.
    pub async fn kill(&mut self) {
        self.process.child.kill().await.unwrap();
        self.front.cut();
    }

    /// With SIGTERM.
    pub async fn stop(&mut self) -> ExitStatus {
        signal(self.id(), "TERM").await;
        let status = timeout(PATIENCE, self.process.child.wait())
            .await
            .unwrap()
            .unwrap();
        self.front.cut();
        status
    }

    pub async fn start_again(&mut self) {
        self.process = Process::spawn(&mut Self::command(&self.database, &[]));
        self.direct_url = self.process.printed("listening on").await;
        self.front.lead_to(&self.direct_url);
        self.admin = Api::new(&self.url).bearing(&self.token);
    }

    /// Restores a backup into a new database, and starts again on that.
    pub async fn restore(&mut self, file: &str) {
        let restored = Database::new().await;
        self.cli_ok(&format!("restore {file} --database {}", restored.url))
            .await;
        self.kill().await;
        self.database = restored;
        self.start_again().await;
    }

    /// Runs a command as an admin, or on the database. Arguments are split at spaces.
    pub async fn cli(&self, arguments: &str) -> Ran {
        self.cli_with(&self.token, arguments).await
    }

    /// Runs a command that must succeed, and returns what it printed.
    pub async fn cli_ok(&self, arguments: &str) -> String {
        let ran = self.cli(arguments).await;
        assert_eq!(ran.status, 0, "{arguments}: {ran:?}");
        ran.out
    }

    pub async fn cli_with(&self, token: &str, arguments: &str) -> Ran {
        let mut command = fusebox();
        command
            .env("FUSEBOX_URL", &self.url)
            .env("FUSEBOX_TOKEN", token)
            .env("FUSEBOX_DATABASE", &self.database.url);
        run(command
            .current_dir(self.database.folder.path())
            .args(arguments.split(' ')))
        .await
    }

    /// Writes a file where `cli` runs.
    pub fn save(&self, name: &str, content: impl AsRef<[u8]>) -> std::path::PathBuf {
        let path = self.database.folder.path().join(name);
        std::fs::write(&path, content).unwrap();
        path
    }
}
