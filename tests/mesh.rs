//! What Fusebox makes of a real Envoy under Istio's stats settings.

use std::collections::BTreeMap;

use axum::{
    Router,
    http::StatusCode,
    routing::{MethodRouter, post},
};
use fusebox_shared::api::{Service, ServiceState, Target, TargetState};
use serde_json::json;

use crate::rig::{Envoy, IstioTags, Mock, Server, Upstream, until};

const TARGETS: &str = "/envs/production/targets";
const CALLS: u64 = 30;

const STOCK: &str = "outbound|80||stock.shop.svc.cluster.local";
const PAYMENTS: &str = "outbound|9090||payments.shop.svc.cluster.local";
const MAIL: &str = "outbound|9090||mail.shop.svc.cluster.local";
const SEARCH: &str = "outbound|9090||search.shop.svc.cluster.local";
const NEVER_CALLED: &str = "outbound|80||reviews.shop.svc.cluster.local";

/// gRPC reports an error with HTTP status 200.
fn grpc_error(code: &'static str) -> MethodRouter {
    post(async move || [("content-type", "application/grpc"), ("grpc-status", code)])
}

async fn call(envoy: &Envoy, cluster: &str, path: &str, content_type: &str) {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    for _ in 0..CALLS {
        let request = client.post(format!("{}{path}", envoy.url));
        request.header("x-cluster", cluster).header("content-type", content_type).send().await.unwrap();
    }
}

async fn failing_dependencies_are_shown_as_failing(tags: IstioTags) {
    let routes = Router::new()
        .route("/items", post(StatusCode::SERVICE_UNAVAILABLE))
        .route("/shop.Payments/Charge", grpc_error("14"))
        .route("/shop.Search/Find", grpc_error("5"));
    let backend = Mock::start(routes).await;
    let (refusing, _port) = Upstream::refusing();
    let mut clusters = vec![(MAIL, refusing.as_str())];
    for name in [STOCK, PAYMENTS, SEARCH, NEVER_CALLED, "prometheus_stats"] {
        clusters.push((name, backend.url.as_str()));
    }
    let envoy = Envoy::start(tags, &clusters).await;
    let server = Server::with_policy("dependencies: { inventory: { service: stock, timeout: 1s } }").await;
    let target = json!({ "service": "checkout", "url": envoy.metrics_url, "interval": "5s" });
    server.admin.post(TARGETS, target).await.ok();
    let targets = async || server.admin.list::<Target>(TARGETS).await;
    until(targets, |targets| targets[0].health.state == TargetState::Up).await;

    call(&envoy, STOCK, "/items", "application/json").await;
    call(&envoy, "prometheus_stats", "/items", "text/plain").await;
    call(&envoy, PAYMENTS, "/shop.Payments/Charge", "application/grpc").await;
    call(&envoy, MAIL, "/shop.Mail/Send", "application/grpc").await;
    call(&envoy, SEARCH, "/shop.Search/Find", "application/grpc").await;

    let has_all_calls = |service: &Service| {
        let complete =
            service.calls.iter().filter(|edge| edge.calls.and_then(|calls| calls.originals) >= Some(CALLS));
        complete.count() >= 4
    };
    let service = until(async || server.admin.checkout().await, has_all_calls).await;
    assert_eq!(service.summary.state, ServiceState::Strained, "{}", service.summary.health.why);
    let failed: BTreeMap<&str, Option<u64>> =
        service.calls.iter().map(|edge| (edge.dependency.as_str(), edge.calls.unwrap().failed)).collect();
    let expected =
        [("inventory", Some(CALLS)), ("mail", Some(CALLS)), ("payments", Some(CALLS)), ("search", Some(0))];
    assert_eq!(failed, BTreeMap::from(expected));

    let status = server.cli("status checkout").await.out;
    assert!(status.contains("Calls to inventory, mail, payments are failing"), "{status}");
    let inspected = server.cli(&format!("inspect {}", envoy.metrics_url)).await.out;
    assert_eq!(inspected.matches("100%").count(), 3, "{inspected}");
}

#[tokio::test]
#[ignore = "needs Envoy"]
async fn under_istios_tag_rules_only_503_and_only_grpc_unavailable_are_failing() {
    failing_dependencies_are_shown_as_failing(IstioTags::Delimited).await;
}

#[tokio::test]
#[ignore = "needs Envoy"]
async fn under_istios_earlier_tag_rules_only_503_and_only_grpc_unavailable_are_failing() {
    failing_dependencies_are_shown_as_failing(IstioTags::BySuffix).await;
}
