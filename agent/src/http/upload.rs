//! A request's body, on its way from the caller to each attempt.
//!
//! A body must be in memory to be sent twice. But a caller can be slow, so reading it must neither take unbounded
//! memory or time, nor count against the dependency.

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

const KEPT_FOR_RETRY: usize = MIB;
/// A body up to this size is read without waiting for one of the large buffers.
const SMALL_BODY: usize = 64 * 1024;
const LARGE_BUFFERS: usize = 64;

/// The request's own body broke.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the request's body broke")]
pub struct Unsent(#[source] Arc<dyn Error + Send + Sync>);

impl Unsent {
    fn new(error: BoxError) -> Self {
        Self(Arc::from(error))
    }
}

/// Bounds the memory that one dependency's unfinished uploads take, even if it has no bulkhead.
pub struct Buffers(Semaphore);

impl Default for Buffers {
    fn default() -> Self {
        Self(Semaphore::new(LARGE_BUFFERS))
    }
}

impl Buffers {
    /// Reads as much as may be kept for retries, and says whether that was all.
    async fn read(&self, body: &mut Body) -> Result<bool, Unsent> {
        body.read_up_to(SMALL_BODY).await.map_err(Unsent::new)?;
        if body.whole().is_none() {
            let _buffer = self.0.acquire().await;
            body.read_up_to(KEPT_FOR_RETRY).await.map_err(Unsent::new)?;
        }
        Ok(body.whole().is_some())
    }
}

pub enum Upload {
    /// It is all in memory.
    Held(Body),
    /// It is read into memory when an attempt first asks for it.
    Deferred { read: Shared<BoxFuture<'static, Result<Bytes, Unsent>>>, waits_for_caller: Arc<AtomicBool> },
    /// It is sent as it arrives, and so only once.
    Streamed { body: Mutex<Body>, waits_for_caller: Arc<AtomicBool> },
}

/// Whether a request has `Expect: 100-continue`.
pub fn expects_continue(headers: &HeaderMap) -> bool {
    headers.get(header::EXPECT).is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"100-continue"))
}

impl Upload {
    /// Decides how the body is sent, and notes that in `driver`. If the body has to be waited for, the call goes
    /// through admission first.
    pub async fn prepare(
        layer: &HttpLayer,
        driver: &mut CallDriver<'_>,
        head: &mut Parts,
        mut body: Body,
    ) -> Result<Self, Unsent> {
        let size = body.size_hint();
        let is_too_large = size.lower() > KEPT_FOR_RETRY as u64;
        // Reading such a body would tell the caller to continue before the dependency has agreed to take it.
        let waits_to_continue = body.whole().is_none()
            && expects_continue(&head.headers)
            && (size.exact().is_none() || head.headers.contains_key(header::CONTENT_LENGTH));

        if !waits_to_continue && !is_too_large {
            // Most bodies have arrived already.
            body.read_up_to(KEPT_FOR_RETRY).now_or_never().transpose().map_err(Unsent::new)?;
            if body.whole().is_none() {
                let read = layer.state.uploads.read(&mut body);
                driver.read_body(read).await?;
            }
        }
        if body.whole().is_some() {
            declare_trailers(&mut head.headers, &body);
            return Ok(Self::Held(body));
        }

        let waits_for_caller = Arc::new(AtomicBool::new(false));
        driver.waits_for_caller = Some(waits_for_caller.clone());
        if waits_to_continue && !is_too_large && size.exact().is_some() {
            let read = read_whole(layer.state.clone(), body).boxed().shared();
            return Ok(Self::Deferred { read, waits_for_caller });
        }
        driver.options.replayable = false;
        Ok(Self::Streamed { body: Mutex::new(body), waits_for_caller })
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Held(body) if body.is_end_stream())
    }

    /// The body for one attempt.
    pub fn body(&self) -> Body {
        let (body, waits_for_caller) = match self {
            Self::Held(body) => return body.copy_read(),
            Self::Deferred { read, waits_for_caller } => {
                let frames = stream::once(read.clone()).map_ok(Frame::data);
                (Body::new(StreamBody::new(frames)), waits_for_caller)
            }
            Self::Streamed { body, waits_for_caller } => {
                (std::mem::take(&mut *body.lock()), waits_for_caller)
            }
        };
        Body::new(Watched { body, waits_for_caller: waits_for_caller.clone() })
    }
}

/// For a body whose declared length is small enough to keep.
async fn read_whole(state: Arc<HttpState>, mut body: Body) -> Result<Bytes, Unsent> {
    state.uploads.read(&mut body).await?;
    body.whole().cloned().ok_or_else(|| Unsent::new("it is longer than it declared".into()))
}

/// hyper sends only the trailers that the `Trailer` header names.
fn declare_trailers(headers: &mut HeaderMap, body: &Body) {
    let Some(trailers) = body.trailers() else { return };
    headers.remove(header::TRAILER);
    for name in trailers.keys() {
        headers.append(header::TRAILER, name.clone().into());
    }
}

/// A body that is still arriving. It notes when the caller is the one who is slow.
struct Watched {
    body: Body,
    waits_for_caller: Arc<AtomicBool>,
}

impl http_body::Body for Watched {
    type Data = Bytes;
    type Error = Unsent;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Unsent>>> {
        let polled = Pin::new(&mut self.body).poll_frame(context);
        self.waits_for_caller.store(polled.is_pending(), Relaxed);
        polled.map_err(Unsent::new)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
