//! Whom a receipt counts, across restarts and replicas, and what `--wait` makes of it.

use std::time::{Duration, Instant};

use fusebox_api::{Receipt, ReceiptState};
use futures_util::{StreamExt, stream};
use reqwest::{Method, Response};
use serde_json::{Value, json};
use sqlx::{AnyConnection, Connection};

use crate::rig::{Api, CHECKOUT, Database, Postgres, Proxy, SHOP, Server, checkout_agent, until};

const KILL: &str = "engage checkout new-orders --for 1h --reason test --wait";

/// An agent of `checkout` that says only what the test makes it say.
pub struct ScriptedAgent {
    api: Api,
    name: String,
}

impl ScriptedAgent {
    pub fn new(api: &Api, name: &str) -> Self {
        Self {
            api: api.clone(),
            name: name.into(),
        }
    }

    pub async fn open_stream(&self) -> Response {
        let path = format!(
            "/api/v1{CHECKOUT}/instances/{}/stream?boot=first",
            self.name
        );
        self.api.request(Method::GET, &path).send().await.unwrap()
    }

    pub async fn post(&self, route: &str, body: Value) {
        self.api
            .post(&format!("{CHECKOUT}/instances/{}/{route}", self.name), body)
            .await
            .ok();
    }

    /// Its first status, which answers the current revision.
    pub async fn status(&self) -> Value {
        let ack = json!({ "revision": self.api.checkout().await.summary.revision });
        json!({ "boot": "first", "sequence": 1, "uptime_ms": 60_000, "agent_version": "0", "origin": "server", "ack": ack })
    }

    pub async fn acknowledge(&self) {
        self.post("acks", self.status().await).await;
    }
}

pub async fn two_replicas() -> (Postgres, Server, Server) {
    let postgres = Postgres::start().await;
    let first = Server::on(postgres.database().await, &[]).await;
    first.admin.apply(SHOP).await.ok();
    let second = first.replica().await;
    (postgres, first, second)
}

pub async fn await_total_agents(api: &Api, total: u32) {
    until(
        async || api.checkout().await.summary.agents,
        |agents| agents.total == total,
    )
    .await;
}

/// Returns when that many pods have reported once and gone stale.
async fn leave_dead_pods(server: &Server, pods: u32) {
    let status = ScriptedAgent::new(&server.admin, "any").status().await;
    let mut reports = stream::iter(0..pods)
        .map(async |pod| {
            ScriptedAgent::new(&server.admin, &format!("dead-{pod}"))
                .post("acks", status.clone())
                .await
        })
        .buffer_unordered(4);
    while reports.next().await.is_some() {}
    until(
        async || server.admin.checkout().await.summary.agents,
        |agents| agents.stale == pods,
    )
    .await;
}

#[tokio::test]
async fn wait_fails_when_a_change_reaches_nobody_and_says_that_it_is_saved() {
    let server = Server::start().await;
    server.save("shop.yaml", SHOP);
    server.save("next.yaml", SHOP.replace("team-payments", "team-checkout"));
    let first_policies = server.cli("apply shop.yaml --reason test --wait").await;
    assert_eq!(
        first_policies.status, 0,
        "they come before the services do: {first_policies:?}"
    );

    for command in [
        KILL,
        "release checkout new-orders --wait --json",
        "retries stop checkout pricing --for 1h --reason test --wait",
        "bulk engage checkout --tier 3 --for 1h --reason test --wait",
        "apply next.yaml --reason test --now --wait",
        "rollback checkout --reason test --wait",
    ] {
        let before = server.admin.checkout().await.summary.revision.number;
        let ran = server.cli(command).await;
        assert!(
            ran.status == 1 && ran.err.contains("saved, but it reached nobody"),
            "{command}: {ran:?}"
        );
        assert!(server.admin.checkout().await.summary.revision.number > before);
    }
}

#[tokio::test]
async fn pods_that_never_signed_off_are_counted_and_only_a_few_are_named() {
    let server = Server::with_shop().await;
    leave_dead_pods(&server, 200).await;

    let ran = server.cli(KILL).await;
    assert!(
        ran.out.lines().count() < 20 && ran.out.contains("And 190 others."),
        "{ran:?}"
    );
    assert!(
        ran.status == 1 && ran.err.contains("reached nobody"),
        "{ran:?}"
    );

    let _agent = checkout_agent(&server.url, &server.admin.agent_token().await, "one")
        .start()
        .await
        .unwrap();
    server.admin.await_current_agents(1).await;
    let ran = server.cli(KILL).await;
    assert!(
        ran.status == 0 && ran.out.contains("1 of 201 agents applied"),
        "{ran:?}"
    );
    let stored = "SELECT CAST(MAX(LENGTH(seats)) AS BIGINT) FROM revisions WHERE number > $1";
    sqlx::any::install_default_drivers();
    let mut database = AnyConnection::connect(&server.database.url).await.unwrap();
    let longest: i64 = sqlx::query_scalar(stored)
        .bind(0i64)
        .fetch_one(&mut database)
        .await
        .unwrap();
    assert!(longest < 2000, "a receipt is stored in {longest} bytes");
}

#[tokio::test]
#[ignore = "takes a minute, and compares times"]
async fn at_length_ten_thousand_dead_pods_add_little_to_a_flip() {
    let server = Server::on(Database::on_sqlite(), &[]).await;
    server.admin.apply(SHOP).await.ok();
    let stored_bytes = || -> u64 {
        let files = std::fs::read_dir(server.database.folder.path()).unwrap();
        files
            .map(|file| file.unwrap().metadata().unwrap().len())
            .sum()
    };
    let median_flip = async || {
        let mut times = Vec::new();
        for flip in 0..200 {
            let began = Instant::now();
            server
                .admin
                .engage("recommendations", json!({ "percent": 1 + flip % 2 }))
                .await;
            times.push(began.elapsed());
        }
        times.sort();
        times[100]
    };
    let without = median_flip().await;
    leave_dead_pods(&server, 10_000).await;

    let before = stored_bytes();
    let with = median_flip().await;
    let added = stored_bytes().saturating_sub(before);

    let printed = server.cli(KILL).await.out.len();
    println!(
        "A flip takes {without:?}, and {with:?} with dead pods. 200 add {added} bytes. --wait prints {printed}."
    );
    assert!(added < 10_000_000 && printed < 2000 && with < 3 * without);
}

#[tokio::test]
async fn a_pod_that_restarted_while_the_server_was_down_is_counted_once() {
    let mut server = Server::with_shop().await;
    let token = server.admin.agent_token().await;
    ScriptedAgent::new(&server.admin, "web").acknowledge().await;
    assert!(server.stop().await.success());

    let _restarted = checkout_agent(&server.url, &token, "web")
        .start()
        .await
        .unwrap();
    server.start_again().await;
    server.admin.await_current_agents(1).await;

    assert_eq!(server.admin.checkout().await.summary.agents.total, 1);
    let flip = server.admin.engage("new-orders", json!({})).await;
    assert_eq!(
        server.admin.delivered(&flip).await.headline(),
        "Applied on 1 of 1 agent"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_paused_agent_on_one_replica_is_not_answered_for_by_a_namesake_on_the_other() {
    let (_postgres, first, second) = two_replicas().await;
    let paused = ScriptedAgent::new(&first.admin, "web");
    let stream = paused.open_stream().await;
    paused.acknowledge().await;
    second.admin.await_current_agents(1).await;
    let _other = checkout_agent(&second.url, &first.admin.agent_token().await, "web")
        .start()
        .await
        .unwrap();
    await_total_agents(&first.admin, 2).await;

    let flip = second.admin.engage("new-orders", json!({})).await;

    for server in [&second, &first] {
        let receipt = until(
            async || server.admin.receipt(&flip).await,
            |receipt| receipt.applied == 1,
        )
        .await;
        assert_eq!(receipt.headline(), "1 of 2 agents applied");
    }
    // Once its stream closes, it was only an earlier boot after all.
    drop(stream);
    for server in [&first, &second] {
        assert_eq!(
            server.admin.delivered(&flip).await.headline(),
            "Applied on 1 of 1 agent"
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_agent_that_joined_the_other_replica_just_before_a_flip_is_waited_for() {
    let (_postgres, first, second) = two_replicas().await;
    let newcomer = ScriptedAgent::new(&second.admin, "newcomer");
    let _stream = newcomer.open_stream().await;

    let flip = first.admin.engage("new-orders", json!({})).await;

    for server in [&second, &first] {
        let receipt = until(
            async || server.admin.receipt(&flip).await,
            |receipt| receipt.agents == 1,
        )
        .await;
        assert_eq!(receipt.state, ReceiptState::Delivering);
    }
    newcomer.acknowledge().await;
    for server in [&first, &second] {
        assert_eq!(
            server.admin.delivered(&flip).await.headline(),
            "Applied on 1 of 1 agent"
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_sign_off_that_could_not_be_relayed_at_first_still_reaches_the_other_replica() {
    let (_postgres, first, second) = two_replicas().await;
    let canary = ScriptedAgent::new(&first.admin, "canary");
    canary.acknowledge().await;
    second.admin.await_current_agents(1).await;
    first
        .database
        .execute("ALTER TABLE relay ADD CONSTRAINT refuse CHECK (false) NOT VALID")
        .await;

    let path = format!("{CHECKOUT}/instances/canary/sign-off");
    first
        .admin
        .post(&path, json!({ "boot": "first" }))
        .await
        .refused(503, "store_unavailable");
    first
        .database
        .execute("ALTER TABLE relay DROP CONSTRAINT refuse")
        .await;

    await_total_agents(&second.admin, 0).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_sign_off_outlives_the_replica_that_took_it() {
    let (_postgres, mut first, mut second) = two_replicas().await;
    let canary = ScriptedAgent::new(&first.admin, "canary");
    let last = ScriptedAgent::new(&second.admin, "last");
    canary.acknowledge().await;
    last.acknowledge().await;
    second.admin.await_current_agents(2).await;

    canary.post("sign-off", json!({ "boot": "first" })).await;
    first.kill().await;
    await_total_agents(&second.admin, 1).await;

    let saved =
        "SELECT COUNT(*) FROM public.services WHERE roster LIKE '%last%' AND LENGTH(roster) > $1";
    until(
        async || second.database.history_numbers(saved, 0).await,
        |services| *services == [1],
    )
    .await;
    last.post("sign-off", json!({ "boot": "first" })).await;
    second.kill().await;
    second.start_again().await;
    second.await_readiness(200).await;
    await_total_agents(&second.admin, 0).await;
}

#[tokio::test]
#[ignore = "the agent has only a second to sign off"]
async fn at_length_an_agent_signs_off_at_another_address_when_its_own_is_frozen() {
    let server = Server::with_shop().await;
    let own = Proxy::to(&server.direct_url).await;
    let other = Proxy::to(&server.direct_url).await;
    other.cut();
    let urls = format!("{},{}", own.url(), other.url());
    let agent = checkout_agent(&urls, &server.admin.agent_token().await, "one")
        .start()
        .await
        .unwrap();
    server.admin.await_current_agents(1).await;
    own.black_hole();
    other.lead_to(&server.direct_url);

    agent.sign_off().await;

    assert_eq!(server.admin.checkout().await.summary.agents.total, 0);
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn an_instance_that_restarts_after_its_machine_died_confirms_in_place_of_its_last_run() {
    use socket2::{SockFilter, SockRef};
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpStream,
    };

    let server = Server::with_shop().await;
    let mut stream = TcpStream::connect(server.direct_url.trim_start_matches("http://"))
        .await
        .unwrap();
    let request = format!(
        "GET /api/v1{CHECKOUT}/instances/web/stream?boot=first HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {}\r\n\r\n",
        server.token
    );
    stream.write_all(request.as_bytes()).await.unwrap();
    stream.read_u8().await.unwrap();
    ScriptedAgent::new(&server.admin, "web").acknowledge().await;
    // This filter is `return 0`: the socket drops every packet and acknowledges none, as a dead
    // machine does.
    SockRef::from(&stream)
        .attach_filter(&[SockFilter::new(0x06, 0, 0, 0)])
        .unwrap();

    let flip = server.admin.engage("new-orders", json!({})).await;
    let _restarted = checkout_agent(&server.url, &server.admin.agent_token().await, "web")
        .start()
        .await
        .unwrap();

    let has_ended = |receipt: &Receipt| receipt.state != ReceiptState::Delivering;
    let receipt = until(async || server.admin.receipt(&flip).await, has_ended).await;
    assert_eq!(receipt.headline(), "Applied on 1 of 1 agent");
    assert_eq!(server.admin.checkout().await.summary.agents.total, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL, and measures a time"]
async fn at_length_a_silent_namesake_stays_only_while_the_replica_with_its_stream_lives() {
    let (_postgres, mut first, second) = two_replicas().await;
    let paused = ScriptedAgent::new(&first.admin, "web");
    let _stream = paused.open_stream().await;
    paused.acknowledge().await;
    let paused_at = Instant::now();
    second.admin.await_current_agents(1).await;
    let _other = checkout_agent(&second.url, &first.admin.agent_token().await, "web")
        .start()
        .await
        .unwrap();
    await_total_agents(&second.admin, 2).await;

    let total = async || second.admin.checkout().await.summary.agents.total;
    assert_eq!(
        until(total, |total| *total != 2
            || paused_at.elapsed() > Duration::from_secs(23))
        .await,
        2
    );
    first.kill().await;
    let killed_at = Instant::now();

    await_total_agents(&second.admin, 1).await;
    println!(
        "It left the count {:?} after its replica died.",
        killed_at.elapsed()
    );
    assert!(killed_at.elapsed() < Duration::from_secs(25));
}
