//! An answer's body that is still arriving, with the attempt that it belongs to.
//!
//! The attempt ends on time even if nobody reads the body, so that an idle caller holds no permit and no probe.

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

use super::{Body, stale_cache::Copy};
use crate::{call::guard::AttemptGuard, scope::Deadline};

pub struct Streamed {
    body: Body,
    timer: Pin<Box<Sleep>>,
    attempt: Option<(Arc<Mutex<Held>>, AbortHandle)>,
    copy: Option<Copy>,
}

struct Held {
    guard: AttemptGuard<'static>,
    /// Whether the caller is waiting for the dependency, rather than the other way round.
    starved: bool,
}

impl Streamed {
    pub fn wrap(
        body: Body,
        until: Deadline,
        guard: Option<AttemptGuard<'static>>,
        copy: Option<Copy>,
    ) -> Body {
        let attempt = guard.map(|guard| {
            let held = Arc::new(Mutex::new(Held { guard, starved: false }));
            let watched = held.clone();
            let watch = tokio::spawn(async move {
                sleep_until(until.0).await;
                let Held { guard, starved } = &mut *watched.lock();
                guard.finish(if *starved { Outcome::Timeout } else { Outcome::Cancelled });
            });
            (held, watch.abort_handle())
        });
        Body::new(Self { body, timer: Box::pin(sleep_until(until.0)), attempt, copy })
    }

    fn end(&mut self, outcome: Outcome) {
        if let Some((held, watch)) = self.attempt.take() {
            held.lock().guard.finish(outcome);
            watch.abort();
        }
        self.copy.take().filter(|_| outcome == Outcome::Success).into_iter().for_each(Copy::keep);
    }
}

impl http_body::Body for Streamed {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let polled = Pin::new(&mut self.body).poll_frame(context);
        self.attempt.iter().for_each(|(held, _)| held.lock().starved = polled.is_pending());
        let Poll::Ready(frame) = polled else {
            ready!(self.timer.as_mut().poll(context));
            self.end(Outcome::Timeout);
            return Poll::Ready(Some(Err(
                io::Error::new(io::ErrorKind::TimedOut, "the answer timed out").into()
            )));
        };
        match &frame {
            Some(Ok(frame)) => {
                self.copy.iter_mut().zip(frame.data_ref()).for_each(|(copy, data)| copy.extend(data));
                if frame.is_trailers() || self.body.is_end_stream() {
                    self.end(Outcome::Success);
                }
            }
            Some(Err(_)) => self.end(Outcome::Transient),
            None => self.end(Outcome::Success),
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

/// A caller that wanted only the status had a real answer. One that gave up waiting for more says nothing.
impl Drop for Streamed {
    fn drop(&mut self) {
        self.copy = None;
        let gave_up = self.attempt.as_ref().is_some_and(|(held, _)| held.lock().starved);
        self.end(if gave_up { Outcome::Cancelled } else { Outcome::Success });
    }
}
