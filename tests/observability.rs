//! What the sidecar tells the tools that a team already has: Prometheus, OpenTelemetry and the log.

use std::{process::Stdio, sync::Arc};

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, Uri},
};
use parking_lot::Mutex;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::rig::{Answer, Mock, Reply, Server, Sidecar, Upstream, Wire, run, signal, until};

const POLICY: &str = "
dependencies:
  db:
    timeout: 30s
    idempotent: true
    retry: { max_attempts: 2 }
    breaker: { min_calls: 3, open_for: 1h, per_partition: true }
    routes: [{ name: read, match: GET /* }]
switches: { orders: { kind: kill } }
slos: { up: { target: 99% } }";
const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const PARENT: &str = "00f067aa0ba902b7";

/// The path, content type and body of each export.
type Exports = Arc<Mutex<Vec<(String, String, Bytes)>>>;

/// Makes a call that is retried, one that fails, and one that is rejected. Returns what the sidecar
/// has exported by the time that it has stopped, and the heads of its requests.
async fn trace_three_calls(protocol: &str) -> (Vec<(String, String, Bytes)>, Vec<String>) {
    let server = Server::with_policy(POLICY).await;
    let upstream = Upstream::start().await;
    upstream.will(&[
        Reply::Status(503, ""),
        Reply::Status(200, ""),
        Reply::Status(500, ""),
    ]);
    let exports = Exports::default();
    let received = exports.clone();
    let collect = move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
        let content_type = headers["content-type"].to_str().unwrap().to_owned();
        received
            .lock()
            .push((uri.path().into(), content_type, body));
        [("grpc-status", "0")]
    };
    let collector = Mock::start(Router::new().fallback(collect)).await;
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.url),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
        ("NO_PROXY", "127.0.0.1"),
    ];
    let flags = format!("--upstream db={}", upstream.url);
    let sidecar = Sidecar::start_as(&server, "side", &flags, |command| {
        _ = command.envs(variables)
    })
    .await;

    for status in [200, 500, 503] {
        let request = sidecar.api.request(Method::GET, "/call/db/tea");
        let answer =
            Answer::to(request.header("traceparent", format!("00-{TRACE}-{PARENT}-01"))).await;
        assert_eq!(answer.status, status);
    }
    signal(sidecar.id(), "TERM").await;
    let has_last_span = |exports: &Vec<(_, _, Bytes)>| {
        exports
            .iter()
            .any(|(.., body)| body.windows(8).any(|bytes| bytes == b"rejected"))
    };
    let exports = until(async || exports.lock().clone(), has_last_span).await;
    (
        exports,
        upstream
            .received()
            .into_iter()
            .map(|request| request.head)
            .collect(),
    )
}

fn attributes(span: &Value) -> Value {
    let pair = |attribute: &Value| {
        let value = attribute["value"]
            .as_object()
            .unwrap()
            .values()
            .next()
            .unwrap();
        (attribute["key"].as_str().unwrap().to_owned(), value.clone())
    };
    span["attributes"]
        .as_array()
        .unwrap()
        .iter()
        .map(pair)
        .collect()
}

#[tokio::test]
async fn each_call_and_each_attempt_has_a_span_that_says_why() {
    let (exports, heads) = trace_three_calls("http/json").await;

    let mut spans = Vec::new();
    for (.., body) in exports {
        let export: Value = serde_json::from_slice(&body).unwrap();
        let own = &export["resourceSpans"][0];
        assert_eq!(attributes(&own["resource"])["service.name"], "checkout");
        spans.extend(own["scopeSpans"][0]["spans"].as_array().unwrap().clone());
    }
    assert!(
        spans.iter().all(|span| span["traceId"] == TRACE),
        "{spans:#?}"
    );
    let (calls, attempts): (Vec<_>, Vec<_>) = spans
        .iter()
        .partition(|span| span["name"] == "fusebox.call");
    let fields = |spans: &[&Value], names: [&str; 2]| {
        Value::from_iter(
            spans
                .iter()
                .map(|span| json!(names.map(|name| attributes(span)[name].clone()))),
        )
    };
    assert_eq!(
        fields(&calls, ["outcome", "rejection"]),
        json!([["success", null], ["500", null], ["rejected", "breaker"]])
    );
    assert_eq!(
        fields(&attempts, ["outcome", "retried_for"]),
        json!([["503", null], ["success", "503"], ["500", null]])
    );
    assert!(
        calls
            .iter()
            .all(|call| call["parentSpanId"] == PARENT && attributes(call)["route"] == "db.read")
    );
    for ((attempt, call), head) in attempts.iter().zip([0, 0, 1]).zip(heads) {
        assert_eq!(attempt["parentSpanId"], calls[call]["spanId"]);
        let own = attempt["spanId"].as_str().unwrap();
        assert!(
            head.contains(&format!("traceparent: 00-{TRACE}-{own}-01")),
            "{head}"
        );
    }
}

#[tokio::test]
async fn spans_are_exported_in_the_protocol_that_the_variables_choose() {
    for (protocol, path, content_type) in [
        ("http/protobuf", "/v1/traces", "application/x-protobuf"),
        (
            "grpc",
            "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
            "application/grpc",
        ),
    ] {
        let (exports, _) = trace_three_calls(protocol).await;
        assert_eq!((&*exports[0].0, &*exports[0].1), (path, content_type));
    }
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn promtool_accepts_the_sidecars_metrics_even_with_a_strange_partition() {
    let server = Server::with_policy(POLICY).await;
    let upstream = Upstream::start().await;
    let sidecar = Sidecar::start(
        &server,
        &format!("--upstream db={0} --inbound 127.0.0.1:0={0}", upstream.url),
    )
    .await;
    let call = sidecar.api.request(Method::GET, "/call/db/tea");
    Answer::to(call.header("fusebox-partition", r#"a"b\c"#))
        .await
        .ok();
    sidecar.front.as_ref().unwrap().get("/").await.ok();
    sidecar.flag("orders").await.ok();

    let metrics = server.save(
        "metrics.txt",
        sidecar.get("/metrics").await.read::<String>(),
    );

    let mut promtool = Command::new("sh");
    let ran = run(promtool
        .args(["-c", "promtool check metrics < \"$0\""])
        .arg(metrics))
    .await;
    assert_eq!(ran.status, 0, "{ran:?}");
    for series in [
        "agent_ready",
        r#"agent_slice_events_total{slice="db.read",event="successes"}"#,
        r#"agent_slice_breaker_state{slice="db[a\"b\\c]",state="closed"}"#,
        r#"agent_slo_requests_total{slo="up",result="good"}"#,
        r#"agent_switch_checks_total{switch="orders",result="allowed"}"#,
    ] {
        assert_eq!(sidecar.metric(series).await, 1.0, "{series}");
    }
}

#[tokio::test]
async fn a_protocol_that_the_sidecar_cannot_carry_gets_an_answer_and_a_line_in_the_log() {
    let server = Server::with_policy(POLICY).await;
    let path = server.save("log", "");
    let log = Stdio::from(std::fs::File::create(&path).unwrap());
    let sidecar = Sidecar::start_as(&server, "side", "", |command| {
        _ = command.env("FUSEBOX_LOG", "warn").stderr(log)
    })
    .await;

    for (sent, status, logged) in [
        ("*1\r\n$4\r\nPING\r\n", "400", "It is not HTTP"),
        (
            "CONNECT db.test:5432 HTTP/1.1\r\n\r\n",
            "501",
            "cannot carry a CONNECT tunnel",
        ),
    ] {
        let mut wire = Wire::to(&sidecar.api).await;
        wire.send(sent).await;
        assert!(wire.head().await.starts_with(&format!("HTTP/1.1 {status}")));
        until(
            async || std::fs::read_to_string(&path).unwrap(),
            |log| log.contains(logged),
        )
        .await;
    }
}
