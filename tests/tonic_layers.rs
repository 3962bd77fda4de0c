//! The Rust agent's gRPC layers, around tonic's own client and server.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
};

use axum::http::{Request, uri::PathAndQuery};
use serde_json::json;
use tonic::{
    Status, client, server,
    transport::{self, Channel, server::TcpIncoming},
};
use tonic_prost::ProstCodec;
use tower::{Layer, service_fn};

use crate::rig::{Server, checkout_agent};

const POLICY: &str = "
inbound:
  routes: [{ match: /shop.Pricing/Quote, switch: quotes }]
dependencies:
  pricing:
    timeout: 30s
    routes:
      - { name: quote, match: /shop.Pricing/Quote, idempotent: true, retry: { max_attempts: 2 } }
      - { name: hurry, match: /shop.Pricing/Hurry, timeout: 50ms }
switches: { quotes: { kind: kill } }";

/// Fails every other call, and never answers one that says "hang".
async fn quote(calls: Arc<AtomicU32>, item: String) -> Result<tonic::Response<String>, Status> {
    if item == "hang" {
        std::future::pending::<()>().await;
    }
    if calls.fetch_add(1, SeqCst).is_multiple_of(2) {
        return Err(Status::unavailable("Try again."));
    }
    Ok(tonic::Response::new(format!("{item} costs 3")))
}

#[tokio::test]
async fn tonics_client_and_server_run_under_the_policy() {
    let server = Server::with_policy(POLICY).await;
    let token = server.admin.agent_token().await;
    let agent = checkout_agent(&server.url, &token, "one")
        .start()
        .await
        .unwrap();
    server.admin.await_current_agents(1).await;

    let calls = Arc::new(AtomicU32::new(0));
    let pricing = service_fn(move |request: Request<tonic::body::Body>| {
        let calls = calls.clone();
        let method =
            service_fn(move |item: tonic::Request<String>| quote(calls.clone(), item.into_inner()));
        async {
            Ok::<_, Infallible>(
                server::Grpc::new(ProstCodec::default())
                    .unary(method, request)
                    .await,
            )
        }
    });
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", incoming.local_addr().unwrap());
    let guarded = transport::Server::builder().layer(agent.inbound_layer().grpc());
    tokio::spawn(guarded.serve_with_incoming(pricing, incoming));

    let channel = Channel::from_shared(url).unwrap().connect_lazy();
    let channel = agent.dependency("pricing").grpc_layer().layer(channel);
    let call = async |path, item: &str| {
        let mut client = client::Grpc::new(channel.clone());
        let request = tonic::Request::new(item.to_owned());
        let codec = ProstCodec::<String, String>::default();
        match client
            .unary(request, PathAndQuery::from_static(path), codec)
            .await
        {
            Ok(response) => response.into_inner(),
            Err(status) => format!(
                "{:?} {:?}",
                status.code(),
                status.metadata().get("fusebox-rejected")
            ),
        }
    };

    assert_eq!(call("/shop.Pricing/Quote", "tea").await, "tea costs 3");
    assert_eq!(call("/shop.Pricing/Buy", "tea").await, "Unavailable None");
    assert_eq!(
        call("/shop.Pricing/Hurry", "hang").await,
        r#"DeadlineExceeded Some("timeout")"#
    );

    let flip = server.admin.engage("quotes", json!({})).await;
    server.admin.delivered(&flip).await;
    assert_eq!(
        call("/shop.Pricing/Quote", "tea").await,
        r#"Unavailable Some("switch")"#
    );
    assert_eq!(call("/shop.Pricing/Buy", "tea").await, "tea costs 3");
}
