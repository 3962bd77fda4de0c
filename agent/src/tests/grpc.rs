//! Tests how the layers count a gRPC stream that ends without a status from its server.

use std::{convert::Infallible, time::Duration};

use bytes::Bytes;
use fusebox_shared::counters::Counter;
use futures_util::stream;
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::time::timeout;
use tower::{Layer, ServiceExt, service_fn};

use super::rig::*;
use crate::http::{Body, proxy::IdleWatch};

fn silence() -> Body {
    Body::new(StreamBody::new(stream::pending::<
        Result<Frame<Bytes>, Infallible>,
    >()))
}

fn call() -> http::request::Builder {
    Request::post("/shop.Stock/Watch").header("content-type", "application/grpc")
}

/// Answers as the sidecar does for a service that sends its headers and then nothing.
async fn answer_silently(_: Request<Body>) -> Result<Response<Body>, Infallible> {
    let watch = IdleWatch::new(Duration::from_secs(10));
    Ok(Response::new(watch.limit_response(silence(), true)))
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_its_caller_leaves_at_its_deadline_is_no_success() {
    for (leaves_after, successes) in [(100, 1), (999, 0)] {
        let rig = Rig::with("stream: true");
        let client = rig.db.http_layer().layer(service_fn(answer_silently));
        let request = call().header("grpc-timeout", "1S").body(Body::default());

        let response = client.oneshot(request.unwrap()).await.unwrap();
        timeout(ms(leaves_after), response.into_body().frame())
            .await
            .unwrap_err();

        assert_eq!(rig.counts([Counter::Successes]), [successes]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_is_ended_for_being_idle_is_no_failure_on_either_side() {
    let rig = Rig::with("stream: true");
    let service = rig
        .agent
        .inbound_layer()
        .grpc()
        .layer(service_fn(answer_silently));
    let client = rig.db.http_layer().layer(service);

    let response = client
        .oneshot(call().body(Body::default()).unwrap())
        .await
        .unwrap();
    let ended = response.into_body().collect().await.unwrap();

    assert_eq!(ended.trailers().unwrap()["grpc-status"], "4");
    assert_eq!(rig.counts([Counter::Cancelled]), [1]);
    let served = serde_json::json!(rig.agent.status().inbound)["served"].clone();
    assert_eq!([&served["full"], &served["failed"]], [1, 0]);
}
