//! Passes a request's body from the caller to each attempt.
//!
//! A body has to be in memory to be sent twice. But a caller can be slow to supply it. So reading
//! the body must not take unlimited memory or time, and that time must not count against the
//! dependency.

use std::{
    error::Error,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

use bytes::Bytes;
use fusebox_shared::limits::MIB;
use futures_util::{
    FutureExt, TryStreamExt,
    future::{BoxFuture, Shared},
    stream,
};
use http::{HeaderMap, header, request::Parts};
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::StreamBody;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tower::BoxError;

use super::{Body, HttpLayer, HttpState};
use crate::call::driver::CallDriver;

/// A body up to this size is buffered, so that it can be sent again.
const MAX_BUFFERED_BYTES: usize = MIB;
/// A body up to this size is read without waiting for a permit.
const MAX_SMALL_BYTES: usize = 64 * 1024;
/// How many larger bodies one dependency's callers may be uploading at once.
const MAX_LARGE_BUFFERS: usize = 64;

/// The caller's own request body failed, which is not the dependency's fault.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the request's body broke")]
pub struct RequestBodyError(#[source] Arc<dyn Error + Send + Sync>);

impl RequestBodyError {
    fn new(error: BoxError) -> Self {
        Self(Arc::from(error))
    }
}

/// Limits the memory that one dependency's unfinished uploads use, even if it has no bulkhead.
pub struct Buffers(Semaphore);

impl Default for Buffers {
    fn default() -> Self {
        Self(Semaphore::new(MAX_LARGE_BUFFERS))
    }
}

impl Buffers {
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
    /// The request has `Expect: 100-continue`, so the body is read into memory only when an attempt
    /// first asks for it.
    Deferred {
        read: Shared<BoxFuture<'static, Result<Bytes, RequestBodyError>>>,
        waits_for_caller: Arc<AtomicBool>,
    },
    /// The body is sent as it arrives, so it can be sent only once.
    Streamed {
        body: Mutex<Body>,
        waits_for_caller: Arc<AtomicBool>,
    },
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
            if body.as_buffered().is_none() {
                let read = layer.state.uploads.read(&mut body);
                driver.read_body(read).await?;
            }
        }
        if body.as_buffered().is_some() {
            declare_trailers(&mut head.headers, &body);
            return Ok(Self::Buffered(body));
        }

        let waits_for_caller = Arc::new(AtomicBool::new(false));
        driver.waits_for_caller = Some(waits_for_caller.clone());
        if waits_to_continue && !is_too_large && size.exact().is_some() {
            let read = read_whole(layer.state.clone(), body).boxed().shared();
            return Ok(Self::Deferred {
                read,
                waits_for_caller,
            });
        }
        driver.options.replayable = false;
        Ok(Self::Streamed {
            body: Mutex::new(body),
            waits_for_caller,
        })
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Buffered(body) if body.is_end_stream())
    }

    /// Returns the body for one attempt.
    pub fn body(&self) -> Body {
        let (body, waits_for_caller) = match self {
            Self::Buffered(body) => return body.clone_buffered(),
            Self::Deferred {
                read,
                waits_for_caller,
            } => {
                let frames = stream::once(read.clone()).map_ok(Frame::data);
                (Body::new(StreamBody::new(frames)), waits_for_caller)
            }
            Self::Streamed {
                body,
                waits_for_caller,
            } => (std::mem::take(&mut *body.lock()), waits_for_caller),
        };
        Body::new(ArrivingBody {
            body,
            waits_for_caller: waits_for_caller.clone(),
        })
    }
}

/// Reads a body whose declared length is small enough to buffer.
async fn read_whole(state: Arc<HttpState>, mut body: Body) -> Result<Bytes, RequestBodyError> {
    state.uploads.read(&mut body).await?;
    body.as_buffered()
        .cloned()
        .ok_or_else(|| RequestBodyError::new("it is longer than it declared".into()))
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

/// A body that the caller is still supplying. It records when the attempt is waiting for the
/// caller, so that a timeout is then not blamed on the dependency.
struct ArrivingBody {
    body: Body,
    waits_for_caller: Arc<AtomicBool>,
}

impl http_body::Body for ArrivingBody {
    type Data = Bytes;
    type Error = RequestBodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, RequestBodyError>>> {
        let polled = Pin::new(&mut self.body).poll_frame(context);
        self.waits_for_caller.store(polled.is_pending(), Relaxed);
        polled.map_err(RequestBodyError::new)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
