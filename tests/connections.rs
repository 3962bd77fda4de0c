//! Agents' connections, which the server handles itself between their messages, and brief
//! acknowledgements.

use std::sync::Arc;

use axum::{
    Json, Router,
    body::Body,
    routing::{get, post},
};
use fusebox_api::Instance;
use fusebox_shared::{limits::REPORT_BYTES, protocol::Status};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::watch,
    time::timeout,
};

use crate::rig::{CHECKOUT, Mock, PATIENCE, Server, checkout_agent, until};

fn status(sequence: u64) -> Value {
    json!({ "boot": "b", "sequence": sequence, "uptime_ms": sequence * 1000, "agent_version": "0", "origin": "server" })
}

fn message(server: &Server, route: &str, more_headers: &str, body: &str) -> String {
    let method = if body.is_empty() { "GET" } else { "POST" };
    format!(
        "{method} /api/v1{CHECKOUT}/instances/one/{route} HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {}\r\n{more_headers}content-length: {}\r\n\r\n{body}",
        server.token,
        body.len()
    )
}

/// What comes until there is `wanted` in it, or the connection closes.
async fn read_until(connection: &mut TcpStream, wanted: &str) -> String {
    let mut read = Vec::new();
    while !String::from_utf8_lossy(&read).contains(wanted)
        && timeout(PATIENCE, connection.read_buf(&mut read))
            .await
            .unwrap()
            .is_ok_and(|bytes| bytes > 0)
    {}
    String::from_utf8(read).unwrap()
}

async fn connect(server: &Server) -> TcpStream {
    TcpStream::connect(server.direct_url.trim_start_matches("http://"))
        .await
        .unwrap()
}

#[tokio::test]
async fn one_connection_carries_messages_however_they_are_cut_and_then_a_stream() {
    let server = Server::with_shop().await;
    let mut connection = connect(&server).await;
    let report = message(&server, "reports", "", &status(1).to_string());

    // Each write ends one request, and begins the next.
    let mut sent = 0;
    for cut in [0, 1, 9, 150, report.len() - 1, 0] {
        connection
            .write_all(format!("{}{}", &report[sent..], &report[..cut]).as_bytes())
            .await
            .unwrap();
        let answer = read_until(&mut connection, "\r\n\r\n{}").await;
        assert!(
            answer.starts_with("HTTP/1.1 200") && !answer.contains("connection: close"),
            "{cut}: {answer}"
        );
        sent = cut;
    }
    connection
        .write_all((report + &message(&server, "stream?boot=b", "", "")).as_bytes())
        .await
        .unwrap();

    let answers = read_until(&mut connection, "event: snapshot").await;
    assert_eq!(answers.matches("HTTP/1.1 200").count(), 2, "{answers}");
    assert!(
        answers.contains("x-content-type-options: nosniff\r\n")
            && answers.contains("event: snapshot")
    );
}

#[tokio::test]
async fn a_connection_closes_when_asked_to_and_after_a_body_that_was_not_read() {
    let server = Server::with_shop().await;
    let probe = "GET /livez HTTP/1.1\r\nhost: a\r\n\r\n";
    let too_long = probe.repeat(2 * REPORT_BYTES / probe.len());
    for (request, code) in [
        (
            message(
                &server,
                "acks",
                "connection: close\r\n",
                &status(1).to_string(),
            ),
            "200",
        ),
        (message(&server, "acks", "", &too_long), "413"),
    ] {
        let mut connection = connect(&server).await;
        let _ = connection.write_all((request + probe).as_bytes()).await;

        let answers = read_until(&mut connection, "the end").await;

        let codes: Vec<_> = answers
            .split("HTTP/1.1 ")
            .skip(1)
            .map(|answer| &answer[..3])
            .collect();
        assert_eq!(codes, [code], "{answers}");
    }
}

#[tokio::test]
async fn a_brief_acknowledgement_leaves_the_last_report_standing() {
    let server = Server::with_shop().await;
    let say = async |route: &str, sequence: u64, more: Value| {
        let mut status = status(sequence);
        status
            .as_object_mut()
            .unwrap()
            .extend(more.as_object().unwrap().clone());
        server
            .admin
            .post(&format!("{CHECKOUT}/instances/one/{route}"), status)
            .await
            .ok();
    };
    let totals = json!({ "dependencies": { "pricing": { "breaker": "open" } } });
    let path = format!("{CHECKOUT}/instances");

    say("reports", 1, totals).await;
    let before = server.admin.get(CHECKOUT).await.body;
    say("acks", 2, json!({ "brief": true, "warnings": ["news"] })).await;

    let after = server.admin.get(CHECKOUT).await.body;
    let breakers = |service: &Value| {
        let mut all = service["dependencies"].as_array().unwrap().iter();
        all.find_map(|dependency| {
            dependency["breakers"]["open"]
                .as_u64()
                .filter(|open| *open > 0)
        })
    };
    assert_eq!((breakers(&before), breakers(&after)), (Some(1), Some(1)));
    assert_eq!(
        server.admin.list::<Instance>(&path).await[0].warnings,
        ["news"]
    );
}

#[tokio::test]
async fn an_agent_is_brief_when_told_to_be_once_its_server_has_the_totals() {
    let (revision, acks) = (
        watch::Sender::new(1),
        Arc::new(watch::Sender::new(Vec::new())),
    );
    let (revisions, heard) = (revision.subscribe(), acks.clone());
    let events = async move || {
        let beat = json!({ "now": "2027-01-01T00:00:00Z", "brief_acks": true });
        let mut revisions = revisions.clone();
        revisions.mark_changed();
        let snapshots = stream::unfold(revisions, async |mut revisions| {
            revisions.changed().await.ok()?;
            let snapshot = json!({
                "format": 1, "environment": "production", "service": "checkout", "issued_at": "2027-01-01T00:00:00Z",
                "revision": { "number": *revisions.borrow_and_update(), "id": "r" }, "policy": null, "overrides": [],
            });
            Some((format!("event: snapshot\ndata: {snapshot}\n\n"), revisions))
        });
        let events = stream::iter([format!("event: heartbeat\ndata: {beat}\n\n")]).chain(snapshots);
        Body::from_stream(events.map(Ok::<_, std::io::Error>))
    };
    let hear = async move |Json(status): Json<Status>| {
        heard.send_modify(|acks| acks.push((status.brief, status.switches.len())));
    };
    let path = |route| format!("/api/v1{CHECKOUT}/instances/one/{route}");
    let server = Mock::start(
        Router::new()
            .route(&path("stream"), get(events))
            .route(&path("acks"), post(hear)),
    )
    .await;
    let agent = checkout_agent(&server.url, "any", "one")
        .start()
        .await
        .unwrap();
    let heard =
        async |number| until(async || acks.borrow().clone(), |acks| acks.len() == number).await;
    heard(1).await;

    assert!(agent.switch("s").allows());
    revision.send_replace(2);

    assert!(
        matches!(heard(2).await[..], [(false, _), (true, 0)]),
        "{acks:?}"
    );
}
