//! The programs in `tests/peers`, which speak gRPC and WebSocket through other people's libraries.

use std::process::Stdio;

use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::run;

/// A Python server that is running.
pub struct Peer {
    /// Its `HOST:PORT`.
    pub address: String,
    _process: Child,
}

/// `script` is relative to the root of the repository.
fn python(script: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new("python3");
    command
        .arg(format!("{}/../{script}", env!("CARGO_MANIFEST_DIR")))
        .args(arguments)
        .env("no_proxy", "127.0.0.1")
        .kill_on_drop(true);
    command
}

impl Peer {
    pub async fn serve(script: &str, arguments: &[&str]) -> Self {
        let mut process = python(script, arguments)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        Self {
            address: lines.next_line().await.unwrap().expect("the peer stopped"),
            _process: process,
        }
    }

    /// Runs a script to its end, and returns the lines that it printed.
    pub async fn run(script: &str, arguments: &[&str]) -> Vec<String> {
        let ran = run(&mut python(script, arguments)).await;
        assert_eq!(ran.status, 0, "{ran:?}");
        ran.out.lines().map(Into::into).collect()
    }
}
