//! The routes by which agents report a conflict with the store, and operators settle it.

use axum::extract::State;
use fusebox_api::{Done, Receipt, Settle};
use fusebox_control::{commands::conflicts, writer::WriteRequest};
use fusebox_shared::protocol::Snapshot;

use crate::{ApiResult, InService, Json, app::App};

/// Reports the snapshot that an agent holds, in answer to a `conflict` event.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/instances/{instance}/conflict",
    responses((status = 200, body = Done))
)]
pub async fn report_conflict(
    State(app): State<App>,
    InService(service): InService,
    Json(snapshot): Json<Snapshot>,
) -> ApiResult<Json<Done>> {
    conflicts::report(&app.writer, service, snapshot).await?;
    Ok(Json(Done {}))
}

/// Makes the store hold what the agents run: their policy and their overrides.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/conflict/adopt",
    responses((status = 200, body = Receipt))
)]
pub async fn adopt_conflict(
    request: WriteRequest,
    InService(service): InService,
    Json(wanted): Json<Settle>,
) -> ApiResult<Json<Receipt>> {
    Ok(Json(conflicts::adopt(&request, &service, &wanted).await?))
}

/// Makes the agents run what the store holds, even if that releases a kill switch.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/conflict/discard",
    responses((status = 200, body = Receipt))
)]
pub async fn discard_conflict(
    request: WriteRequest,
    InService(service): InService,
    Json(wanted): Json<Settle>,
) -> ApiResult<Json<Receipt>> {
    Ok(Json(conflicts::discard(&request, &service, &wanted).await?))
}
