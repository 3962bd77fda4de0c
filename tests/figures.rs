//! Known traffic through real agents, and what the API then says of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::Arc,
};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{Path, State},
    http::{HeaderMap, Method, Request, Response, StatusCode, Uri},
    routing::get,
};
use fusebox_agent::Agent;
use fusebox_api::{History, ServiceState, ServiceSummary};
use parking_lot::Mutex;
use reqwest::Client;
use serde_json::{Value, json};
use tower::{Layer, ServiceExt, service_fn};

use crate::rig::{Answer, CHECKOUT, Mock, Server, checkout_agent, run, until};

const POLICY: &str = "dependencies:
  db:
    timeout: 60s
    idempotent: true
    retry: { max_attempts: 3, budget: none, backoff: { base: 1ms, max: 1ms } }
    breaker: { window: 1000 calls, min_calls: 1000 }
    fallback: { errors: [503] }
slos:
  availability: { target: 99.9% }";

/// The statuses that the upstream gave each call's attempts.
type Answered = Arc<Mutex<BTreeMap<String, Vec<u16>>>>;

fn client() -> Client {
    Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .unwrap()
}

/// A call's name says how it goes.
async fn upstream(State(answered): State<Answered>, Path(call): Path<String>) -> StatusCode {
    let mut answered = answered.lock();
    let attempts = answered.entry(call.clone()).or_default();
    let status = match call.split('-').next().unwrap() {
        "flaky" if attempts.is_empty() => 503,
        "down" => 503,
        "missing" => 404,
        "broken" => 500,
        _ => 200,
    };
    attempts.push(status);
    StatusCode::from_u16(status).unwrap()
}

/// What is yet to be done to the next reports.
#[derive(Clone, Copy, Debug)]
enum Mischief {
    Lose,
    Repeat,
}

type Meddler = (String, Arc<Mutex<Vec<Mischief>>>);

async fn meddle(
    State((server, plan)): State<Meddler>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response<Body> {
    let send = || {
        client()
            .request(method.clone(), format!("{server}{uri}"))
            .headers(headers.clone())
            .body(body.clone())
            .send()
    };
    let mischief = uri
        .path()
        .ends_with("/reports")
        .then(|| plan.lock().pop())
        .flatten();
    match mischief {
        Some(Mischief::Lose) => return Response::new(Body::from("{}")),
        Some(Mischief::Repeat) => assert_eq!(send().await.unwrap().status(), 200),
        None => {}
    }
    match send().await {
        Ok(answer) => Response::from(answer).map(Body::new),
        Err(_) => Response::builder().status(502).body(Body::empty()).unwrap(),
    }
}

/// Serves 50 requests, each with one call: 40 that succeed, 4 after a retry, 3 that fall back, 2
/// that are refused and 1 that fails.
async fn serve_round(agent: &Agent, upstream: &Mock, round: u32) {
    let db = agent
        .dependency("db")
        .http_layer()
        .fallback(|| Response::new("stale"))
        .layer(client());
    let handler = service_fn(|request: Request<String>| {
        let (db, call) = (db.clone(), client().get(request.body()).build().unwrap());
        async move {
            let status = db.oneshot(call).await.unwrap().status();
            Ok::<_, Infallible>(
                Response::builder()
                    .status(status)
                    .body(String::new())
                    .unwrap(),
            )
        }
    });
    let service = agent.inbound_layer().layer(handler);
    for (kind, calls) in [
        ("ok", 40),
        ("flaky", 4),
        ("down", 3),
        ("missing", 2),
        ("broken", 1),
    ] {
        for call in 0..calls {
            let url = format!("{}/{kind}-{round}-{call}", upstream.url);
            service.clone().oneshot(Request::new(url)).await.unwrap();
        }
    }
}

async fn history(server: &Server, query: &str) -> History {
    server
        .admin
        .get(&format!("{CHECKOUT}/history?{query}"))
        .await
        .read()
}

fn counted(totals: &BTreeMap<String, u64>) -> Value {
    json!(BTreeMap::from_iter(
        totals
            .iter()
            .filter(|(name, total)| **total > 0 && !name.ends_with("_ms"))
    ))
}

#[tokio::test]
async fn every_figure_equals_what_the_upstream_counted_through_restarts_losses_and_repeats() {
    let mut server = Server::with_policy(POLICY).await;
    let (answered, plan, token) = (
        Answered::default(),
        Arc::default(),
        server.admin.agent_token().await,
    );
    let db = Mock::start(
        Router::new()
            .route("/{call}", get(upstream))
            .with_state(answered.clone()),
    )
    .await;
    let meddler = Mock::start(
        Router::new()
            .fallback(meddle)
            .with_state((server.url.clone(), Arc::clone(&plan))),
    )
    .await;
    let start = async |url: &str, name| checkout_agent(url, &token, name).start().await.unwrap();
    let (one, two) = (
        start(&meddler.url, "one").await,
        start(&server.url, "two").await,
    );
    server.admin.await_current_agents(2).await;

    serve_round(&one, &db, 1).await;
    serve_round(&two, &db, 2).await;
    *plan.lock() = vec![Mischief::Repeat, Mischief::Lose];
    until(async || plan.lock().clone(), Vec::is_empty).await;
    two.sign_off().await;
    let two = start(&server.url, "two").await;
    server.admin.await_current_agents(2).await;
    serve_round(&two, &db, 3).await;
    let calls = async |server: &Server| {
        history(server, "")
            .await
            .calls
            .map(|chart| chart.totals["calls"])
    };
    until(async || calls(&server).await, |calls| *calls >= Some(150)).await;
    server.kill().await;
    serve_round(&one, &db, 4).await;
    server.start_again().await;

    until(async || calls(&server).await, |calls| *calls >= Some(200)).await;
    let saved = history(&server, "").await.until;
    let all = until(
        async || history(&server, "dependency=db").await,
        |later| later.until.0 >= saved.0 + 10_000,
    )
    .await;
    let answered = answered.lock().clone();
    let attempts = |wanted: fn(&u16) -> bool| {
        answered
            .values()
            .flatten()
            .filter(|status| wanted(status))
            .count()
    };
    let ended = |wanted: fn(&[u16]) -> bool| {
        answered
            .values()
            .filter(|statuses| wanted(statuses))
            .count()
    };
    assert_eq!((answered.len(), attempts(|_| true)), (200, 240));
    let chart = all.calls.unwrap();
    assert_eq!(
        counted(&chart.totals),
        json!({
            "calls": answered.len(),
            "attempts": attempts(|_| true),
            "retries": attempts(|_| true) - answered.len(),
            "successes": attempts(|status| *status == 200),
            "business_errors": attempts(|status| *status == 404),
            "server_errors": attempts(|status| *status >= 500),
            "retries_succeeded": ended(|statuses| statuses == [503, 200]),
            "retries_exhausted": ended(|statuses| statuses == [503; 3]),
            "fallbacks_for_error": ended(|statuses| statuses == [503; 3]),
        })
    );
    assert_eq!(
        counted(&all.requests.unwrap().totals),
        json!({
            "full": ended(|statuses| statuses.last() < Some(&500)),
            "degraded": ended(|statuses| statuses == [503; 3]),
            "failed": ended(|statuses| statuses == [500]),
        })
    );
    assert_eq!((all.slos[0].total, all.slos[0].bad), (200, 4));
    assert!(
        chart.latency["p99"]
            .iter()
            .flatten()
            .all(|millis| *millis < 60_000.0)
            && all.timeout_ms == Some(60_000.0)
    );
    assert_eq!(
        BTreeSet::from_iter(all.breakers.iter().map(|lane| &*lane.instance)),
        ["one", "two"].into()
    );
    for range in ["last=1h", "last=30d"] {
        assert_eq!(
            counted(&history(&server, range).await.calls.unwrap().totals),
            counted(&chart.totals),
            "{range}"
        );
    }

    let service = server.admin.checkout().await;
    let hour = service.slos[0].alerts[0].long;
    assert_eq!((hour.total, hour.bad, hour.burn), (200, 4, Some(20.0)));
    assert_eq!(service.summary.state, ServiceState::Burning);
    let status = server.cli("status").await.out;
    assert!(
        status.contains("checkout: 23% of attempts at db failed or were rejected. So many requests have missed SLO availability that an alert fires. In the last minute, its error budget burned at 20×"),
        "{status}"
    );
}

#[tokio::test]
async fn when_agents_stop_there_is_no_data_and_no_zero() {
    let server = Server::with_policy(POLICY).await;
    let (token, answered) = (server.admin.agent_token().await, Answered::default());
    let db = Mock::start(
        Router::new()
            .route("/{call}", get(upstream))
            .with_state(answered),
    )
    .await;
    let condition = async || server.admin.checkout().await.summary.health.condition;
    assert_eq!(condition().await, ServiceState::NoAgents);
    let agent = checkout_agent(&server.url, &token, "one")
        .start()
        .await
        .unwrap();
    until(condition, |state| *state == ServiceState::NoTraffic).await;
    serve_round(&agent, &db, 1).await;
    until(condition, |state| *state == ServiceState::Burning).await;

    agent.sign_off().await;

    let services: Vec<ServiceSummary> = server.admin.list("/envs/production/services").await;
    let ServiceSummary { state, health, .. } = &services[0];
    assert_eq!(
        (*state, health.requests, health.calls, &health.burn),
        (ServiceState::NoData, None, None, &None)
    );
    assert!(*state < ServiceState::Normal);
    assert!(
        server
            .cli("status")
            .await
            .out
            .contains("checkout: No data since 20")
    );
    let stopped = server.admin.get("/session").await.headers["date"]
        .to_str()
        .unwrap()
        .to_owned();
    let stopped = jiff::fmt::rfc2822::parse(&stopped)
        .unwrap()
        .timestamp()
        .as_millisecond();
    let later = until(
        async || history(&server, "last=5m").await,
        |history| history.until.0 >= stopped + 6000,
    )
    .await;
    let served = &later.requests.unwrap().counts["full"];
    assert_eq!(
        (served.iter().flatten().sum::<u64>(), served.last()),
        (46, Some(&None))
    );
}

fn report(sequence: u64, dependencies: Value) -> Value {
    json!({
        "boot": "b", "sequence": sequence, "uptime_ms": 1000 * sequence, "agent_version": "1", "origin": "server",
        "dependencies": dependencies,
    })
}

#[tokio::test]
async fn an_absurd_report_is_refused_and_names_past_the_limit_are_dropped_and_both_are_counted() {
    let server = Server::with_policy(POLICY).await;
    let agent = server.admin.bearing(&server.admin.agent_token().await);
    let send = async |body| {
        agent
            .post(&format!("{CHECKOUT}/instances/one/reports"), body)
            .await
    };
    let names = |from: u32, number| {
        Value::from_iter((from..from + number).map(|n| (format!("d{n}"), json!({}))))
    };

    let absurd = send(report(
        1,
        json!({ "db": { "counts": { "calls": u64::MAX } } }),
    ))
    .await;
    assert!(
        absurd
            .refused(422, "invalid_field")
            .contains("over a billion")
    );
    assert_eq!(absurd.body["field"], "dependencies.db");
    send(report(1, json!({ "db": { "counts": { "calls": -1 } } })))
        .await
        .refused(422, "invalid_field");
    send(report(
        1,
        json!({ "db": { "counts": { "fallbacks_for_error": 1 } } }),
    ))
    .await
    .refused(422, "invalid_field");
    send(report(1, names(0, 601)))
        .await
        .refused(422, "invalid_field");
    send(report(2, names(0, 600))).await.ok();
    send(report(3, names(600, 600))).await.ok();

    let service = server.admin.checkout().await;
    assert_eq!((service.refused_reports, service.dropped_names), (4, 200));
    for (query, field) in [
        ("last=15", "last"),
        ("last=91d", "last"),
        ("until=noon", "until"),
    ] {
        assert_eq!(
            server
                .admin
                .get(&format!("{CHECKOUT}/history?{query}"))
                .await
                .body["field"],
            field
        );
    }
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn promtool_accepts_the_metrics_of_a_shop_in_trouble() {
    let demo = Server::demo().await;
    demo.admin
        .send(
            Method::PUT,
            "/demo/services/pricing/fault",
            json!({ "fault": "failing" }),
        )
        .await
        .ok();
    let odd = "resilience4j_circuitbreaker_state{name=\"a\\\"b\\\\c\",state=\"open\"} 1\n";
    let target = Mock::start(Router::new().fallback(odd)).await;
    demo.admin
        .post(
            "/envs/production/targets",
            json!({ "service": "odd", "url": target.url }),
        )
        .await
        .ok();

    let metrics = async || {
        Answer::to(demo.admin.request(Method::GET, "/metrics"))
            .await
            .body
    };
    let wanted = [
        r#"fusebox_slo_alert_firing{environment="production",service="checkout",slo="availability",severity="page",window="1h"} 1"#,
        r#"fusebox_breakers{environment="production",service="odd",dependency="a\"b\\c",state="open"} 1"#,
        r#"fusebox_attempt_duration_seconds_bucket{environment="production",service="checkout""#,
        r#"dependency="pricing",event="server_errors"}"#,
    ];
    let text = until(metrics, |text| {
        wanted
            .iter()
            .all(|line| text.as_str().unwrap().contains(line))
    })
    .await;

    let file = std::fs::File::open(demo.save("metrics.txt", text.as_str().unwrap())).unwrap();
    let checked = run(tokio::process::Command::new("promtool")
        .args(["check", "metrics"])
        .stdin(file))
    .await;
    assert_eq!((checked.status, checked.err.as_str()), (0, ""));
}
