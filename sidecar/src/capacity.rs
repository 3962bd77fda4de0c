//! Shares the process's open files among the listeners.
//!
//! Each connection uses a file, and a process that has run out of files cannot even answer a switch
//! check. So each listener gets its own share. Half of that share is for callers' connections, and
//! half is for the upstream connections that their requests are forwarded on.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use axum::{
    body::{Body, Bytes, HttpBody},
    http::{HeaderValue, StatusCode, header},
    response::Response,
};
use hyper::body::{Frame, SizeHint};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tower::BoxError;

use crate::problem::rejection;

/// These files are kept for the agent's own connections and its disk copy, and for
/// [`MAX_CLOSING_CONNECTIONS`] on each of the two listeners.
const RESERVED_FILES: u64 = 64;
/// How many idle connections that are closing a listener may have beyond its share.
pub const MAX_CLOSING_CONNECTIONS: usize = 16;
/// The limit that is assumed if the system does not report one.
const DEFAULT_FILE_LIMIT: u64 = 1024;
/// This bounds the memory that one listener's connections use, however many files there are.
const MAX_CONNECTIONS: u64 = 16_384;

/// Raises the limit on open files as far as the system allows. Returns how many connections each
/// listener may accept, which is also how many requests it may forward at once.
pub fn connections_per_listener(listeners: u64) -> usize {
    let files = rlimit::increase_nofile_limit(1 << 20).unwrap_or(DEFAULT_FILE_LIMIT);
    let share = files.saturating_sub(RESERVED_FILES) / listeners;
    (share / 2).clamp(1, MAX_CONNECTIONS) as usize
}

/// Limits how many requests one listener forwards at once.
///
/// An HTTP/1 connection carries one request at a time, so HTTP/1 callers alone never reach this
/// limit. An HTTP/2 connection carries many, and each of them needs its own upstream connection.
pub struct ForwardLimit(Arc<Semaphore>);

/// Permission to forward one request.
pub struct ForwardPermit {
    _permit: OwnedSemaphorePermit,
}

impl ForwardLimit {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Semaphore::new(limit)))
    }

    pub fn try_acquire(&self) -> Option<ForwardPermit> {
        let permit = self.0.clone().try_acquire_owned().ok()?;
        Some(ForwardPermit { _permit: permit })
    }
}

/// Returns the response to a request that got no permit.
pub fn overloaded() -> Response {
    let detail = "The sidecar is already forwarding as many requests as it has connections for.";
    let mut response = rejection(StatusCode::SERVICE_UNAVAILABLE, "overload", detail.into());
    response
        .headers_mut()
        .insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
    response
}

impl ForwardPermit {
    /// Holds the permit until the body of the upstream's response is dropped, because the upstream
    /// connection is in use until then.
    pub fn hold_during<B>(self, body: B) -> Body
    where
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Unpin + Send + 'static,
    {
        Body::new(PermittedBody {
            body,
            _permit: self,
        })
    }
}

struct PermittedBody<B> {
    body: B,
    _permit: ForwardPermit,
}

impl<B: HttpBody + Unpin> HttpBody for PermittedBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
