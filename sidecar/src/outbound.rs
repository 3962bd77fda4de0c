//! `/call/{dependency}/…`: the service's calls, under its policy.

use std::collections::BTreeMap;

use axum::{
    http::{Request, StatusCode, header},
    response::{IntoResponse, Response},
};
use fusebox_agent::{
    Agent, CallError, Cause, Rejection,
    http::{ClientError, Http, REJECTED},
};
use fusebox_shared::{
    Name,
    name::suggestion,
    text::{quoted, root_cause},
};
use futures_util::future::BoxFuture;
use tower::{Layer, Service};

use crate::{
    client::Client,
    hop,
    problem::{Problem, Result},
    request_body::RequestBody,
    settings::Pair,
    upstream::{Connector, Origin},
};

pub const PREFIX: &str = "/call/";

pub struct Outbound(BTreeMap<Name, Upstream>);

struct Upstream {
    origin: Origin,
    client: Http<Client>,
}

impl Outbound {
    pub fn new(agent: &Agent, upstreams: &[Pair<Name>]) -> anyhow::Result<Self> {
        let each = upstreams.iter().map(|Pair { name, origin }| {
            let dependency = agent.dependency(name);
            let client =
                Client::new(origin, Connector::new(dependency.connect_layer().layer(origin.connector()?)));
            Ok((
                name.clone(),
                Upstream { origin: origin.clone(), client: dependency.http_layer().layer(client) },
            ))
        });
        each.collect::<anyhow::Result<_>>().map(Self)
    }

    pub async fn forward(&self, request: Request<RequestBody>) -> Result<Response> {
        let (mut head, body) = request.into_parts();
        let asked = &head.uri.path_and_query().map_or(PREFIX, |it| it.as_str())[PREFIX.len()..];
        let (name, rest) = asked.split_at(asked.find(['/', '?']).unwrap_or(asked.len()));
        let unknown = || {
            let known: Vec<&str> = self.0.keys().map(Name::as_str).collect();
            let detail =
                format!("This sidecar has no upstream {}: {}", quoted(name), suggestion(name, &known));
            Problem::not_found("unknown_upstream", detail)
        };
        let (name, Upstream { origin, client }) = self.0.get_key_value(name).ok_or_else(unknown)?;
        head.uri = origin.locate(rest)?;
        head.headers.remove(header::HOST);
        hop::pass_on_request(&mut head);

        let sent: BoxFuture<_> = client.clone().call(Request::from_parts(head, body));
        Ok(match sent.await {
            Ok(answer) => {
                let (mut head, body) = answer.into_parts();
                hop::pass_on(&mut head.version, &mut head.headers);
                // So that the header always means this sidecar, and not one in front of the dependency.
                head.headers.remove(REJECTED);
                Response::from_parts(head, axum::body::Body::new(body))
            }
            Err(error) => refusal(name, &error),
        })
    }
}

fn refusal(dependency: &Name, error: &CallError<ClientError>) -> Response {
    let status = match error.cause() {
        Cause::Rejected(Rejection::RateLimit) => StatusCode::TOO_MANY_REQUESTS,
        Cause::Rejected(Rejection::Deadline) | Cause::Timeout => StatusCode::GATEWAY_TIMEOUT,
        Cause::Unknown => return Problem::malformed(&root_cause(error)).into_response(),
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    let mut answer =
        hop::refusal(status, &error.cause().to_string(), format!("{dependency}: {}", root_cause(error)));
    if let CallError::Rejected { retry_after: Some(wait), .. } = error {
        answer.headers_mut().insert(header::RETRY_AFTER, (wait.as_secs_f64().ceil() as u64).max(1).into());
    }
    answer
}
