//! The routes that read and move a rollout, and the one that rolls a service back.

use axum::extract::State;
use fusebox_api::{Promote, Review, RollBack, RolledBack, Rollout, Why};
use fusebox_control::{auth::Caller, commands::rollouts, queries, writer::WriteRequest};

use crate::{ApiResult, InService, Json, PathParams, app::App};

/// Returns a version's rollout, or its wait for approval, as it is now or as it ended.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services/{service}/rollouts/{version}",
    responses((status = 200, body = Rollout))
)]
pub async fn get_rollout(
    State(app): State<App>,
    InService(service): InService,
    path: PathParams,
) -> ApiResult<Json<Rollout>> {
    let version = path.parsed("version")?;
    Ok(Json(
        queries::rollouts::get(&app.store, &service, version).await?,
    ))
}

/// Returns what to read before approving a version: its changed lines, and lint's findings.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services/{service}/rollouts/{version}/review",
    responses((status = 200, body = Review))
)]
pub async fn review_rollout(
    State(app): State<App>,
    caller: Caller,
    InService(service): InService,
    path: PathParams,
) -> ApiResult<Json<Review>> {
    let review = queries::rollouts::review(
        &app.store,
        &app.registry,
        &app.telemetry,
        &service,
        path.parsed("version")?,
        &caller.source,
    );
    Ok(Json(review.await?))
}

/// Holds a rollout where it is.
///
/// The canaries keep the candidate, and the gates still roll it back if it does harm.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/rollouts/{version}/pause",
    responses((status = 200, body = Rollout))
)]
pub async fn pause_rollout(
    request: WriteRequest,
    InService(service): InService,
    path: PathParams,
    Json(why): Json<Why>,
) -> ApiResult<Json<Rollout>> {
    let version = path.parsed("version")?;
    Ok(Json(
        rollouts::pause(&request, &service, version, why.reason.as_ref()).await?,
    ))
}

/// Resumes a paused rollout. Its present stage is watched again from the start.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/rollouts/{version}/resume",
    responses((status = 200, body = Rollout))
)]
pub async fn resume_rollout(
    request: WriteRequest,
    InService(service): InService,
    path: PathParams,
    Json(why): Json<Why>,
) -> ApiResult<Json<Rollout>> {
    let version = path.parsed("version")?;
    Ok(Json(
        rollouts::resume(&request, &service, version, why.reason.as_ref()).await?,
    ))
}

/// Moves a rollout to its next stage, or to every instance, without waiting for the gates.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/rollouts/{version}/promote",
    responses((status = 200, body = Rollout))
)]
pub async fn promote_rollout(
    request: WriteRequest,
    InService(service): InService,
    path: PathParams,
    Json(wanted): Json<Promote>,
) -> ApiResult<Json<Rollout>> {
    let version = path.parsed("version")?;
    Ok(Json(
        rollouts::promote(&request, &service, version, &wanted).await?,
    ))
}

/// Lets a version go ahead as its author planned. An author cannot approve their own version.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/rollouts/{version}/approve",
    responses((status = 200, body = Rollout))
)]
pub async fn approve_rollout(
    State(app): State<App>,
    request: WriteRequest,
    InService(service): InService,
    path: PathParams,
    Json(why): Json<Why>,
) -> ApiResult<Json<Rollout>> {
    let version = path.parsed("version")?;
    Ok(Json(
        rollouts::approve(
            &request,
            &app.telemetry,
            &service,
            version,
            why.reason.as_ref(),
        )
        .await?,
    ))
}

/// Drops a version that awaits approval.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/rollouts/{version}/withdraw",
    responses((status = 200, body = Rollout))
)]
pub async fn withdraw_rollout(
    request: WriteRequest,
    InService(service): InService,
    path: PathParams,
    Json(why): Json<Why>,
) -> ApiResult<Json<Rollout>> {
    let version = path.parsed("version")?;
    Ok(Json(
        rollouts::withdraw(&request, &service, version, why.reason.as_ref()).await?,
    ))
}

/// Returns every instance to an earlier version.
///
/// Overrides stay in force, and a version that awaits approval is withdrawn.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/rollback",
    responses((status = 200, body = RolledBack))
)]
pub async fn roll_back(
    request: WriteRequest,
    InService(service): InService,
    Json(wanted): Json<RollBack>,
) -> ApiResult<Json<RolledBack>> {
    Ok(Json(
        rollouts::roll_back(&request, &service, &wanted).await?,
    ))
}
