//! Keeps a replica from passing off old memory as current.
//!
//! Replicas answer from memory. One that cannot reach the database does not know what the others
//! have changed, and a kill switch may be missing from what it shows. It still answers, because an
//! old picture is better than none, but it marks the answer, and refuses what would do harm if it
//! were old.

use axum::{
    extract::{FromRequestParts, Request},
    http::{HeaderValue, request::Parts},
    middleware::Next,
    response::Response,
};
use fusebox_api::STALE_HEADER;
use fusebox_domain::{Error, Result};

use crate::{ApiError, ApiResult, app::App};

/// Each poll is brief. A read gets several, so that one slow answer from the database does not make
/// it stale.
const MAX_POLLS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    /// Nothing suggests that memory is behind.
    Current,
    Stale,
}

/// As a handler's argument, it refuses the request unless memory is current.
pub struct MustBeCurrent;

impl Freshness {
    /// Catches up with the store for a request that is answered from memory alone. It does so even
    /// with no peer in sight, because another replica may have started since this one was cut off.
    pub async fn confirm(app: &App) -> Self {
        if !app.cluster.is_shared {
            return Self::Current;
        }
        for _ in 0..MAX_POLLS {
            if app.writer.catch_up_briefly().await {
                return Self::Current;
            }
        }
        Self::Stale
    }

    /// Refuses if memory may be behind. `doubt` says what this server cannot tell for that reason.
    pub fn require(self, doubt: &str) -> Result<()> {
        if self == Self::Current {
            return Ok(());
        }
        let detail = format!(
            "This server cannot catch up with its database, so {doubt}. Try again, or try another server."
        );
        Err(Error::unavailable("store_unavailable", detail))
    }

    /// Runs the handler, and marks its answer if that may be out of date.
    pub async fn answer(self, mut request: Request, next: Next) -> Response {
        request.extensions_mut().insert(self);
        let mut response = next.run(request).await;
        if self == Self::Stale {
            response
                .headers_mut()
                .insert(STALE_HEADER, HeaderValue::from_static("true"));
        }
        response
    }
}

impl<S: Send + Sync> FromRequestParts<S> for MustBeCurrent {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        if let Some(freshness) = parts.extensions.get::<Freshness>() {
            freshness
                .require("what it has may lack a change that was made through another server")?;
        }
        Ok(Self)
    }
}
