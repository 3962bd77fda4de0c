//! Who is calling, and whether they may.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{FromRequestParts, Request, State},
    http::{HeaderMap, StatusCode, header, request::Parts},
    middleware::Next,
    response::Response,
};
use axum_extra::extract::CookieJar;
use fusebox_shared::{
    Name,
    api::{Role, Source, SourceKind},
};

use super::user_source;
use crate::{
    app::{App, now},
    http::{Error, Result, Segments},
    mirror, secret,
};

pub const SESSION_COOKIE: &str = "fusebox_session";

/// How often an open stream's session is checked for having expired.
const RECHECK: Duration = Duration::from_secs(60);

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
    /// What an agent token is limited to.
    environment: Option<Name>,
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
    fn caller(&self, app: &App) -> Option<Caller> {
        let (hash, directory) = (secret::hash(self.secret()), app.directory());
        let token_source =
            |id: &str, name: &str| Source { kind: SourceKind::Token, id: id.into(), name: name.into() };
        let (source, role, environment, service) = match self {
            Self::Token(_) if app.gate.is_admin_token(&hash) => {
                (token_source("admin-token", "admin-token"), Role::Admin, None, None)
            }
            Self::Token(_) => {
                let token = directory.tokens.get(&hash).filter(|token| token.revoked_at.is_none())?;
                (
                    token_source(&token.id, &token.name),
                    token.role,
                    token.environment.clone(),
                    token.service.clone(),
                )
            }
            Self::Session(_) => {
                let session = directory.sessions.get(&hash).filter(|session| now() < session.expires_at)?;
                let user = directory
                    .users
                    .get(&session.user)
                    .map(|account| &account.user)
                    .filter(|user| !user.disabled)?;
                (user_source(&user.name), user.role, None, None)
            }
        };
        Some(Caller { source, role, credential: self.clone(), environment, service })
    }
}

impl Caller {
    /// Ends when this caller would be refused, or the server stops. Streams end with it.
    pub async fn until_refused(self, app: Arc<App>) {
        let mut directory = app.directory.subscribe();
        let refused = async {
            while self.credential.caller(&app).is_some_and(|caller| caller.role == self.role) {
                let _ = tokio::time::timeout(RECHECK, directory.changed()).await;
            }
        };
        app.shutdown.run_until_cancelled(refused).await;
    }

    fn may(&self, needed: Role, path: &Segments) -> Result<()> {
        if !self.role.includes(needed) {
            let Self { source, role, .. } = self;
            return Err(Error::forbidden(format!(
                "This needs the role {needed}, and {} has the role {role}.",
                source.name
            )));
        }
        for (limit, segment) in [(&self.environment, "env"), (&self.service, "service")] {
            if let Some(limit) = limit.as_deref().filter(|limit| *limit != path.get(segment)) {
                return Err(Error::forbidden(format!("The token {} is only for {limit}.", self.source.name)));
            }
        }
        Ok(())
    }
}

/// Refuses a request before anything else of it is read.
pub async fn authorise(
    State((app, needed)): State<(Arc<App>, Role)>,
    path: Result<Segments>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let refuse = |detail| Error::new(StatusCode::UNAUTHORIZED, "unauthenticated", detail);
    let credential = Credential::of(request.headers());
    let credential =
        credential.ok_or_else(|| refuse("Sign in, or send a token as \"Authorization: Bearer\"."))?;
    let mut caller = credential.caller(&app);
    // So that what was written through one replica can at once be read, or used to sign in, through another.
    if app.replicas.has_peers() && (caller.is_none() || needed != Role::Agent) {
        mirror::catch_up_briefly(&app).await;
        caller = credential.caller(&app);
    }
    let caller = caller.ok_or_else(|| match credential {
        Credential::Token(_) => refuse("This token is not known, or was revoked."),
        Credential::Session(_) => refuse("Your session has ended. Sign in again."),
    })?;
    caller.may(needed, &path?)?;
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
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
