//! A body that is in memory, or streamed, or the one and then the other.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::{Bytes, BytesMut};
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::{BodyExt, combinators::BoxBody};
use tower::BoxError;

/// The body of a request or an answer that has passed through a layer.
#[derive(Default)]
pub struct Body {
    read: Bytes,
    trailers: Option<Box<http::HeaderMap>>,
    rest: Option<BoxBody<Bytes, BoxError>>,
}

impl Body {
    /// Wraps any other body.
    pub fn new(
        body: impl http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Sync + 'static,
    ) -> Self {
        let rest = (!body.is_end_stream()).then(|| body.map_err(Into::into).boxed());
        Self { rest, ..Self::default() }
    }

    /// Reads into memory until the end, or until more than `most` bytes are held.
    pub(super) async fn read_up_to(&mut self, most: usize) -> Result<(), BoxError> {
        while self.size_hint().lower() <= most as u64
            && let Some(rest) = &mut self.rest
        {
            let frame = rest.frame().await.transpose()?;
            if frame.is_none() || rest.is_end_stream() {
                self.rest = None;
            }
            match frame.map(Frame::into_data) {
                Some(Ok(data)) if self.read.is_empty() => self.read = data,
                Some(Ok(data)) => {
                    let mut joined = BytesMut::from(std::mem::take(&mut self.read));
                    // Room for the whole declared length at once, since growing by doubling can take twice that.
                    let expected = self.rest.as_ref().map_or(0, |rest| rest.size_hint().lower());
                    joined.reserve(data.len() + expected.min(most as u64) as usize);
                    joined.extend_from_slice(&data);
                    self.read = joined.freeze();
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

    /// The whole of it, if it is all in memory.
    pub(super) fn whole(&self) -> Option<&Bytes> {
        self.rest.is_none().then_some(&self.read)
    }

    pub(super) fn trailers(&self) -> Option<&http::HeaderMap> {
        self.trailers.as_deref()
    }

    /// A copy of the part that is in memory.
    pub(super) fn copy_read(&self) -> Self {
        Self { read: self.read.clone(), trailers: self.trailers.clone(), rest: None }
    }
}

impl From<Bytes> for Body {
    fn from(read: Bytes) -> Self {
        Self { read, ..Self::default() }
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
        if !self.read.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.read)))));
        }
        match &mut self.rest {
            Some(rest) => Pin::new(rest).poll_frame(context),
            None => Poll::Ready(self.trailers.take().map(|trailers| Ok(Frame::trailers(*trailers)))),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.read.is_empty()
            && self.trailers.is_none()
            && self.rest.as_ref().is_none_or(BoxBody::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let read = self.read.len() as u64;
        let rest = match &self.rest {
            Some(rest) => rest.size_hint(),
            // Trailers can be sent only without a declared length.
            None if self.trailers.is_some() => SizeHint::new(),
            None => SizeHint::with_exact(0),
        };
        let mut hint = SizeHint::new();
        hint.set_lower(read.saturating_add(rest.lower()));
        rest.upper().into_iter().for_each(|upper| hint.set_upper(read.saturating_add(upper)));
        hint
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").field("size", &self.size_hint()).finish()
    }
}
