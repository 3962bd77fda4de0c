//! The routes that engage and release overrides in many services at once.

use axum::extract::State;
use fusebox_api::{Brownout, BulkReceipt, CallingService, Engage, EngageBulk, Page, Why};
use fusebox_control::{commands, paging::Paging, queries, writer::WriteRequest};
use fusebox_shared::control::OverrideKind;

use crate::{ApiResult, Json, PathParams, Query, app::App};

/// Lists the brownouts that an environment's policies declare, by service and tier.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/brownouts",
    params(Paging),
    responses((status = 200, body = Page<Brownout>))
)]
pub async fn list_brownouts(
    State(app): State<App>,
    path: PathParams,
    Query(paging): Query<Paging>,
) -> ApiResult<Json<Page<Brownout>>> {
    Ok(Json(queries::bulk::list_brownouts(
        &app.registry,
        path.get("env"),
        &paging,
    )?))
}

/// Engages every brownout up to a tier in the chosen services. If one is refused, none is engaged.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/bulk",
    responses((status = 200, body = BulkReceipt))
)]
pub async fn engage_bulk(
    request: WriteRequest,
    path: PathParams,
    Json(wanted): Json<EngageBulk>,
) -> ApiResult<Json<BulkReceipt>> {
    Ok(Json(
        commands::bulk::engage(&request, path.get("env"), &wanted).await?,
    ))
}

/// Returns one receipt for all the services of a bulk change.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/bulk/{bulk}",
    responses((status = 200, body = BulkReceipt))
)]
pub async fn get_bulk(State(app): State<App>, path: PathParams) -> ApiResult<Json<BulkReceipt>> {
    Ok(Json(
        queries::bulk::receipt(&app.store, &app.registry, path.get("env"), path.get("bulk"))
            .await?,
    ))
}

/// Undoes a bulk change, by ending those of its overrides that are still in force.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/bulk/{bulk}/release",
    responses((status = 200, body = BulkReceipt))
)]
pub async fn release_bulk(
    request: WriteRequest,
    path: PathParams,
    Json(why): Json<Why>,
) -> ApiResult<Json<BulkReceipt>> {
    Ok(Json(
        commands::bulk::release(
            &request,
            path.get("env"),
            path.get("bulk"),
            why.reason.as_ref(),
        )
        .await?,
    ))
}

/// Lists the services that call a service or a database, by name.
#[utoipa::path(get, path = "/api/v1/envs/{env}/callers/{callee}", params(Paging), responses((status = 200, body = Page<CallingService>)))]
pub async fn list_callers(
    State(app): State<App>,
    path: PathParams,
    Query(paging): Query<Paging>,
) -> ApiResult<Json<Page<CallingService>>> {
    Ok(Json(queries::bulk::list_callers(
        &app.registry,
        path.get("env"),
        path.get("callee"),
        &paging,
    )?))
}

/// Forces open the breakers of every caller of a service or a database, as one bulk change.
#[utoipa::path(post, path = "/api/v1/envs/{env}/callers/{callee}/breakers/open", responses((status = 200, body = BulkReceipt)))]
pub async fn open_callers_breakers(
    request: WriteRequest,
    path: PathParams,
    Json(wanted): Json<Engage>,
) -> ApiResult<Json<BulkReceipt>> {
    engage_callers(&request, &path, OverrideKind::ForceOpen, &wanted).await
}

/// Stops the retries and hedges of every caller of a service or a database, as one bulk change.
#[utoipa::path(post, path = "/api/v1/envs/{env}/callers/{callee}/retries/stop", responses((status = 200, body = BulkReceipt)))]
pub async fn stop_callers_retries(
    request: WriteRequest,
    path: PathParams,
    Json(wanted): Json<Engage>,
) -> ApiResult<Json<BulkReceipt>> {
    engage_callers(&request, &path, OverrideKind::StopRetries, &wanted).await
}

async fn engage_callers(
    request: &WriteRequest,
    path: &PathParams,
    kind: OverrideKind,
    wanted: &Engage,
) -> ApiResult<Json<BulkReceipt>> {
    let (environment, callee) = (path.get("env"), path.get("callee"));
    Ok(Json(
        commands::bulk::engage_callers(request, environment, callee, kind, wanted).await?,
    ))
}
