//! What the log says about a request, and that a log which cannot be written stops nothing.

use std::{
    fs::File,
    io::{PipeReader, PipeWriter},
};

use reqwest::Method;
use serde_json::json;

use crate::rig::{Answer, Database, SHOP, Server, Sidecar, until};

/// A pipe that is full, and that nobody reads. Dropping its reader ends the thread that fills it.
fn stalled_pipe() -> (PipeReader, PipeWriter) {
    let (reader, writer) = std::io::pipe().unwrap();
    let mut filler = writer.try_clone().unwrap();
    std::thread::spawn(move || std::io::copy(&mut std::io::repeat(b'\n'), &mut filler));
    (reader, writer)
}

#[tokio::test]
async fn a_server_whose_log_nobody_reads_saves_kill_switches_and_stops_when_told() {
    let (_reader, writer) = stalled_pipe();
    let database = Database::new().await;
    let mut command = Server::command(&database, &[]);
    let mut server =
        Server::spawn(command.env("FUSEBOX_LOG", "debug").stderr(writer), database).await;

    server.admin.apply(SHOP).await.ok();
    for _ in 0..10 {
        server.admin.engage("new-orders", json!({})).await;
    }

    assert_eq!(server.admin.audit("action=override.engage").await.len(), 10);
    assert!(server.stop().await.success());
}

#[tokio::test]
async fn a_sidecar_whose_log_nobody_reads_obeys_a_kill_switch() {
    let (_reader, writer) = stalled_pipe();
    let server = Server::with_shop().await;
    let mut command = Sidecar::command(&server, &server.admin.agent_token().await, "");
    let sidecar = Sidecar::spawn(command.env("FUSEBOX_LOG", "trace").stderr(writer)).await;
    server.admin.await_current_agents(1).await;

    server
        .admin
        .delivered(&server.admin.engage("new-orders", json!({})).await)
        .await;

    let evaluate = sidecar
        .api
        .request(Method::POST, "/ofrep/v1/evaluate/flags/new-orders");
    assert_eq!(
        Answer::to(evaluate.json(&json!({ "context": {} })))
            .await
            .body["value"],
        false
    );
}

#[tokio::test]
async fn log_lines_that_cannot_be_written_are_counted() {
    let database = Database::new().await;
    let full = File::options().write(true).open("/dev/full").unwrap();
    let mut command = Server::command(&database, &[]);
    let server = Server::spawn(command.env("FUSEBOX_LOG", "info").stderr(full), database).await;
    server.admin.apply(SHOP).await.ok();

    for _ in 0..10 {
        server.admin.engage("new-orders", json!({})).await;
    }

    until(
        async || server.metric("log_lines_dropped_total").await,
        |dropped| *dropped >= 10.0,
    )
    .await;
}

#[tokio::test]
async fn a_requests_id_is_in_its_answer_and_in_the_lines_that_it_logs() {
    let database = Database::new().await;
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut command = Server::command(&database, &[]);
    let server = Server::spawn(
        command
            .env("FUSEBOX_LOG", "info")
            .stderr(log.reopen().unwrap()),
        database,
    )
    .await;

    let create = server
        .admin
        .request(Method::POST, "/api/v1/envs")
        .json(&json!({ "name": "staging" }));
    let created = create
        .header("x-request-id", "from-the-caller")
        .send()
        .await
        .unwrap();
    let unnamed = server
        .admin
        .request(Method::GET, "/api/v1/envs")
        .send()
        .await
        .unwrap();

    assert_eq!(created.status(), 200);
    assert_eq!(created.headers()["x-request-id"], "from-the-caller");
    assert_eq!(unnamed.headers()["x-request-id"].len(), 36);
    let names_both =
        |line: &str| line.contains("environment.create") && line.contains("from-the-caller");
    until(
        async || std::fs::read_to_string(log.path()).unwrap(),
        |log| log.lines().any(names_both),
    )
    .await;
}
