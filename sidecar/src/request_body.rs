//! Wraps the body of a caller's request.
//!
//! The body fails if the caller stops sending, so that a stalled upload cannot hold its permits for
//! ever. It also tells its connection whether it was read to the end, because an HTTP/1 connection
//! can carry another request only if it was.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker, ready},
    time::Duration,
};

use axum::body::{Bytes, HttpBody};
use hyper::body::{Frame, Incoming, SizeHint};
use tokio::time::{Instant, Sleep, sleep};

use crate::activity::Activity;

/// The longest pause that a caller may make in the middle of a body.
const READ_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("No more of the request's body arrived for {} s.", READ_TIMEOUT.as_secs())]
    Stalled,
    #[error(transparent)]
    Broken(hyper::Error),
}

pub struct RequestBody {
    incoming: Incoming,
    /// This is `None` once the body has ended or failed.
    activity: Option<Arc<Activity>>,
    /// The timer is created only if the body ever has to be waited for.
    timer: Option<Pin<Box<Sleep>>>,
    is_waiting: bool,
    may_pause: bool,
}

impl RequestBody {
    pub fn new(incoming: Incoming, activity: &Arc<Activity>) -> Self {
        let activity = (!incoming.is_end_stream()).then(|| activity.clone());
        Self {
            incoming,
            activity,
            timer: None,
            is_waiting: false,
            may_pause: false,
        }
    }

    /// Lets the caller of a stream pause. Something else must then limit how long it is idle.
    pub fn allow_pauses(&mut self) {
        self.may_pause = true;
    }

    fn poll_incoming(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let frame = ready!(Pin::new(&mut self.incoming).poll_frame(context));
        self.is_waiting = false;
        let has_ended = match &frame {
            Some(Ok(frame)) => frame.is_trailers() || self.incoming.is_end_stream(),
            Some(Err(_)) => {
                // hyper returns `None` after an error, which must not count as the body's end.
                self.activity = None;
                false
            }
            None => true,
        };
        if has_ended && let Some(activity) = self.activity.take() {
            activity.record_end_of_body();
        }
        Poll::Ready(frame).map_err(BodyError::Broken)
    }
}

impl HttpBody for RequestBody {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let body = self.get_mut();
        let polled = body.poll_incoming(context);
        if polled.is_ready() || body.may_pause {
            return polled;
        }
        let timer = body
            .timer
            .get_or_insert_with(|| Box::pin(sleep(READ_TIMEOUT)));
        if !body.is_waiting {
            body.is_waiting = true;
            timer.as_mut().reset(Instant::now() + READ_TIMEOUT);
        }
        ready!(timer.as_mut().poll(context));
        Poll::Ready(Some(Err(BodyError::Stalled)))
    }

    fn is_end_stream(&self) -> bool {
        self.incoming.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming.size_hint()
    }
}

/// If a refused request has a small body that has already arrived, reading it lets the caller keep
/// its connection.
impl Drop for RequestBody {
    fn drop(&mut self) {
        if self.activity.is_some() {
            let _ = self.poll_incoming(&mut Context::from_waker(Waker::noop()));
        }
    }
}
