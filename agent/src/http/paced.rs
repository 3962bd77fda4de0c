//! Gives reqwest time to see the refusal of a large upload.
//!
//! A server that refuses an upload answers and closes without reading the rest. If reqwest's next write comes before
//! its next read, it reports the broken connection and the answer is lost. Its sockets cannot be wrapped as the
//! sidecar's are, so the start of a large body is handed over in pieces, with a pause for reading before each. The
//! system goes on sending the previous piece meanwhile.
//!
//! A body that is kept for retries is not paced, because reqwest follows a 307 or a 308 only with one given whole.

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

use super::{Body, redirect::Delivery};

const PIECE: usize = MIB;
/// Most refusals are decided by the head alone, so the pause after it is the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const PAUSE: Duration = Duration::from_millis(1);
/// More than the buffers of a connection hold, so a server that has taken this much is reading.
const PACED_BYTES: usize = 16 * MIB;

pub struct Paced {
    body: Body,
    /// What is left of the body's latest frame.
    unsent: Bytes,
    sent: usize,
    pause: Option<Pin<Box<Sleep>>>,
    _delivery: Delivery,
}

impl Paced {
    pub fn new(body: Body, delivery: Delivery) -> Self {
        Self { body, unsent: Bytes::new(), sent: 0, pause: None, _delivery: delivery }
    }
}

impl http_body::Body for Paced {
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
            if self.sent.is_multiple_of(PIECE) {
                let wait = if self.sent == 0 { FIRST_PAUSE } else { PAUSE };
                let pause = self.pause.get_or_insert_with(|| Box::pin(sleep(wait)));
                ready!(pause.as_mut().poll(context));
                self.pause = None;
            }
            length = length.min(PIECE - self.sent % PIECE);
            self.sent += length;
        }
        Poll::Ready(Some(Ok(Frame::data(self.unsent.split_to(length)))))
    }

    fn is_end_stream(&self) -> bool {
        self.unsent.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let unsent = self.unsent.len() as u64;
        let rest = self.body.size_hint();
        let mut hint = SizeHint::new();
        hint.set_lower(rest.lower().saturating_add(unsent));
        if let Some(upper) = rest.upper() {
            hint.set_upper(upper.saturating_add(unsent));
        }
        hint
    }
}
