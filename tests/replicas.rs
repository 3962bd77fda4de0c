//! Two servers on one PostgreSQL.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::SeqCst},
};

use fusebox_api::{Action, OverrideResult, RolloutState, ServiceState, TargetState};
use serde_json::json;

use crate::{
    rig::{
        CHECKOUT, Hook, Loaded, Mock, Postgres, SHOP, Server, checkout_agent, fusebox, run, signal,
        until,
    },
    rollouts::{propose, rollout},
};

/// The first of the two leads.
pub async fn pair(policy: &str) -> (Postgres, Server, Server) {
    let postgres = Postgres::start().await;
    let first = Server::on(postgres.database().await, &[]).await;
    first.admin.apply(policy).await.ok();
    let second = first.replica().await;
    assert_eq!(
        (first.metric("leader").await, second.metric("leader").await),
        (1.0, 0.0)
    );
    (postgres, first, second)
}

const POLICY: &str = "service: checkout\ndependencies: { db: { timeout: 60s } }\nswitches: { orders: { kind: kill }, extras: { kind: brownout } }";

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_write_on_one_reaches_agents_and_browsers_on_both_and_each_counts_the_whole_fleet_once() {
    let (_postgres, first, second) = pair(POLICY).await;
    let token = first.admin.agent_token().await;
    let instances = [
        Loaded::start(&first.url, &token, "a").await,
        Loaded::start(&second.url, &token, "b").await,
    ];
    for server in [&first, &second] {
        server.admin.await_current_agents(2).await;
    }

    let flip = first.admin.engage("orders", json!({})).await;

    assert_eq!(
        second.admin.switch("orders").await.overrides.len(),
        1,
        "a read after the write"
    );
    for server in [&first, &second] {
        assert_eq!(server.admin.delivered(&flip).await.applied, 2);
    }
    assert!(
        instances
            .iter()
            .all(|instance| !instance.agent.switch("orders").allows())
    );

    let calls = instances
        .iter()
        .map(|instance| instance.agent.dependency("counted"));
    for dependency in calls.flat_map(|dependency| std::iter::repeat_n(dependency, 50)) {
        dependency
            .call(|_| async { Ok::<_, ()>(()) })
            .run()
            .await
            .unwrap();
    }
    for server in [&first, &second] {
        let labels = r#"environment="production",service="checkout",reported_by="agent",dependency="counted",event="calls""#;
        server
            .await_metric(&format!("dependency_events_total{{{labels}}}"), 100.0)
            .await;
    }
    instances[1].agent.sign_off().await;
    until(
        async || first.admin.checkout().await.summary.agents.total,
        |total| *total == 1,
    )
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn one_idempotency_key_sent_to_both_at_once_acts_once() {
    let (_postgres, first, second) = pair(SHOP).await;
    for round in 0..10 {
        let engage = async |server: &Server| {
            let api = server.admin.with("idempotency-key", &round.to_string());
            until(
                async || api.try_engage("new-orders", json!({})).await,
                |answer| answer.body["code"] != "in_flight",
            )
            .await
            .read::<OverrideResult>()
        };
        let (one, other) = tokio::join!(engage(&first), engage(&second));
        assert_eq!(one, other);
    }
    assert_eq!(first.admin.audit("action=override.engage").await.len(), 10);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn with_the_listen_connection_cut_changes_still_arrive_and_it_is_made_again() {
    let (_postgres, first, second) = pair(SHOP).await;
    let agent = checkout_agent(&second.url, &first.admin.agent_token().await, "one")
        .start()
        .await
        .unwrap();
    first.admin.await_current_agents(1).await;
    let listeners = "SELECT CAST(pid AS BIGINT) FROM pg_stat_activity WHERE pid > $1 AND query ~ '^(LISTEN|SELECT 1$)'";
    let listeners = async || {
        until(
            async || first.database.history_numbers(listeners, 0).await,
            |all| all.len() == 2,
        )
        .await
    };
    // Frozen, they neither deliver nor fail, so only polling is left.
    let frozen = listeners().await;
    for process in &frozen {
        signal(*process as u32, "STOP").await;
    }

    let flip = first.admin.engage("new-orders", json!({})).await;

    let is_applied = tokio::time::timeout(crate::rig::PATIENCE / 2, first.admin.delivered(&flip))
        .await
        .is_ok();
    for process in &frozen {
        signal(*process as u32, "TERM").await;
        signal(*process as u32, "CONT").await;
    }
    assert!(is_applied && !agent.switch("new-orders").allows());
    until(listeners, |now| {
        now.iter().all(|process| !frozen.contains(process))
    })
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn when_the_leader_is_killed_in_mid_rollout_the_other_finishes_it_and_nothing_happens_twice()
{
    let (_postgres, mut first, second) = pair(POLICY).await;
    let (hook, token, urls) = (
        Hook::add(&first.admin, "json").await,
        first.admin.agent_token().await,
        format!("{}, {}", first.url, second.url),
    );
    let mut instances = Vec::new();
    for name in ["a", "b", "c"] {
        instances.push(Loaded::start(&urls, &token, name).await);
    }
    first.admin.await_current_agents(3).await;
    first.admin.engage("extras", json!({ "for": "1s" })).await;
    hook.notices_until("override.expire").await;
    let plan = json!({ "rollout": { "stages": "1,100%", "bake": "10s", "min_calls": 20 } });
    propose(
        &first.admin,
        &POLICY
            .replace("60s", "50s")
            .replace("service: checkout", ""),
        plan,
    )
    .await
    .ok();
    until(
        async || rollout(&second, 2).await.progress,
        |progress| progress.as_ref().is_some_and(|progress| progress.calls > 0),
    )
    .await;

    first.kill().await;

    let ended = until(
        async || rollout(&second, 2).await,
        |rollout| rollout.state != RolloutState::Running,
    )
    .await;
    assert_eq!(
        (ended.state, second.metric("leader").await),
        (RolloutState::Complete, 1.0),
        "{}",
        ended.why
    );
    let mut command = fusebox();
    command
        .env("FUSEBOX_URL", &urls)
        .env("FUSEBOX_TOKEN", &second.token);
    let ran =
        run(command.args("engage checkout orders --for 1s --reason test --wait".split(' '))).await;
    assert!(
        ran.status == 0 && ran.out.contains("Applied on 3 of 3"),
        "{ran:?}"
    );
    let kinds = Vec::from_iter(
        hook.notices_until("override.overdue")
            .await
            .into_iter()
            .map(|notice| notice.kind),
    );
    assert_eq!(
        kinds
            .iter()
            .filter(|kind| *kind != "override.expiring")
            .count(),
        4,
        "{kinds:?}"
    );
    let actions = Vec::from_iter(
        second
            .admin
            .audit("service=checkout")
            .await
            .into_iter()
            .rev()
            .map(|entry| entry.action),
    );
    use Action::*;
    assert_eq!(
        actions,
        [
            ApplyPolicy,
            Engage,
            Expire,
            StartRollout,
            AdvanceRollout,
            AdvanceRollout,
            CompleteRollout,
            Engage,
            Overdue
        ]
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn one_of_them_scrapes_both_show_it_and_the_other_takes_over_with_the_stepped_release() {
    let (_postgres, mut first, second) = pair(POLICY).await;
    let scrapes = Arc::new(AtomicU64::new(0));
    let counted = scrapes.clone();
    let answer = async move || {
        format!(
            "http_server_requests_seconds_count{{status=\"200\",uri=\"/\"}} {}\n",
            100 * counted.fetch_add(1, SeqCst)
        )
    };
    let target = Mock::start(axum::Router::new().fallback(answer)).await;
    second
        .admin
        .post(
            "/envs/production/targets",
            json!({ "service": "other", "url": target.url, "interval": "1m" }),
        )
        .await
        .ok();
    let health = async |server: &Server| {
        server
            .admin
            .get("/envs/production/services/other")
            .await
            .read::<fusebox_api::Service>()
            .targets
    };
    for server in [&first, &second] {
        until(
            async || health(server).await,
            |all| {
                all.first()
                    .is_some_and(|target| target.state == TargetState::Up)
            },
        )
        .await;
    }
    assert_eq!(scrapes.load(SeqCst), 1);
    let _instance = second.under_load(1).await;
    first.admin.engage("extras", json!({ "percent": 25 })).await;
    first
        .admin
        .post(
            &format!("{CHECKOUT}/switches/extras/steps"),
            json!({ "every": "15s" }),
        )
        .await
        .ok();

    first.kill().await;

    until(async || scrapes.load(SeqCst), |scrapes| *scrapes == 2).await;
    until(
        async || second.admin.audit("action=steps.complete").await.len(),
        |done| *done == 1,
    )
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_replica_that_is_cut_off_stops_leading_loses_its_agents_to_the_other_and_recovers() {
    let (_postgres, mut first, second) = pair(SHOP).await;
    let token = first.admin.agent_token().await;
    second.front.cut();
    let agent = checkout_agent(&format!("{},{}", first.url, second.url), &token, "one")
        .start()
        .await
        .unwrap();
    first.admin.await_current_agents(1).await;
    second.front.lead_to(&second.direct_url);
    second.admin.await_current_agents(1).await;

    first.database.black_hole();

    second.await_metric("leader", 1.0).await;
    assert_eq!(first.metric("leader").await, 0.0);
    let flip = until(
        async || second.admin.try_engage("new-orders", json!({})).await,
        |answer| answer.status == 200,
    )
    .await
    .read();
    second.admin.delivered(&flip).await;
    assert!(!agent.switch("new-orders").allows());
    // Behind and unable to catch up, it must not take an agent that is ahead for one from another
    // history.
    let holds = second.admin.checkout().await.summary.revision.id;
    let stream = first
        .admin
        .bearing(&token)
        .get(&format!(
            "{CHECKOUT}/instances/two/stream?boot=b&holds={holds}"
        ))
        .await;
    stream.refused(503, "store_unavailable");

    first.database.mend().await;
    until(
        async || first.admin.checkout().await.summary.state,
        |state| *state == ServiceState::Killed,
    )
    .await;
    first.await_metric("store_available", 1.0).await;
    assert_eq!(first.metric("leader").await, 0.0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_database_is_reached_over_tls_and_a_wrong_certificate_is_refused() {
    let postgres = Postgres::start().await;
    let mut database = postgres.database().await;
    let plain = database.url.replace("127.0.0.1", "localhost");

    let untrusted = run(fusebox().args([
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--database",
        &format!("{plain}?sslmode=verify-full"),
    ]))
    .await;

    assert!(
        untrusted.status == 1 && untrusted.err.contains("certificate"),
        "{untrusted:?}"
    );
    database.url = format!(
        "{plain}?sslmode=verify-full&sslrootcert={}/server.crt",
        postgres.folder.path().display()
    );
    let server = Server::on(database, &[]).await;
    server.admin.apply(SHOP).await.ok();
    let unencrypted = "SELECT COUNT(*) FROM pg_stat_ssl WHERE NOT ssl AND pid > $1";
    assert_eq!(server.database.history_numbers(unencrypted, 0).await, [0]);
}
