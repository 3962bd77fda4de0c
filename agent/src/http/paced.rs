//! Gives reqwest time to notice that a large upload has been refused.
//!
//! A server that refuses an upload sends its response, and closes without reading the rest. If
//! reqwest then writes before it reads, it reports a broken connection and the response is lost.
//! The sidecar avoids that by wrapping its sockets, but reqwest's sockets cannot be wrapped. So the
//! start of a large body is handed over in chunks, with a pause before each in which reqwest can
//! read. The operating system goes on sending the previous chunk during the pause.
//!
//! A body that is buffered for retries is not paced, because reqwest follows a 307 or a 308 only if
//! it was given the whole body at once.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use fusebox_shared::limits::MIB;
use http_body::{Frame, SizeHint};
use tokio::time::{Sleep, sleep};
use tower::BoxError;

use super::{Body, body::size_after, redirect::DeliveryTracker};

const CHUNK_BYTES: usize = MIB;
/// A server usually refuses a request on its headers alone, so the pause after them is the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const PAUSE: Duration = Duration::from_millis(1);
/// This is more than a connection's buffers hold. A server that has taken this much is really
/// reading the body, so the rest is not paced.
const PACED_BYTES: usize = 16 * MIB;

pub struct PacedBody {
    body: Body,
    /// The part of the body's latest frame that has not been handed over yet.
    unsent: Bytes,
    sent: usize,
    pause: Option<Pin<Box<Sleep>>>,
    _tracker: DeliveryTracker,
}

impl PacedBody {
    pub fn new(body: Body, tracker: DeliveryTracker) -> Self {
        Self {
            body,
            unsent: Bytes::new(),
            sent: 0,
            pause: None,
            _tracker: tracker,
        }
    }
}

impl http_body::Body for PacedBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        while self.unsent.is_empty() {
            let Some(frame) = ready!(Pin::new(&mut self.body).poll_frame(context)) else {
                return Poll::Ready(None);
            };
            match frame?.into_data() {
                Ok(data) => self.unsent = data,
                Err(trailers) => return Poll::Ready(Some(Ok(trailers))),
            }
        }
        let mut length = self.unsent.len();
        if self.sent < PACED_BYTES {
            if self.sent.is_multiple_of(CHUNK_BYTES) {
                let wait = if self.sent == 0 { FIRST_PAUSE } else { PAUSE };
                let pause = self.pause.get_or_insert_with(|| Box::pin(sleep(wait)));
                ready!(pause.as_mut().poll(context));
                self.pause = None;
            }
            length = length.min(CHUNK_BYTES - self.sent % CHUNK_BYTES);
            self.sent += length;
        }
        Poll::Ready(Some(Ok(Frame::data(self.unsent.split_to(length)))))
    }

    fn is_end_stream(&self) -> bool {
        self.unsent.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        size_after(self.unsent.len() as u64, self.body.size_hint())
    }
}
