//! An answer's body that is still arriving, with the attempt that it belongs to.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use fusebox_shared::call::Outcome;
use http_body::{Frame, SizeHint};
use tokio::time::{Instant, Sleep, sleep_until};
use tower::BoxError;

use super::{Body, kept::Copy};
use crate::{Deadline, call::lease::Lease, lanes::Lane};

pub struct Streamed {
    body: Body,
    timer: Pin<Box<Sleep>>,
    lease: Option<Lease<Arc<Lane>>>,
    copy: Option<Copy>,
}

impl Streamed {
    pub fn wrap(body: Body, until: Deadline, lease: Option<Lease<Arc<Lane>>>, copy: Option<Copy>) -> Body {
        Body::new(Self { body, timer: Box::pin(sleep_until(until.0)), lease, copy })
    }

    fn end(&mut self, outcome: Outcome) {
        self.lease.iter_mut().for_each(|lease| lease.finish(outcome));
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
        let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) else {
            ready!(self.timer.as_mut().poll(context));
            self.end(Outcome::Timeout);
            return Poll::Ready(Some(Err(
                io::Error::new(io::ErrorKind::TimedOut, "the answer timed out").into()
            )));
        };
        match &frame {
            Some(Ok(frame)) => {
                self.copy.iter_mut().zip(frame.data_ref()).for_each(|(copy, data)| copy.extend(data));
                if self.body.is_end_stream() {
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

/// A caller that wanted only the status had a real answer. One that sat on the body past its time says nothing.
impl Drop for Streamed {
    fn drop(&mut self) {
        self.copy = None;
        self.end(if Instant::now() < self.timer.deadline() { Outcome::Success } else { Outcome::Cancelled });
    }
}
