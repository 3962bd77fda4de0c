//! The routes that agents call: their stream of snapshots, and the messages that they send back.

use axum::{
    body::Bytes,
    extract::{Request, State},
    http::Uri,
    response::Response,
};
use fusebox_api::Done;
use fusebox_control::{
    auth::Caller,
    registry::Registry,
    sessions,
    sessions::{AgentAddress, Resume},
};
use fusebox_domain::{Result, fleet::unknown, ids::AgentId, model::known_revisions::RevisionHash};
use fusebox_shared::{
    Name,
    protocol::{SignOff, Snapshot, Status},
    quota::{QuotaReport, QuotaShares},
};
use futures_util::StreamExt;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::{ApiResult, InService, Json, PathParams, Query, app::App, bytes, sse, until_refused};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SubscribeParams {
    /// Random for each start of the agent.
    #[param(inline)]
    boot: Name,
    /// The id of the revision that the agent runs, if it has one.
    holds: Option<String>,
    /// In a conflict, the id of the last `conflict` event's revision.
    beside: Option<String>,
}

/// Whether a request is an acknowledgement or a report, of which thousands can arrive at once.
pub fn is_status(uri: &Uri) -> bool {
    ["/acks", "/reports", "/quotas"]
        .iter()
        .any(|end| uri.path().ends_with(end))
}

/// Server-sent `snapshot`, `conflict`, `lost` and `heartbeat` events.
///
/// The first agent of an unknown service registers it.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services/{service}/instances/{instance}/stream",
    params(SubscribeParams),
    responses((status = 200, content_type = "text/event-stream", body = Snapshot))
)]
pub async fn stream_snapshots(
    State(app): State<App>,
    caller: Caller,
    path: PathParams,
    Query(SubscribeParams {
        boot,
        holds,
        beside,
    }): Query<SubscribeParams>,
) -> ApiResult<Response> {
    let resume = Resume {
        running: holds.as_deref().map(RevisionHash::of),
        last_conflict: beside.as_deref().map(RevisionHash::of),
    };
    let subscription =
        sessions::subscribe(&app.writer, &caller.source, address(&path), boot, resume).await?;
    let frames = app.frames.of(subscription.service());
    let events = subscription
        .into_updates()
        .map(move |update| frames.encode(update));
    Ok(sse::respond(events.take_until(until_refused(app, caller))))
}

/// An agent's answer to a snapshot.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/instances/{instance}/acks",
    request_body = Status,
    responses((status = 200, body = Done))
)]
pub async fn acknowledge(
    State(app): State<App>,
    caller: Caller,
    path: PathParams,
    request: Request,
) -> ApiResult<Json<Done>> {
    let body = bytes(request).await;
    let status = read_status(&app.registry, &path, body)?;
    sessions::acknowledge(&app.writer, &caller.source, address(&path), status).await?;
    Ok(Json(Done {}))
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
pub async fn report(
    State(app): State<App>,
    caller: Caller,
    path: PathParams,
    request: Request,
) -> ApiResult<Json<Done>> {
    let body = bytes(request).await;
    let sent = body.as_ref().cloned().unwrap_or_default();
    let service = app.registry.find(path.get("env"), path.get("service"));
    let name = path.parsed("instance");

    // Parsing is much of a report's cost, so it also runs on the threads for telemetry.
    let writer = app.writer.clone();
    let ingest = async move {
        let status = read_status(&writer.registry, &path, body)?;
        sessions::report(&writer, &caller.source, address(&path), status).await
    };
    let outcome = app.capacity.process_report(sent.len(), ingest).await;

    // A sign-off's body is the part of a status that names its boot, and is cheap to read.
    if outcome.is_err()
        && let Some(service) = service
        && let Ok(name) = name
        && let Ok(SignOff { boot }) = serde_json::from_slice(&sent)
    {
        sessions::record_shed_report(&app.cluster, &service, AgentId { name, boot });
    }
    outcome.flatten()?;
    Ok(Json(Done {}))
}

/// An agent's demand on each quota, sent about every second. The answer has its shares.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/instances/{instance}/quotas",
    request_body = QuotaReport,
    responses((status = 200, body = QuotaShares))
)]
pub async fn ask_for_shares(
    State(app): State<App>,
    path: PathParams,
    Json(report): Json<QuotaReport>,
) -> ApiResult<Json<QuotaShares>> {
    Ok(Json(sessions::quotas::grant(
        &app.writer,
        address(&path),
        report,
    )?))
}

/// An agent's notice that it is stopping.
///
/// The answer is 503 if it could not be stored for the other replicas. Send it to another one then.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/instances/{instance}/sign-off",
    responses((status = 200, body = Done))
)]
pub async fn sign_off(
    State(app): State<App>,
    InService(service): InService,
    path: PathParams,
    Json(SignOff { boot }): Json<SignOff>,
) -> ApiResult<Json<Done>> {
    let agent = AgentId {
        name: path.parsed("instance")?,
        boot,
    };
    sessions::sign_off(&app.cluster, &service, agent).await?;
    Ok(Json(Done {}))
}

fn address(path: &PathParams) -> AgentAddress<'_> {
    AgentAddress {
        environment: path.get("env"),
        service: path.get("service"),
        instance: path.get("instance"),
    }
}

/// Parses a status, and counts it as refused if that fails.
fn read_status(registry: &Registry, path: &PathParams, body: Result<Bytes>) -> Result<Box<Status>> {
    body.and_then(|body| parse_status(&body))
        .inspect_err(|_| sessions::count_refusal(registry, address(path)))
}

/// Leaves out the items that only a later release knows, so that a newer agent is still heard.
pub(super) fn parse_status(body: &[u8]) -> Result<Box<Status>> {
    Json::parse(body).or_else(|refusal| {
        let mut status: serde_json::Value = Json::parse(body)?;
        if unknown::strip_status(&mut status) {
            Json::parse(status.to_string().as_bytes())
        } else {
            Err(refusal)
        }
    })
}
