//! Delivery: the agents' routes, and what the server learns from them.

pub mod stream;

use std::{sync::Arc, time::Duration};

use axum::{
    Extension,
    body::Bytes,
    extract::{Request, State},
};
use fusebox_api::Done;
use fusebox_domain::{
    Error, Result,
    fleet::{Fleet, unknown},
    ids::{AgentId, ServiceId},
};
use fusebox_shared::{
    Name,
    counters::Served,
    limits::{DEPENDENCIES, REPORTED_SWITCHES, SLOS, SWITCHES, UNDECLARED_DEPENDENCIES},
    protocol::{DependencyStatus, SignOff, Status},
    text::clipped,
};

use crate::{
    access::Caller,
    app::App,
    cluster::{message::Word, relay},
    http::{Json, Segments, Then, bytes},
    registry::Live,
    services,
    services::InService,
};

const AGENTS_PER_SERVICE: usize = 50_000;
const TRANSITIONS_KEPT: usize = 8;
const WARNINGS_KEPT: usize = 16;
const MESSAGE_CHARS: usize = 600;

/// The agent that a path names, and its service.
async fn admit(app: &Arc<App>, caller: &Caller, path: &Segments, boot: Name) -> Result<(Arc<Live>, AgentId)> {
    let agent = AgentId { name: path.parsed("instance")?, boot };
    let live = match app.registry.find(path.get("env"), path.get("service")) {
        Some(live) => live,
        None => {
            let id = ServiceId {
                environment: app.registry.environment(path.get("env"))?,
                name: path.parsed("service")?,
            };
            app.writer.run_detached(register(app.clone(), caller.clone(), id)).await??
        }
    };
    let is_full =
        |fleet: &Fleet| fleet.members().len() >= AGENTS_PER_SERVICE && !fleet.members().contains_key(&agent);
    if is_full(&live.fleet.lock()) {
        return Err(Error::too_many(
            "too_many_agents",
            "A service has at most 50,000 agents.",
            Duration::from_secs(60),
        ));
    }
    Ok((live, agent))
}

async fn register(app: Arc<App>, caller: Caller, id: ServiceId) -> Result<Arc<Live>> {
    let _turn = app.capacity.agents_turn.lock().await;
    if let Some(live) = app.registry.find(&id.environment, &id.name) {
        return Ok(live);
    }
    let mut change = app.writer.begin(caller.source).await?;
    let live = services::register(&app, &mut change, id).await?;
    change.commit(()).await?;
    Ok(live)
}

/// Reads a status, without the items whose words only a later release knows.
fn parse_status(body: &[u8]) -> Result<Status> {
    Json::parse(body).or_else(|refusal| {
        let mut status: serde_json::Value = Json::parse(body)?;
        if unknown::strip_status(&mut status) {
            Json::parse(status.to_string().as_bytes())
        } else {
            Err(refusal)
        }
    })
}

/// Refuses figures that cannot be true, and cuts text down to what a page can show.
fn checked(mut status: Status) -> Result<Status> {
    if status.switches.len() > REPORTED_SWITCHES || status.emergency.len() > SWITCHES {
        return Err(Error::invalid(
            "switches",
            "an agent reports at most 1,000 switches, and 500 in its emergency file",
        ));
    }
    if let Some((name, _)) = status.switches.iter().find(|(_, counts)| counts.degraded > counts.evaluations) {
        return Err(Error::invalid(&format!("switches.{name}"), "more checks were degraded than were made"));
    }
    if status.dependencies.len() > DEPENDENCIES + UNDECLARED_DEPENDENCIES {
        return Err(Error::invalid("dependencies", "an agent reports at most 600 dependencies"));
    }
    if let Some(inbound) = &mut status.inbound {
        if inbound.slos.len() > SLOS {
            return Err(Error::invalid("inbound.slos", "an agent reports at most 100 SLOs"));
        }
        inbound.served.retain(|served, _| served.parse::<Served>().is_ok());
    }
    fusebox_domain::fleet::checks::check(&status)?;
    status.warnings.truncate(WARNINGS_KEPT);
    status.agent_version = clipped(&status.agent_version, 64);
    let reasons = status.ack.iter_mut().flat_map(|ack| {
        ack.policy_rejected
            .iter_mut()
            .chain(ack.overrides_rejected.iter_mut().map(|rejection| &mut rejection.reason))
    });
    let whys = status.dependencies.values_mut().flat_map(|DependencyStatus { transitions, .. }| {
        transitions.drain(..transitions.len().saturating_sub(TRANSITIONS_KEPT));
        transitions.iter_mut().map(|transition| &mut transition.why)
    });
    reasons
        .chain(whys)
        .chain(&mut status.warnings)
        .for_each(|text| *text = clipped(text, MESSAGE_CHARS).replace('\0', " "));
    Ok(status)
}

fn count_as_refused(app: &App, path: &Segments) {
    let known = app.registry.find(path.get("env"), path.get("service"));
    known.inspect(|live| live.watch.lose(|losses| losses.refused_reports += 1));
}

type Answer = (Option<Extension<Then>>, Result<Json<Done>>);

fn rest_after(body: &Result<Bytes>) -> Option<Extension<Then>> {
    body.is_ok().then_some(Extension(Then::Rest))
}

async fn hear(
    app: Arc<App>,
    caller: Caller,
    path: Segments,
    body: Result<Bytes>,
    is_ack: bool,
) -> Result<Json<Done>> {
    let status =
        body.and_then(|body| checked(parse_status(&body)?)).inspect_err(|_| count_as_refused(&app, &path))?;
    let (live, agent) = admit(&app, &caller, &path, status.boot.clone()).await?;
    if status.ack.as_ref().is_some_and(|ack| ack.revision.number > live.current().revision.number) {
        app.writer.catch_up_briefly().await;
    }
    relay::tell(&app, &live, Word::Status { agent, status: Box::new(status), is_ack });
    Ok(Json(Done {}))
}

/// An agent's answer to a snapshot.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/instances/{instance}/acks",
    request_body = Status,
    responses((status = 200, body = Done))
)]
pub async fn acknowledge(
    State(app): State<Arc<App>>,
    caller: Caller,
    path: Segments,
    request: Request,
) -> Answer {
    let body = bytes(request).await;
    (rest_after(&body), hear(app, caller, path, body, true).await)
}

/// An agent's state and totals, sent every 5 s.
///
/// One that is refused for overload still counts as a sign of life.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/instances/{instance}/reports",
    request_body = Status,
    responses((status = 200, body = Done))
)]
pub async fn report(State(app): State<Arc<App>>, caller: Caller, path: Segments, request: Request) -> Answer {
    let body = bytes(request).await;
    let (then, sent) = (rest_after(&body), body.as_ref().cloned().unwrap_or_default());
    let (live, name) = (app.registry.find(path.get("env"), path.get("service")), path.parsed("instance"));
    let counted = app.capacity.count(sent.len(), hear(app.clone(), caller, path, body, false)).await;
    if let (Err(_), Some(live), Ok(name)) = (&counted, live, name)
        && let Ok(SignOff { boot }) = serde_json::from_slice(&sent)
    {
        relay::tell(&app, &live, Word::Alive(AgentId { name, boot }));
    }
    (then, counted.flatten())
}

/// An agent's word that it is stopping.
///
/// It gets 503 if it could not be stored for the other replicas. Send it to another one then.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/instances/{instance}/sign-off",
    responses((status = 200, body = Done))
)]
pub async fn sign_off(
    State(app): State<Arc<App>>,
    InService(live): InService,
    path: Segments,
    Json(SignOff { boot }): Json<SignOff>,
) -> Result<Json<Done>> {
    let agent = AgentId { name: path.parsed("instance")?, boot };
    if !relay::tell_durably(&app, &live, Word::SignedOff(agent)).await {
        let detail = "This server could not store the sign-off for the other replicas. Send it again.";
        return Err(Error::unavailable("store_unavailable", detail));
    }
    Ok(Json(Done {}))
}
