//! Defines the body type of the HTTP layer.
//!
//! The layer has to buffer a request to retry it, and a response to see whether it is complete. But
//! it must not buffer without limit, and it may not know a body's length in advance. So a body has
//! a buffered start, followed by a rest that is still streamed. Either part may be empty.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::{Bytes, BytesMut};
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::{BodyExt, combinators::BoxBody};
use tower::BoxError;

/// The body of a request or a response that has passed through an [`HttpLayer`](super::HttpLayer).
#[derive(Default)]
pub struct Body {
    buffered: Bytes,
    trailers: Option<Box<http::HeaderMap>>,
    /// The part that has not been read yet, or `None` if the whole body is buffered.
    rest: Option<BoxBody<Bytes, BoxError>>,
}

impl Body {
    /// Wraps any other body.
    pub fn new(
        body: impl http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Sync + 'static,
    ) -> Self {
        let rest = (!body.is_end_stream()).then(|| body.map_err(Into::into).boxed());
        Self {
            rest,
            ..Self::default()
        }
    }

    /// Reads the body into memory until it ends, or until it is known to be over `max_bytes` long.
    #[doc(hidden)]
    pub async fn buffer_up_to(&mut self, max_bytes: usize) -> Result<(), BoxError> {
        while self.size_hint().lower() <= max_bytes as u64
            && let Some(rest) = &mut self.rest
        {
            let frame = rest.frame().await.transpose()?;
            if frame.is_none() || rest.is_end_stream() {
                self.rest = None;
            }
            match frame.map(Frame::into_data) {
                Some(Ok(data)) if self.buffered.is_empty() => self.buffered = data,
                Some(Ok(data)) => {
                    let mut joined = BytesMut::from(std::mem::take(&mut self.buffered));
                    // Reserve the whole declared length at once. Growing the buffer by doubling
                    // could take twice as much memory.
                    let expected = self
                        .rest
                        .as_ref()
                        .map_or(0, |rest| rest.size_hint().lower());
                    joined.reserve(data.len() + expected.min(max_bytes as u64) as usize);
                    joined.extend_from_slice(&data);
                    self.buffered = joined.freeze();
                }
                Some(Err(frame)) => {
                    self.trailers = frame.into_trailers().ok().map(Box::new);
                    self.rest = None;
                }
                None => {}
            }
        }
        Ok(())
    }

    /// Returns the whole body, if all of it is in memory.
    #[doc(hidden)]
    pub fn as_buffered(&self) -> Option<&Bytes> {
        self.rest.is_none().then_some(&self.buffered)
    }

    #[doc(hidden)]
    pub fn trailers(&self) -> Option<&http::HeaderMap> {
        self.trailers.as_deref()
    }

    /// Returns a body that has only the part of this one that is in memory.
    pub(super) fn clone_buffered(&self) -> Self {
        Self {
            buffered: self.buffered.clone(),
            trailers: self.trailers.clone(),
            rest: None,
        }
    }
}

impl From<Bytes> for Body {
    fn from(buffered: Bytes) -> Self {
        Self {
            buffered,
            ..Self::default()
        }
    }
}

impl From<String> for Body {
    fn from(text: String) -> Self {
        Bytes::from(text).into()
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if !self.buffered.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.buffered)))));
        }
        match &mut self.rest {
            Some(rest) => Pin::new(rest).poll_frame(context),
            None => Poll::Ready(
                self.trailers
                    .take()
                    .map(|trailers| Ok(Frame::trailers(*trailers))),
            ),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.buffered.is_empty()
            && self.trailers.is_none()
            && self.rest.as_ref().is_none_or(BoxBody::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let buffered = self.buffered.len() as u64;
        let rest = match &self.rest {
            Some(rest) => rest.size_hint(),
            // Trailers can be sent only without a declared length.
            None if self.trailers.is_some() => SizeHint::new(),
            None => SizeHint::with_exact(0),
        };
        size_after(buffered, rest)
    }
}

/// Returns the size of a body that has `start` bytes, followed by `rest`.
pub(super) fn size_after(start: u64, rest: SizeHint) -> SizeHint {
    let mut hint = SizeHint::new();
    hint.set_lower(start.saturating_add(rest.lower()));
    if let Some(upper) = rest.upper() {
        hint.set_upper(start.saturating_add(upper));
    }
    hint
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body")
            .field("size", &self.size_hint())
            .finish()
    }
}
