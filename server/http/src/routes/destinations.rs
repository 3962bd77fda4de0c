//! The routes that manage where an environment's notices go.

use axum::extract::State;
use fusebox_api::{CreatedDestination, Destination, Done, NewDestination, Page, Why};
use fusebox_control::{
    auth::Caller, commands::destinations, paging::Paging, queries, writer::WriteRequest,
};

use crate::{ApiResult, Json, PathParams, Query, app::App};

/// Lists the destinations of an environment's notices, by name.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/destinations",
    params(Paging),
    responses((status = 200, body = Page<Destination>))
)]
pub async fn list_destinations(
    State(app): State<App>,
    caller: Caller,
    path: PathParams,
    Query(paging): Query<Paging>,
) -> ApiResult<Json<Page<Destination>>> {
    Ok(Json(
        queries::destinations::list(&app.store, &app.registry, &caller, path.get("env"), &paging)
            .await?,
    ))
}

/// Begins to send an environment's notices to a URL.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/destinations",
    responses((status = 200, body = CreatedDestination))
)]
pub async fn add_destination(
    request: WriteRequest,
    path: PathParams,
    Json(wanted): Json<NewDestination>,
) -> ApiResult<Json<CreatedDestination>> {
    Ok(Json(
        destinations::add(&request, path.get("env"), wanted).await?,
    ))
}

/// Queues a test notice for one destination, and tries it at once.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/destinations/{destination}/test",
    responses((status = 200, body = Done))
)]
pub async fn test_destination(request: WriteRequest, path: PathParams) -> ApiResult<Json<Done>> {
    let name = path.get("destination");
    Ok(Json(
        destinations::send_test(&request, path.get("env"), name).await?,
    ))
}

/// Removes a destination, with the notices that wait for it.
#[utoipa::path(
    delete,
    path = "/api/v1/envs/{env}/destinations/{destination}",
    responses((status = 200, body = Done))
)]
pub async fn remove_destination(
    request: WriteRequest,
    path: PathParams,
    Json(why): Json<Why>,
) -> ApiResult<Json<Done>> {
    let name = path.get("destination");
    Ok(Json(
        destinations::remove(&request, path.get("env"), name, why.reason.as_ref()).await?,
    ))
}
