//! Delivery through relays, beside delivery straight from the server.

use std::{
    path::Path,
    pin::Pin,
    process::Stdio,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    time::sleep,
};

use super::{
    agents::{Launcher, POLICY, SERVICE},
    crowd::{Crowd, Tally, median, snapshot},
};
use crate::{
    fleet::Fleet,
    stage::{Stage, resident_kib},
};

/// A relay has two open files for each agent, and so does this program.
const AGENTS_PER_RELAY: usize = 9000;
/// With this variable, the program runs only the second relay's agents. One process may not have
/// enough open files for both crowds.
pub const SECOND_CROWD: &str = "FUSEBOX_BENCH_SECOND_CROWD";

struct Outcome {
    to_the_last: Duration,
    to_a_receipt: Duration,
    server_mb: f64,
    /// That of the larger relay, or 0 with none.
    relay_mb: f64,
}

async fn start_relay(
    fleet: &Fleet,
    token: &str,
    folder: &Path,
) -> anyhow::Result<(Child, std::net::SocketAddr)> {
    let mut command = Command::new(std::env::var("FUSEBOX_BINARY")?);
    command.env_clear().envs([
        ("FUSEBOX_URL", &*fleet.url),
        ("FUSEBOX_TOKEN", token),
        ("FUSEBOX_LOG", "error"),
    ]);
    command
        .args([
            "relay",
            "--name",
            "bench",
            "--listen",
            "127.0.0.1:0",
            "--state-dir",
        ])
        .arg(folder);
    let mut relay = command.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let printed = BufReader::new(relay.stdout.take().context("no output")?)
        .lines()
        .next_line()
        .await?;
    let address = printed
        .as_deref()
        .and_then(|line| line.split_once("http://"))
        .context("the relay did not start")?
        .1
        .parse()?;
    Ok((relay, address))
}

/// Runs the agents of the second relay, and prints a snapshot whenever all of them hold a new one.
pub fn run_second_crowd(orders: &str) -> anyhow::Result<()> {
    super::allow_enough_files()?;
    let (address, token) = orders.split_once(' ').context("no token")?;
    let launcher = Launcher::at(address.parse()?, token);
    let agent = |number, tally| launcher.agent("shop", 2 * AGENTS_PER_RELAY + number, None, tally);
    tokio::runtime::Runtime::new()?.block_on(async {
        let crowd = Crowd::gather(std::process::id(), AGENTS_PER_RELAY, agent).await?;
        for number in 1.. {
            crowd.tally.reached(number).await?;
            println!("{}", snapshot(number));
        }
        Ok(())
    })
}

async fn follow_second_crowd(orders: String, tally: Arc<Tally>) -> anyhow::Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.env(SECOND_CROWD, orders).stdout(Stdio::piped());
    let mut crowd = command.kill_on_drop(true).spawn()?;
    let mut lines = BufReader::new(crowd.stdout.take().context("no output")?).lines();
    let mut held = 0;
    while let Some(line) = lines.next_line().await? {
        held = tally.take(line.as_bytes(), held)?.number;
    }
    Ok(())
}

async fn measure(folder: &Path, agents: usize, relays: usize) -> anyhow::Result<Outcome> {
    let folder = tempfile::tempdir_in(folder)?;
    let fleet = Fleet::serve(&format!("sqlite://{}/relay.db", folder.path().display()))?;
    let apply =
        json!({ "files": [{ "name": "shop.yaml", "text": POLICY }], "reason": "A benchmark" });
    fleet.post("/envs/production/policies", &apply).await?;
    let mut launcher = Launcher::new(&fleet).await?;
    let mut started = Vec::new();
    for number in 0..relays {
        started.push(
            start_relay(
                &fleet,
                &launcher.token,
                &folder.path().join(number.to_string()),
            )
            .await?,
        );
    }
    if let Some((_, address)) = started.first() {
        launcher.entrance = *address;
    }

    // The second relay's crowd counts as one more client, which holds what all of that crowd holds.
    let second = started
        .get(1)
        .map(|(_, address)| format!("{address} {}", launcher.token));
    let client = |number, tally| -> Pin<Box<dyn Future<Output = anyhow::Result<()>> + Send>> {
        match &second {
            Some(orders) if number == 0 => Box::pin(follow_second_crowd(orders.clone(), tally)),
            _ => Box::pin(launcher.agent("shop", number, None, tally)),
        }
    };
    let clients = AGENTS_PER_RELAY + usize::from(second.is_some());
    let crowd = Crowd::gather(fleet.id(), clients, client).await?;
    let flip = async |number: u64| {
        launcher
            .flip(json!({ "percent": number, "for": "1h", "reason": "A benchmark" }))
            .await
    };
    let mut receipts = Vec::new();
    let until_complete = async |number, began: Instant| {
        loop {
            let receipt = fleet.get(&format!("{SERVICE}/receipts/{number}")).await?;
            if receipt["state"] == "complete" && receipt["applied"] == agents {
                receipts.push(began.elapsed());
                return Ok(());
            }
            anyhow::ensure!(
                began.elapsed() < Duration::from_secs(30),
                "a receipt was never complete"
            );
            sleep(Duration::from_millis(agents as u64 / 200)).await;
        }
    };
    let to_the_last = crowd.measure(flip, until_complete).await?.to_the_last;
    let megabytes = |process| anyhow::Ok(resident_kib(process)? * 1.024 / 1000.0);
    let mut relay_mb = 0.0_f64;
    for (relay, _) in &started {
        relay_mb = relay_mb.max(megabytes(relay.id().context("a relay has stopped")?)?);
    }
    Ok(Outcome {
        to_the_last,
        to_a_receipt: median(receipts),
        server_mb: megabytes(fleet.id())?,
        relay_mb,
    })
}

pub fn run(stage: &Stage) -> anyhow::Result<()> {
    super::allow_enough_files()?;
    println!(
        "\n| Agents | Relays | To the last agent | To a complete receipt | Server | Each relay |\n|--:|--:|--:|--:|--:|--:|"
    );
    for (agents, relays) in [
        (AGENTS_PER_RELAY, 0),
        (AGENTS_PER_RELAY, 1),
        (2 * AGENTS_PER_RELAY, 2),
    ] {
        let Outcome {
            to_the_last,
            to_a_receipt,
            server_mb,
            relay_mb,
        } = stage
            .runtime
            .block_on(measure(stage.folder.path(), agents, relays))?;
        println!(
            "| {agents} | {relays} | {} ms | {} ms | {server_mb:.0} MB | {relay_mb:.0} MB |",
            to_the_last.as_millis(),
            to_a_receipt.as_millis()
        );
    }
    Ok(())
}
