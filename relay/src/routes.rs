//! Answers the agent protocol, and the relay's own probes and metrics.

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering::SeqCst},
};

use axum::{
    Json, Router,
    body::{Body, to_bytes},
    extract::{FromRequestParts, Path, Query, Request, State},
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use fusebox_api::{
    Done,
    relay::{RelayedKind, RelayedMessage},
};
use fusebox_domain::secret;
use fusebox_host::metrics::Samples;
use fusebox_shared::{
    Name,
    limits::{REPORT_BYTES, SNAPSHOT_BYTES},
    protocol::STALE_AFTER,
};
use futures_util::StreamExt;
use serde_json::json;
use tokio::time::timeout;

use crate::{
    Relay,
    subscription::{Agent, Resume, Subscription},
};

const INSTANCE: &str = "/api/v1/envs/{env}/services/{service}/instances/{instance}";

/// An answer in the server's form for errors.
pub struct Refusal {
    status: StatusCode,
    code: String,
    detail: String,
}

impl Refusal {
    pub fn new(status: StatusCode, code: impl Into<String>, detail: impl Into<String>) -> Self {
        Self {
            status,
            code: code.into(),
            detail: detail.into(),
        }
    }

    fn cut_off() -> Self {
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "relay_cut_off",
            "The relay cannot reach the server.",
        )
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self {
            status,
            code,
            detail,
        } = self;
        let problem = json!({ "status": status.as_u16(), "title": status.canonical_reason(), "code": code, "detail": detail });
        (
            status,
            [(header::CONTENT_TYPE, "application/problem+json")],
            problem.to_string(),
        )
            .into_response()
    }
}

pub fn router(relay: Arc<Relay>) -> Router {
    let mut router = Router::new()
        .route("/livez", get(async || "ok"))
        .route(
            "/startupz",
            get(async |State(relay): State<Arc<Relay>>| require_cache(&relay).map(|()| "ok")),
        )
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .route(&format!("{INSTANCE}/stream"), get(stream));
    for (route, kind, max_bytes) in [
        ("acks", RelayedKind::Ack, REPORT_BYTES),
        ("reports", RelayedKind::Report, REPORT_BYTES),
        ("quotas", RelayedKind::Quotas, REPORT_BYTES),
        ("sign-off", RelayedKind::SignOff, REPORT_BYTES),
        ("conflict", RelayedKind::Conflict, SNAPSHOT_BYTES),
    ] {
        let handler =
            move |State(relay), agent, request| forward(relay, agent, kind, max_bytes, request);
        router = router.route(&format!("{INSTANCE}/{route}"), post(handler));
    }
    let unknown = async || {
        Refusal::new(
            StatusCode::NOT_FOUND,
            "unknown_route",
            "This is a relay, which serves only agents. Use the server's own address.",
        )
    };
    router.fallback(unknown).with_state(relay)
}

fn require_cache(relay: &Relay) -> Result<(), Refusal> {
    if relay.cache.is_filled() {
        let detail = "The server refused the relay's own token, so the relay serves nothing. Give it a new token.";
        let refusal = || Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "token_refused", detail);
        return relay.cache.has_tokens().then_some(()).ok_or_else(refusal);
    }
    let why = relay
        .disk
        .trouble()
        .unwrap_or("The relay has no cache.".into());
    Err(Refusal::new(
        StatusCode::SERVICE_UNAVAILABLE,
        "no_cache",
        format!("{why} It has not reached the server since it started."),
    ))
}

/// An agent that has several addresses leaves a relay that is cut off for one that is ready.
async fn ready(State(relay): State<Arc<Relay>>) -> Result<&'static str, Refusal> {
    require_cache(&relay)?;
    relay
        .cache
        .link()
        .is_connected
        .then_some("ok")
        .ok_or_else(Refusal::cut_off)
}

async fn metrics(State(relay): State<Arc<Relay>>) -> Response {
    let services = relay.cache.all_services();
    let held: usize = services.iter().map(|served| served.emergency.len()).sum();
    let is_sound = relay.cache.is_filled() && relay.disk.trouble().is_none();
    let mut samples = Samples::default();
    for (metric, value) in [
        (
            (
                "relay_connected",
                "Whether the relay has a stream from the server",
            ),
            usize::from(relay.cache.link().is_connected),
        ),
        (
            (
                "relay_cache_ok",
                "Whether the relay has a cache, and can keep it on disk",
            ),
            usize::from(is_sound),
        ),
        (("relay_services", "Services in the cache"), services.len()),
        (
            ("relay_agent_streams", "Agents' streams that are open"),
            relay.cache.streams.load(SeqCst),
        ),
        (
            (
                "relay_emergency_switches",
                "Switches that the emergency file sets, in all services",
            ),
            held,
        ),
    ] {
        samples.gauge(metric, Vec::new(), value as f64);
    }
    match samples.into_text() {
        Ok(text) => (
            [(
                header::CONTENT_TYPE,
                "text/plain; version=0.0.4; charset=utf-8",
            )],
            text,
        )
            .into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

impl FromRequestParts<Arc<Relay>> for Agent {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, relay: &Arc<Relay>) -> Result<Self, Refusal> {
        require_cache(relay)?;
        let Path((environment, service, instance)) =
            Path::<(Name, Name, Name)>::from_request_parts(parts, relay)
                .await
                .map_err(|why| {
                    Refusal::new(
                        StatusCode::UNPROCESSABLE_ENTITY,
                        "invalid_field",
                        why.body_text(),
                    )
                })?;
        let authorization = parts
            .headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok());
        let token = authorization
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let token_hash = secret::hash(token.map_or("", |(_, token)| token.trim()));
        let own = &relay.upstream.environment;
        match relay.cache.allows(&token_hash, &service) {
            None => Err(Refusal::new(
                StatusCode::UNAUTHORIZED,
                "unauthenticated",
                format!("This relay knows no such agent token for {own}."),
            )),
            Some(_) if environment != *own => Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "forbidden",
                format!("This relay serves only {own}."),
            )),
            Some(false) => Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "forbidden",
                format!("This token is not for {service}."),
            )),
            Some(true) => Ok(Self {
                service,
                instance,
                token_hash,
            }),
        }
    }
}

async fn stream(
    State(relay): State<Arc<Relay>>,
    agent: Agent,
    Query(resume): Query<Resume>,
) -> Result<Response, Refusal> {
    let subscription = Subscription::open(relay, agent, resume).ok_or_else(|| {
        Refusal::new(
            StatusCode::CONFLICT,
            "too_many_services",
            "An environment holds at most 10,000 services.",
        )
    })?;
    // The second header stops nginx from holding events back.
    let headers = [
        ("content-type", "text/event-stream"),
        ("x-accel-buffering", "no"),
    ];
    Ok((
        headers,
        Body::from_stream(subscription.into_events().map(Ok::<_, Infallible>)),
    )
        .into_response())
}

async fn forward(
    relay: Arc<Relay>,
    agent: Agent,
    kind: RelayedKind,
    max_bytes: usize,
    request: Request,
) -> Result<Response, Refusal> {
    let reading = timeout(STALE_AFTER, to_bytes(request.into_body(), max_bytes)).await;
    let body = reading
        .ok()
        .and_then(Result::ok)
        .and_then(|bytes| String::from_utf8(bytes.into()).ok());
    let body = body.ok_or_else(|| {
        Refusal::new(
            StatusCode::BAD_REQUEST,
            "unreadable_body",
            "The body is too large, came too slowly, or is not UTF-8 text.",
        )
    })?;
    let emergency = relay
        .cache
        .service(&agent.service)
        .map(|served| served.emergency.clone())
        .unwrap_or_default();
    let message = RelayedMessage {
        service: agent.service,
        instance: agent.instance,
        kind,
        body,
        emergency,
    };
    let shares = relay
        .outbox
        .push(message)
        .await
        .map_err(|_| Refusal::cut_off())??;
    Ok(match shares {
        Some(shares) => Json(shares).into_response(),
        None => Json(Done {}).into_response(),
    })
}
