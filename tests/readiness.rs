//! An agent that has no snapshot, and so knows no kill switch.

use fusebox_api::Handoff;
use reqwest::Method;
use serde_json::json;
use tokio::process::Command;

use crate::rig::{Answer, Api, Mock, Server, Sidecar, checkout_agent, run, until};

const MANIFEST: &str = include_str!("../deploy/kubernetes/sidecar.yaml");

/// Whether the sidecar's startup probe and readiness probe in the Kubernetes example pass.
async fn probes_pass(sidecar: &Sidecar) -> Vec<bool> {
    let port = sidecar.url.rsplit(':').next().unwrap();
    let mut results = Vec::new();
    for line in MANIFEST.lines().filter(|line| line.contains("/dev/tcp/")) {
        let script = line
            .trim_start()
            .trim_start_matches("- ")
            .replace("7421", port);
        results.push(run(Command::new("bash").args(["-c", &script])).await.status == 0);
    }
    results
}

#[tokio::test]
async fn a_sidecar_is_ready_only_once_it_has_a_snapshot_from_the_server_its_disk_or_a_bootstrap_file()
 {
    let server = Server::with_shop().await;
    let token = server.admin.agent_token().await;
    server.admin.engage("new-orders", json!({})).await;
    let snapshot = server.cli("snapshot checkout").await.out;
    let start = async |flags| Sidecar::spawn(&mut Sidecar::command(&server, &token, flags)).await;
    server.front.cut();

    let sidecar = start("").await;
    sidecar.get("/readyz").await.refused(503, "not_ready");
    assert_eq!(sidecar.get("/livez").await.status, 200);
    assert_eq!(probes_pass(&sidecar).await, [false, false]);
    let all_flags = Answer::to(
        sidecar
            .api
            .request(Method::POST, "/ofrep/v1/evaluate/flags"),
    )
    .await;
    for answer in [sidecar.flag("new-orders").await, all_flags] {
        assert_eq!(
            (answer.status, answer.body["errorCode"].as_str()),
            (500, Some("PROVIDER_NOT_READY"))
        );
    }

    server.front.lead_to(&server.direct_url);
    until(
        async || sidecar.get("/readyz").await.status,
        |status| *status == 200,
    )
    .await;
    assert_eq!(sidecar.flag("new-orders").await.body["value"], false);
    assert_eq!(probes_pass(&sidecar).await, [true, true]);
    Api::new(&server.direct_url)
        .bearing(&server.token)
        .await_current_agents(1)
        .await;

    server.front.cut();
    drop(sidecar);
    assert_eq!(
        start("").await.get("/readyz").await.status,
        200,
        "from its disk"
    );

    std::fs::remove_dir_all(server.database.folder.path().join("state")).unwrap();
    let sidecar = start("--bootstrap bootstrap.json").await;
    assert_eq!(
        sidecar.get("/readyz").await.status,
        503,
        "the bootstrap file is not there yet"
    );
    server.save("bootstrap.json", snapshot);
    until(
        async || sidecar.get("/readyz").await.status,
        |status| *status == 200,
    )
    .await;
}

#[tokio::test]
async fn the_emergency_file_holds_on_a_sidecar_that_is_not_ready() {
    let server = Server::with_shop().await;
    server.front.cut();
    server.save("emergency.yaml", "switches: { new-orders: killed }");

    let sidecar = Sidecar::spawn(&mut Sidecar::command(
        &server,
        "any",
        "--emergency emergency.yaml",
    ))
    .await;

    assert_eq!(sidecar.get("/readyz").await.status, 503);
    assert_eq!(sidecar.flag("new-orders").await.body["value"], false);
    assert_eq!(
        sidecar.flag("recommendations").await.body["errorCode"],
        "PROVIDER_NOT_READY"
    );
}

#[tokio::test]
async fn the_handoff_tells_how_long_an_agent_ran_with_no_snapshot_even_after_it_has_gone() {
    let server = Server::with_shop().await;
    let admin = Api::new(&server.direct_url).bearing(&server.token);
    let token = admin.agent_token().await;
    // Its reports are taken, but it gets no stream until the test lets it.
    let (allow_stream, is_stream_allowed) = tokio::sync::watch::channel(false);
    let upstream = Api::new(&server.direct_url).bearing(&token);
    let forward = async move |method: Method, uri: axum::http::Uri, body: axum::body::Bytes| {
        if uri.path().ends_with("/stream") {
            let _ = is_stream_allowed.clone().wait_for(|allowed| *allowed).await;
        }
        let answer = upstream
            .request(method, &uri.to_string())
            .body(body)
            .send()
            .await
            .unwrap();
        axum::body::Body::from_stream(answer.bytes_stream())
    };
    let gateway = Mock::start(axum::Router::new().fallback(forward)).await;
    let handoff = async || {
        admin
            .get("/envs/production/handoff")
            .await
            .read::<Handoff>()
    };
    let is_unready_now = |handoff: &Handoff| {
        handoff
            .abnormal
            .iter()
            .any(|item| item.words.contains("no snapshot on late"))
    };

    let agent = checkout_agent(&gateway.url, &token, "late")
        .start()
        .await
        .unwrap();
    assert!(!agent.is_ready());
    until(handoff, is_unready_now).await;

    allow_stream.send_replace(true);
    admin.await_current_agents(1).await;
    assert!(agent.is_ready() && !is_unready_now(&handoff().await));
    agent.sign_off().await;

    let timeline = handoff().await.timeline;
    let told = timeline
        .iter()
        .find_map(|item| item.words.strip_prefix("late ran for "))
        .unwrap();
    let (seconds, rest) = told.split_once(' ').unwrap();
    assert!(
        seconds.parse::<u32>().unwrap() >= 1 && rest.contains("with no snapshot"),
        "{told}"
    );
}
