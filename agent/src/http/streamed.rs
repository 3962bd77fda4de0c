//! Keeps an attempt open while its response's body is still arriving.
//!
//! A streamed response keeps using the dependency after its headers have been returned, and it can
//! still fail. So the attempt keeps its bulkhead permit, and records its outcome only when the body
//! ends. The attempt also ends at its time limit even if nobody reads the body, so that an idle
//! caller cannot hold on to a permit or to a half-open breaker's probe.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use bytes::Bytes;
use fusebox_engine::Outcome;
use http::{HeaderMap, HeaderValue, header};
use http_body::{Frame, SizeHint};
use parking_lot::Mutex;
use tokio::{
    task::AbortHandle,
    time::{Instant, sleep_until},
};
use tower::BoxError;

use super::{Body, REJECTED, stale_cache::Recorder};
use crate::{
    call::{driver::UploadProgress, guard::AttemptGuard},
    grpc::{self, Code},
    scope::Deadline,
};

/// A caller starts its own timer before its request arrives, so it gives up a little early.
const DEADLINE_SKEW: Duration = Duration::from_millis(100);

/// Whether a response is a stream of server-sent events.
pub fn is_event_stream(headers: &HeaderMap) -> bool {
    let media_type = headers
        .get(header::CONTENT_TYPE)
        .and_then(|value| value.as_bytes().split(|byte| *byte == b';').next());
    media_type.is_some_and(|name| name.trim_ascii().eq_ignore_ascii_case(b"text/event-stream"))
}

/// Says in a stream's trailers that Fusebox ended it for being idle, which is not a failure.
fn mark_idle(trailers: &mut HeaderMap) {
    trailers.insert(REJECTED, HeaderValue::from_static("idle"));
}

/// Whether a stream was ended for being idle.
pub fn was_idle(trailers: &HeaderMap) -> bool {
    trailers.get(REJECTED).is_some_and(|cause| cause == "idle")
}

/// When a response's body is cut off.
pub enum TimeLimit {
    Deadline(Deadline),
    /// A stream may go on for as long as data passes in either direction.
    Idle(Duration),
}

/// What goes with a body that is still arriving.
#[derive(Default)]
pub struct Exchange {
    /// An error response has none, because its attempt has already failed.
    pub guard: Option<AttemptGuard<'static>>,
    pub recorder: Option<Recorder>,
    /// This is set if the request's body is sent as it arrives.
    pub upload: Option<Arc<Mutex<UploadProgress>>>,
    pub is_grpc: bool,
    pub caller_deadline: Option<Deadline>,
}

pub struct StreamingBody {
    body: Body,
    state: Arc<Mutex<State>>,
    /// The task that ends the attempt at its time limit.
    watchdog: AbortHandle,
    recorder: Option<Recorder>,
    is_grpc: bool,
    caller_deadline: Option<Deadline>,
}

struct State {
    guard: Option<AttemptGuard<'static>>,
    upload: Option<Arc<Mutex<UploadProgress>>>,
    limit: TimeLimit,
    last_frame_at: Instant,
    /// This is set while the caller is waiting for more of the body. If it is not, then a timeout is
    /// the caller's fault, and does not count against the dependency.
    waiting_caller: Option<Waker>,
    has_expired: bool,
}

impl State {
    fn is_stream(&self) -> bool {
        matches!(self.limit, TimeLimit::Idle(_))
    }

    fn expires_at(&self) -> Instant {
        match &self.limit {
            TimeLimit::Deadline(deadline) => deadline.0,
            TimeLimit::Idle(timeout) => {
                let last_upload_at = self
                    .upload
                    .as_ref()
                    .map(|upload| upload.lock().last_supplied_at);
                self.last_frame_at
                    .max(last_upload_at.unwrap_or(self.last_frame_at))
                    + *timeout
            }
        }
    }

    fn finish(&mut self, outcome: Outcome) {
        if let Some(mut guard) = self.guard.take() {
            guard.finish(outcome);
        }
    }

    /// A stream that has nothing to say has not failed.
    fn expire(&mut self, is_caller_waiting: bool) {
        self.has_expired = true;
        if is_caller_waiting && !self.is_stream() {
            self.finish(Outcome::Timeout);
        } else {
            self.finish(Outcome::Cancelled);
        }
    }
}

async fn watch(state: Arc<Mutex<State>>) {
    loop {
        let expires_at = {
            let mut state = state.lock();
            let expires_at = state.expires_at();
            if expires_at <= Instant::now() {
                let caller = state.waiting_caller.take();
                state.expire(caller.is_some());
                return caller.map_or((), Waker::wake);
            }
            expires_at
        };
        sleep_until(expires_at).await;
    }
}

impl StreamingBody {
    /// Returns a body that fails at its `limit`. When it ends, it finishes the attempt, and stores
    /// the recorded response if that is complete.
    pub fn wrap(body: Body, limit: TimeLimit, exchange: Exchange) -> Body {
        let Exchange {
            guard,
            recorder,
            upload,
            is_grpc,
            caller_deadline,
        } = exchange;
        let state = Arc::new(Mutex::new(State {
            guard,
            upload,
            limit,
            last_frame_at: Instant::now(),
            waiting_caller: None,
            has_expired: false,
        }));
        Body::new(Self {
            body,
            watchdog: tokio::spawn(watch(state.clone())).abort_handle(),
            state,
            recorder,
            is_grpc,
            caller_deadline,
        })
    }

    fn finish(&mut self, outcome: Outcome) {
        self.state.lock().finish(outcome);
        self.watchdog.abort();
        if let Some(recorder) = self.recorder.take()
            && outcome == Outcome::Success
        {
            recorder.store();
        }
    }

    fn end(&mut self, trailers: Option<&HeaderMap>) {
        if trailers.is_some_and(was_idle) {
            return self.finish(Outcome::Cancelled);
        }
        let status = self.is_grpc.then(|| grpc::final_status(trailers));
        self.finish(
            status
                .filter(|status| *status >= 400)
                .map_or(Outcome::Success, Outcome::Status),
        );
    }

    /// Breaks the body off. A gRPC caller gets a status that says why.
    fn fail(&mut self, code: Code, error: BoxError) -> Result<Frame<Bytes>, BoxError> {
        self.recorder = None;
        self.body = Body::default();
        if !self.is_grpc {
            return Err(error);
        }
        let message = fusebox_shared::text::root_cause(&*error);
        Ok(Frame::trailers(grpc::error_fields(code, &message)))
    }

    fn time_out(&mut self) -> Result<Frame<Bytes>, BoxError> {
        let mut state = self.state.lock();
        state.expire(true);
        let is_stream = state.is_stream();
        drop(state);
        let message = if is_stream {
            "the stream was idle for too long"
        } else {
            "the answer timed out"
        };
        let error = io::Error::new(io::ErrorKind::TimedOut, message);
        let mut frame = self.fail(Code::DeadlineExceeded, error.into())?;
        if is_stream && let Some(trailers) = frame.trailers_mut() {
            mark_idle(trailers);
        }
        Ok(frame)
    }
}

impl http_body::Body for StreamingBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let polled = Pin::new(&mut self.body).poll_frame(context);
        let mut state = self.state.lock();
        let now = Instant::now();
        // A dependency that was told the deadline may break off just as it passes.
        let is_late = state.has_expired || state.expires_at() <= now;
        state.waiting_caller = polled.is_pending().then(|| context.waker().clone());
        if polled.is_ready() {
            state.last_frame_at = now;
        }
        drop(state);
        Poll::Ready(match polled {
            Poll::Pending | Poll::Ready(Some(Err(_))) if is_late => Some(self.time_out()),
            Poll::Pending => return Poll::Pending,
            Poll::Ready(Some(Err(error))) => {
                let upload = self.state.lock().upload.clone();
                let has_caller_left = upload.is_some_and(|upload| upload.lock().is_broken);
                self.finish(if has_caller_left {
                    Outcome::Cancelled
                } else {
                    Outcome::Transient
                });
                Some(self.fail(Code::Unavailable, error))
            }
            Poll::Ready(Some(Ok(frame))) => {
                if let Some(recorder) = &mut self.recorder
                    && let Some(data) = frame.data_ref()
                {
                    recorder.append(data);
                }
                if frame.is_trailers() || (!self.is_grpc && self.body.is_end_stream()) {
                    self.end(frame.trailers_ref());
                }
                Some(Ok(frame))
            }
            Poll::Ready(None) => {
                self.end(None);
                None
            }
        })
    }

    fn is_end_stream(&self) -> bool {
        !self.is_grpc && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// If the caller drops the body because it wanted only the status, or has had enough of a stream,
/// the attempt has succeeded. If it gave up while it was waiting for more of another response, or
/// because its deadline came, the attempt says nothing about the dependency.
impl Drop for StreamingBody {
    fn drop(&mut self) {
        // An incomplete response must not be stored.
        self.recorder = None;
        let state = self.state.lock();
        let is_out_of_time = self
            .caller_deadline
            .is_some_and(|deadline| deadline.time_left() < DEADLINE_SKEW);
        let gave_up = state.waiting_caller.is_some() && (!state.is_stream() || is_out_of_time);
        drop(state);
        self.finish(if gave_up {
            Outcome::Cancelled
        } else {
            Outcome::Success
        });
    }
}

/// The attempt of a request whose connection has been upgraded to a WebSocket. It is in the
/// response's extensions, and it holds its bulkhead permit until it is dropped.
#[derive(Clone)]
pub struct UpgradedAttempt {
    guard: Arc<Mutex<AttemptGuard<'static>>>,
    /// How long the connection may be silent.
    pub idle_timeout: Duration,
}

impl UpgradedAttempt {
    pub(super) fn new(guard: AttemptGuard<'static>, idle_timeout: Duration) -> Self {
        let guard = Arc::new(Mutex::new(guard));
        Self {
            guard,
            idle_timeout,
        }
    }

    /// Records how the connection ended. Without this, it counts as a success.
    pub fn finish(&self, outcome: Outcome) {
        self.guard.lock().finish(outcome);
    }
}

impl Drop for UpgradedAttempt {
    fn drop(&mut self) {
        if Arc::strong_count(&self.guard) == 1 {
            self.finish(Outcome::Success);
        }
    }
}
