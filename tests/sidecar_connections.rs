//! Callers that connect to the sidecar and then say nothing.

use std::time::{Duration, Instant};

use reqwest::Method;
use tokio::time::timeout;

use crate::rig::{Answer, Server, Sidecar, Upstream, Wire};

/// `files` is the soft and the hard limit on open files.
async fn with_file_limit(server: &Server, service: &Upstream, files: &str) -> Sidecar {
    let flags = format!("--inbound 127.0.0.1:0={0} --upstream db={0}", service.url);
    Sidecar::with_file_limit(server, &flags, files).await
}

const REQUEST: &str = "GET / HTTP/1.1\r\nhost: a\r\n\r\n";

#[tokio::test]
#[ignore = "needs prlimit"]
async fn idle_connections_make_room_for_requests_and_switch_checks() {
    let server = Server::with_policy("switches: { orders: { kind: kill } }").await;
    let service = Upstream::start().await;
    let sidecar = with_file_limit(&server, &service, "200:200").await;
    let front = sidecar.front.as_ref().unwrap();

    // A third are silent, a third have sent half a head, and a third have sent a whole request.
    let mut idle = Vec::new();
    for opening in ["", "GET / HT", REQUEST].repeat(80) {
        let mut caller = Wire::to(front).await;
        caller.send(opening).await;
        idle.push(caller);
    }

    Answer::to(front.request(Method::GET, "/")).await.ok();
    let check = sidecar
        .api
        .request(Method::POST, "/ofrep/v1/evaluate/flags/orders");
    Answer::to(check.json(&serde_json::json!({ "context": {} })))
        .await
        .ok();
    sidecar.get("/call/db").await.ok();
    for caller in idle.iter_mut().skip(2).step_by(3) {
        assert!(
            caller.head().await.starts_with("HTTP/1.1 200"),
            "a request was lost to make room"
        );
    }
}

#[tokio::test]
#[ignore = "needs prlimit"]
async fn the_sidecar_raises_its_soft_limit_on_files() {
    let server = Server::with_policy("").await;
    let service = Upstream::start().await;
    let sidecar = with_file_limit(&server, &service, "100:1000").await;

    let mut callers = Vec::new();
    for _ in 0..150 {
        callers.push(Wire::to(sidecar.front.as_ref().unwrap()).await);
    }
    // The last is served while all the others are open, and then they are too.
    for caller in callers.iter_mut().rev() {
        caller.send(REQUEST).await;
        assert!(caller.head().await.starts_with("HTTP/1.1 200"));
    }
}

#[tokio::test]
#[ignore = "waits for the sidecar's time limits"]
async fn at_length_the_sidecar_closes_connections_that_have_gone_silent() {
    let server = Server::with_policy("").await;
    let service = Upstream::start().await;
    let sidecar = Sidecar::start(&server, &format!("--inbound 127.0.0.1:0={}", service.url)).await;
    let until_closed = async |opening: &str, limit_seconds: u64| {
        let began = Instant::now();
        let mut caller = Wire::to(sidecar.front.as_ref().unwrap()).await;
        caller.send(opening).await;
        let said = timeout(
            Duration::from_secs(limit_seconds + 10),
            caller.read_through("\0"),
        )
        .await;
        assert!(
            began.elapsed().as_secs() >= limit_seconds - 1,
            "{opening:?} was closed early"
        );
        said.expect(opening)
    };

    let (silent, half_a_head, stalled_upload, kept_alive) = tokio::join!(
        until_closed("", 10),
        until_closed("GET / HT", 10),
        until_closed(
            "POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n\r\nhalf",
            30
        ),
        until_closed(REQUEST, 75),
    );

    assert_eq!([silent, half_a_head], ["", ""]);
    assert!(
        stalled_upload.starts_with("HTTP/1.1 408"),
        "{stalled_upload}"
    );
    assert!(kept_alive.starts_with("HTTP/1.1 200"), "{kept_alive}");
}
