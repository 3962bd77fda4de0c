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
    http::{HeaderValue, StatusCode, Version, header},
    response::Response,
};
use hyper::body::{Frame, SizeHint};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tower::BoxError;

use crate::problem::rejection;

/// These files are kept for the agent's own connections and its disk copy.
const RESERVED_FILES: u64 = 32;
/// How many idle connections that are closing a listener may have beyond its share.
pub const MAX_CLOSING_CONNECTIONS: usize = 16;
/// The limit that is assumed if the system does not report one.
const DEFAULT_FILE_LIMIT: u64 = 1024;
/// This bounds the memory that one listener's connections use, however many files there are.
const MAX_CONNECTIONS: u64 = 16_384;

/// Raises the limit on open files as far as the system allows. Returns how many connections each
/// listener may accept, which is also how many requests it may forward at once.
pub fn connections_per_listener(listeners: usize) -> usize {
    let reserved = RESERVED_FILES + (MAX_CLOSING_CONNECTIONS * listeners.max(2)) as u64;
    let files = rlimit::increase_nofile_limit(1 << 20).unwrap_or(DEFAULT_FILE_LIMIT);
    let share = files.saturating_sub(reserved) / listeners as u64;
    (share / 2).clamp(1, MAX_CONNECTIONS) as usize
}

/// Limits how many requests one listener forwards at once.
///
/// An HTTP/1 connection carries one request at a time, so HTTP/1 callers alone never reach this
/// limit. An HTTP/2 connection carries many, and each of them may need its own upstream
/// connection.
pub struct ForwardLimit {
    http1: Arc<Semaphore>,
    /// Requests to an HTTP/2 upstream share connections, so only memory limits them.
    http2: Arc<Semaphore>,
}

/// Permission to forward one request.
pub struct ForwardPermit {
    _permit: OwnedSemaphorePermit,
}

impl ForwardLimit {
    pub fn new(limit: usize) -> Self {
        Self {
            http1: Arc::new(Semaphore::new(limit)),
            http2: Arc::new(Semaphore::new(MAX_CONNECTIONS as usize)),
        }
    }

    /// `version` is the one in which the request goes to its upstream.
    pub fn try_acquire(&self, version: Version) -> Option<ForwardPermit> {
        let permits = if version == Version::HTTP_2 {
            &self.http2
        } else {
            &self.http1
        };
        let permit = permits.clone().try_acquire_owned().ok()?;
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
        Body::new(Holding::new(body, self))
    }
}

/// A body that holds on to something until it is dropped.
pub struct Holding<B, T> {
    body: B,
    _held: T,
}

impl<B, T> Holding<B, T> {
    pub fn new(body: B, held: T) -> Self {
        Self { body, _held: held }
    }
}

impl<B: HttpBody + Unpin, T: Unpin> HttpBody for Holding<B, T> {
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
