//! The routes for listing and managing environments.

use axum::extract::State;
use fusebox_api::{Done, Environment, EnvironmentChange, NewEnvironment, Page, Why};
use fusebox_control::{auth::Caller, commands, paging::Paging, queries, writer::WriteRequest};

use crate::{ApiResult, Json, PathParams, Query, app::App};

/// Environments, by name.
///
/// A token that is limited to one environment sees only that one.
#[utoipa::path(get, path = "/api/v1/envs", params(Paging), responses((status = 200, body = Page<Environment>)))]
pub async fn list_environments(
    State(app): State<App>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> ApiResult<Json<Page<Environment>>> {
    Ok(Json(queries::environments::list(
        &app.registry,
        &caller,
        &paging,
    )?))
}

/// Adds an environment.
#[utoipa::path(post, path = "/api/v1/envs", responses((status = 200, body = Environment)))]
pub async fn create_environment(
    request: WriteRequest,
    Json(new): Json<NewEnvironment>,
) -> ApiResult<Json<Environment>> {
    Ok(Json(commands::environments::create(&request, new).await?))
}

/// Sets whether policy changes in an environment wait for a second person's approval.
#[utoipa::path(patch, path = "/api/v1/envs/{env}", responses((status = 200, body = Environment)))]
pub async fn change_environment(
    request: WriteRequest,
    path: PathParams,
    Json(wanted): Json<EnvironmentChange>,
) -> ApiResult<Json<Environment>> {
    Ok(Json(
        commands::environments::update(&request, path.get("env"), wanted).await?,
    ))
}

/// Deletes an environment that has never had a service and has no tokens.
#[utoipa::path(delete, path = "/api/v1/envs/{env}", responses((status = 200, body = Done)))]
pub async fn delete_environment(
    request: WriteRequest,
    path: PathParams,
    Json(why): Json<Why>,
) -> ApiResult<Json<Done>> {
    Ok(Json(
        commands::environments::delete(&request, path.get("env"), why.reason.as_ref()).await?,
    ))
}
