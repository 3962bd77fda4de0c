//! The routes for managing teams, and the grants that give users and groups a role in them.

use axum::extract::State;
use fusebox_api::{Done, Grant, NewGrant, NewTeam, Page, Team, Why};
use fusebox_control::{auth::Caller, commands, paging::Paging, queries, writer::WriteRequest};

use crate::{ApiResult, Json, PathParams, Query, app::App};

/// Lists the teams, by name.
#[utoipa::path(get, path = "/api/v1/teams", params(Paging), responses((status = 200, body = Page<Team>)))]
pub async fn list_teams(
    State(app): State<App>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> ApiResult<Json<Page<Team>>> {
    Ok(Json(queries::teams::list(&app.registry, &caller, &paging)?))
}

/// Adds a team. A service joins it when its policy names it.
#[utoipa::path(post, path = "/api/v1/teams", responses((status = 200, body = Team)))]
pub async fn create_team(request: WriteRequest, Json(new): Json<NewTeam>) -> ApiResult<Json<Team>> {
    Ok(Json(commands::teams::create(&request, new).await?))
}

/// Deletes a team that has no services, tokens or destinations, and the grants for it.
#[utoipa::path(delete, path = "/api/v1/teams/{team}", responses((status = 200, body = Done)))]
pub async fn delete_team(
    request: WriteRequest,
    path: PathParams,
    Json(why): Json<Why>,
) -> ApiResult<Json<Done>> {
    Ok(Json(
        commands::teams::delete(&request, path.get("team"), why.reason.as_ref()).await?,
    ))
}

/// Lists the grants, by team and then by holder.
#[utoipa::path(get, path = "/api/v1/grants", params(Paging), responses((status = 200, body = Page<Grant>)))]
pub async fn list_grants(
    State(app): State<App>,
    Query(paging): Query<Paging>,
) -> ApiResult<Json<Page<Grant>>> {
    Ok(Json(queries::teams::list_grants(&app.registry, &paging)?))
}

/// Gives a user or a group a role for a team, a service or an environment.
///
/// A grant to a group reaches each of its members when they next sign in.
#[utoipa::path(post, path = "/api/v1/grants", responses((status = 200, body = Grant)))]
pub async fn add_grant(request: WriteRequest, Json(new): Json<NewGrant>) -> ApiResult<Json<Grant>> {
    Ok(Json(commands::grants::add(&request, new).await?))
}

/// Takes a grant away, at once.
#[utoipa::path(delete, path = "/api/v1/grants/{grant}", responses((status = 200, body = Done)))]
pub async fn remove_grant(
    request: WriteRequest,
    path: PathParams,
    Json(why): Json<Why>,
) -> ApiResult<Json<Done>> {
    Ok(Json(
        commands::grants::remove(&request, path.get("grant"), why.reason.as_ref()).await?,
    ))
}
