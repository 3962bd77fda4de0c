//! Writes server-sent events, which carry snapshots to agents and wake dashboards.

use std::convert::Infallible;

use axum::{
    body::{Body, Bytes},
    response::{IntoResponse, Response},
};
use futures_util::{Stream, StreamExt};
use serde::Serialize;

pub fn frame(event: &str, data: &impl Serialize) -> Bytes {
    fusebox_shared::protocol::event_text(event, data).into()
}

pub fn respond(frames: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    // The second header stops nginx from holding events back.
    let headers = [
        ("content-type", "text/event-stream"),
        ("x-accel-buffering", "no"),
    ];
    (headers, Body::from_stream(frames.map(Ok::<_, Infallible>))).into_response()
}
