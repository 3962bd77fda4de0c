//! WebSockets, server-sent events and streaming routes, which outlast their timeout, and bodies that
//! are recorded while they are sent.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{Path, Request},
    http::{Method, StatusCode, Version},
    response::{Sse, sse::Event},
    routing::{get, post},
};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::{sync::mpsc, time::sleep};

use crate::rig::{Answer, Mock, Peer, Server, Sidecar, until};

const WEBSOCKET: &str = "tests/peers/websocket_peer.py";

/// Sends one event each second, and then stays silent if `hangs` is true.
async fn events(Path((count, hangs)): Path<(usize, bool)>) -> impl axum::response::IntoResponse {
    let events = stream::iter(0..count).then(async |number| {
        sleep(Duration::from_secs(number.min(1) as u64)).await;
        Ok::<_, Infallible>(Event::default().data(number.to_string()))
    });
    Sse::new(events.chain(stream::pending().take(hangs.into())))
}

/// Starts a sidecar whose dependency `feed` is behind a second sidecar.
async fn chain(server: &Server, name: &str, url: &str) -> [Sidecar; 2] {
    let inbound = format!("--inbound 127.0.0.1:0={url}");
    let callee = Sidecar::start_as(server, &format!("{name}-callee"), &inbound, |_| {}).await;
    let upstream = format!("--upstream feed={}", callee.front_url());
    [
        Sidecar::start_as(server, &format!("{name}-caller"), &upstream, |_| {}).await,
        callee,
    ]
}

#[tokio::test]
#[ignore = "needs the Python packages that `make test` installs"]
async fn a_websocket_and_an_event_stream_run_for_a_minute_under_a_timeout_of_300_ms() {
    let policy = "dependencies: { feed: { timeout: 300ms, idle_timeout: 30s, bulkhead: { max_concurrent: 1 } } }";
    let server = Server::with_policy(policy).await;
    let echo = Peer::serve(WEBSOCKET, &[]).await;
    let mock = Mock::start(Router::new().route("/{count}/{hangs}", get(events))).await;
    let sockets = chain(&server, "sockets", &format!("http://{}", echo.address)).await;
    let feeds = chain(&server, "feeds", &mock.url).await;

    let url = format!("{}/call/feed/chat", sockets[0].url.replace("http", "ws"));
    let arguments = [&url, "61"];
    let while_both_are_open = async {
        for [caller, _] in [&sockets, &feeds] {
            until(
                async || caller.count("feed", "attempts").await,
                |attempts| *attempts == 1,
            )
            .await;
            sleep(Duration::from_secs(1)).await;
            caller
                .get("/call/feed/other")
                .await
                .refused(503, "bulkhead");
        }
    };
    let (echoed, feed, ()) = tokio::join!(
        Peer::run(WEBSOCKET, &arguments),
        feeds[0].get("/call/feed/61/false"),
        while_both_are_open
    );

    assert_eq!(echoed, ["61"]);
    assert_eq!(feed.read::<String>().matches("data: ").count(), 61);
    for [caller, _] in [&sockets, &feeds] {
        until(
            async || caller.count("feed", "successes").await,
            |count| *count == 1,
        )
        .await;
        let timed = "agent_attempt_duration_seconds_count{dependency=\"feed\"}";
        assert_eq!(caller.metric(timed).await, 0.0);
    }
}

#[tokio::test]
async fn a_silent_stream_is_cut_by_either_proxy_and_a_late_head_still_times_out() {
    let policy = "
inbound: { idle_timeout: 2s }
dependencies:
  feed:
    timeout: 30s
    idle_timeout: 2s
    routes: [{ name: late, match: /late, stream: true, timeout: 100ms }]";
    let server = Server::with_policy(policy).await;
    let routes = Router::new()
        .route("/{count}/{hangs}", get(events))
        .route("/late", get(std::future::pending::<()>));
    let mock = Mock::start(routes).await;
    let flags = format!("--upstream feed={0} --inbound 127.0.0.1:0={0}", mock.url);
    let sidecar = Sidecar::start(&server, &flags).await;

    let read_until_cut = async |request: reqwest::RequestBuilder| {
        let mut response = request.send().await.unwrap();
        let mut received = Vec::new();
        while let Ok(chunk) = response.chunk().await {
            received.extend(chunk.expect("the stream ended as if it were complete"));
        }
        assert_eq!(
            String::from_utf8(received)
                .unwrap()
                .matches("data: ")
                .count(),
            4
        );
    };
    tokio::join!(
        read_until_cut(sidecar.api.request(Method::GET, "/call/feed/4/true")),
        read_until_cut(
            sidecar
                .front
                .as_ref()
                .unwrap()
                .request(Method::GET, "/4/true")
        )
    );
    assert_eq!(
        [
            sidecar.count("feed", "cancelled").await,
            sidecar.count("feed", "timeouts").await
        ],
        [1, 0]
    );

    sidecar.get("/call/feed/late").await.refused(504, "timeout");
}

#[tokio::test]
async fn a_body_is_sent_as_it_arrives_and_replayed_for_a_retry_in_either_version() {
    let policy =
        "dependencies: { db: { timeout: 60s, idempotent: keyed, retry: { max_attempts: 2 } } }";
    let server = Server::with_policy(policy).await;
    for (scheme, version) in [("http", Version::HTTP_11), ("h2c", Version::HTTP_2)] {
        let (chunks, to_send) = mpsc::channel::<&str>(2);
        let first_attempt = Arc::new(Mutex::new(true));
        let more = Arc::new(Mutex::new(Some(chunks.clone())));
        // The caller ends its body only once the second attempt has the start of it.
        let upload = move |request: Request| async move {
            assert_eq!(request.version(), version);
            let mut body = request.into_body().into_data_stream();
            let start = body.next().await.unwrap().unwrap();
            if std::mem::take(&mut *first_attempt.lock()) {
                return (StatusCode::SERVICE_UNAVAILABLE, Bytes::new());
            }
            more.lock()
                .take()
                .unwrap()
                .try_send(" and the end")
                .unwrap();
            let rest = axum::body::to_bytes(Body::from_stream(body), 100)
                .await
                .unwrap();
            (StatusCode::OK, [start, rest].concat().into())
        };
        let mock = Mock::start(Router::new().route("/upload", post(upload))).await;
        let flags = format!("--upstream db={}", mock.url.replace("http", scheme));
        let sidecar = Sidecar::start_as(&server, scheme, &flags, |_| {}).await;

        chunks.try_send("the start").unwrap();
        drop(chunks);
        let body = stream::unfold(to_send, async |mut chunks| {
            Some((Ok::<_, Infallible>(chunks.recv().await?), chunks))
        });
        let request = sidecar.api.request(Method::POST, "/call/db/upload");
        let answer = Answer::to(request.body(reqwest::Body::wrap_stream(body))).await;

        assert_eq!(answer.read::<String>(), "the start and the end");
        assert_eq!(sidecar.count("db", "retries_succeeded").await, 1);
    }
}
