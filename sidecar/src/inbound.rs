//! `--inbound`: the service's own requests, admitted under its policy and passed on.

use std::{cmp::Reverse, convert::Infallible, error::Error, io::Write, net::SocketAddr, sync::Arc};

use axum::{
    body::HttpBody,
    http::{HeaderMap, HeaderValue, Request, StatusCode, request::Parts},
    response::{IntoResponse, Response},
};
use fusebox_agent::{
    Agent, Priority,
    http::{
        Body,
        proxy::{NewConnection, UsedConnections, read_error_body},
    },
};
use fusebox_shared::text::root_cause;
use hyper::body::Incoming;
use hyper_util::client::legacy;
use tower::{Layer, Service, service_fn};

use crate::{
    Settings,
    client::Client,
    hop,
    problem::Result,
    request_body::{BodyError, RequestBody},
    upstream::Origin,
};

const FORWARDED_FOR: &str = "x-forwarded-for";

/// The service behind the sidecar.
struct Behind {
    origin: Origin,
    client: Client,
    connections: UsedConnections,
}

pub fn service(
    agent: &Agent,
    settings: &Settings,
    origin: &Origin,
) -> anyhow::Result<
    impl Service<Request<RequestBody>, Response = Response, Error = Infallible, Future: Send>
    + Clone
    + Send
    + use<>,
> {
    let mut paths = settings.priority.clone();
    paths.sort_by_key(|(path, _)| Reverse(path.len()));
    let layer = agent.inbound_layer().priority(move |head| {
        if paths.is_empty() {
            return Priority::P0;
        }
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
    let behind = Arc::new(Behind {
        origin: origin.clone(),
        client: Client::new(origin, origin.connector()?),
        connections: UsedConnections::default(),
    });
    Ok(layer.layer(service_fn(move |request| {
        let behind = behind.clone();
        async move { Ok(behind.forward(request).await.into_response()) }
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

impl Behind {
    async fn forward(&self, request: Request<RequestBody>) -> Result<Response> {
        let (mut head, body) = request.into_parts();
        head.uri = self.origin.locate(head.uri.path_and_query().map_or("", |target| target.as_str()))?;
        hop::pass_on_request(&mut head);
        if let Some(peer) = head.extensions.remove::<SocketAddr>() {
            name_the_caller(&mut head.headers, peer);
        }
        let has_body = !body.is_end_stream();
        let answer = match self.send(head, Body::new(body)).await {
            Ok(answer) => answer,
            Err(error) => return Ok(refusal(&error)),
        };
        self.connections.remember(answer.extensions());
        let mut answer = if has_body && answer.status().as_u16() >= 400 {
            let mut answer = answer.map(Body::new);
            read_error_body(&mut answer).await;
            answer.map(axum::body::Body::new)
        } else {
            answer.map(axum::body::Body::new)
        };
        let mut version = answer.version();
        hop::pass_on(&mut version, answer.headers_mut());
        *answer.version_mut() = version;
        Ok(answer)
    }

    /// An idempotent request with no body goes again if it meets a kept-alive connection as that closes.
    async fn send(&self, head: Parts, body: Body) -> std::result::Result<Response<Incoming>, legacy::Error> {
        let spare = (head.method.is_idempotent() && body.is_end_stream()).then(|| head.clone());
        let sent = self.client.send(Request::from_parts(head, body)).await;
        if let Some(mut head) = spare
            && sent.as_ref().is_err_and(|error| self.connections.closed_on_reuse(error))
        {
            head.extensions.insert(NewConnection);
            return self.client.send(Request::from_parts(head, Body::default())).await;
        }
        sent
    }
}

fn refusal(error: &legacy::Error) -> Response {
    let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
    if causes.any(|cause| matches!(cause.downcast_ref::<BodyError>(), Some(BodyError::Stalled))) {
        return hop::refusal(StatusCode::REQUEST_TIMEOUT, "upload", BodyError::Stalled.to_string());
    }
    let cause = if error.is_connect() { "connect" } else { "transient" };
    let detail = format!("The service did not answer: {}", root_cause(error));
    hop::refusal(StatusCode::SERVICE_UNAVAILABLE, cause, detail)
}

fn name_the_caller(headers: &mut HeaderMap, peer: SocketAddr) {
    let mut hops = Vec::with_capacity(64);
    for earlier in headers.get_all(FORWARDED_FOR) {
        hops.extend_from_slice(earlier.as_bytes());
        hops.extend_from_slice(b", ");
    }
    if write!(hops, "{}", peer.ip()).is_ok()
        && let Ok(hops) = HeaderValue::from_bytes(&hops)
    {
        headers.insert(FORWARDED_FOR, hops);
    }
}
