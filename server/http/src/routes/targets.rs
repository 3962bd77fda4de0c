//! The routes that list, add and remove scrape targets.

use axum::extract::State;
use fusebox_api::{Done, NewTarget, Page, Target, Why};
use fusebox_control::{auth::Caller, commands, paging::Paging, queries, writer::WriteRequest};

use crate::{ApiResult, Json, PathParams, Query, app::App};

/// An environment's scrape targets, by service.
#[utoipa::path(get, path = "/api/v1/envs/{env}/targets", params(Paging), responses((status = 200, body = Page<Target>)))]
pub async fn list_targets(
    State(app): State<App>,
    caller: Caller,
    path: PathParams,
    Query(paging): Query<Paging>,
) -> ApiResult<Json<Page<Target>>> {
    Ok(Json(queries::targets::list(
        &app.registry,
        &caller,
        path.get("env"),
        &paging,
    )?))
}

/// Begins to scrape a URL for a service.
#[utoipa::path(post, path = "/api/v1/envs/{env}/targets", responses((status = 200, body = Target)))]
pub async fn add_target(
    request: WriteRequest,
    path: PathParams,
    Json(new): Json<NewTarget>,
) -> ApiResult<Json<Target>> {
    Ok(Json(
        commands::targets::add(&request, path.get("env"), new).await?,
    ))
}

/// Stops scraping a target. The history that it gave stays.
#[utoipa::path(delete, path = "/api/v1/envs/{env}/targets/{target}", responses((status = 200, body = Done)))]
pub async fn remove_target(
    request: WriteRequest,
    path: PathParams,
    Json(why): Json<Why>,
) -> ApiResult<Json<Done>> {
    Ok(Json(
        commands::targets::remove(&request, path.get("env"), path.get("target"), why).await?,
    ))
}
