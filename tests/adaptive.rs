//! Adaptive concurrency limits, from a sidecar's traffic to what an operator is shown.

use fusebox_api::{AdaptiveLimit, History};
use futures_util::future::join_all;
use reqwest::Method;

use crate::rig::{Answer, Api, CHECKOUT, Reply, Server, Sidecar, Upstream, until};

/// Sends waves of 30 requests until the server shows a limit that is `wanted`.
async fn load_until(
    server: &Server,
    api: &Api,
    path: &str,
    wanted: impl Fn(&AdaptiveLimit) -> bool,
) -> AdaptiveLimit {
    let wave = async || {
        join_all((0..30).map(|_| Answer::to(api.request(Method::GET, path)))).await;
        server.admin.checkout().await.adaptive_limits.pop()
    };
    until(wave, |limit| limit.as_ref().is_some_and(&wanted))
        .await
        .unwrap()
}

#[tokio::test]
async fn a_bulkhead_shrinks_while_its_dependency_hangs_and_grows_when_it_answers() {
    let server = Server::with_policy(
        "dependencies: { db: { timeout: 200ms, bulkhead: { adaptive: true } } }",
    )
    .await;
    let db = Upstream::start().await;
    db.will(&[Reply::Silence]);
    let sidecar = Sidecar::start(&server, &format!("--upstream db={}", db.url)).await;

    let limit = load_until(&server, &sidecar.api, "/call/db/rows", |limit| {
        limit.lowest == 4
    })
    .await;

    assert_eq!(limit.dependency.as_deref(), Some("db"));
    assert!(sidecar.count("db", "rejected_by_bulkhead").await > 0);
    assert_eq!(
        sidecar
            .metric("agent_bulkhead_limit{dependency=\"db\"}")
            .await,
        4.0
    );
    let status = server.cli_ok("status checkout").await;
    for words in [
        "The adaptive limit on calls to db is now 4 on 1 instance. On side, it fell from ",
        " to 4 because most attempts timed out or failed slowly (",
    ] {
        assert!(status.contains(words), "{status}");
    }

    db.will(&[Reply::Status(200, "")]);
    load_until(&server, &sidecar.api, "/call/db/rows", |limit| {
        limit.lowest > 4
    })
    .await;
}

#[tokio::test]
async fn an_inbound_limit_falls_when_requests_miss_their_deadline_and_history_records_it() {
    let server =
        Server::with_policy("inbound: { deadline: 200ms, adaptive: true, max_concurrent: 50 }")
            .await;
    let service = Upstream::start().await;
    service.will(&[Reply::Silence]);
    let sidecar = Sidecar::start(&server, &format!("--inbound 127.0.0.1:0={}", service.url)).await;

    let limit = load_until(
        &server,
        sidecar.front.as_ref().unwrap(),
        "/orders",
        |limit| limit.lowest == 4,
    )
    .await;

    assert_eq!(limit.dependency, None);
    assert_eq!(sidecar.metric("agent_request_concurrency_limit").await, 4.0);
    let totals = async || {
        let history: History = server
            .admin
            .get(&format!("{CHECKOUT}/history"))
            .await
            .read();
        history
            .requests
            .map(|chart| chart.totals)
            .unwrap_or_default()
    };
    until(totals, |totals| {
        ["shed", "busy_ms", "capacity_ms"]
            .iter()
            .all(|name| totals.get(*name) > Some(&0))
    })
    .await;

    server.push("inbound: { max_concurrent: 50 }").await;
    until(
        async || server.admin.checkout().await.adaptive_limits,
        Vec::is_empty,
    )
    .await;
    assert_eq!(
        sidecar.metric("agent_request_concurrency_limit").await,
        50.0
    );
}
