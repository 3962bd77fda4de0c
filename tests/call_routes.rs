//! A dependency's routes, partitions and switch, from the sidecar to the server's figures.

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    routing::any,
};
use fusebox_api::History;
use fusebox_shared::protocol::BreakerState;
use reqwest::Method;
use serde_json::json;

use crate::rig::{Answer, CHECKOUT, Mock, Reply, Server, Sidecar, Upstream, until};

const POLICY: &str = "
dependencies:
  payments:
    timeout: 30s
    idempotent: true
    retry: { max_attempts: 2 }
    fallback: { max_staleness: 1h }
    routes:
      - { name: charge, match: POST /charge/*, timeout: 20s, idempotent: keyed }
      - { name: search, match: POST /search, idempotent: true }
      - { name: offers, match: GET /offers, switch: offers }
switches: { offers: { kind: brownout } }";

async fn start() -> (Server, Upstream, Sidecar) {
    let server = Server::with_policy(POLICY).await;
    let upstream = Upstream::start().await;
    let sidecar =
        Sidecar::start(&server, &format!("--upstream payments={}/v2", upstream.url)).await;
    (server, upstream, sidecar)
}

async fn post(sidecar: &Sidecar, path: &str) -> Answer {
    sidecar
        .post(&format!("/call/payments{path}"), json!({}))
        .await
}

#[tokio::test]
async fn a_post_is_repeated_only_if_it_is_keyed_or_its_route_is_idempotent() {
    let (_server, upstream, sidecar) = start().await;
    upstream.will(&[Reply::Status(503, "")]);

    for (path, attempts, has_key, timeout) in [
        ("/charge/7", 2, true, 20_000),
        ("/search", 2, false, 30_000),
        ("/refund", 1, false, 30_000),
    ] {
        assert_eq!(post(&sidecar, path).await.status, 503);
        let received = upstream.received();
        assert_eq!(received.len(), attempts, "{path}");
        let head = &received[0].head;
        assert_eq!(head.contains("idempotency-key"), has_key, "{head}");
        assert!(
            head.contains(&format!("fusebox-deadline-ms: {timeout}")),
            "{head}"
        );
    }
}

#[tokio::test]
async fn a_routes_switch_falls_back_without_calling() {
    let (server, upstream, sidecar) = start().await;
    sidecar.get("/call/payments/offers").await.ok();
    server
        .admin
        .delivered(&server.admin.engage("offers", json!({})).await)
        .await;

    let kept = sidecar.get("/call/payments/offers").await;
    let never_seen = sidecar.get("/call/payments/offers?page=2").await;

    assert!(
        kept.headers["fusebox-degraded"]
            .as_bytes()
            .starts_with(b"switch; age=")
    );
    kept.ok();
    never_seen.refused(503, "switch");
    assert_eq!(upstream.received().len(), 1);
    assert_eq!(sidecar.count("payments", "calls").await, 1);
    assert_eq!(
        server.admin.switch("offers").await.relieves[0].as_str(),
        "payments"
    );
    sidecar.get("/call/payments/other").await.ok();
}

#[tokio::test]
async fn an_override_on_a_route_stops_only_that_route_and_keeps_it_in_the_policy() {
    let (server, _upstream, sidecar) = start().await;
    let ran = server
        .cli("breaker open checkout payments.chrage --for 5m --reason test")
        .await;
    assert!(
        ran.err.contains("did you mean \"payments.charge\""),
        "{ran:?}"
    );

    let ran = server
        .cli("breaker open checkout payments.charge --for 5m --reason test --wait")
        .await;

    assert_eq!(ran.status, 0, "{ran:?}");
    post(&sidecar, "/charge/7").await.refused(503, "breaker");
    post(&sidecar, "/search").await.ok();
    let ran = server
        .cli("breaker change checkout payments.charge --for 1h")
        .await;
    assert_eq!(ran.status, 0, "{ran:?}");
    let status = server.cli("status checkout").await.out;
    let is_forced = |name: &str| {
        let mut rows = status
            .lines()
            .filter(|line| line.trim_start().starts_with(&format!("{name} ")));
        rows.any(|row| row.contains("forced open"))
    };
    assert_eq!(
        ["payments", "payments.charge", "payments.search"].map(is_forced),
        [false, true, false],
        "{status}"
    );
    let without_the_route = format!(
        "service: checkout\n{}",
        POLICY.replace("name: charge", "name: pay")
    );
    let refusal = server.admin.apply(&without_the_route).await;
    assert!(
        refusal
            .refused(409, "switch_engaged")
            .contains("drops the route payments.charge")
    );
}

#[tokio::test]
async fn a_rollback_says_that_it_has_taken_away_an_overridden_route() {
    let server = Server::with_policy("dependencies: { payments: { timeout: 1s } }").await;
    server.push(POLICY).await;
    let ran = server
        .cli("breaker open checkout payments.charge --for 5m --reason test")
        .await;
    assert_eq!(ran.status, 0, "{ran:?}");

    let ran = server.cli("rollback checkout --reason test").await;

    assert!(
        ran.out.contains("Version 1 has no route payments.charge"),
        "{ran:?}"
    );
}

#[tokio::test]
async fn one_failing_partition_opens_only_its_own_breaker_and_has_its_own_figures() {
    let policy = "dependencies: { db: { timeout: 30s, breaker: { min_calls: 5, open_for: 1h, per_partition: true } } }";
    let server = Server::with_policy(policy).await;
    let answer = async |headers: HeaderMap| match headers["fusebox-partition"].as_bytes() {
        b"eu" => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::OK,
    };
    let mock = Mock::start(Router::new().route("/", any(answer))).await;
    let sidecar = Sidecar::start(&server, &format!("--upstream db={}", mock.url)).await;
    let call = async |partition: &str| {
        let request = sidecar.api.request(Method::GET, "/call/db");
        Answer::to(request.header("fusebox-partition", partition)).await
    };

    for _ in 0..5 {
        assert_eq!(call("eu").await.status, 503);
    }
    call("eu").await.refused(503, "breaker");
    for number in 0..100 {
        call(&format!("us-{number}")).await.ok();
    }

    let service = until(
        async || server.admin.checkout().await,
        |service| {
            service.calls[0]
                .calls
                .is_some_and(|calls| calls.originals == Some(106))
        },
    )
    .await;
    assert_eq!(service.slices.len(), 64);
    let eu = &service.slices[0];
    assert_eq!(
        (&*eu.dependency, &eu.breakers),
        ("db[eu]", &[(BreakerState::Open, 1)].into())
    );
    assert_eq!(
        eu.calls.map(|calls| (calls.failed, calls.rejected)),
        Some((Some(5), Some(1)))
    );
    assert_eq!(
        service.calls[0].breakers,
        [(BreakerState::Closed, 1)].into()
    );
    let charted_calls = async |dependency: &str| {
        let path = format!("{CHECKOUT}/history?dependency={dependency}");
        let history: History = server.admin.get(&path).await.read();
        history.calls.map(|chart| chart.totals["calls"])
    };
    until(
        async || charted_calls("").await,
        |calls| *calls == Some(106),
    )
    .await;
    assert_eq!(charted_calls("db%5Beu%5D").await, Some(6));
}
