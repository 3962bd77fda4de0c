//! Who is calling, and whether they may.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{FromRequestParts, MatchedPath, Request, State},
    http::{HeaderMap, Method, header, request::Parts},
    middleware::Next,
    response::Response,
};
use axum_extra::extract::CookieJar;
use fusebox_api::{Role, Source, SourceKind, StoredRole};
use fusebox_domain::{
    Error, ErrorKind, Result,
    access::{people::ADMIN_TOKEN, user_source},
    secret,
};
use fusebox_host::clock::now;
use fusebox_shared::Name;

use crate::{
    app::App,
    http::{Segments, freshness::Freshness},
};

pub const SESSION_COOKIE: &str = "fusebox_session";

/// How often an open stream's session is checked for having expired.
const RECHECK: Duration = Duration::from_secs(60);

/// The routes that a token for one environment may call although their path names none. Each either shows nothing of
/// any environment, or keeps to the caller's by [`Caller::reaches`]. Any other such route is refused.
const OPEN_TO_ONE_ENVIRONMENT: [(Method, &str); 8] = [
    (Method::GET, "/api/v1/audit"),
    (Method::GET, "/api/v1/envs"),
    (Method::GET, "/api/v1/events"),
    (Method::GET, "/api/v1/session"),
    (Method::GET, "/api/v1/tokens"),
    (Method::POST, "/api/v1/tokens"),
    (Method::POST, "/api/v1/tokens/{token}/revoke"),
    (Method::GET, "/metrics"),
];

#[derive(Clone)]
pub enum Credential {
    Token(String),
    Session(String),
}

#[derive(Clone)]
pub struct Caller {
    pub source: Source,
    pub role: Role,
    pub credential: Credential,
    /// What a token is limited to.
    pub environment: Option<Name>,
    service: Option<Name>,
}

impl Credential {
    /// A bearer token wins. Any other `Authorization` is a proxy's own, and is passed over.
    fn of(headers: &HeaderMap) -> Option<Self> {
        let authorization =
            headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        match authorization {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
                Some(Self::Token(token.trim().into()))
            }
            _ => CookieJar::from_headers(headers)
                .get(SESSION_COOKIE)
                .map(|cookie| Self::Session(cookie.value().into())),
        }
    }

    pub fn secret(&self) -> &str {
        let (Self::Token(secret) | Self::Session(secret)) = self;
        secret
    }

    /// Whom it stands for now.
    fn caller(&self, app: &App) -> Result<Caller> {
        let (hash, directory) = (secret::hash(self.secret()), app.registry.directory());
        let token_source =
            |id: &str, name: &str| Source { kind: SourceKind::Token, id: id.into(), name: name.into() };
        let (source, role, environment, service) = match self {
            Self::Token(_) if app.auth.is_admin_token(&hash) => {
                (token_source(ADMIN_TOKEN, ADMIN_TOKEN), Role::Admin, None, None)
            }
            Self::Token(_) => {
                let token = directory.tokens.get(&hash).filter(|token| token.revoked_at.is_none());
                let token =
                    token.ok_or_else(|| unauthenticated("This token is not known, or was revoked."))?;
                (
                    token_source(&token.id, &token.name),
                    known_role(&token.name, &token.role)?,
                    token.environment.clone(),
                    token.service.clone(),
                )
            }
            Self::Session(_) => {
                let session = directory.sessions.get(&hash).filter(|session| now() < session.expires_at);
                let user = session
                    .and_then(|session| directory.users.get(&session.user))
                    .map(|account| &account.user)
                    .filter(|user| !user.disabled)
                    .ok_or_else(|| unauthenticated("Your session has ended. Sign in again."))?;
                (user_source(&user.name), known_role(&user.name, &user.role)?, None, None)
            }
        };
        Ok(Caller { source, role, credential: self.clone(), environment, service })
    }
}

fn unauthenticated(detail: &str) -> Error {
    Error::new(ErrorKind::Unauthenticated, "unauthenticated", detail)
}

/// A role that only a newer release knows has no rights here.
pub fn known_role(holder: &Name, role: &StoredRole) -> Result<Role> {
    role.known().ok_or_else(|| {
        Error::forbidden(format!(
            "{holder} has the role {}, which this release of Fusebox does not know, so it allows nothing here.",
            role.as_str()
        ))
    })
}

impl Caller {
    /// Whether the caller may see or change what belongs to `environment`. None stands for every environment.
    pub fn reaches(&self, environment: Option<&Name>) -> bool {
        self.environment.is_none() || self.environment.as_ref() == environment
    }

    /// The refusal for what lies outside the caller's environment.
    pub fn out_of_reach(&self) -> Error {
        let environment = self.environment.as_deref().unwrap_or_default();
        Error::forbidden(format!("The token {} is only for {environment}.", self.source.name))
    }

    /// Ends when this caller would be refused, or the server stops. Streams end with it.
    pub async fn until_refused(self, app: Arc<App>) {
        let mut directory = app.registry.directory.subscribe();
        let refused = async {
            while self.credential.caller(&app).is_ok_and(|caller| caller.role == self.role) {
                let _ = tokio::time::timeout(RECHECK, directory.changed()).await;
            }
        };
        app.shutdown.run_until_cancelled(refused).await;
    }

    fn may(&self, needed: Role, path: &Segments, request: &Request) -> Result<()> {
        if !self.role.includes(needed) {
            let Self { source, role, .. } = self;
            return Err(Error::forbidden(format!(
                "This needs the role {needed}, and {} has the role {role}.",
                source.name
            )));
        }
        if let Some(environment) = &self.environment
            && environment.as_str() != path.get("env")
            && !is_open_to_one_environment(request)
        {
            return Err(self.out_of_reach());
        }
        if let Some(service) = self.service.as_deref().filter(|service| *service != path.get("service")) {
            return Err(Error::forbidden(format!("The token {} is only for {service}.", self.source.name)));
        }
        Ok(())
    }
}

fn is_open_to_one_environment(request: &Request) -> bool {
    let route = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str);
    let method = if request.method() == Method::HEAD { Method::GET } else { request.method().clone() };
    OPEN_TO_ONE_ENVIRONMENT.contains(&(method, route))
}

/// Refuses a request before anything else of it is read.
pub async fn authorise(
    State((app, needed)): State<(Arc<App>, Role)>,
    path: Result<Segments>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let credential = Credential::of(request.headers())
        .ok_or_else(|| unauthenticated("Sign in, or send a token as \"Authorization: Bearer\"."))?;
    let mut caller = credential.caller(&app);
    // So that what was written through one replica can at once be read, or used to sign in, through another.
    let mut freshness = Freshness::Current;
    if caller.is_err() || (needed != Role::Agent && request.method().is_safe()) {
        freshness = Freshness::confirm(&app).await;
        caller = credential.caller(&app);
    } else if needed != Role::Agent && app.cluster.has_peers() {
        app.writer.catch_up_briefly().await;
        caller = credential.caller(&app);
    }
    if caller.is_err() {
        freshness.require("it cannot tell whether this token or session is valid")?;
    }
    let caller = caller?;
    caller.may(needed, &path?, &request)?;
    request.extensions_mut().insert(caller);
    Ok(freshness.answer(request, next).await)
}

impl<S: Send + Sync> FromRequestParts<S> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        parts
            .extensions
            .get()
            .cloned()
            .ok_or_else(|| Error::internal("a public route asked who its caller is"))
    }
}
