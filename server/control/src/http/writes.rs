//! What every operator's write goes through: its share of capacity, `Idempotency-Key`, and finishing even if the caller
//! hangs up.
//!
//! A key is reserved before the effect, and the answer is kept in the effect's own transaction. A refusal is
//! not kept, so the same key may be tried again. Answers can hold a new token, so they are encrypted with the
//! caller's credential, of which the store has only a hash.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{FromRequestParts, MatchedPath, Request, State},
    http::{header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};
use fusebox_domain::{Error, Result, secret};
use fusebox_store as store;
use tokio::time::timeout;

use super::{LONGEST_REQUEST, extract};
use crate::{app::App, auth::Caller};

/// An apply of thousands of services is many short changes, and it leaves time for others between them.
const LONGEST_APPLY: Duration = Duration::from_secs(120);

/// The capacity that a route's requests use, so that a flood of one kind cannot delay another.
#[derive(Clone, Copy, PartialEq)]
pub enum Pool {
    /// Writes use the capacity that is reserved for responding to incidents.
    Urgent,
    /// Reads share the dashboards' capacity, and writes share that of all other writes.
    General,
    /// The handler limits itself, and takes no `Idempotency-Key`. A repeat is already harmless: an
    /// agent's message has a sequence number, and a rule acts once on each firing of an alert.
    Own,
}

/// Until the handlers are thin: a write request together with the whole application.
pub struct Writer {
    pub app: Arc<App>,
    pub caller: Caller,
    pub request: crate::writer::request::WriteRequest,
}

impl std::ops::Deref for Writer {
    type Target = crate::writer::request::WriteRequest;

    fn deref(&self) -> &Self::Target {
        &self.request
    }
}

impl FromRequestParts<Arc<App>> for crate::writer::WriteRequest {
    type Rejection = super::ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> super::ApiResult<Self> {
        let caller = Caller::from_request_parts(parts, app).await?;
        Ok(Self::new(app.writer.clone(), caller.source, parts.extensions.get().cloned()))
    }
}

impl FromRequestParts<Arc<App>> for Writer {
    type Rejection = super::ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> super::ApiResult<Self> {
        let caller = Caller::from_request_parts(parts, app).await?;
        let request = crate::writer::request::WriteRequest::new(
            app.writer.clone(),
            caller.source.clone(),
            parts.extensions.get().cloned(),
        );
        Ok(Self { app: app.clone(), caller, request })
    }
}

/// The time that a request gets, if it needs more than others do.
pub fn longer_limit(request: &Request) -> Option<Duration> {
    let route = request.extensions().get::<MatchedPath>()?;
    let is_apply = !request.method().is_safe() && route.as_str() == "/api/v1/envs/{env}/policies";
    is_apply.then_some(LONGEST_APPLY)
}

pub async fn guard(
    State((app, pool)): State<(Arc<App>, Pool)>,
    caller: Caller,
    request: Request,
    next: Next,
) -> Result<Response> {
    if request.method().is_safe() {
        return app.capacity.read(next.run(request)).await;
    }
    let _place =
        if pool == Pool::Urgent { &app.capacity.flips } else { &app.capacity.other_writes }.enter(1)?;
    let limit = longer_limit(&request).unwrap_or(crate::writer::WRITE_TIMEOUT);
    let (mut parts, body) = request.into_parts();
    let reading = timeout(LONGEST_REQUEST, extract::bytes(Request::from_parts(parts.clone(), body)));
    let too_slow = |_| Error::unavailable("timed_out", "The request's body took over 30 s.");
    let body = reading.await.map_err(too_slow)??;
    let reservation = parts.headers.get("idempotency-key").map(|key| {
        if !(1..=255).contains(&key.len()) {
            return Err(Error::invalid("Idempotency-Key", "a key has from 1 to 255 characters"));
        }
        let (credential, key) = (caller.credential.secret().as_bytes(), key.as_bytes());
        let request = [credential, parts.method.as_str().as_bytes(), parts.uri.path().as_bytes(), &body];
        app.writer.reservations.reserve(credential, key, secret::digest(&request))
    });
    let (reservation, shared) = (reservation.transpose()?, app.clone());
    let write = async move {
        if let Some(reservation) = reservation {
            let kept =
                store::answers::find(&mut *shared.store.urgent().await?, &reservation.key_hash).await?;
            if let Some(kept) = kept {
                return Ok(([(header::CONTENT_TYPE, "application/json")], reservation.replay(&kept)?)
                    .into_response());
            }
            parts.extensions.insert(Arc::new(reservation));
        }
        Ok(next.run(Request::from_parts(parts, body.into())).await)
    };
    app.writer.run_detached_within(limit, write).await?
}
