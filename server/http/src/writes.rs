//! Guards each request of an operator.
//!
//! A read runs on the dashboards' runtime. A write takes a permit, is checked against its
//! `Idempotency-Key`, and then runs to its end even if the caller hangs up.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension,
    extract::{FromRequestParts, MatchedPath, Request, State},
    http::{header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};
use fusebox_control::{
    auth::Caller,
    writer::{WRITE_TIMEOUT, WriteRequest, idempotency::IdempotencyLock},
};
use fusebox_domain::{Error, Result, secret};
use tokio::time::timeout;

use crate::{ApiError, ApiResult, REQUEST_TIMEOUT, app::App, extract};

/// An apply of thousands of services is many short changes, and it leaves time for others between
/// them.
const APPLY_TIMEOUT: Duration = Duration::from_secs(120);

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

impl FromRequestParts<App> for WriteRequest {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> ApiResult<Self> {
        let caller = Caller::from_request_parts(parts, app).await?;
        Ok(Self::new(
            app.writer.clone(),
            caller,
            parts.extensions.get().cloned(),
        ))
    }
}

/// The time that a request gets, if it needs more than others do.
pub fn longer_limit(request: &Request) -> Option<Duration> {
    let route = request.extensions().get::<MatchedPath>()?;
    let is_apply =
        !request.method().is_safe() && route.as_str().starts_with("/api/v1/envs/{env}/policies");
    is_apply.then_some(APPLY_TIMEOUT)
}

pub async fn guard(
    State((app, pool)): State<(App, Pool)>,
    Extension(caller): Extension<Caller>,
    request: Request,
    next: Next,
) -> ApiResult<Response> {
    if request.method().is_safe() {
        return Ok(app.capacity.read(next.run(request)).await?);
    }
    let limit = if pool == Pool::Urgent {
        &app.capacity.flips
    } else {
        &app.capacity.other_writes
    };
    let _permit = limit.try_acquire(1)?;
    let time_limit = longer_limit(&request).unwrap_or(WRITE_TIMEOUT);

    let (mut parts, body) = request.into_parts();
    let reading = timeout(
        REQUEST_TIMEOUT,
        extract::bytes(Request::from_parts(parts.clone(), body)),
    );
    let too_slow = |_| Error::unavailable("timed_out", "The request's body took over 30 s.");
    let body = reading.await.map_err(too_slow)??;
    let idempotency_lock = reserve_key(&app, &caller, &parts, &body)?;

    let store = app.store.clone();
    let write = async move {
        if let Some(idempotency_lock) = idempotency_lock {
            if let Some(answer) = idempotency_lock.stored_answer(&store).await? {
                return Ok(([(header::CONTENT_TYPE, "application/json")], answer).into_response());
            }
            parts.extensions.insert(Arc::new(idempotency_lock));
        }
        Ok(next.run(Request::from_parts(parts, body.into())).await)
    };
    app.writer.run_detached_within(time_limit, write).await?
}

/// Reserves the request's `Idempotency-Key`, if it has one.
fn reserve_key(
    app: &App,
    caller: &Caller,
    parts: &Parts,
    body: &[u8],
) -> Result<Option<IdempotencyLock>> {
    let Some(key) = parts.headers.get("idempotency-key") else {
        return Ok(None);
    };
    if !(1..=255).contains(&key.len()) {
        return Err(Error::invalid(
            "Idempotency-Key",
            "a key has from 1 to 255 characters",
        ));
    }
    let credential = caller.credential.secret().as_bytes();
    let request = [
        credential,
        parts.method.as_str().as_bytes(),
        parts.uri.path().as_bytes(),
        body,
    ];
    app.writer
        .idempotency_locks
        .reserve(credential, key.as_bytes(), secret::digest(&request))
        .map(Some)
}
