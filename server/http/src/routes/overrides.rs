//! The routes that list, engage, change and release overrides.
//!
//! Each kind of override has a route that engages it, and each kind of control has a route that
//! releases all of its overrides. Their paths must match `OverrideKind::route` and
//! `Control::route`, from which the dashboard and the CLI build their requests.

use axum::extract::State;
use fusebox_api::{
    ChangeOverride, Engage, OverridePage, OverrideResult, ReleaseAll, ReleaseOverride,
};
use fusebox_control::{commands::overrides, paging::Paging, queries, writer::WriteRequest};
use fusebox_shared::control::{ControlKind, OverrideKind};

use crate::{ApiResult, InService, Json, PathParams, Query, app::App};

/// Lists the overrides in force in an environment: overdue ones first, and then the oldest.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/overrides",
    params(Paging),
    responses((status = 200, body = OverridePage))
)]
pub async fn list_overrides(
    State(app): State<App>,
    path: PathParams,
    Query(paging): Query<Paging>,
) -> ApiResult<Json<OverridePage>> {
    Ok(Json(queries::overrides::list(
        &app.registry,
        path.get("env"),
        &paging,
    )?))
}

/// Engages a switch, in place of any override that the caller already has on it.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/switches/{switch}/engage",
    request_body = Engage,
    responses((status = 200, body = OverrideResult))
)]
pub async fn engage_switch(
    request: WriteRequest,
    InService(service): InService,
    path: PathParams,
    Json(wanted): Json<Engage>,
) -> ApiResult<Json<OverrideResult>> {
    let target = path.get("switch");
    let result = overrides::engage_switch(&request, &service, target, &wanted).await?;
    Ok(Json(result))
}

/// Ends every override on a switch.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/switches/{switch}/release",
    request_body = ReleaseAll,
    responses((status = 200, body = OverrideResult))
)]
pub async fn release_switch(
    request: WriteRequest,
    InService(service): InService,
    path: PathParams,
    Json(wanted): Json<ReleaseAll>,
) -> ApiResult<Json<OverrideResult>> {
    let target = path.get("switch");
    let result =
        overrides::release_all(&request, &service, ControlKind::Switch, target, &wanted).await?;
    Ok(Json(result))
}

/// Refuses every call to a dependency, on every instance.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/breakers/{dependency}/open",
    request_body = Engage,
    responses((status = 200, body = OverrideResult))
)]
pub async fn force_breaker_open(
    request: WriteRequest,
    InService(service): InService,
    path: PathParams,
    Json(wanted): Json<Engage>,
) -> ApiResult<Json<OverrideResult>> {
    let target = path.get("dependency");
    let result =
        overrides::engage(&request, &service, OverrideKind::ForceOpen, target, &wanted).await?;
    Ok(Json(result))
}

/// Lets calls to a dependency through, whatever its breakers have measured.
///
/// This override cannot be held past its time.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/breakers/{dependency}/close",
    request_body = Engage,
    responses((status = 200, body = OverrideResult))
)]
pub async fn force_breaker_closed(
    request: WriteRequest,
    InService(service): InService,
    path: PathParams,
    Json(wanted): Json<Engage>,
) -> ApiResult<Json<OverrideResult>> {
    let target = path.get("dependency");
    let result = overrides::engage(
        &request,
        &service,
        OverrideKind::ForceClosed,
        target,
        &wanted,
    )
    .await?;
    Ok(Json(result))
}

/// Ends every override on a dependency's breaker.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/breakers/{dependency}/release",
    request_body = ReleaseAll,
    responses((status = 200, body = OverrideResult))
)]
pub async fn release_breaker(
    request: WriteRequest,
    InService(service): InService,
    path: PathParams,
    Json(wanted): Json<ReleaseAll>,
) -> ApiResult<Json<OverrideResult>> {
    let target = path.get("dependency");
    let result =
        overrides::release_all(&request, &service, ControlKind::Breaker, target, &wanted).await?;
    Ok(Json(result))
}

/// Stops a dependency's retries and hedges.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/retries/{dependency}/stop",
    request_body = Engage,
    responses((status = 200, body = OverrideResult))
)]
pub async fn stop_retries(
    request: WriteRequest,
    InService(service): InService,
    path: PathParams,
    Json(wanted): Json<Engage>,
) -> ApiResult<Json<OverrideResult>> {
    let target = path.get("dependency");
    let result = overrides::engage(
        &request,
        &service,
        OverrideKind::StopRetries,
        target,
        &wanted,
    )
    .await?;
    Ok(Json(result))
}

/// Ends every override on a dependency's retries.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/retries/{dependency}/release",
    request_body = ReleaseAll,
    responses((status = 200, body = OverrideResult))
)]
pub async fn release_retries(
    request: WriteRequest,
    InService(service): InService,
    path: PathParams,
    Json(wanted): Json<ReleaseAll>,
) -> ApiResult<Json<OverrideResult>> {
    let target = path.get("dependency");
    let result =
        overrides::release_all(&request, &service, ControlKind::Retries, target, &wanted).await?;
    Ok(Json(result))
}

/// Refuses inbound requests of this priority and the less important ones.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/priorities/{priority}/shed",
    request_body = Engage,
    responses((status = 200, body = OverrideResult))
)]
pub async fn shed_priority(
    request: WriteRequest,
    InService(service): InService,
    path: PathParams,
    Json(wanted): Json<Engage>,
) -> ApiResult<Json<OverrideResult>> {
    let target = path.get("priority");
    let result = overrides::engage(&request, &service, OverrideKind::Shed, target, &wanted).await?;
    Ok(Json(result))
}

/// Ends every override that sheds from this priority.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/priorities/{priority}/release",
    request_body = ReleaseAll,
    responses((status = 200, body = OverrideResult))
)]
pub async fn release_priority(
    request: WriteRequest,
    InService(service): InService,
    path: PathParams,
    Json(wanted): Json<ReleaseAll>,
) -> ApiResult<Json<OverrideResult>> {
    let target = path.get("priority");
    let result =
        overrides::release_all(&request, &service, ControlKind::Priority, target, &wanted).await?;
    Ok(Json(result))
}

/// Changes one override's percentage, its time, or what happens when it expires.
#[utoipa::path(
    patch,
    path = "/api/v1/envs/{env}/services/{service}/overrides/{override}",
    responses((status = 200, body = OverrideResult))
)]
pub async fn change_override(
    request: WriteRequest,
    InService(service): InService,
    path: PathParams,
    Json(wanted): Json<ChangeOverride>,
) -> ApiResult<Json<OverrideResult>> {
    let id = path.get("override");
    let result = overrides::change(&request, &service, id, &wanted).await?;
    Ok(Json(result))
}

/// Ends one override, and leaves any others on its control in force.
///
/// The override may be of a kind that only a newer release knows.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/overrides/{override}/release",
    responses((status = 200, body = OverrideResult))
)]
pub async fn release_override(
    request: WriteRequest,
    InService(service): InService,
    path: PathParams,
    Json(wanted): Json<ReleaseOverride>,
) -> ApiResult<Json<OverrideResult>> {
    let id = path.get("override");
    let result = overrides::release(&request, &service, id, &wanted).await?;
    Ok(Json(result))
}
