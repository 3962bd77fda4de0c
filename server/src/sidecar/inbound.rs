//! `--inbound`: the service's own requests, admitted under its policy and passed on.

use std::{cmp::Reverse, convert::Infallible, net::SocketAddr, sync::Arc};

use axum::{
    http::{HeaderMap, HeaderValue, Request, StatusCode},
    response::{IntoResponse, Response},
};
use fusebox_agent::{Agent, Priority, http::Body};
use fusebox_shared::text::root_cause;
use hyper::body::Incoming;

use tower::{Layer, Service, service_fn};

use super::{
    Settings, relay,
    upstream::{self, Client, Origin},
};
use crate::http::Result;

const FORWARDED_FOR: &str = "x-forwarded-for";

pub fn service(
    agent: &Agent,
    settings: &Settings,
    origin: &Origin,
) -> anyhow::Result<
    impl Service<Request<Incoming>, Response = Response, Error = Infallible, Future: Send> + Clone + Send + use<>,
> {
    let mut paths = settings.priority.clone();
    paths.sort_by_key(|(path, _)| Reverse(path.len()));
    let layer = agent.inbound_layer().priority(move |head| {
        let asked = routed(head.uri.path());
        let is_under = |path: &str| {
            asked.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        paths.iter().find(|(path, _)| is_under(path)).map_or(Priority::P0, |(_, priority)| *priority)
    });
    let layer = settings
        .key_header
        .clone()
        .into_iter()
        .fold(layer, |layer, name| layer.key(move |head| head.headers.get(&name).cloned()));
    let behind = Arc::new((origin.clone(), upstream::client(origin, origin.connector()?)));
    Ok(layer.layer(service_fn(move |request| {
        let behind = behind.clone();
        async move { Ok(forward(&behind.0, &behind.1, request).await.into_response()) }
    })))
}

/// A path as servers route it, so that another spelling does not get it another priority.
fn routed(path: &str) -> String {
    let (decoded, mut segments) =
        (percent_encoding::percent_decode_str(path).decode_utf8_lossy(), Vec::new());
    for segment in decoded.split('/').filter_map(|segment| segment.split(';').next()) {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            name => segments.push(name),
        }
    }
    format!("/{}", segments.join("/"))
}

async fn forward(origin: &Origin, client: &Client, request: Request<Incoming>) -> Result<Response> {
    let (mut head, body) = request.into_parts();
    head.uri = origin.locate(head.uri.path_and_query().map_or("", |it| it.as_str()))?;
    relay::pass_on_request(&mut head);
    head.extensions
        .remove::<SocketAddr>()
        .into_iter()
        .for_each(|peer| name_the_caller(&mut head.headers, peer));
    Ok(match client.request(Request::from_parts(head, Body::new(body))).await {
        Ok(answer) => {
            let (mut head, body) = answer.into_parts();
            relay::pass_on(&mut head.version, &mut head.headers);
            Response::from_parts(head, axum::body::Body::new(body))
        }
        Err(error) => {
            let cause = if error.is_connect() { "connect" } else { "transient" };
            relay::refusal(
                StatusCode::SERVICE_UNAVAILABLE,
                cause,
                format!("The service did not answer: {}", root_cause(&error)),
            )
        }
    })
}

fn name_the_caller(headers: &mut HeaderMap, peer: SocketAddr) {
    let peer = peer.ip().to_string();
    let hops: Vec<_> =
        headers.get_all(FORWARDED_FOR).iter().map(HeaderValue::as_bytes).chain([peer.as_bytes()]).collect();
    if let Ok(hops) = HeaderValue::from_bytes(&hops.join(&b", "[..])) {
        headers.insert(FORWARDED_FOR, hops);
    }
}
