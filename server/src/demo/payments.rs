//! The shop's payments service speaks gRPC, so that the demo shows the agent's layers for tonic.
//!
//! Its one method is `/shop.Payments/Charge`. What `protoc` would generate is written out here, so
//! that building Fusebox needs no other tool.

use axum::{
    body::Body,
    http::{Request, Response, uri::PathAndQuery},
};
use fusebox_agent::{Agent, http::Grpc};
use tonic::{Status, client, server, transport::Channel};
use tonic_prost::ProstCodec;
use tower::{Layer, service_fn};

pub const CHARGE: &str = "/shop.Payments/Charge";

#[derive(Clone, prost::Message)]
struct ChargeRequest {
    #[prost(string, tag = "1")]
    customer: String,
}

/// Checkout's client, which has a connection to each instance of payments.
pub struct PaymentsClient(Vec<Grpc<Channel>>);

impl PaymentsClient {
    pub fn new(agent: &Agent, urls: &[String]) -> anyhow::Result<Self> {
        let layer = agent.dependency("payments").grpc_layer();
        let mut channels = Vec::new();
        for url in urls {
            channels.push(layer.layer(Channel::from_shared(url.clone())?.connect_lazy()));
        }
        Ok(Self(channels))
    }

    /// Returns whether the customer's card was charged.
    pub async fn charge(&self, customer: &str) -> bool {
        let Some(channel) = fastrand::choice(&self.0) else {
            return false;
        };
        let request = tonic::Request::new(ChargeRequest {
            customer: customer.into(),
        });
        let codec = ProstCodec::<ChargeRequest, ()>::default();
        let mut client = client::Grpc::new(channel.clone());
        client
            .unary(request, PathAndQuery::from_static(CHARGE), codec)
            .await
            .is_ok()
    }
}

/// Answers one call. `charge` is given the customer, and returns whether the card was charged.
pub async fn serve<F: Future<Output = bool> + Send>(
    request: Request<Body>,
    charge: impl Fn(String) -> F,
) -> Response<tonic::body::Body> {
    let method = service_fn(|request: tonic::Request<ChargeRequest>| {
        let charging = charge(request.into_inner().customer);
        async {
            if charging.await {
                Ok(tonic::Response::new(()))
            } else {
                Err(Status::unavailable("Cards cannot be charged."))
            }
        }
    });
    server::Grpc::new(ProstCodec::<(), ChargeRequest>::default())
        .unary(method, request)
        .await
}
