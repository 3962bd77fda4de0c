//! Callers that speak HTTP/2 to the sidecar, which forwards their requests in HTTP/1.1.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    body::{Body, Bytes},
    http::{HeaderMap, Method, Request, Response, StatusCode, request::Builder},
};
use futures_util::{StreamExt, future::join_all, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::{
    body::{Frame, Incoming},
    client::conn::http2::{self, SendRequest},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{
    net::TcpStream,
    sync::{Notify, mpsc, oneshot},
    time::timeout,
};

use crate::rig::{
    Api, PATIENCE, Reply, Server, Sidecar, Upstream, Wire, WireServer, signal, until,
};

const POLICY: &str = "dependencies: { db: { timeout: 60s } }\nswitches: { orders: { kind: kill } }";
const FIRST_CHUNK: &str =
    "HTTP/1.1 200 OK\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n1\r\na\r\n";
const LAST_CHUNK: &str = "1\r\nb\r\n0\r\n\r\n";

/// Returns flags that make `url` both the dependency `db` and the sidecar's own service.
fn flags(url: &str) -> String {
    format!("--upstream db={url} --inbound 127.0.0.1:0={url}")
}

async fn start(url: &str) -> (Server, Sidecar) {
    let server = Server::with_policy(POLICY).await;
    let sidecar = Sidecar::start(&server, &flags(url)).await;
    (server, sidecar)
}

fn both_listeners(sidecar: &Sidecar) -> [&Api; 2] {
    [&sidecar.api, sidecar.front.as_ref().unwrap()]
}

fn request(method: Method, path: &str) -> Builder {
    Request::builder()
        .method(method)
        .uri(format!("http://shop.test:8080{path}"))
}

/// Builds a body of unknown length.
fn frames(frames: Vec<Frame<Bytes>>) -> Body {
    Body::new(StreamBody::new(
        stream::iter(frames).map(Ok::<_, Infallible>),
    ))
}

async fn text(response: Response<Incoming>) -> String {
    String::from_utf8(
        response
            .into_body()
            .collect()
            .await
            .unwrap()
            .to_bytes()
            .into(),
    )
    .unwrap()
}

/// One HTTP/2 connection to the sidecar, made with prior knowledge.
struct Caller(SendRequest<Body>);

impl Caller {
    async fn connect(api: &Api) -> Self {
        let request = api.request(Method::GET, "/").build().unwrap();
        let stream = TcpStream::connect(request.url().authority()).await.unwrap();
        let (sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream))
            .await
            .unwrap();
        tokio::spawn(connection);
        Self(sender)
    }

    async fn send(&self, request: Builder, body: Body) -> Response<Incoming> {
        let response = self.0.clone().send_request(request.body(body).unwrap());
        timeout(PATIENCE, response).await.unwrap().unwrap()
    }

    async fn get(&self, path: &str) -> Response<Incoming> {
        self.send(request(Method::GET, path), Body::empty()).await
    }
}

#[tokio::test]
async fn a_request_is_translated_to_http1_and_its_response_back() {
    let upstream = Upstream::start().await;
    upstream.will(&[Reply::Status(
        200,
        "keep-alive: 5\r\nconnection: x-hop\r\nx-hop: 1\r\n",
    )]);
    let (_server, sidecar) = start(&upstream.url).await;
    let upstream_host = upstream.url.replace("http://", "host: ");
    let expected = [
        [
            "GET /a?q=1 HTTP/1.1",
            "cookie: a=1; b=2",
            "fusebox-deadline-ms: 60000",
            &upstream_host,
        ],
        [
            "GET /call/db/a?q=1 HTTP/1.1",
            "cookie: a=1; b=2",
            "host: shop.test:8080",
            "x-forwarded-for: 127.0.0.1",
        ],
    ];

    for (api, expected) in both_listeners(&sidecar).into_iter().zip(expected) {
        let request = request(Method::GET, "/call/db/a?q=1")
            .header("host", "other.test")
            .header("cookie", "a=1")
            .header("cookie", "b=2");
        let response = Caller::connect(api)
            .await
            .send(request, Body::empty())
            .await;

        let mut names: Vec<_> = response
            .headers()
            .keys()
            .map(|name| name.as_str())
            .collect();
        names.sort();
        assert_eq!(names, ["content-length", "date"]);
        assert_eq!(text(response).await, "status: 200");
        let head = upstream.received().remove(0).head;
        let mut lines: Vec<_> = head.trim_end().lines().collect();
        lines.sort();
        assert_eq!(lines, expected);
    }
}

#[tokio::test]
async fn the_sidecar_gives_its_own_responses_in_http2() {
    let upstream = Upstream::start().await;
    let (_server, sidecar) = start(&upstream.url).await;
    let caller = Caller::connect(&sidecar.api).await;

    let check = request(Method::POST, "/ofrep/v1/evaluate/flags/orders");
    assert!(
        text(caller.send(check, Body::from("{}")).await)
            .await
            .contains("\"value\":true")
    );
    assert!(
        text(caller.get("/call/other").await)
            .await
            .contains("unknown_upstream")
    );

    let head = caller
        .send(request(Method::HEAD, "/call/other"), Body::empty())
        .await;
    assert_eq!(head.status(), 404);
    assert_eq!(text(head).await, "");
}

#[tokio::test]
async fn chunked_bodies_and_trailers_pass_both_ways() {
    let upstream = WireServer::start(|mut wire| async move {
        let head = wire.head().await;
        let body = wire.head().await;
        let is_chunked = head.contains("transfer-encoding: chunked") && !head.contains("content-length");
        let status = if is_chunked && body == "2\r\nhi\r\n0\r\nx-sum: 1\r\n\r\n" { 200 } else { 400 };
        wire.send(format!(
            "HTTP/1.1 {status} \r\nconnection: close\r\ntrailer: x-result\r\ntransfer-encoding: chunked\r\n\r\n\
             2\r\nok\r\n0\r\nx-result: 2\r\n\r\n"
        ))
        .await;
    })
    .await;
    let (_server, sidecar) = start(&upstream.url).await;

    for api in both_listeners(&sidecar) {
        let caller = Caller::connect(api).await;
        let with_length = request(Method::POST, "/call/db").header("content-length", 2);
        for request in [
            request(Method::GET, "/call/db"),
            request(Method::POST, "/call/db"),
            with_length,
        ] {
            let mut trailers = HeaderMap::new();
            trailers.insert("x-sum", 1.into());
            let body = frames(vec![Frame::data("hi".into()), Frame::trailers(trailers)]);

            let response = caller
                .send(
                    request.header("te", "trailers").header("trailer", "x-sum"),
                    body,
                )
                .await;

            assert_eq!(response.status(), 200);
            let body = response.into_body().collect().await.unwrap();
            assert_eq!(body.trailers().unwrap()["x-result"], "2");
            assert_eq!(body.to_bytes(), "ok");
        }
    }
}

#[tokio::test]
async fn a_large_body_arrives_whole() {
    let upstream = Upstream::start().await;
    let (_server, sidecar) = start(&upstream.url).await;
    for api in both_listeners(&sidecar) {
        let caller = Caller::connect(api).await;
        let response = caller
            .send(request(Method::PUT, "/call/db"), vec![0; 5_000_001].into())
            .await;
        assert_eq!(response.status(), 200);
        assert_eq!(upstream.received()[0].body_bytes, 5_000_001);
    }
}

#[tokio::test]
async fn an_upload_that_the_caller_abandons_is_not_passed_on_as_whole() {
    let (report, mut reports) = mpsc::channel(2);
    let upstream = WireServer::start(move |mut wire| {
        let report = report.clone();
        async move {
            wire.head().await;
            report
                .send(wire.read_through("half\r\n").await)
                .await
                .unwrap();
            report.send(wire.head().await).await.unwrap();
        }
    })
    .await;
    let (_server, sidecar) = start(&upstream.url).await;
    let mut caller = Caller::connect(sidecar.front.as_ref().unwrap()).await;

    let (abandon, abandoned) = oneshot::channel::<Bytes>();
    let body =
        Body::from_stream(stream::iter([Ok(Bytes::from("half"))]).chain(stream::once(abandoned)));
    let response = caller
        .0
        .send_request(request(Method::POST, "/").body(body).unwrap());
    assert_eq!(reports.recv().await.unwrap(), "4\r\nhalf\r\n");
    drop(abandon);

    assert!(response.await.is_err());
    assert_eq!(
        reports.recv().await.unwrap(),
        "",
        "the upstream saw the body end"
    );
}

#[tokio::test]
async fn a_refused_upload_does_not_close_the_connection() {
    let upstream = WireServer::start(|mut wire| async move {
        wire.head().await;
        wire.send(
            "HTTP/1.1 413 Too Large\r\nconnection: close\r\ncontent-length: 7\r\n\r\ntoo big",
        )
        .await;
    })
    .await;
    let (_server, sidecar) = start(&upstream.url).await;
    for api in both_listeners(&sidecar) {
        let caller = Caller::connect(api).await;
        for _ in 0..3 {
            let response = caller
                .send(
                    request(Method::POST, "/call/db"),
                    vec![0; 12_000_000].into(),
                )
                .await;
            assert_eq!(response.status(), 413);
            assert_eq!(text(response).await, "too big");
        }
    }
}

#[tokio::test]
async fn a_request_may_have_up_to_a_thousand_headers() {
    let upstream = Upstream::start().await;
    let (_server, sidecar) = start(&upstream.url).await;
    for api in both_listeners(&sidecar) {
        let caller = Caller::connect(api).await;
        for (count, status) in [(1000, 200), (1001, 431)] {
            let mut request = request(Method::GET, "/call/db");
            for number in 0..count {
                request = request.header(format!("x-item-{number}"), 1);
            }
            assert_eq!(caller.send(request, Body::empty()).await.status(), status);
        }
        let received = upstream.received();
        assert_eq!(received.len(), 1);
        assert_eq!(received[0].head.matches("x-item-").count(), 1000);
    }
}

#[tokio::test]
async fn a_stopping_sidecar_finishes_its_streams_and_closes_idle_connections() {
    let upstream = Upstream::start().await;
    let finish = Arc::new(Notify::new());
    upstream.will(&[Reply::Paused(FIRST_CHUNK, finish.clone(), LAST_CHUNK)]);
    let (_server, sidecar) = start(&upstream.url).await;
    let response = Caller::connect(&sidecar.api).await.get("/call/db").await;

    // This caller sends the preface, empty settings and `GET /`. It never acknowledges anything.
    let mut silent = Wire::to(&sidecar.api).await;
    silent
        .send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0")
        .await;
    silent
        .send(b"\0\0\x06\x01\x05\0\0\0\x01\x82\x86\x84\x01\x01a")
        .await;
    assert!(
        silent
            .read_through("unknown_route")
            .await
            .ends_with("unknown_route")
    );

    signal(sidecar.id(), "TERM").await;

    // The sidecar would close it after 30 s anyway, as it exits.
    timeout(
        Duration::from_secs(25),
        silent.read_through("the connection's end"),
    )
    .await
    .unwrap();
    finish.notify_one();
    assert_eq!(text(response).await, "ab");
}

#[tokio::test]
#[ignore = "needs prlimit"]
async fn streams_cannot_use_more_than_their_listeners_share_of_files() {
    let server = Server::with_policy(POLICY).await;
    let upstream = Upstream::start().await;
    // Of these files 64 are reserved, so each listener may forward 34 requests.
    let sidecar = Sidecar::with_file_limit(&server, &flags(&upstream.url), "200:200").await;
    let checker = Caller::connect(&sidecar.api).await;

    for api in both_listeners(&sidecar) {
        upstream.will(&[Reply::Paused(FIRST_CHUNK, Arc::default(), LAST_CHUNK)]);
        let callers = [Caller::connect(api).await, Caller::connect(api).await];
        let responses = join_all((0..150).map(|number| callers[number % 2].get("/call/db"))).await;

        let (forwarded, refused): (Vec<_>, Vec<_>) = responses
            .into_iter()
            .partition(|response| response.status() == StatusCode::OK);
        assert_eq!(forwarded.len(), 34);
        for response in refused {
            assert_eq!(response.status(), 503);
            assert_eq!(response.headers()["fusebox-rejected"], "overload");
        }
        let check = request(Method::POST, "/ofrep/v1/evaluate/flags/orders");
        assert_eq!(checker.send(check, Body::empty()).await.status(), 200);

        upstream.will(&[]);
        drop(forwarded);
        until(
            async || callers[0].get("/call/db").await.status(),
            |status| *status == 200,
        )
        .await;
    }
}

#[tokio::test]
async fn a_rate_limit_by_host_gives_each_authority_its_own_bucket() {
    let policy = "inbound: { rate_limit: { rate: 1/h, burst: 1, per_key: true } }";
    let server = Server::with_policy(policy).await;
    let service = Upstream::start().await;
    let flags = format!("--inbound 127.0.0.1:0={} --key-header host", service.url);
    let sidecar = Sidecar::start(&server, &flags).await;
    let caller = Caller::connect(sidecar.front.as_ref().unwrap()).await;

    let mut statuses = Vec::new();
    for host in ["a.test", "b.test", "a.test"] {
        let request = Request::builder().uri(format!("http://{host}/"));
        statuses.push(caller.send(request, Body::empty()).await.status().as_u16());
    }

    assert_eq!(statuses, [200, 200, 429]);
}
