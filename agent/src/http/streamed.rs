//! Keeps an attempt open while its response's body is still arriving.
//!
//! A streamed response keeps using the dependency after its headers have been returned, and it can
//! still fail. So the attempt keeps its bulkhead permit, and records its outcome only when the body
//! ends. The attempt also ends at its timeout even if nobody reads the body, so that an idle caller
//! cannot hold on to a permit or to a half-open breaker's probe.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use fusebox_engine::Outcome;
use http_body::{Frame, SizeHint};
use parking_lot::Mutex;
use tokio::{
    task::AbortHandle,
    time::{Sleep, sleep_until},
};
use tower::BoxError;

use super::{Body, stale_cache::Recorder};
use crate::{call::guard::AttemptGuard, scope::Deadline};

pub struct StreamingBody {
    body: Body,
    timer: Pin<Box<Sleep>>,
    /// This is `None` once the attempt has ended. An error response never has one, because its
    /// attempt has already failed.
    attempt: Option<OpenAttempt>,
    recorder: Option<Recorder>,
}

struct OpenAttempt {
    state: Arc<Mutex<AttemptState>>,
    /// The task that ends the attempt at its deadline.
    watchdog: AbortHandle,
}

struct AttemptState {
    guard: AttemptGuard<'static>,
    /// Whether the caller is waiting for more of the body. If it is not, then a timeout is the
    /// caller's fault, and does not count against the dependency.
    is_caller_waiting: bool,
}

impl OpenAttempt {
    fn new(guard: AttemptGuard<'static>, deadline: Deadline) -> Self {
        let state = Arc::new(Mutex::new(AttemptState {
            guard,
            is_caller_waiting: false,
        }));
        let watched = state.clone();
        let watchdog = tokio::spawn(async move {
            sleep_until(deadline.0).await;
            let mut state = watched.lock();
            let outcome = if state.is_caller_waiting {
                Outcome::Timeout
            } else {
                Outcome::Cancelled
            };
            state.guard.finish(outcome);
        });
        Self {
            state,
            watchdog: watchdog.abort_handle(),
        }
    }
}

impl StreamingBody {
    /// Returns a body that fails at `deadline`. When it ends, it finishes the attempt, and stores
    /// the recorded response if that is complete.
    pub fn wrap(
        body: Body,
        deadline: Deadline,
        guard: Option<AttemptGuard<'static>>,
        recorder: Option<Recorder>,
    ) -> Body {
        let attempt = guard.map(|guard| OpenAttempt::new(guard, deadline));
        Body::new(Self {
            body,
            timer: Box::pin(sleep_until(deadline.0)),
            attempt,
            recorder,
        })
    }

    fn finish(&mut self, outcome: Outcome) {
        if let Some(attempt) = self.attempt.take() {
            attempt.state.lock().guard.finish(outcome);
            attempt.watchdog.abort();
        }
        if let Some(recorder) = self.recorder.take()
            && outcome == Outcome::Success
        {
            recorder.store();
        }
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
        if let Some(attempt) = &self.attempt {
            attempt.state.lock().is_caller_waiting = polled.is_pending();
        }
        let Poll::Ready(frame) = polled else {
            ready!(self.timer.as_mut().poll(context));
            self.finish(Outcome::Timeout);
            let error = io::Error::new(io::ErrorKind::TimedOut, "the answer timed out");
            return Poll::Ready(Some(Err(error.into())));
        };
        match &frame {
            Some(Ok(frame)) => {
                if let Some(recorder) = &mut self.recorder
                    && let Some(data) = frame.data_ref()
                {
                    recorder.append(data);
                }
                if frame.is_trailers() || self.body.is_end_stream() {
                    self.finish(Outcome::Success);
                }
            }
            Some(Err(_)) => self.finish(Outcome::Transient),
            None => self.finish(Outcome::Success),
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// If the caller drops the body because it wanted only the status, the attempt has succeeded. If it
/// gave up while it was waiting for more, the attempt says nothing about the dependency.
impl Drop for StreamingBody {
    fn drop(&mut self) {
        // An incomplete response must not be stored.
        self.recorder = None;
        let gave_up = self
            .attempt
            .as_ref()
            .is_some_and(|attempt| attempt.state.lock().is_caller_waiting);
        self.finish(if gave_up {
            Outcome::Cancelled
        } else {
            Outcome::Success
        });
    }
}
