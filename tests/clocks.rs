//! Agents' ages, when the clock of a server or of the database is wrong or is set.

use std::process::Stdio;

use fusebox_api::{ChangeEvent, Instance, InstanceState};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

use crate::{
    receipts::{ScriptedAgent, await_total_agents, two_replicas},
    rig::{Api, CHECKOUT, Database, Postgres, SHOP, Server, fusebox, run, until},
};

const TOKEN: &str = "a-token-for-tests-that-is-long-enough";

/// A server whose time of day the test can set. Its monotonic clock is left alone, as a real
/// system's is.
struct ServerWithClock {
    admin: Api,
    database: Database,
    _process: Child,
    _output: Lines<BufReader<ChildStdout>>,
}

fn write_offset(database: &Database, offset: &str) {
    let next = database.folder.path().join("next");
    std::fs::write(&next, offset).unwrap();
    std::fs::rename(next, database.folder.path().join("clock")).unwrap();
}

impl ServerWithClock {
    async fn start(database: Database, offset: &str) -> Self {
        let library = run(Command::new("faketime").args(["-m", "now", "printenv", "LD_PRELOAD"]))
            .await
            .out;
        write_offset(&database, offset);
        let mut command = fusebox();
        command.args([
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--database",
            &database.url,
        ]);
        command.envs([
            ("FUSEBOX_ADMIN_TOKEN", TOKEN),
            ("FUSEBOX_LOG", "error"),
            ("LD_PRELOAD", library.trim()),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
            ("FAKETIME_NO_CACHE", "1"),
        ]);
        command.env(
            "FAKETIME_TIMESTAMP_FILE",
            database.folder.path().join("clock"),
        );
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(process.stdout.take().unwrap()).lines();
        let line = output.next_line().await.unwrap().unwrap();
        let admin = Api::new(line.split_once("listening on ").unwrap().1).bearing(TOKEN);
        let server = Self {
            admin,
            database,
            _process: process,
            _output: output,
        };
        until(
            async || server.admin.get("/envs").await.status,
            |status| *status == 200,
        )
        .await;
        server
    }

    /// The time that the server gives in the first event of the dashboard's stream.
    async fn now(&self) -> fusebox_shared::Time {
        let mut events = self
            .admin
            .request(reqwest::Method::GET, "/api/v1/events")
            .send()
            .await
            .unwrap();
        let mut text = String::new();
        loop {
            text += &String::from_utf8_lossy(&events.chunk().await.unwrap().unwrap());
            if let Some((data, _)) = text
                .split_once("data:")
                .and_then(|(_, rest)| rest.split_once('\n'))
            {
                return serde_json::from_str::<ChangeEvent>(data).unwrap().now;
            }
        }
    }

    async fn set_clock(&self, minutes: i64) {
        write_offset(&self.database, &format!("{minutes:+}m"));
        let ahead_ms = self.now().await.0 - jiff::Timestamp::now().as_millisecond();
        assert!(
            (ahead_ms - minutes * 60_000).abs() < 60_000,
            "its clock is {ahead_ms} ms ahead"
        );
    }
}

async fn only_instance(api: &Api) -> Instance {
    let mut instances: Vec<Instance> = api.list(&format!("{CHECKOUT}/instances")).await;
    assert_eq!(instances.len(), 1);
    instances.remove(0)
}

#[tokio::test]
#[ignore = "needs faketime"]
async fn a_dead_agent_goes_stale_on_time_when_the_servers_clock_is_set_back() {
    let server = ServerWithClock::start(Database::new().await, "+0").await;
    server.admin.apply(SHOP).await.ok();
    ScriptedAgent::new(&server.admin, "dead")
        .acknowledge()
        .await;

    server.set_clock(-10).await;

    let instance = until(
        async || only_instance(&server.admin).await,
        |one| one.state == InstanceState::Stale,
    )
    .await;
    let shown_age = server.now().await.since(instance.last_heard.unwrap());
    assert!((14..120).contains(&shown_age.as_secs()), "{shown_age:?}");
}

#[tokio::test]
#[ignore = "needs faketime"]
async fn a_live_agent_stays_live_and_awaited_when_the_servers_clock_is_set_forward() {
    let server = ServerWithClock::start(Database::new().await, "+0").await;
    server.admin.apply(SHOP).await.ok();
    let agent = ScriptedAgent::new(&server.admin, "live");
    agent.acknowledge().await;
    let flip = server
        .admin
        .engage("new-orders", serde_json::json!({}))
        .await;
    // Its expiry, or the notice of it, shows that the server's expiry job has run since the clock
    // was set.
    server
        .admin
        .engage("recommendations", serde_json::json!({ "for": "5m" }))
        .await;
    let entries = server.admin.audit("").await.len();

    server.set_clock(11).await;

    assert_eq!(
        only_instance(&server.admin).await.state,
        InstanceState::Behind
    );
    until(
        async || server.admin.audit("").await.len(),
        |now| *now > entries,
    )
    .await;
    assert_eq!(
        server.admin.receipt(&flip).await.headline(),
        "0 of 1 agent applied"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL and faketime"]
async fn an_agent_of_a_replica_whose_clock_is_behind_is_live_on_the_other() {
    let postgres = Postgres::start().await;
    let first = Server::on(postgres.database().await, &[]).await;
    first.admin.apply(SHOP).await.ok();
    let second = ServerWithClock::start(first.database.by_another_way().await, "-5m").await;
    first.await_metric("replicas", 2.0).await;

    ScriptedAgent::new(&second.admin, "one").acknowledge().await;

    await_total_agents(&first.admin, 1).await;
    assert_eq!(
        only_instance(&first.admin).await.state,
        InstanceState::Current
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_go_on_hearing_of_agents_when_the_databases_clock_is_set_back() {
    let (_postgres, first, second) = two_replicas().await;
    ScriptedAgent::new(&first.admin, "agent-1")
        .acknowledge()
        .await;
    await_total_agents(&second.admin, 1).await;

    // Setting the clock back ten minutes leaves what was relayed so far that much in the future.
    first
        .database
        .execute("UPDATE relay SET at = at + 600000000")
        .await;

    for total in 2..=3 {
        ScriptedAgent::new(&first.admin, &format!("agent-{total}"))
            .acknowledge()
            .await;
        await_total_agents(&second.admin, total).await;
    }
}
