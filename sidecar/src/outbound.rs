//! Forwards the service's calls to its dependencies.
//!
//! The service sends a request to `/call/{dependency}/{path}`, or to the dependency's own address.
//! The sidecar sends it on to that dependency's upstream through the agent's HTTP layer, which
//! applies the policy.

use std::{collections::BTreeMap, error::Error};

use axum::{
    body::HttpBody,
    http::{Request, StatusCode, header, uri::PathAndQuery},
    response::{IntoResponse, Response},
};
use fusebox_agent::{
    Agent, CallError, Cause, Dependency, Rejection,
    http::{
        Http, REJECTED,
        proxy::{BasePathLength, is_grpc, is_stream_route},
    },
};
use fusebox_shared::{
    Name,
    name::suggestion,
    text::{quoted, root_cause},
};
use futures_util::future::BoxFuture;
use tower::{Layer, Service};

use crate::{
    capacity::{self, ForwardLimit},
    client::Client,
    hop,
    problem::{Problem, rejection},
    request_body::RequestBody,
    settings::UpstreamFlag,
    traces,
    upstream::{BaseUrl, Connector},
};

pub const PREFIX: &str = "/call/";

pub struct OutboundProxy {
    upstreams: BTreeMap<Name, Upstream>,
    limit: ForwardLimit,
}

struct Upstream {
    url: BaseUrl,
    dependency: Dependency,
    client: Http<Client>,
}

impl OutboundProxy {
    pub fn new(agent: &Agent, flags: &[UpstreamFlag], limit: ForwardLimit) -> anyhow::Result<Self> {
        let mut upstreams = BTreeMap::new();
        for UpstreamFlag {
            dependency: name,
            url,
        } in flags
        {
            let dependency = agent.dependency(name);
            let with_timeout =
                |connector| Connector::new(dependency.connect_layer().layer(connector));
            let connectors = url.connectors()?.map(with_timeout);
            let client = dependency.http_layer().layer(Client::new(url, connectors));
            upstreams.insert(
                name.clone(),
                Upstream {
                    url: url.clone(),
                    dependency,
                    client,
                },
            );
        }
        Ok(Self { upstreams, limit })
    }

    /// Forwards a request to `dependency`. If that is `None`, the request's path must begin with
    /// [`PREFIX`] and the dependency's name.
    pub async fn forward(
        &self,
        dependency: Option<&str>,
        request: Request<RequestBody>,
    ) -> Result<Response, Problem> {
        let (mut head, mut body) = request.into_parts();
        let target = head.uri.path_and_query().map_or("", PathAndQuery::as_str);
        let (name, rest) = match dependency {
            Some(name) => (name, target),
            None => {
                let target = target.strip_prefix(PREFIX).unwrap_or_default();
                target.split_at(target.find(['/', '?']).unwrap_or(target.len()))
            }
        };
        let Some((name, upstream)) = self.upstreams.get_key_value(name) else {
            return Err(self.unknown_upstream(name));
        };
        head.uri = upstream.url.join(rest)?;
        hop::prepare_request(&mut head, &body, &upstream.url);
        // The client fills in the upstream's own host.
        head.headers.remove(header::HOST);
        if upstream.url.base_length() > 0 {
            head.extensions
                .insert(BasePathLength(upstream.url.base_length()));
        }
        // The attempt's own time limits end a stream that stalls.
        if !body.is_end_stream()
            && (is_grpc(&head.headers) || is_stream_route(&upstream.dependency, &head))
        {
            body.allow_pauses();
        }

        let Some(permit) = self.limit.try_acquire(head.version) else {
            return Ok(capacity::overloaded());
        };
        let parent = traces::parent_in(&head.headers);
        let sending: BoxFuture<_> = upstream
            .client
            .clone()
            .call(Request::from_parts(head, body));
        let sending = traces::within(parent, sending);
        let (mut head, body) = match sending.await {
            Ok(response) => response.into_parts(),
            Err(error) => return Ok(error_response(name, &error)),
        };
        hop::prepare_response(&mut head);
        // This header must always refer to this sidecar, and not to one in front of the dependency.
        head.headers.remove(REJECTED);
        Ok(Response::from_parts(head, permit.hold_during(body)))
    }

    fn unknown_upstream(&self, name: &str) -> Problem {
        let known: Vec<&str> = self.upstreams.keys().map(Name::as_str).collect();
        let detail = format!(
            "This sidecar has no upstream {}: {}",
            quoted(name),
            suggestion(name, &known)
        );
        Problem::not_found("unknown_upstream", detail)
    }
}

/// Builds the response to a call that has no response from its dependency.
pub fn error_response(dependency: &Name, error: &CallError<impl Error + 'static>) -> Response {
    let status = match error.cause() {
        Cause::Rejected(Rejection::RateLimit) => StatusCode::TOO_MANY_REQUESTS,
        Cause::Rejected(Rejection::Deadline) | Cause::Timeout => StatusCode::GATEWAY_TIMEOUT,
        Cause::Unknown => return Problem::malformed(&root_cause(error)).into_response(),
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    let detail = format!("{dependency}: {}", root_cause(error));
    let mut response = rejection(status, &error.cause().to_string(), detail);
    if let CallError::Rejected {
        retry_after: Some(wait),
        ..
    } = error
    {
        let seconds = (wait.as_secs_f64().ceil() as u64).max(1);
        response
            .headers_mut()
            .insert(header::RETRY_AFTER, seconds.into());
    }
    response
}
