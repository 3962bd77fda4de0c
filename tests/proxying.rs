//! The parts of HTTP that a proxy can get wrong: uploads, interim answers, trailers, upgrades and
//! keep-alive.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use fusebox_agent::Cause;
use reqwest::{Client, Method};
use tokio::time::{sleep, timeout};
use tower::{Layer, ServiceExt};

use crate::rig::{Answer, Api, Reply, Server, Sidecar, Upstream, Wire, WireServer, checkout_agent};

const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n";

/// A sidecar that has one upstream both as the dependency `db` and as its own service.
struct Proxies {
    server: Server,
    sidecar: Sidecar,
}

impl Proxies {
    /// `fields` are those of `db`.
    async fn to(url: &str, fields: &str) -> Self {
        let server = Server::with_policy(&format!("dependencies: {{ db: {{ {fields} }} }}")).await;
        let sidecar = Sidecar::start(
            &server,
            &format!("--upstream db={url} --inbound 127.0.0.1:0={url}"),
        )
        .await;
        Self { server, sidecar }
    }

    fn both(&self) -> [&Api; 2] {
        [&self.sidecar.api, self.sidecar.front.as_ref().unwrap()]
    }
}

fn upload(method: &str, bytes: usize, more_headers: &str) -> String {
    format!(
        "{method} /call/db/file HTTP/1.1\r\nhost: a\r\ncontent-length: {bytes}\r\n{more_headers}\r\n"
    )
}

#[track_caller]
fn assert_status(head: &str, status: u16) {
    assert!(
        head.starts_with(&format!("HTTP/1.1 {status} ")),
        "expected {status}, got {head:?}"
    );
}

/// Answers as soon as it has a request's head, and closes with the body unread.
async fn refusing_with(answer: &'static str) -> WireServer {
    WireServer::start(move |mut wire| async move {
        wire.head().await;
        wire.send(answer).await;
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn an_early_refusal_reaches_a_caller_that_sends_everything_before_it_reads() {
    for (answer, status, body) in [
        (
            "HTTP/1.1 413 Too Large\r\ncontent-length: 7\r\n\r\ntoo big",
            413,
            "too big",
        ),
        ("HTTP/1.0 401 Unauthorized\r\n\r\nwho?", 401, "who?"),
        (
            "HTTP/1.1 403 Forbidden\r\ncontent-length: 99\r\n\r\ncut short",
            403,
            "",
        ),
    ] {
        let upstream = refusing_with(answer).await;
        let proxies = Proxies::to(&upstream.url, "timeout: 60s, breaker: { min_calls: 1 }").await;
        for api in proxies.both() {
            for bytes in [900_000, 3_000_000, 12_000_000].repeat(4) {
                let mut caller = Wire::to(api).await;
                caller.send(upload("POST", bytes, "")).await;
                caller.send(vec![0; bytes]).await;
                assert_status(&caller.head().await, status);
                assert!(caller.read_through(body).await.ends_with(body));
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "counts the outcomes of a race inside reqwest"]
async fn at_length_an_early_refusal_is_rarely_lost_by_the_layer_around_reqwest() {
    let heads = Arc::new(AtomicUsize::new(0));
    let counted = heads.clone();
    let upstream = WireServer::start(move |mut wire| {
        let counted = counted.clone();
        async move {
            if !wire.head().await.is_empty() {
                counted.fetch_add(1, Relaxed);
                wire.send("HTTP/1.1 413 Too Large\r\ncontent-length: 7\r\n\r\ntoo big")
                    .await;
            }
        }
    })
    .await;
    let server = Server::with_policy(
        "dependencies: { db: { timeout: 60s, idempotent: true, retry: { budget: none } } }",
    )
    .await;
    let agent = checkout_agent(&server.url, &server.admin.agent_token().await, "one")
        .start()
        .await
        .unwrap();
    server.admin.await_current_agents(1).await;
    let client = Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .unwrap();
    let guarded = agent.dependency("db").http_layer().layer(client.clone());

    // The bare client has an upstream of its own, so that its requests are not counted above.
    let bare_upstream = refusing_with("HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\n\r\n").await;

    let mut lost = 0;
    for bytes in [900_000, 3_000_000, 12_000_000] {
        let lost_earlier = lost;
        let mut lost_by_bare_client = 0;
        let upload_to = |url| client.post(url).body(vec![0; bytes]).build().unwrap();
        for _ in 0..300 {
            match guarded.clone().oneshot(upload_to(&upstream.url)).await {
                Ok(answer) => assert_eq!(answer.status(), 413),
                Err(error) => {
                    assert_eq!(error.cause(), Cause::Transient);
                    lost += 1;
                }
            }
            if client.execute(upload_to(&bare_upstream.url)).await.is_err() {
                lost_by_bare_client += 1;
            }
        }
        println!(
            "Of 300 refusals of {bytes} bytes, {} were lost with the layer and {lost_by_bare_client} without.",
            lost - lost_earlier
        );
    }
    assert!(lost <= 45);
    assert!(heads.load(Relaxed) <= 900, "an upload was repeated");
}

#[tokio::test]
async fn a_caller_that_expects_100_continue_is_refused_before_it_uploads() {
    let upstream = WireServer::start(|mut wire| async move {
        let status = if wire.head().await.contains("expect: 100-continue") {
            401
        } else {
            400
        };
        wire.send(format!("HTTP/1.1 {status} No\r\ncontent-length: 0\r\n\r\n"))
            .await;
        wire.head().await;
    })
    .await;
    let proxies = Proxies::to(&upstream.url, "timeout: 60s").await;
    for api in proxies.both() {
        for bytes in [5, 3_000_000] {
            let mut caller = Wire::to(api).await;
            caller
                .send(upload("PUT", bytes, "expect: 100-continue\r\n"))
                .await;
            assert_status(&caller.head().await, 401);
            assert_eq!(caller.head().await, "");
        }
    }
}

#[tokio::test]
async fn a_body_that_waited_for_100_continue_is_sent_and_can_be_retried() {
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = requests.clone();
    let upstream = WireServer::start(move |mut wire| {
        let counted = counted.clone();
        async move {
            if !wire.head().await.contains("x-ignore-expect") {
                wire.send("HTTP/1.1 100 Continue\r\n\r\n").await;
            }
            assert_eq!(wire.read_through("hello").await, "hello");
            let status = if counted.fetch_add(1, Relaxed) == 0 {
                503
            } else {
                201
            };
            wire.send(format!(
                "HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
            ))
            .await;
        }
    })
    .await;
    let proxies = Proxies::to(&upstream.url, "timeout: 60s, idempotent: true, retry: {}").await;

    for api in proxies.both() {
        for headers in [
            "expect: 100-continue\r\n",
            "expect: 100-Continue\r\nx-ignore-expect: 1\r\n",
        ] {
            let mut caller = Wire::to(api).await;
            caller.send(upload("PUT", 5, headers)).await;
            assert_status(&caller.head().await, 100);
            caller.send("hello").await;
            assert_status(&caller.head().await, 201);
        }
    }
    assert_eq!(requests.load(Relaxed), 5);
}

#[tokio::test]
async fn stalled_uploads_pass_the_bulkhead_first_and_are_all_answered() {
    let upstream = Upstream::start().await;
    let fields = "timeout: 2s, bulkhead: { max_concurrent: 2 }, breaker: { min_calls: 1 }";
    let proxies = Proxies::to(&upstream.url, fields).await;

    // The first size is kept for retries, and the second is streamed.
    for bytes in [1_000_000, 2_000_000] {
        let mut callers = Vec::new();
        for _ in 0..10 {
            callers.push(Wire::to(&proxies.sidecar.api).await);
        }
        for caller in &mut callers {
            caller.send(upload("POST", bytes, "") + "the start").await;
        }
        let mut statuses = Vec::new();
        for caller in &mut callers {
            let head = caller.head().await;
            assert!(head.contains("connection: close"), "{head}");
            statuses.push(head[9..12].to_string());
        }
        statuses.sort();
        assert_eq!(statuses, [&["503"; 8][..], &["504"; 2]].concat());
        assert_eq!(
            proxies.sidecar.get("/call/db").await.status,
            200,
            "the breaker has opened"
        );
    }
}

#[tokio::test]
async fn trailers_pass_both_ways() {
    let upstream = WireServer::start(|mut wire| async move {
        let head = wire.head().await;
        let body = wire.head().await;
        let is_whole = head.contains("te: trailers") && body.ends_with("0\r\nx-sum: 1\r\n\r\n");
        let status = if is_whole { 200 } else { 400 };
        wire.send(format!(
            "HTTP/1.1 {status} \r\nconnection: close\r\ntrailer: x-result\r\ntransfer-encoding: chunked\r\n\r\n\
             2\r\nok\r\n0\r\nx-result: 2\r\n\r\n"
        ))
        .await;
    })
    .await;
    let proxies = Proxies::to(&upstream.url, "timeout: 60s").await;
    for api in proxies.both() {
        let mut caller = Wire::to(api).await;
        caller
            .send(
                "POST /call/db HTTP/1.1\r\nhost: a\r\nte: trailers\r\nconnection: te\r\ntrailer: x-sum\r\n\
                 transfer-encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nx-sum: 1\r\n\r\n",
            )
            .await;
        assert_status(&caller.head().await, 200);
        assert_eq!(caller.head().await, "2\r\nok\r\n0\r\nx-result: 2\r\n\r\n");
    }
}

#[tokio::test]
async fn hundreds_of_headers_pass_both_ways() {
    let many =
        |count| String::from_iter((0..count).map(|number| format!("x-item-{number}: 1\r\n")));
    let upstream = WireServer::start(move |mut wire| async move {
        let headers = many(120 + wire.head().await.matches("x-item-").count());
        wire.send(format!(
            "HTTP/1.1 200 OK\r\nconnection: close\r\n{headers}content-length: 0\r\n\r\n"
        ))
        .await;
    })
    .await;
    let proxies = Proxies::to(&upstream.url, "timeout: 60s").await;
    for api in proxies.both() {
        for sent in [0, 500] {
            let mut caller = Wire::to(api).await;
            caller.send(upload("GET", 0, &many(sent))).await;
            let head = caller.head().await;
            assert_status(&head, 200);
            assert_eq!(head.matches("x-item-").count(), 120 + sent);
        }
    }
}

#[tokio::test]
async fn an_upgrade_is_refused_unless_the_request_can_do_without_it() {
    let upstream = Upstream::start().await;
    let proxies = Proxies::to(&upstream.url, "timeout: 60s").await;
    for api in proxies.both() {
        let ask = async |protocol| {
            let api = api.with("connection", "Upgrade").with("upgrade", protocol);
            Answer::to(api.request(Method::GET, "/call/db")).await
        };
        for protocol in ["SPDY/3.1", "h2c, SPDY/3.1"] {
            assert!(
                ask(protocol)
                    .await
                    .refused(501, "upgrade")
                    .contains("WebSocket")
            );
        }
        assert_eq!(upstream.received().len(), 0);
        // Java's and Apache's clients offer these on ordinary requests.
        for protocol in ["h2c", "TLS/1.2"] {
            ask(protocol).await.ok();
            assert!(!upstream.received()[0].head.contains("upgrade"));
        }
    }
}

/// Answers the first request on each connection, and closes when the second arrives.
async fn closing_on_reuse(posts: Arc<AtomicUsize>) -> WireServer {
    WireServer::start(move |mut wire| {
        let posts = posts.clone();
        async move {
            let first = wire.head().await;
            posts.fetch_add(first.starts_with("POST").into(), Relaxed);
            let _ = wire.try_send(OK).await;
            let second = wire.head().await;
            posts.fetch_add(second.starts_with("POST").into(), Relaxed);
        }
    })
    .await
}

#[tokio::test]
async fn an_idempotent_request_that_meets_a_closing_connection_goes_again_and_a_post_does_not() {
    let posts = Arc::new(AtomicUsize::new(0));
    let upstream = closing_on_reuse(posts.clone()).await;
    let proxies = Proxies::to(&upstream.url, "timeout: 60s").await;
    for api in proxies.both() {
        for method in [Method::GET, Method::DELETE] {
            for _ in 0..6 {
                Answer::to(api.request(method.clone(), "/call/db"))
                    .await
                    .ok();
            }
        }
        for _ in 0..6 {
            Answer::to(api.request(Method::POST, "/call/db")).await;
        }
        assert_eq!(posts.swap(0, Relaxed), 6);
    }

    let server = &proxies.server;
    let agent = checkout_agent(&server.url, &server.admin.agent_token().await, "one")
        .start()
        .await
        .unwrap();
    let client = Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .unwrap();
    let guarded = agent.dependency("db").http_layer().layer(client.clone());
    for _ in 0..6 {
        let answer = guarded
            .clone()
            .oneshot(client.get(&upstream.url).build().unwrap())
            .await;
        assert_eq!(answer.unwrap().status(), 200);
    }
    for _ in 0..6 {
        let _ = guarded
            .clone()
            .oneshot(client.post(&upstream.url).build().unwrap())
            .await;
    }
    assert_eq!(posts.load(Relaxed), 6);
}

#[tokio::test]
async fn a_request_that_breaks_a_new_connection_does_not_go_again() {
    let upstream = Upstream::start().await;
    upstream.will(&[Reply::Reset]);
    let proxies = Proxies::to(&upstream.url, "timeout: 60s").await;
    for api in proxies.both() {
        Answer::to(api.request(Method::GET, "/call/db"))
            .await
            .refused(503, "transient");
        assert_eq!(upstream.received().len(), 1);
    }
}

#[tokio::test]
#[ignore = "spaces its calls in time"]
async fn at_length_a_post_never_meets_an_upstream_that_is_closing_an_idle_connection() {
    // It has decided to close after 200 ms, and its FIN is slow to arrive.
    let upstream = WireServer::start(|mut wire| async move {
        wire.head().await;
        wire.send(OK).await;
        while timeout(Duration::from_millis(200), wire.head())
            .await
            .is_ok_and(|head| !head.is_empty())
        {
            wire.send(OK).await;
        }
        wire.head().await;
    })
    .await;
    let proxies = Proxies::to(&upstream.url, "timeout: 60s").await;
    for api in proxies.both() {
        for _ in 0..10 {
            Answer::to(api.request(Method::POST, "/call/db")).await.ok();
            sleep(Duration::from_millis(250)).await;
        }
    }
}
