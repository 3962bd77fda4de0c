//! Passes a request's body from the caller to each attempt.
//!
//! A body has to be in memory to be sent twice. But a caller can be slow to supply it. So reading
//! the body must not take unlimited memory or time, and that time must not count against the
//! dependency.
//!
//! A small body of a declared length is read before the first attempt, so that a slow caller does
//! not use up that attempt's time. Any other body is sent as it arrives, through a `recording`.

use std::{error::Error, sync::Arc};

use fusebox_shared::limits::MIB;
use futures_util::FutureExt;
use http::{HeaderMap, header, request::Parts};
use http_body::Body as _;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tower::BoxError;

use super::{
    Body, HttpLayer,
    recording::{Lease, Recording},
    routing::RoutedCall,
};
use crate::call::driver::{CallDriver, UploadProgress};

/// A body up to this size is kept, so that it can be sent again.
pub const MAX_BUFFERED_BYTES: usize = MIB;
/// A body up to this size is kept without a permit.
pub const MAX_SMALL_BYTES: usize = 64 * 1024;
/// How many larger bodies one dependency's callers may be uploading at once.
const MAX_LARGE_BUFFERS: usize = 64;

/// The caller's own request body failed, which is not the dependency's fault.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the request's body broke")]
pub struct RequestBodyError(#[source] Arc<dyn Error + Send + Sync>);

impl RequestBodyError {
    pub fn new(error: BoxError) -> Self {
        Self(Arc::from(error))
    }
}

/// Limits the memory that one dependency's unfinished uploads use, even if it has no bulkhead.
#[derive(Clone)]
pub struct Buffers(Arc<Semaphore>);

impl Default for Buffers {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MAX_LARGE_BUFFERS)))
    }
}

impl Buffers {
    pub fn try_reserve(&self) -> Option<OwnedSemaphorePermit> {
        self.0.clone().try_acquire_owned().ok()
    }

    /// Buffers as much of the body as may be kept for retries. Returns true if that was all of it.
    async fn read(&self, body: &mut Body) -> Result<bool, RequestBodyError> {
        body.buffer_up_to(MAX_SMALL_BYTES)
            .await
            .map_err(RequestBodyError::new)?;
        if body.as_buffered().is_none() {
            let _permit = self.0.acquire().await;
            body.buffer_up_to(MAX_BUFFERED_BYTES)
                .await
                .map_err(RequestBodyError::new)?;
        }
        Ok(body.as_buffered().is_some())
    }
}

/// How a request's body is supplied to its attempts.
pub enum Upload {
    /// The whole body is in memory.
    Buffered(Body),
    /// The body is sent as it arrives.
    Recorded(Recording),
}

/// Returns true if a request has `Expect: 100-continue`.
pub fn expects_continue(headers: &HeaderMap) -> bool {
    headers
        .get(header::EXPECT)
        .is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"100-continue"))
}

impl Upload {
    /// Decides how the body will be sent, and records that in `driver`. If the body has to be
    /// waited for, the call is admitted first, so that the bulkhead also limits slow uploads.
    pub async fn prepare(
        layer: &HttpLayer,
        call: &RoutedCall,
        driver: &mut CallDriver<'_>,
        head: &mut Parts,
        mut body: Body,
    ) -> Result<Self, RequestBodyError> {
        let size = body.size_hint();
        let is_too_large = size.lower() > MAX_BUFFERED_BYTES as u64;
        // Reading such a body would tell the caller to continue, before the dependency has agreed
        // to accept it.
        let waits_to_continue = body.as_buffered().is_none()
            && expects_continue(&head.headers)
            && (size.exact().is_none() || head.headers.contains_key(header::CONTENT_LENGTH));

        if !waits_to_continue && !is_too_large {
            // Most bodies have already arrived, and can be buffered without waiting.
            body.buffer_up_to(MAX_BUFFERED_BYTES)
                .now_or_never()
                .transpose()
                .map_err(RequestBodyError::new)?;
            let may_wait = size.exact().is_some() && !call.is_grpc && !call.settings.stream;
            if may_wait && body.as_buffered().is_none() {
                let read = layer.state.uploads.read(&mut body);
                driver.read_body(read).await?;
            }
        }
        if body.as_buffered().is_some() {
            declare_trailers(&mut head.headers, &body);
            return Ok(Self::Buffered(body));
        }
        let recording = Recording::new(body, Some(layer.state.uploads.clone()));
        driver.upload = Some(recording.progress.clone());
        Ok(Self::Recorded(recording))
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Buffered(body) if body.is_end_stream())
    }

    pub fn progress(&self) -> Option<Arc<Mutex<UploadProgress>>> {
        match self {
            Self::Buffered(_) => None,
            Self::Recorded(recording) => Some(recording.progress.clone()),
        }
    }

    pub fn is_replayable(&self) -> bool {
        self.progress()
            .is_none_or(|progress| progress.lock().is_replayable)
    }

    /// Returns the body for one request of an attempt.
    pub fn body(&self, attempt: u32) -> (Body, Option<Lease>) {
        match self {
            Self::Buffered(body) => (body.clone_buffered(), None),
            Self::Recorded(recording) => {
                let (body, lease) = recording.read(attempt);
                (body, Some(lease))
            }
        }
    }
}

/// Lists the body's trailers in the `Trailer` header, because hyper sends only those that it names.
fn declare_trailers(headers: &mut HeaderMap, body: &Body) {
    let Some(trailers) = body.trailers() else {
        return;
    };
    headers.remove(header::TRAILER);
    for name in trailers.keys() {
        headers.append(header::TRAILER, name.clone().into());
    }
}
