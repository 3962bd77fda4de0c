//! Checks each request's credential and permission, and tells its handler who is calling.

use std::sync::Arc;

use axum::{
    extract::{FromRequestParts, MatchedPath, Request, State},
    http::{HeaderMap, Method, header, request::Parts},
    middleware::Next,
    response::Response,
};
use fusebox_api::Asset;
use fusebox_control::{
    auth::{Caller, Credential, unauthenticated},
    registry::ServiceHandle,
};
use fusebox_domain::{
    Error,
    access::permissions::{Permission, Scope, authorize},
};

use crate::{ApiError, ApiResult, PathParams, app::App, cookies, freshness::Freshness};

/// The routes that a token for one environment may call although their path names no environment.
/// Each of them either shows nothing of any environment, or filters with [`Caller::reaches`].
const FILTERED_ROUTES: [(Method, &str); 9] = [
    (Method::GET, "/api/v1/audit"),
    (Method::GET, "/api/v1/envs"),
    (Method::GET, "/api/v1/events"),
    (Method::GET, "/api/v1/session"),
    (Method::GET, "/api/v1/teams"),
    (Method::GET, "/api/v1/tokens"),
    (Method::POST, "/api/v1/tokens"),
    (Method::POST, "/api/v1/tokens/{token}/revoke"),
    (Method::GET, "/metrics"),
];

/// The middleware that refuses a caller who lacks `permission`, before the body or query is read.
/// Whether they have it for a particular service is checked by the use case, under the write lock.
pub async fn authorise(
    State((app, permission)): State<(App, Permission)>,
    path: ApiResult<PathParams>,
    mut request: Request,
    next: Next,
) -> ApiResult<Response> {
    let credential = read_credential(request.headers())
        .ok_or_else(|| unauthenticated("Sign in, or send a token as \"Authorization: Bearer\"."))?;
    let authenticate = || app.auth.authenticate(&app.registry, &credential);
    let mut caller = authenticate();

    // Catch up with the store, so that what was written through one replica can at once be read,
    // or used to sign in, through another. Agents with a known token do not wait for this.
    let is_agent = permission == Permission::RunAgent;
    let mut freshness = Freshness::Current;
    if caller.is_err() || (!is_agent && request.method().is_safe()) {
        freshness = Freshness::confirm(&app).await;
        caller = authenticate();
    } else if !is_agent && app.cluster.has_peers() {
        app.writer.catch_up_briefly().await;
        caller = authenticate();
    }
    if caller.is_err() {
        freshness.require("it cannot tell whether this token or session is valid")?;
    }

    let caller = caller?;
    let path = path?;
    // An agent's routes have no use case that could authorise them for their service.
    if is_agent {
        let (environment, service) = (path.get("env"), path.get("service"));
        let team = app.registry.team_of(environment, service);
        caller.require(
            permission,
            Asset {
                environment,
                team: team.as_deref(),
                // A relay's routes name no service, so they need a token for the whole environment.
                service: Some(service).filter(|name| !name.is_empty()),
            },
        )?;
    } else {
        authorize(caller.principal(), permission, scope_of(&path, &request))?;
    }
    request.extensions_mut().insert(caller);
    Ok(freshness.answer(request, next).await)
}

/// Prefers a bearer token to the session cookie. Any other kind of `Authorization` belongs to a
/// proxy, and is ignored.
fn read_credential(headers: &HeaderMap) -> Option<Credential> {
    if let Some(authorization) = headers.get(header::AUTHORIZATION)
        && let Ok(authorization) = authorization.to_str()
        && let Some((scheme, token)) = authorization.split_once(' ')
        && scheme.eq_ignore_ascii_case("bearer")
    {
        return Some(Credential::Token(token.trim().into()));
    }
    cookies::read(headers, cookies::SESSION).map(Credential::Session)
}

fn scope_of<'a>(path: &'a PathParams, request: &Request) -> Scope<'a> {
    match path.get("env") {
        "" if is_filtered(request) => Scope::Filtered,
        "" => Scope::Server,
        environment => Scope::Within(environment),
    }
}

fn is_filtered(request: &Request) -> bool {
    let route = request
        .extensions()
        .get::<MatchedPath>()
        .map_or("", MatchedPath::as_str);
    let method = if request.method() == Method::HEAD {
        Method::GET
    } else {
        request.method().clone()
    };
    FILTERED_ROUTES.contains(&(method, route))
}

/// Completes when the caller would be refused, or when the server stops. A stream ends with it.
pub async fn until_refused(app: App, caller: Caller) {
    app.shutdown
        .run_until_cancelled(app.auth.until_refused(&app.registry, &caller))
        .await;
}

impl FromRequestParts<App> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> ApiResult<Self> {
        let caller = parts.extensions.get::<Self>().cloned();
        Ok(caller.ok_or_else(|| Error::internal("a public route asked who its caller is"))?)
    }
}

/// The service that a route's path names.
pub struct InService(pub Arc<ServiceHandle>);

impl FromRequestParts<App> for InService {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> ApiResult<Self> {
        let path = PathParams::from_request_parts(parts, app).await?;
        Ok(Self(
            app.registry.service(path.get("env"), path.get("service"))?,
        ))
    }
}
