//! What the benchmarks share: an agent with a policy, and a fair way to compare.

use std::path::PathBuf;

use anyhow::Context;
use fusebox_agent::{Agent, Origin};
use serde_json::json;
use tempfile::TempDir;
use tokio::{
    net::TcpSocket,
    runtime::{Builder, Runtime},
};

pub struct Stage {
    pub runtime: Runtime,
    pub agent: Agent,
    pub folder: TempDir,
    pub bootstrap: PathBuf,
    /// Refuses connections. The control plane is on no request's path, so agents run from the
    /// bootstrap file.
    pub server_url: String,
    _server_port: TcpSocket,
}

/// A port that is held and not listened on.
pub fn held_port() -> anyhow::Result<(TcpSocket, u16)> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let port = socket.local_addr()?.port();
    Ok((socket, port))
}

impl Stage {
    pub fn new() -> anyhow::Result<Self> {
        let (runtime, folder, (held, port)) = (
            Builder::new_multi_thread()
                .worker_threads(2)
                .enable_all()
                .build()?,
            TempDir::new()?,
            held_port()?,
        );
        let db = json!({ "timeout": "1s", "idempotent": true, "retry": {}, "breaker": {}, "bulkhead": { "max_concurrent": 100 } });
        let mut adaptive = db.clone();
        adaptive["bulkhead"]["adaptive"] = true.into();
        // With no server, an agent has 1% of a quota, which must still be more than it can use.
        adaptive["rate_limit"] = json!({ "rate": "1000000000/s", "scope": "fleet" });
        let mut limited = db.clone();
        limited["rate_limit"] = json!({ "rate": "1000000000/s" });
        let events = json!({ "timeout": "1s", "stream": true });
        let snapshot = json!({
            "format": 1, "environment": "production", "service": "bench", "issued_at": "2027-01-01T00:00:00Z",
            "revision": { "number": 1, "id": "r" },
            "policy": { "version": 1, "document": { "service": "bench", "dependencies": { "db": db, "adaptive": adaptive, "limited": limited, "events": events } } },
            "overrides": [{ "id": "a", "kind": "brownout", "target": "recommendations", "percent": 25 }],
        });
        let (bootstrap, server_url) = (
            folder.path().join("bootstrap.json"),
            format!("http://127.0.0.1:{port}"),
        );
        std::fs::write(&bootstrap, snapshot.to_string())?;
        let agent = Agent::builder("bench")
            .url(&server_url)
            .token("none")
            .environment("production")
            .instance("bench");
        let agent = runtime.block_on(agent.bootstrap_file(&bootstrap).start())?;
        anyhow::ensure!(
            agent.origin() == Origin::Bootstrap,
            "the agent did not take its policy"
        );
        Ok(Self {
            runtime,
            agent,
            folder,
            bootstrap,
            server_url,
            _server_port: held,
        })
    }
}

/// Runs the contenders in turn, round after round, so that a noisy moment hits them alike. Gives
/// their medians.
pub fn medians<const N: usize>(rounds: usize, contenders: [&dyn Fn() -> f64; N]) -> [f64; N] {
    let rounds: Vec<_> = (0..=rounds)
        .map(|_| contenders.map(|measure| measure()))
        .skip(1)
        .collect();
    std::array::from_fn(|which| {
        let mut figures: Vec<_> = rounds.iter().map(|round| round[which]).collect();
        figures.sort_by(f64::total_cmp);
        figures[figures.len() / 2]
    })
}

pub fn resident_kib(process: u32) -> anyhow::Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status"))?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:"))
        .context("no VmRSS")?;
    Ok(line.trim_end_matches("kB").trim().parse()?)
}
