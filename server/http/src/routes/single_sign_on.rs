//! The routes that send a browser to the identity provider, and sign it in when it comes back.
//!
//! A browser follows these routes by itself, so a failed sign-in is a redirect to the dashboard
//! with the reason in the URL's fragment.

use std::time::Duration;

use axum::{
    extract::State,
    http::HeaderMap,
    response::{IntoResponse, Redirect, Response},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use fusebox_api::{SignInWays, SsoError};
use fusebox_control::{
    auth::oidc::{AuthRequestState, Provider},
    commands::{single_sign_on, single_sign_on::Outcome},
};
use fusebox_domain::{Error, Result};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::{ApiResult, Json, Query, app::App, cookies};

/// How long a person may take at the identity provider.
const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_PATH_BYTES: usize = 999;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct StartParams {
    /// The path of the page to open afterwards.
    then: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct CallbackParams {
    code: Option<String>,
    state: Option<String>,
    error: Option<String>,
}

/// The ways to sign in here.
#[utoipa::path(get, path = "/api/v1/sign-in/ways", responses((status = 200, body = SignInWays)))]
pub async fn get_sign_in_ways(State(app): State<App>) -> Json<SignInWays> {
    Json(SignInWays {
        single_sign_on: app.auth.provider.is_some(),
    })
}

/// Sends a browser to the identity provider.
#[utoipa::path(
    get,
    path = "/api/v1/oidc/start",
    params(StartParams),
    responses((status = 303, description = "To the provider, or back to the page"))
)]
pub async fn start_single_sign_on(
    State(app): State<App>,
    Query(params): Query<StartParams>,
) -> ApiResult<Response> {
    let page = local_path(params.then.as_deref().unwrap_or_default());
    let (url, pending) = match provider(&app)?
        .begin(&callback_url(&app), page.into())
        .await
    {
        Ok(begun) => begun,
        Err(reason) => return Ok(refuse(page, reason).into_response()),
    };
    let value =
        BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(&pending).map_err(Error::internal)?);
    let cookie = cookies::build(
        cookies::SINGLE_SIGN_ON,
        value,
        SIGN_IN_TIMEOUT,
        is_secure(&app),
    );
    Ok((cookies::set([cookie]), Redirect::to(url.as_str())).into_response())
}

/// Where the identity provider sends the browser back.
#[utoipa::path(
    get,
    path = "/api/v1/oidc/callback",
    params(CallbackParams),
    responses((status = 303, description = "To the page"))
)]
pub async fn finish_single_sign_on(
    State(app): State<App>,
    headers: HeaderMap,
    Query(params): Query<CallbackParams>,
) -> ApiResult<Response> {
    let provider = provider(&app)?;
    // A provider may leave `state` out of a refusal. A code is used only with the right state.
    let pending = read_pending(&headers).filter(|pending| {
        params
            .state
            .as_ref()
            .is_none_or(|state| *state == pending.state)
    });
    let Some(pending) = pending else {
        return Ok(refuse("/", SsoError::Expired).into_response());
    };
    let outcome = if let (Some(code), Some(_)) = (&params.code, &params.state) {
        let granted_groups = app.registry.directory().granted_groups();
        match provider
            .finish(&callback_url(&app), code, &pending, granted_groups)
            .await
        {
            Ok(identity) => single_sign_on::sign_in(&app.writer, identity).await?,
            Err(reason) => Outcome::Refused(reason),
        }
    } else {
        tracing::warn!(error = params.error, "the identity provider refused");
        Outcome::Refused(SsoError::Failed)
    };

    let removal = cookies::removal(cookies::SINGLE_SIGN_ON, false);
    let response = match outcome {
        Outcome::SignedIn(session) => {
            let session = cookies::for_session(&session, is_secure(&app));
            (
                cookies::set([removal, session]),
                Redirect::to(local_path(&pending.then)),
            )
        }
        Outcome::Refused(reason) => (cookies::set([removal]), refuse(&pending.then, reason)),
    };
    Ok(response.into_response())
}

fn provider(app: &App) -> Result<&Provider> {
    let missing = || Error::not_found("no_single_sign_on", "This server has no single sign-on.");
    app.auth.provider.as_ref().ok_or_else(missing)
}

fn callback_url(app: &App) -> String {
    format!("{}/api/v1/oidc/callback", app.url)
}

fn is_secure(app: &App) -> bool {
    app.url.starts_with("https:")
}

fn read_pending(headers: &HeaderMap) -> Option<AuthRequestState> {
    let json = BASE64_URL_SAFE_NO_PAD
        .decode(cookies::read(headers, cookies::SINGLE_SIGN_ON)?)
        .ok()?;
    serde_json::from_slice(&json).ok()
}

fn refuse(page: &str, reason: SsoError) -> Redirect {
    Redirect::to(&format!("{}#{reason}", local_path(page)))
}

/// Returns `path` if it is a plain path on this site, and `/` if it could lead anywhere else.
fn local_path(path: &str) -> &str {
    let is_plain = path.len() <= MAX_PATH_BYTES
        && path
            .bytes()
            .all(|byte| byte.is_ascii_graphic() && !b"\\#".contains(&byte));
    if is_plain && path.starts_with('/') && !path.starts_with("//") {
        path
    } else {
        "/"
    }
}

#[cfg(test)]
mod tests {
    use super::local_path;

    #[test]
    fn a_sign_in_never_leads_to_another_site() {
        for path in [
            "//elsewhere.example",
            "https://elsewhere.example",
            "/\\elsewhere.example",
            "/\t/elsewhere.example",
            "",
        ] {
            assert_eq!(local_path(path), "/");
        }
        assert_eq!(
            local_path("/envs/production?receipt=3"),
            "/envs/production?receipt=3"
        );
    }
}
