//! The routes for managing tokens.

use axum::extract::State;
use fusebox_api::{CreatedToken, NewToken, Page, Token, Why};
use fusebox_control::{auth::Caller, commands, paging::Paging, queries, writer::WriteRequest};

use crate::{ApiResult, Json, PathParams, Query, app::App};

/// Tokens, those in force first.
///
/// A token that is limited to one environment sees only the tokens of that environment.
#[utoipa::path(get, path = "/api/v1/tokens", params(Paging), responses((status = 200, body = Page<Token>)))]
pub async fn list_tokens(
    State(app): State<App>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> ApiResult<Json<Page<Token>>> {
    Ok(Json(queries::tokens::list(
        &app.registry,
        &caller,
        &paging,
    )?))
}

/// Makes a token, or registers a lost one again. Only this answer has its secret.
#[utoipa::path(post, path = "/api/v1/tokens", responses((status = 200, body = CreatedToken)))]
pub async fn create_token(
    request: WriteRequest,
    caller: Caller,
    Json(new): Json<NewToken>,
) -> ApiResult<Json<CreatedToken>> {
    Ok(Json(
        commands::tokens::create(&request, &caller, new).await?,
    ))
}

/// Revokes a token, given by id or by name, and ends its streams.
#[utoipa::path(post, path = "/api/v1/tokens/{token}/revoke", responses((status = 200, body = Token)))]
pub async fn revoke_token(
    request: WriteRequest,
    caller: Caller,
    path: PathParams,
    Json(why): Json<Why>,
) -> ApiResult<Json<Token>> {
    Ok(Json(
        commands::tokens::revoke(&request, &caller, path.get("token"), why.reason.as_ref()).await?,
    ))
}
