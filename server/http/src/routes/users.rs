//! The routes for managing users, and for reviewing access after a restore.

use axum::extract::State;
use fusebox_api::{Done, NewUser, Page, User, UserChange, Why};
use fusebox_control::{auth::Caller, commands, paging::Paging, queries, writer::WriteRequest};

use crate::{ApiResult, Json, PathParams, Query, app::App};

/// Users, by name.
#[utoipa::path(get, path = "/api/v1/users", params(Paging), responses((status = 200, body = Page<User>)))]
pub async fn list_users(
    State(app): State<App>,
    Query(paging): Query<Paging>,
) -> ApiResult<Json<Page<User>>> {
    Ok(Json(queries::users::list(&app.registry, &paging)?))
}

/// Adds a user. The name is stored in lower case.
#[utoipa::path(post, path = "/api/v1/users", responses((status = 200, body = User)))]
pub async fn create_user(
    State(app): State<App>,
    request: WriteRequest,
    Json(new): Json<NewUser>,
) -> ApiResult<Json<User>> {
    Ok(Json(
        commands::users::create(&request, &app.auth, new).await?,
    ))
}

/// Changes a user's role or password, or disables or enables them.
#[utoipa::path(patch, path = "/api/v1/users/{user}", responses((status = 200, body = User)))]
pub async fn change_user(
    State(app): State<App>,
    request: WriteRequest,
    caller: Caller,
    path: PathParams,
    Json(wanted): Json<UserChange>,
) -> ApiResult<Json<User>> {
    Ok(Json(
        commands::users::update(&request, &app.auth, &caller, path.get("user"), wanted).await?,
    ))
}

/// Confirms that the users and tokens which an earlier copy of the database brought back should
/// keep their access.
#[utoipa::path(post, path = "/api/v1/access-review", responses((status = 200, body = Done)))]
pub async fn finish_access_review(
    request: WriteRequest,
    Json(why): Json<Why>,
) -> ApiResult<Json<Done>> {
    Ok(Json(
        commands::access_review::finish(&request, why.reason.as_ref()).await?,
    ))
}
