//! The routes for services, their instances and their receipts.

use axum::extract::State;
use fusebox_api::{Done, Instance, Page, Receipt, Service, ServiceSummary, ServiceSwitch, Why};
use fusebox_control::{commands, paging::Paging, queries, writer::WriteRequest};
use fusebox_shared::protocol::Snapshot;

use crate::{ApiResult, InService, Json, PathParams, Query, app::App, freshness::MustBeCurrent};

/// An environment's services, by name.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services",
    params(Paging),
    responses((status = 200, body = Page<ServiceSummary>))
)]
pub async fn list_services(
    State(app): State<App>,
    path: PathParams,
    Query(paging): Query<Paging>,
) -> ApiResult<Json<Page<ServiceSummary>>> {
    Ok(Json(queries::services::list(
        &app.registry,
        &app.troubles,
        path.get("env"),
        &paging,
    )?))
}

/// A service and its switches.
#[utoipa::path(get, path = "/api/v1/envs/{env}/services/{service}", responses((status = 200, body = Service)))]
pub async fn get_service(State(app): State<App>, InService(service): InService) -> Json<Service> {
    Json(queries::services::show(
        &app.registry,
        &app.troubles,
        &service,
    ))
}

/// What the service's agents should run now. Saved to a file, it is a bootstrap file.
#[utoipa::path(get, path = "/api/v1/envs/{env}/services/{service}/snapshot", responses((status = 200, body = Snapshot)))]
pub async fn export_snapshot(
    _: MustBeCurrent,
    InService(service): InService,
) -> ApiResult<Json<Snapshot>> {
    Ok(Json(queries::services::snapshot(&service)?))
}

/// A service's instances, worst first.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services/{service}/instances",
    params(Paging),
    responses((status = 200, body = Page<Instance>))
)]
pub async fn list_instances(
    InService(service): InService,
    Query(paging): Query<Paging>,
) -> ApiResult<Json<Page<Instance>>> {
    Ok(Json(queries::services::list_instances(&service, &paging)?))
}

/// The receipt for one revision.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services/{service}/receipts/{revision}",
    responses((status = 200, body = Receipt))
)]
pub async fn get_receipt(
    State(app): State<App>,
    InService(service): InService,
    path: PathParams,
) -> ApiResult<Json<Receipt>> {
    Ok(Json(
        queries::services::complete_receipt(&app.writer, &service, path.parsed("revision")?)
            .await?,
    ))
}

/// Stops counting a stale instance. If it speaks again, it is counted again.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/instances/{instance}/retire",
    responses((status = 200, body = Done))
)]
pub async fn retire_instance(
    request: WriteRequest,
    InService(service): InService,
    path: PathParams,
    Json(why): Json<Why>,
) -> ApiResult<Json<Done>> {
    let name = path.parsed("instance")?;
    Ok(Json(
        commands::services::retire_instance(&request, &service, &name, why.reason.as_ref()).await?,
    ))
}

/// Lists the switches of all an environment's services, each with its state and its last use.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/switches",
    params(Paging),
    responses((status = 200, body = Page<ServiceSwitch>))
)]
pub async fn list_switches(
    State(app): State<App>,
    path: PathParams,
    Query(paging): Query<Paging>,
) -> ApiResult<Json<Page<ServiceSwitch>>> {
    let page = queries::services::list_switches(&app.registry, path.get("env"), &paging)?;
    Ok(Json(page))
}
