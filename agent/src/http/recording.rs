//! Sends a request's body as it arrives, and records it meanwhile, so that a retry can send it
//! again.
//!
//! Waiting for the whole body would not do, because a gRPC client may send more only once it has had
//! an answer. Each attempt has a reader, which replays what has been recorded and then reads on from
//! the caller. Once the body has outgrown the recording, only the reader that is ahead can go on.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body as _, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::{sync::OwnedSemaphorePermit, time::Instant};

use super::{
    Body,
    upload::{Buffers, MAX_BUFFERED_BYTES, MAX_SMALL_BYTES, RequestBodyError},
};
use crate::call::driver::UploadProgress;

pub struct Recording {
    state: Arc<Mutex<State>>,
    pub progress: Arc<Mutex<UploadProgress>>,
}

struct State {
    source: Body,
    /// How many bytes have been read from the source.
    length: usize,
    recorded: Vec<u8>,
    /// This is `None` once nothing more is recorded.
    buffers: Option<Buffers>,
    /// A recording needs this in order to grow beyond [`MAX_SMALL_BYTES`].
    permit: Option<OwnedSemaphorePermit>,
    /// The body's trailers or its error, once it has ended.
    end: Option<Result<Option<HeaderMap>, RequestBodyError>>,
    /// The readers that may go on.
    readers: Vec<ReaderEntry>,
    last_id: u32,
}

struct ReaderEntry {
    id: u32,
    attempt: u32,
    waker: Waker,
}

/// Keeps one request's reader going. If it is dropped before the request has been answered, the
/// reader fails, and its request is broken off.
pub struct Lease {
    state: Arc<Mutex<State>>,
    id: u32,
    is_answered: bool,
}

struct Reader {
    state: Arc<Mutex<State>>,
    progress: Arc<Mutex<UploadProgress>>,
    id: u32,
    offset: usize,
    has_ended: bool,
}

impl State {
    /// The source wakes only the reader that polled it last, so the others have to be told.
    fn wake_others(&self, id: u32) {
        for reader in self.readers.iter().filter(|reader| reader.id != id) {
            reader.waker.wake_by_ref();
        }
    }

    fn keep_only(&mut self, id: u32) {
        self.buffers = None;
        self.wake_others(id);
        self.readers.retain(|reader| reader.id == id);
    }

    fn remove(&mut self, id: u32) {
        for reader in &self.readers {
            reader.waker.wake_by_ref();
        }
        self.readers.retain(|reader| reader.id != id);
    }

    /// Adds to the recording, and returns false if there is no room.
    fn record(&mut self, data: &[u8]) -> bool {
        let Some(buffers) = &self.buffers else {
            return false;
        };
        let expected = (self.length as u64).saturating_add(self.source.size_hint().lower());
        if expected > MAX_BUFFERED_BYTES as u64 {
            return false;
        }
        if self.length > MAX_SMALL_BYTES && self.permit.is_none() {
            self.permit = buffers.try_reserve();
            if self.permit.is_none() {
                return false;
            }
        }
        self.recorded.extend_from_slice(data);
        true
    }
}

impl Recording {
    /// Without `buffers` nothing is recorded, and only the progress of the body is followed.
    pub fn new(source: Body, buffers: Option<Buffers>) -> Self {
        let state = State {
            source,
            length: 0,
            recorded: Vec::new(),
            buffers,
            permit: None,
            end: None,
            readers: Vec::new(),
            last_id: 0,
        };
        Self {
            state: Arc::new(Mutex::new(state)),
            progress: Arc::new(Mutex::new(UploadProgress {
                is_waiting_for_caller: false,
                last_supplied_at: Instant::now(),
                is_replayable: true,
                is_broken: false,
            })),
        }
    }

    /// Returns the error with which the caller's body ended, if it did.
    pub fn error(&self) -> Option<RequestBodyError> {
        self.state.lock().end.clone()?.err()
    }

    /// Returns the body for one request. The readers of earlier attempts fail from now on.
    pub fn read(&self, attempt: u32) -> (Body, Lease) {
        let mut state = self.state.lock();
        state.last_id += 1;
        let id = state.last_id;
        state.wake_others(id);
        state.readers.retain(|reader| reader.attempt == attempt);
        if state.readers.is_empty() {
            self.progress.lock().is_waiting_for_caller = false;
        }
        if state.recorded.len() == state.length {
            let waker = Waker::noop().clone();
            state.readers.push(ReaderEntry { id, attempt, waker });
        }
        drop(state);
        let reader = Reader {
            state: self.state.clone(),
            progress: self.progress.clone(),
            id,
            offset: 0,
            has_ended: false,
        };
        let lease = Lease {
            state: self.state.clone(),
            id,
            is_answered: false,
        };
        (Body::new(reader), lease)
    }
}

impl Lease {
    /// Lets the reader go on until another attempt begins. An error response may still be arriving,
    /// and breaking off its request would lose it.
    pub fn keep(mut self) {
        self.is_answered = true;
    }

    /// Makes this the only reader, because its response is the one that the caller gets.
    pub fn win(self) {
        self.state.lock().keep_only(self.id);
        self.keep();
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !self.is_answered {
            self.state.lock().remove(self.id);
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.state.lock().remove(self.id);
    }
}

impl Reader {
    /// Reads one frame from the caller. Returns its data, or `None` if the body has ended.
    fn poll_source(&self, state: &mut State, context: &mut Context<'_>) -> Poll<Option<Bytes>> {
        let polled = Pin::new(&mut state.source).poll_frame(context);
        let mut progress = self.progress.lock();
        progress.is_waiting_for_caller = polled.is_pending();
        let frame = std::task::ready!(polled);
        progress.last_supplied_at = Instant::now();
        state.wake_others(self.id);
        state.end = Some(match frame.map(|frame| frame.map(Frame::into_data)) {
            Some(Ok(Ok(data))) => {
                state.length += data.len();
                if !state.record(&data) {
                    progress.is_replayable = false;
                    state.keep_only(self.id);
                    state.recorded = Vec::new();
                    state.permit = None;
                }
                return Poll::Ready(Some(data));
            }
            Some(Ok(Err(trailers))) => Ok(trailers.into_trailers().ok()),
            Some(Err(error)) => {
                progress.is_broken = true;
                Err(RequestBodyError::new(error))
            }
            None => Ok(None),
        });
        Poll::Ready(None)
    }
}

impl http_body::Body for Reader {
    type Data = Bytes;
    type Error = RequestBodyError;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, RequestBodyError>>> {
        let reader = self.get_mut();
        if reader.has_ended {
            return Poll::Ready(None);
        }
        let state = &mut *reader.state.lock();
        let Some(entry) = state.readers.iter_mut().find(|entry| entry.id == reader.id) else {
            let error = RequestBodyError::new("another attempt has taken it over".into());
            return Poll::Ready(Some(Err(error)));
        };
        entry.waker.clone_from(context.waker());
        let data = if reader.offset < state.length {
            Some(Bytes::copy_from_slice(&state.recorded[reader.offset..]))
        } else if state.end.is_none() {
            std::task::ready!(reader.poll_source(state, context))
        } else {
            None
        };
        if let Some(data) = data {
            reader.offset = state.length;
            return Poll::Ready(Some(Ok(Frame::data(data))));
        }
        reader.has_ended = true;
        let end = state.end.clone().and_then(Result::transpose);
        Poll::Ready(end.map(|trailers| trailers.map(Frame::trailers)))
    }

    fn is_end_stream(&self) -> bool {
        let state = self.state.lock();
        let has_nothing_more = match &state.end {
            Some(end) => matches!(end, Ok(None)),
            None => state.source.is_end_stream(),
        };
        self.has_ended || (self.offset == state.length && has_nothing_more)
    }

    fn size_hint(&self) -> SizeHint {
        let state = self.state.lock();
        super::body::size_after(
            (state.length - self.offset) as u64,
            state.source.size_hint(),
        )
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, stream};
    use http_body_util::{BodyExt, StreamBody};
    use tower::BoxError;

    use super::*;

    /// Returns a recording of a body that has these chunks, and no declared length.
    fn recording(chunks: &[usize]) -> (Recording, Vec<u8>) {
        let chunks: Vec<_> = chunks
            .iter()
            .map(|size| Bytes::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(*size)))
            .collect();
        let whole = chunks.concat();
        let frames = chunks
            .into_iter()
            .map(|chunk| Ok::<_, BoxError>(Frame::data(chunk)));
        let source = Body::new(StreamBody::new(stream::iter(frames)));
        (Recording::new(source, Some(Buffers::default())), whole)
    }

    #[test]
    fn only_so_many_large_bodies_are_recorded_at_once() {
        let buffers = Buffers::default();
        let record = |_| {
            let recording =
                Recording::new(Bytes::from(vec![0; 100_000]).into(), Some(buffers.clone()));
            let (body, _lease) = recording.read(1);
            body.collect().now_or_never().unwrap().unwrap();
            recording
        };
        let recordings: Vec<_> = (0..100).map(record).collect();

        let replayable = recordings
            .iter()
            .filter(|recording| recording.progress.lock().is_replayable);
        assert_eq!(replayable.count(), 64);
    }

    #[test]
    fn however_readers_take_turns_one_that_ends_has_the_whole_body() {
        for seed in 0..200 {
            fastrand::seed(seed);
            let largest = if seed % 20 == 0 { 400_000 } else { 50 };
            let (recording, whole) = recording(&[(); 6].map(|()| fastrand::usize(..largest)));
            let mut readers = Vec::new();
            let mut attempt = 0;
            let mut finished = 0;
            while !readers.is_empty() || attempt < 4 {
                if attempt < 4 && (readers.is_empty() || fastrand::u8(..6) == 0) {
                    // A hedge has the number of the attempt that it runs beside.
                    attempt += u32::from(fastrand::bool());
                    readers.push((recording.read(attempt), Vec::new()));
                }
                let index = fastrand::usize(..readers.len());
                let ((body, _), received) = &mut readers[index];
                match body.frame().now_or_never().unwrap() {
                    Some(Ok(frame)) => received.extend_from_slice(&frame.into_data().unwrap()),
                    Some(Err(_)) => drop(readers.remove(index)),
                    None => {
                        assert!(readers.remove(index).1 == whole, "seed {seed}");
                        finished += 1;
                    }
                }
            }
            let is_replayable = recording.progress.lock().is_replayable;
            assert!(
                is_replayable || whole.len() > MAX_BUFFERED_BYTES,
                "seed {seed}"
            );
            assert!(finished > 0 || !is_replayable, "seed {seed}");
        }
    }
}
