//! Thousands of services, on a PostgreSQL that is a few milliseconds away.

use std::{
    ops::Range,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::{Duration, Instant},
};

use fusebox_agent::Agent;
use fusebox_api::{BulkReceipt, Service};
use reqwest::Method;
use serde_json::json;
use tokio::time::sleep;

use crate::rig::{Answer, Api, Database, Postgres, Server, checkout_agent, until};

const CHECKOUT_POLICY: &str = "service: checkout\nswitches: { orders: { kind: kill } }";
const DISTANCE: Duration = Duration::from_millis(3);
/// This is short enough for a flip to meet any change that could hold it up for long.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(100);

/// Services that form one call graph, so that lint has to look at them all. Each has a brownout.
fn policies(numbers: Range<usize>, timeout_ms: u32) -> String {
    let mut text = String::new();
    for number in numbers {
        text += &format!(
            "---\nservice: s{number}\nswitches: {{ extras: {{ kind: brownout, tier: 1 }} }}\n\
             dependencies: {{ s{}: {{ timeout: {timeout_ms}ms }} }}\n",
            number / 2
        );
    }
    text
}

async fn engage_bulk(api: &Api, services: usize) -> BulkReceipt {
    let names: Vec<_> = (1..=services).map(|number| format!("s{number}")).collect();
    let bulk = json!({ "services": names, "tier": 1, "for": "1h", "reason": "A test" });
    api.post("/envs/production/bulk", bulk).await.read()
}

async fn release_bulk(api: &Api, bulk: &BulkReceipt) {
    api.post(
        &format!("/envs/production/bulk/{}/release", bulk.change.id),
        json!({}),
    )
    .await
    .ok();
}

async fn await_service(server: &Server, number: usize, wanted: impl Fn(&Service) -> bool) {
    let look = async || {
        let answer = server
            .admin
            .get(&format!("/envs/production/services/s{number}"))
            .await;
        (answer.status == 200).then(|| answer.read::<Service>())
    };
    until(look, |service| service.as_ref().is_some_and(&wanted)).await;
}

/// A PostgreSQL that logs every statement.
async fn logging_postgres() -> Postgres {
    let mut postgres = Postgres::start().await;
    let database = postgres.database().await;
    database
        .execute("ALTER SYSTEM SET logging_collector = on")
        .await;
    database
        .execute("ALTER SYSTEM SET log_statement = 'all'")
        .await;
    database
        .execute("ALTER SYSTEM SET log_parameter_max_length = 0")
        .await;
    postgres.stop().await;
    postgres.start_again().await;
    postgres
}

fn statement_log(postgres: &Postgres) -> String {
    let files = std::fs::read_dir(postgres.folder.path().join("data/log")).unwrap();
    files
        .map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap())
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn writing_following_and_loading_services_take_no_statement_for_each_service() {
    const SERVICES: usize = 300;
    let postgres = logging_postgres().await;
    let first = Server::on(postgres.database().await, &[]).await;
    let second = first.replica().await;
    let is_engaged = |service: &Service| !service.summary.engaged.is_empty();

    first
        .admin
        .apply(&policies(1..SERVICES + 1, 100))
        .await
        .ok();
    let bulk = engage_bulk(&first.admin, SERVICES).await;
    await_service(&second, SERVICES, is_engaged).await;
    let third = Server::on(first.database.by_another_way().await, &[]).await;
    await_service(&third, SERVICES, is_engaged).await;
    release_bulk(&first.admin, &bulk).await;
    await_service(&second, SERVICES, |service| !is_engaged(service)).await;

    first.database.execute("SELECT 'the end'").await;
    until(
        async || statement_log(&postgres).contains("the end"),
        |has_ended| *has_ended,
    )
    .await;
    let log = statement_log(&postgres);
    for table in [
        "services",
        "policy_versions",
        "fates",
        "revisions",
        "overrides",
        "switch_uses",
        "audit",
    ] {
        let statements = log
            .split("LOG:")
            .filter(|statement| statement.contains(table))
            .count();
        println!("{statements} statements name {table}");
        assert!(
            (1..SERVICES).contains(&statements),
            "{statements} statements name {table}"
        );
    }
}

/// The longest that a kill switch has taken to be saved, and to reach the agent.
#[derive(Debug, Default)]
struct Slowest {
    flips: u32,
    saved: Duration,
    delivered: Duration,
}

impl Slowest {
    /// Throws the kill switch through `server`, and releases it again.
    async fn flip(&mut self, server: &Server, agent: &Agent) {
        for is_killed in [true, false] {
            let began = Instant::now();
            if is_killed {
                server.admin.engage("orders", json!({})).await;
            } else {
                server.admin.release("orders").await;
            }
            self.saved = self.saved.max(began.elapsed());
            until(
                async || agent.switch("orders").allows(),
                |allows| *allows != is_killed,
            )
            .await;
            self.delivered = self.delivered.max(began.elapsed());
            self.flips += 1;
        }
    }
}

/// Flips through each server in turn for as long as `work` runs, and once more after it. Each flip
/// must reach the agent that is paired with its server.
async fn flip_during<T>(
    what: &str,
    routes: &[(&Server, &Agent)],
    work: impl Future<Output = T>,
) -> T {
    let is_done = AtomicBool::new(false);
    let began = Instant::now();
    let working = async {
        let outcome = work.await;
        is_done.store(true, SeqCst);
        (outcome, began.elapsed())
    };
    let flipping = async {
        let mut slowest = Slowest::default();
        loop {
            let is_last_round = is_done.load(SeqCst);
            for (server, agent) in routes {
                slowest.flip(server, agent).await;
            }
            if is_last_round {
                return slowest;
            }
            sleep(BETWEEN_ROUNDS).await;
        }
    };
    let ((outcome, took), slowest) = tokio::join!(working, flipping);
    println!("{what} took {took:?}: {slowest:?}");
    assert!(
        slowest.saved < Duration::from_secs(1),
        "{what}: {slowest:?}"
    );
    assert!(
        slowest.delivered < Duration::from_secs(2),
        "{what}: {slowest:?}"
    );
    outcome
}

/// With `checkout`, the environment gets this many `services`.
async fn flip_through_large_changes(
    writer: &Server,
    routes: &[(&Server, &Agent)],
    services: usize,
) {
    // As the command line does, so that each long answer is also encrypted and kept.
    let keyed = |key: &str| writer.admin.with("idempotency-key", key);
    for first in (1..services).step_by(5000) {
        let text = policies(first..services.min(first + 5000), 100);
        flip_during(
            "an apply",
            routes,
            keyed(&format!("apply {first}")).apply(&text),
        )
        .await
        .ok();
    }
    let bulk = flip_during("a bulk change", routes, engage_bulk(&keyed("engage"), 1000)).await;
    flip_during(
        "its release",
        routes,
        release_bulk(&keyed("release"), &bulk),
    )
    .await;
    flip_during(
        "an apply of one",
        routes,
        keyed("one").apply(&policies(7..8, 90)),
    )
    .await
    .ok();
    let too_many = policies(1..50_000, 100);
    let answer = flip_during("a refused apply", routes, writer.admin.apply(&too_many)).await;
    answer.refused(409, "too_many_services");
}

async fn distant_server(database: Database) -> Server {
    database.proxy().delay(DISTANCE);
    let server = Server::on(database, &[]).await;
    let readiness = async || {
        Answer::to(server.admin.request(Method::GET, "/readyz"))
            .await
            .status
    };
    until(readiness, |status| *status == 200).await;
    server
}

async fn two_distant_replicas(services: usize) {
    let postgres = Postgres::start().await;
    let first = distant_server(postgres.database().await).await;
    let second = distant_server(first.database.by_another_way().await).await;
    first.await_metric("replicas", 2.0).await;
    first.admin.apply(CHECKOUT_POLICY).await.ok();
    let token = first.admin.agent_token().await;
    let on_first = checkout_agent(&first.url, &token, "one")
        .start()
        .await
        .unwrap();
    let on_second = checkout_agent(&second.url, &token, "two")
        .start()
        .await
        .unwrap();
    first.admin.await_current_agents(2).await;

    flip_through_large_changes(
        &first,
        &[(&first, &on_second), (&second, &on_first)],
        services,
    )
    .await;

    let database = first.database.by_another_way().await;
    drop((first, second));
    let began = Instant::now();
    let restarted = distant_server(database).await;
    await_service(&restarted, services - 1, |_| true).await;
    println!("a start took {:?}", began.elapsed());
    assert!(began.elapsed() < Duration::from_secs(10));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "is timed, and needs PostgreSQL"]
async fn at_length_a_kill_switch_crosses_distant_replicas_in_time_among_5000_services() {
    two_distant_replicas(5000).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "is timed, and needs PostgreSQL"]
async fn at_length_a_kill_switch_crosses_distant_replicas_in_time_at_the_limit_of_services() {
    two_distant_replicas(10_000).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "is timed"]
async fn at_length_a_kill_switch_is_saved_in_time_on_one_server_at_the_limit_of_services() {
    let server = Server::start().await;
    server.admin.apply(CHECKOUT_POLICY).await.ok();
    let agent = checkout_agent(&server.url, &server.admin.agent_token().await, "one")
        .start()
        .await
        .unwrap();
    server.admin.await_current_agents(1).await;

    flip_through_large_changes(&server, &[(&server, &agent)], 10_000).await;

    server
        .admin
        .apply("service: one-more")
        .await
        .refused(409, "too_many_services");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bulk_change_loses_no_flip_that_is_made_in_one_of_its_services_meanwhile() {
    let server = Server::start().await;
    server.admin.apply(&policies(1..151, 100)).await.ok();
    let path = "/envs/production/services/s1";
    let is_done = AtomicBool::new(false);
    let bulk = async {
        let bulk = engage_bulk(&server.admin, 150).await;
        release_bulk(&server.admin, &bulk).await;
        is_done.store(true, SeqCst);
    };
    let flipping = async {
        let mut flips: u64 = 0;
        while !is_done.load(SeqCst) {
            let terms = json!({ "for": "1h", "reason": "A test" });
            server
                .admin
                .post(&format!("{path}/switches/extras/engage"), terms)
                .await
                .ok();
            flips += 1;
        }
        flips
    };

    let ((), flips) = tokio::join!(bulk, flipping);

    let service: Service = server.admin.get(path).await.read();
    let versions: Vec<_> = service
        .overrides()
        .map(|active| active.engaged.version)
        .collect();
    assert_eq!(versions, [flips]);
    // One revision for its policy, and one each for the bulk change and its release.
    assert_eq!(service.summary.revision.number, flips + 3);
}
