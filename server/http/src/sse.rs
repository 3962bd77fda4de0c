//! Writes server-sent events, which carry snapshots to agents and wake dashboards.

use std::convert::Infallible;

use axum::{
    body::{Body, Bytes},
    response::{IntoResponse, Response},
};
use futures_util::{Stream, StreamExt};
use serde::Serialize;

/// Encodes one event, which many streams can then share. Compact JSON has no line break in it.
pub fn frame(event: &str, data: &impl Serialize) -> Bytes {
    let data = serde_json::to_string(data).expect("wire types are JSON");
    format!("event: {event}\ndata: {data}\n\n").into()
}

pub fn respond(frames: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    // The second header stops nginx from holding events back.
    let headers = [
        ("content-type", "text/event-stream"),
        ("x-accel-buffering", "no"),
    ];
    (headers, Body::from_stream(frames.map(Ok::<_, Infallible>))).into_response()
}
