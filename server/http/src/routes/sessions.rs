//! The routes for signing in and out with a password, and for creating the first admin.

use std::{net::SocketAddr, time::Duration};

use axum::{
    extract::{ConnectInfo, State},
    http::{HeaderMap, header},
};
use fusebox_api::{Done, PasswordChange, Session, Setup, SignIn};
use fusebox_control::{
    auth::Caller,
    commands::{
        sessions,
        sessions::{PasswordSession, SignInOrigin},
    },
    queries::users::describe_session,
    writer::WriteRequest,
};

use crate::{ApiResult, Json, app::App, cookies, cookies::SetCookies};

const DEVICE_COOKIE_LIFETIME: Duration = Duration::from_secs(365 * 86_400);

/// The headers in which a proxy names the client that it forwards for.
const FORWARDING_HEADERS: [&str; 3] = ["x-forwarded-for", "x-real-ip", "forwarded"];

/// Creates the first admin and signs them in. Works once.
#[utoipa::path(post, path = "/api/v1/setup", responses((status = 200, body = Session)))]
pub async fn set_up(
    State(app): State<App>,
    headers: HeaderMap,
    Json(setup): Json<Setup>,
) -> ApiResult<(SetCookies, Json<Session>)> {
    let signed_in = sessions::set_up(&app.writer, &app.auth, setup).await?;
    Ok(respond(&app, &headers, signed_in))
}

/// Signs in, setting the session cookie.
#[utoipa::path(post, path = "/api/v1/sign-in", responses((status = 200, body = Session)))]
pub async fn sign_in(
    State(app): State<App>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    Json(given): Json<SignIn>,
) -> ApiResult<(SetCookies, Json<Session>)> {
    let mut forwarded_for = Vec::new();
    for name in FORWARDING_HEADERS {
        forwarded_for.extend(headers.get_all(name).iter().map(|value| value.as_bytes()));
    }
    let device_token = cookies::read(&headers, cookies::DEVICE);
    let origin = SignInOrigin {
        address: peer.ip(),
        forwarded_for,
        device_token,
    };
    let signed_in = sessions::sign_in(&app.writer, &app.auth, given, origin).await?;
    Ok(respond(&app, &headers, signed_in))
}

/// Who the caller is.
#[utoipa::path(get, path = "/api/v1/session", responses((status = 200, body = Session)))]
pub async fn get_session(State(app): State<App>, caller: Caller) -> Json<Session> {
    Json(describe_session(&app.registry, caller, app.demo))
}

/// Ends the caller's session.
#[utoipa::path(post, path = "/api/v1/sign-out", responses((status = 200, body = Done)))]
pub async fn sign_out(
    request: WriteRequest,
    caller: Caller,
    headers: HeaderMap,
) -> ApiResult<(SetCookies, Json<Done>)> {
    let done = sessions::sign_out(&request, &caller).await?;
    Ok((
        cookies::set([cookies::removal(cookies::SESSION, is_secure(&headers))]),
        Json(done),
    ))
}

/// Changes the caller's own password, and ends their other sessions.
#[utoipa::path(post, path = "/api/v1/session/password", responses((status = 200, body = Done)))]
pub async fn change_password(
    State(app): State<App>,
    request: WriteRequest,
    caller: Caller,
    Json(given): Json<PasswordChange>,
) -> ApiResult<Json<Done>> {
    Ok(Json(
        sessions::change_password(&request, &app.auth, &caller, given).await?,
    ))
}

fn respond(
    app: &App,
    headers: &HeaderMap,
    signed_in: PasswordSession,
) -> (SetCookies, Json<Session>) {
    let PasswordSession {
        session,
        device_token,
    } = signed_in;
    let is_secure = is_secure(headers);
    let cookies = cookies::set([
        cookies::for_session(&session, is_secure),
        cookies::build(
            cookies::DEVICE,
            device_token,
            DEVICE_COOKIE_LIFETIME,
            is_secure,
        ),
    ]);
    (
        cookies,
        Json(describe_session(&app.registry, session.caller, app.demo)),
    )
}

/// Whether the browser uses HTTPS. `Origin` shows this even behind a proxy that ends TLS.
fn is_secure(headers: &HeaderMap) -> bool {
    headers
        .get(header::ORIGIN)
        .is_some_and(|origin| origin.as_bytes().starts_with(b"https:"))
}
