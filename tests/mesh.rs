//! What Fusebox makes of a real Envoy, under its own stats settings and under Istio's.

use std::{collections::BTreeMap, io};

use axum::{Router, http::StatusCode, routing::post};
use fusebox_api::{Service, ServiceState, Target, TargetState};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};
use tokio_util::task::AbortOnDropHandle;

use crate::rig::{Cluster, Envoy, Mock, Server, Stats, Upstream, until};

const TARGETS: &str = "/envs/production/targets";
const CALLS: u64 = 30;
const JSON: &str = "application/json";
const GRPC: &str = "application/grpc";

const STOCK: &str = "outbound|80||stock.shop.svc.cluster.local";
const PAYMENTS: &str = "outbound|9090||payments.shop.svc.cluster.local";
const PRICES: &str = "outbound|9090||prices.shop.svc.cluster.local";
const MAIL: &str = "outbound|9090||mail.shop.svc.cluster.local";
const SEARCH: &str = "outbound|9090||search.shop.svc.cluster.local";
const NEVER_CALLED: &str = "outbound|80||reviews.shop.svc.cluster.local";

/// Where a gRPC answer has its code. Its HTTP status is always 200.
#[derive(Clone, Copy)]
enum Code {
    InHeaders(&'static str),
    InTrailers(&'static str),
}

/// A gRPC server that gives every call the same answer.
struct Grpc {
    url: String,
    _listening: AbortOnDropHandle<()>,
}

impl Grpc {
    async fn start(code: Code) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let listening = tokio::spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                tokio::spawn(serve_http2(connection, code));
            }
        });
        Self {
            url,
            _listening: AbortOnDropHandle::new(listening),
        }
    }
}

/// Just enough of HTTP/2 to answer calls that have no message.
async fn serve_http2(mut connection: TcpStream, code: Code) -> io::Result<()> {
    const HEADERS: u8 = 1;
    const SETTINGS: u8 = 4;
    const ACKNOWLEDGE: u8 = 1;
    const END_STREAM: u8 = 1;
    const END_HEADERS: u8 = 4;
    let frame = |kind: u8, flags: u8, stream: &[u8], payload: &[u8]| {
        [&[0, 0, payload.len() as u8, kind, flags], stream, payload].concat()
    };
    let field = |name: &str, value: &str| {
        [
            &[0, name.len() as u8],
            name.as_bytes(),
            &[value.len() as u8],
            value.as_bytes(),
        ]
        .concat()
    };

    let mut preface = [0; 24];
    connection.read_exact(&mut preface).await?;
    connection
        .write_all(&frame(SETTINGS, 0, &[0; 4], &[]))
        .await?;
    loop {
        let mut head = [0; 9];
        connection.read_exact(&mut head).await?;
        let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
        connection.read_exact(&mut payload).await?;
        let (kind, flags, stream) = (head[3], head[4], &head[5..]);
        if kind == SETTINGS && flags != ACKNOWLEDGE {
            connection
                .write_all(&frame(SETTINGS, ACKNOWLEDGE, stream, &[]))
                .await?;
        } else if kind == HEADERS {
            let headers = [field(":status", "200"), field("content-type", GRPC)].concat();
            let last = |fields: &[u8]| frame(HEADERS, END_HEADERS | END_STREAM, stream, fields);
            let answer = match code {
                Code::InHeaders(code) => last(&[headers, field("grpc-status", code)].concat()),
                Code::InTrailers(code) => [
                    frame(HEADERS, END_HEADERS, stream, &headers),
                    last(&field("grpc-status", code)),
                ]
                .concat(),
            };
            connection.write_all(&answer).await?;
        }
    }
}

async fn http_backend() -> Mock {
    let routes = Router::new().route("/down", post(StatusCode::SERVICE_UNAVAILABLE));
    Mock::start(routes.fallback(StatusCode::OK)).await
}

/// A server that has taken its first scrape of the proxy.
async fn scraping(envoy: &Envoy) -> Server {
    let server =
        Server::with_policy("dependencies: { inventory: { service: stock, timeout: 1s } }").await;
    let target = json!({ "service": "checkout", "url": envoy.metrics_url, "interval": "5s" });
    server.admin.post(TARGETS, target).await.ok();
    let targets = async || server.admin.list::<Target>(TARGETS).await;
    until(targets, |targets| {
        targets[0].health.state == TargetState::Up
    })
    .await;
    server
}

async fn call(envoy: &Envoy, cluster: &str, path: &str, content_type: &str) {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    for _ in 0..CALLS {
        let request = client.post(format!("{}{path}", envoy.url));
        let request = request
            .header("x-cluster", cluster)
            .header("content-type", content_type);
        request.send().await.unwrap().bytes().await.unwrap();
    }
}

/// Opens connections to a TCP cluster one after another, and waits until each is closed.
async fn connect(envoy: &Envoy, cluster: &str) {
    for _ in 0..CALLS {
        let mut connection = TcpStream::connect(&envoy.listeners[cluster]).await.unwrap();
        // Both fail if Envoy cannot connect, and so resets the connection.
        connection.write_all(b"GET / HTTP/1.0\r\n\r\n").await.ok();
        connection.read_to_end(&mut Vec::new()).await.ok();
    }
}

/// The service, once the figures have every call to this many dependencies.
async fn with_calls_to(server: &Server, dependencies: usize) -> Service {
    let has_all_calls = |service: &Service| {
        let complete = service
            .calls
            .iter()
            .filter(|edge| edge.calls.and_then(|calls| calls.originals) >= Some(CALLS));
        complete.count() >= dependencies
    };
    until(async || server.admin.checkout().await, has_all_calls).await
}

fn assert_failed_shares(service: &Service, expected: &[(&str, &str)]) {
    let shares: BTreeMap<&str, String> = service
        .calls
        .iter()
        .filter_map(|edge| Some((edge.dependency.as_str(), edge.calls?.failed_share())))
        .collect();
    assert_eq!(
        shares,
        expected
            .iter()
            .map(|(name, share)| (*name, (*share).to_owned()))
            .collect()
    );
}

async fn failing_dependencies_are_shown_as_failing(stats: Stats) {
    let backend = http_backend().await;
    let payments = Grpc::start(Code::InHeaders("14")).await;
    let prices = Grpc::start(Code::InTrailers("14")).await;
    let search = Grpc::start(Code::InTrailers("5")).await;
    let (refusing, _port) = Upstream::refusing();
    let clusters = [
        Cluster::Http1(STOCK, &backend.url),
        Cluster::Http1(NEVER_CALLED, &backend.url),
        Cluster::Http1("prometheus_stats", &backend.url),
        Cluster::Http2(PAYMENTS, &payments.url),
        Cluster::Http2(PRICES, &prices.url),
        Cluster::Http2(SEARCH, &search.url),
        Cluster::Http2(MAIL, &refusing),
    ];
    let envoy = Envoy::start(stats, &clusters).await;
    let server = scraping(&envoy).await;

    call(&envoy, STOCK, "/down", JSON).await;
    call(&envoy, "prometheus_stats", "/down", "text/plain").await;
    for cluster in [PAYMENTS, PRICES, MAIL, SEARCH] {
        call(&envoy, cluster, "/shop.Any/Call", GRPC).await;
    }

    let service = with_calls_to(&server, 5).await;
    assert_eq!(
        service.summary.state,
        ServiceState::Strained,
        "{}",
        service.summary.health.why
    );
    let failed: BTreeMap<&str, Option<u64>> = service
        .calls
        .iter()
        .map(|edge| (edge.dependency.as_str(), edge.calls.unwrap().failed))
        .collect();
    let mut expected =
        BTreeMap::from(["inventory", "mail", "payments", "prices"].map(|name| (name, Some(CALLS))));
    expected.insert("search", Some(0));
    assert_eq!(failed, expected);

    let status = server.cli("status checkout").await.out;
    // The policy calls the service stock by the name inventory.
    for name in ["stock", "mail", "payments", "prices"] {
        let headline = format!("Failing dependency: {name} is failing.");
        assert!(status.contains(&headline), "{status}");
    }
    assert!(!status.contains("search is failing"), "{status}");
    let inspected = server
        .cli(&format!("inspect {}", envoy.metrics_url))
        .await
        .out;
    assert_eq!(inspected.matches("100%").count(), 4, "{inspected}");
}

#[tokio::test]
#[ignore = "needs Envoy"]
async fn under_istios_tag_rules_only_503_and_only_grpc_unavailable_are_failing() {
    failing_dependencies_are_shown_as_failing(Stats::Istio).await;
}

#[tokio::test]
#[ignore = "needs Envoy"]
async fn under_istios_earlier_tag_rules_only_503_and_only_grpc_unavailable_are_failing() {
    failing_dependencies_are_shown_as_failing(Stats::EarlierIstio).await;
}

/// Calls two gRPC dependencies that always fail, one that never does, and a healthy one over
/// HTTP/1.1.
async fn after_grpc_calls(stats: Stats) -> Service {
    let backend = http_backend().await;
    let payments = Grpc::start(Code::InHeaders("14")).await;
    let prices = Grpc::start(Code::InTrailers("14")).await;
    let search = Grpc::start(Code::InTrailers("0")).await;
    let clusters = [
        Cluster::Http1("inventory", &backend.url),
        Cluster::Http2("payments", &payments.url),
        Cluster::Http2("prices.eu-west", &prices.url),
        Cluster::Http2("search", &search.url),
    ];
    let envoy = Envoy::start(stats, &clusters).await;
    let server = scraping(&envoy).await;
    call(&envoy, "inventory", "/", JSON).await;
    for cluster in ["payments", "prices.eu-west", "search"] {
        call(&envoy, cluster, "/shop.Any/Call", GRPC).await;
    }
    with_calls_to(&server, 4).await
}

#[tokio::test]
#[ignore = "needs Envoy"]
async fn grpc_with_no_counter_for_its_codes_is_unknown_and_http_1_is_not() {
    let service = after_grpc_calls(Stats::Default).await;

    assert_failed_shares(
        &service,
        &[
            ("inventory", "0%"),
            ("payments", "unknown"),
            ("prices.eu.west", "unknown"),
            ("search", "unknown"),
        ],
    );
    assert_eq!(service.summary.state, ServiceState::Stale);
    assert!(
        service.summary.health.why.contains("grpc_stats"),
        "{}",
        service.summary.health.why
    );
}

#[tokio::test]
#[ignore = "needs Envoy"]
async fn per_endpoint_stats_show_grpc_errors_in_headers_and_in_trailers() {
    let service = after_grpc_calls(Stats::PerEndpoint).await;

    assert_failed_shares(
        &service,
        &[
            ("inventory", "0%"),
            ("payments", "100%"),
            ("prices.eu.west", "100%"),
            ("search", "0%"),
        ],
    );
    assert_eq!(service.summary.state, ServiceState::Strained);
}

#[tokio::test]
#[ignore = "needs Envoy"]
async fn tcp_is_unknown_if_it_connects_and_failing_if_it_does_not() {
    let backend = http_backend().await;
    let (refusing, _port) = Upstream::refusing();
    let envoy = Envoy::start(
        Stats::Default,
        &[
            Cluster::Tcp("cache", &backend.url),
            Cluster::Tcp("db", &refusing),
        ],
    )
    .await;
    let server = scraping(&envoy).await;

    connect(&envoy, "cache").await;
    let service = with_calls_to(&server, 1).await;
    assert_eq!(service.summary.state, ServiceState::Stale);
    assert!(
        service.summary.health.why.contains("is TCP"),
        "{}",
        service.summary.health.why
    );

    connect(&envoy, "db").await;
    let has_failed = |service: &Service| {
        service
            .calls
            .iter()
            .any(|edge| edge.calls.and_then(|calls| calls.failed) == Some(CALLS))
    };
    let service = until(async || server.admin.checkout().await, has_failed).await;
    assert_failed_shares(&service, &[("cache", "unknown"), ("db", "100%")]);
    assert_eq!(service.summary.state, ServiceState::Strained);
}

#[tokio::test]
#[ignore = "needs Envoy"]
async fn calls_that_leave_the_mesh_are_shown_without_istios_standard_metrics() {
    let backend = http_backend().await;
    let envoy = Envoy::start(
        Stats::Istio,
        &[Cluster::Http1("PassthroughCluster", &backend.url)],
    )
    .await;
    let server = scraping(&envoy).await;

    call(&envoy, "PassthroughCluster", "/down", JSON).await;

    let service = with_calls_to(&server, 1).await;
    assert_failed_shares(&service, &[("outside-mesh", "100%")]);
    assert_eq!(service.summary.state, ServiceState::Strained);
}
