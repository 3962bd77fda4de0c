//! Forwards the requests that the service itself receives, when `--inbound` is set.
//!
//! Each request passes through the agent's inbound layer, which admits or refuses it under the
//! policy and counts it for the SLOs. An admitted request is then sent on to the service.

use std::{error::Error, io::Write, iter::successors, net::SocketAddr, sync::Arc};

use axum::{
    body::HttpBody,
    http::{HeaderMap, HeaderValue, Request, StatusCode, request::Parts, uri::PathAndQuery},
    response::{IntoResponse, Response},
};
use fusebox_agent::{
    Agent,
    http::{
        Body,
        proxy::{NewConnection, UsedConnections, read_error_body},
    },
};
use fusebox_shared::text::root_cause;
use hyper::body::Incoming;
use hyper_util::client::legacy;
use tower::{Layer, service_fn};

use crate::{
    Settings,
    capacity::{self, ForwardLimit},
    client::Client,
    connection::Handler,
    hop,
    priorities::Priorities,
    problem::{Problem, rejection},
    request_body::{BodyError, RequestBody},
    upstream::BaseUrl,
};

const FORWARDED_FOR: &str = "x-forwarded-for";

struct InboundProxy {
    /// The URL of the service behind the sidecar.
    url: BaseUrl,
    client: Client,
    connections: UsedConnections,
    limit: ForwardLimit,
}

/// Builds the handler for the inbound listener, which forwards to `url`.
pub fn handler(
    agent: &Agent,
    settings: &Settings,
    url: &BaseUrl,
    limit: ForwardLimit,
) -> anyhow::Result<impl Handler + use<>> {
    let priorities = Priorities::new(&settings.priority);
    let mut admission = agent
        .inbound_layer()
        .priority(move |head| priorities.of(head.uri.path()));
    if let Some(name) = settings.key_header.clone() {
        admission = admission.key(move |head| head.headers.get(&name).cloned());
    }
    let proxy = Arc::new(InboundProxy {
        url: url.clone(),
        client: Client::new(url, url.connector()?),
        connections: UsedConnections::default(),
        limit,
    });
    Ok(admission.layer(service_fn(move |request| {
        let proxy = proxy.clone();
        async move { Ok(proxy.forward(request).await.into_response()) }
    })))
}

impl InboundProxy {
    async fn forward(&self, request: Request<RequestBody>) -> Result<Response, Problem> {
        let (mut head, body) = request.into_parts();
        hop::prepare_request(&mut head, &body);
        head.uri = self
            .url
            .join(head.uri.path_and_query().map_or("", PathAndQuery::as_str))?;
        if let Some(peer) = head.extensions.remove::<SocketAddr>() {
            append_forwarded_for(&mut head.headers, peer);
        }

        let Some(permit) = self.limit.try_acquire() else {
            return Ok(capacity::overloaded());
        };
        let has_body = !body.is_end_stream();
        let response = match self.send(head, Body::new(body)).await {
            Ok(response) => response,
            Err(error) => return Ok(error_response(&error)),
        };
        self.connections.remember(response.extensions());
        let response = if has_body && response.status().as_u16() >= 400 {
            // A server that refuses an upload may reset the connection at any moment.
            let mut response = response.map(Body::new);
            read_error_body(&mut response).await;
            response.map(|body| permit.hold_during(body))
        } else {
            response.map(|body| permit.hold_during(body))
        };
        let (mut head, body) = response.into_parts();
        hop::prepare_response(&mut head);
        Ok(Response::from_parts(head, body))
    }

    /// Sends the request. If it is idempotent and has no body, and the service closed the reused
    /// connection that it was sent on, it is sent once more on a new connection.
    async fn send(&self, head: Parts, body: Body) -> Result<Response<Incoming>, legacy::Error> {
        let head_to_resend =
            (head.method.is_idempotent() && body.is_end_stream()).then(|| head.clone());
        let result = self.client.send(Request::from_parts(head, body)).await;
        if let Some(mut head) = head_to_resend
            && result
                .as_ref()
                .is_err_and(|error| self.connections.closed_on_reuse(error))
        {
            head.extensions.insert(NewConnection);
            return self
                .client
                .send(Request::from_parts(head, Body::default()))
                .await;
        }
        result
    }
}

fn error_response(error: &legacy::Error) -> Response {
    let mut causes = successors(error.source(), |cause| (*cause).source());
    if causes.any(|cause| matches!(cause.downcast_ref::<BodyError>(), Some(BodyError::Stalled))) {
        return rejection(
            StatusCode::REQUEST_TIMEOUT,
            "upload",
            BodyError::Stalled.to_string(),
        );
    }
    let cause = if error.is_connect() {
        "connect"
    } else {
        "transient"
    };
    let detail = format!("The service did not answer: {}", root_cause(error));
    rejection(StatusCode::SERVICE_UNAVAILABLE, cause, detail)
}

/// Adds the caller's address to the end of `X-Forwarded-For`.
fn append_forwarded_for(headers: &mut HeaderMap, peer: SocketAddr) {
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
