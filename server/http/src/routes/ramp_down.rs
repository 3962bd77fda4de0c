//! The routes that start and stop the stepped release of a brownout.

use fusebox_api::{Done, OverrideResult, StepDown, Why};
use fusebox_control::{commands::ramp_down, writer::WriteRequest};

use crate::{ApiResult, InService, Json, PathParams};

/// Begins to release a brownout in steps.
///
/// Its strongest override is stepped down, and its other overrides end at once.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/switches/{switch}/steps",
    responses((status = 200, body = OverrideResult))
)]
pub async fn start_steps(
    request: WriteRequest,
    InService(service): InService,
    path: PathParams,
    Json(wanted): Json<StepDown>,
) -> ApiResult<Json<OverrideResult>> {
    Ok(Json(
        ramp_down::start(&request, &service, path.get("switch"), &wanted).await?,
    ))
}

/// Stops a stepped release where it is.
#[utoipa::path(
    delete,
    path = "/api/v1/envs/{env}/services/{service}/switches/{switch}/steps",
    responses((status = 200, body = Done))
)]
pub async fn stop_steps(
    request: WriteRequest,
    InService(service): InService,
    path: PathParams,
    Json(why): Json<Why>,
) -> ApiResult<Json<Done>> {
    Ok(Json(
        ramp_down::stop(&request, &service, path.get("switch"), why.reason.as_ref()).await?,
    ))
}
