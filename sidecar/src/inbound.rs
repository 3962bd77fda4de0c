//! Forwards the requests that the service itself receives, when `--inbound` is set.
//!
//! Each request passes through the agent's inbound layer, which admits or refuses it under the
//! policy and counts it for the SLOs. An admitted request is then sent on to the service.

use std::{
    hash::{Hash, Hasher},
    io::Write,
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use axum::{
    body::HttpBody,
    http::{
        HeaderMap, HeaderValue, Request, StatusCode, header::HOST, request::Parts,
        uri::PathAndQuery,
    },
    response::{IntoResponse, Response},
};
use fusebox_agent::{
    Agent,
    http::{
        Body,
        proxy::{
            IdleWatch, NewConnection, UsedConnections, is_event_stream, is_grpc, read_error_body,
        },
    },
};
use futures_util::{FutureExt, TryFutureExt};
use hyper_util::client::legacy;
use tokio_util::task::TaskTracker;
use tower::{Layer, ServiceExt, service_fn};

use crate::{
    Settings,
    capacity::{self, ForwardLimit},
    client::{Client, ResponseBody},
    connection::Handler,
    dedup::{self, Dedup},
    hop,
    priorities::Priorities,
    problem::{NoAnswer, Problem},
    request_body::RequestBody,
    tunnel::IdleTimeout,
    upstream::BaseUrl,
};

/// A rate-limit key that is hashed as its bytes alone, so that an operator can work out its hash.
struct RawKey(Option<HeaderValue>);

impl Hash for RawKey {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        if let Some(value) = &self.0 {
            hasher.write(value.as_bytes());
        }
    }
}

const FORWARDED_FOR: &str = "x-forwarded-for";

struct InboundProxy {
    agent: Agent,
    /// The URL of the service behind the sidecar.
    url: BaseUrl,
    client: Client,
    connections: UsedConnections,
    limit: ForwardLimit,
    /// The tracker makes the sidecar wait for a keyed write before it stops.
    dedup: Option<(Arc<Dedup>, TaskTracker)>,
}

/// Builds the handler for the inbound listener, which forwards to `url`.
pub fn handler(
    agent: &Agent,
    settings: &Settings,
    url: &BaseUrl,
    limit: ForwardLimit,
    dedup: Option<(Dedup, TaskTracker)>,
) -> anyhow::Result<impl Handler + use<>> {
    let priorities = Priorities::new(&settings.priority);
    let mut admission = agent
        .inbound_layer()
        .priority(move |head| priorities.of(head.uri.path()));
    if let Some(name) = settings.key_header.clone() {
        admission = admission
            .switch_key(name.clone())
            .key(move |head| RawKey(head.headers.get(&name).cloned()));
    }
    let proxy = Arc::new(InboundProxy {
        agent: agent.clone(),
        url: url.clone(),
        client: Client::new(url, url.connectors()?),
        connections: UsedConnections::default(),
        limit,
        dedup: dedup.map(|(dedup, tasks)| (Arc::new(dedup), tasks)),
    });
    // The future is boxed, because the inbound layer's own future has room for several copies of it.
    let forward = service_fn(move |request| {
        Box::pin(proxy.clone().forward(request)).map(|result| Ok(result.into_response()))
    });
    let services = Arc::new((
        admission.layer(forward.clone()),
        admission.grpc().layer(forward),
    ));
    Ok(service_fn(move |request: Request<RequestBody>| {
        let (http, grpc) = &*services;
        if is_grpc(request.headers()) {
            let answering = grpc.clone().oneshot(request);
            answering
                .map_ok(|response| response.map(axum::body::Body::new))
                .left_future()
        } else {
            http.clone().oneshot(request).right_future()
        }
    }))
}

impl InboundProxy {
    async fn forward(self: Arc<Self>, request: Request<RequestBody>) -> Result<Response, Problem> {
        let (mut head, mut body) = request.into_parts();
        let settings = self.agent.inbound_settings();
        let route = settings
            .routes_for(head.method.as_str(), head.uri.path())
            .next();
        let is_stream_route = route.is_some_and(|route| route.stream);
        let host = head.headers.get(HOST).cloned();
        hop::prepare_request(&mut head, &body, &self.url);
        head.uri = self
            .url
            .join(head.uri.path_and_query().map_or("", PathAndQuery::as_str))?;
        if let Some(peer) = head.extensions.remove::<SocketAddr>() {
            append_forwarded_for(&mut head.headers, peer);
        }
        let Some(permit) = self.limit.try_acquire(head.version) else {
            return Ok(capacity::overloaded());
        };

        if let Some((keep, (dedup, tasks))) = settings.idempotency_keep.zip(self.dedup.clone())
            && dedup::is_keyed_write(&head)
        {
            if is_stream_route {
                body.allow_pauses();
            }
            let write = dedup
                .read(head, host, Body::new(body), is_stream_route)
                .await?;
            // The write goes on if its caller leaves, so that the caller's retry finds its response.
            let running = tasks.spawn(async move {
                let idle_timeout = settings.idle_timeout;
                let send = |head, body| self.watch(head, body, is_stream_route, idle_timeout);
                let response = dedup.run_once(write, keep, idle_timeout, send).await;
                response.map(|body| permit.hold_during(body))
            });
            return Ok(running.await.unwrap_or_else(|_| dedup::outcome_unknown()));
        }

        // Nothing in a gRPC request says whether it is a stream, so any of them may be one.
        let may_stream = is_grpc(&head.headers) || is_stream_route;
        if may_stream {
            body.allow_pauses();
        }
        let answering = self.watch(head, Body::new(body), may_stream, settings.idle_timeout);
        Ok(match answering.await {
            Ok(response) => response.map(|body| permit.hold_during(body)),
            Err(no_answer) => no_answer.response(),
        })
    }

    /// Makes the exchange, and ends it if it is a stream that stays silent for `idle_timeout`.
    async fn watch(
        &self,
        head: Parts,
        body: Body,
        may_stream: bool,
        idle_timeout: Duration,
    ) -> Result<Response<Body>, NoAnswer> {
        let is_grpc = is_grpc(&head.headers);
        let mut watch = IdleWatch::new(idle_timeout);
        let body = if may_stream {
            watch.follow_request(body)
        } else {
            body
        };
        let mut response = tokio::select! {
            biased;
            result = self.exchange(head, body) => result.map_err(NoAnswer::Failed)?,
            () = watch.until_idle(), if may_stream => return Err(NoAnswer::Idle),
        };
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            response.extensions_mut().insert(IdleTimeout(idle_timeout));
        } else if may_stream || is_event_stream(response.headers()) {
            response = response.map(|body| watch.limit_response(body, is_grpc));
        }
        Ok(response)
    }

    /// Sends a request to the service, and prepares its response for the caller.
    async fn exchange(&self, head: Parts, body: Body) -> Result<Response<Body>, legacy::Error> {
        let has_body = !body.is_end_stream();
        let mut response = self.send(head, body).await?.map(Body::new);
        self.connections.remember(response.extensions());
        if has_body && response.status().as_u16() >= 400 {
            // A server that refuses an upload may reset the connection at any moment.
            read_error_body(&mut response).await;
        }
        let (mut head, body) = response.into_parts();
        hop::prepare_response(&mut head);
        Ok(Response::from_parts(head, body))
    }

    /// Sends the request. If it is idempotent and has no body, and the service closed the reused
    /// connection that it was sent on, it is sent once more on a new connection.
    async fn send(&self, head: Parts, body: Body) -> Result<Response<ResponseBody>, legacy::Error> {
        // A keyed write may have run before its connection closed.
        let may_resend =
            head.method.is_idempotent() && body.is_end_stream() && !dedup::is_keyed_write(&head);
        let head_to_resend = may_resend.then(|| head.clone());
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
