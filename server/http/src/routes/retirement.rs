//! The routes that retire, restore and rename services.

use axum::extract::State;
use fusebox_api::{LifecycleResult, Page, Rename, RetiredService, Why};
use fusebox_control::{
    commands::retirement, paging::Paging, queries::services, writer::WriteRequest,
};

use crate::{ApiResult, InService, Json, PathParams, Query, app::App};

/// The retired services, by name.
#[utoipa::path(get, path = "/api/v1/envs/{env}/retired-services", params(Paging), responses((status = 200, body = Page<RetiredService>)))]
pub async fn list_retired(
    State(app): State<App>,
    path: PathParams,
    Query(paging): Query<Paging>,
) -> ApiResult<Json<Page<RetiredService>>> {
    Ok(Json(services::list_retired(
        &app.registry,
        path.get("env"),
        &paging,
    )?))
}

/// Takes a service out of the lists and out of lint. Its history stays.
///
/// The answer is 409 while it has live agents, overrides or scrape targets.
#[utoipa::path(post, path = "/api/v1/envs/{env}/services/{service}/retire", responses((status = 200, body = LifecycleResult)))]
pub async fn retire_service(
    request: WriteRequest,
    InService(service): InService,
    Json(why): Json<Why>,
) -> ApiResult<Json<LifecycleResult>> {
    Ok(Json(
        retirement::retire(&request, &service, why.reason.as_ref()).await?,
    ))
}

/// Brings a retired service back, with the policy that it had.
#[utoipa::path(post, path = "/api/v1/envs/{env}/services/{service}/restore", responses((status = 200, body = LifecycleResult)))]
pub async fn restore_service(
    request: WriteRequest,
    InService(service): InService,
    Json(why): Json<Why>,
) -> ApiResult<Json<LifecycleResult>> {
    Ok(Json(
        retirement::restore(&request, &service, why.reason.as_ref()).await?,
    ))
}

/// Gives a service's policy to a new name, and retires the old one.
#[utoipa::path(post, path = "/api/v1/envs/{env}/services/{service}/rename", responses((status = 200, body = LifecycleResult)))]
pub async fn rename_service(
    request: WriteRequest,
    InService(service): InService,
    Json(wanted): Json<Rename>,
) -> ApiResult<Json<LifecycleResult>> {
    Ok(Json(retirement::rename(&request, &service, &wanted).await?))
}
