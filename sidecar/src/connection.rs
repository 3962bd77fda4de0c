//! Serves HTTP/1.1 on one connection, with a time limit on each thing that a caller could leave undone.

use std::{
    convert::Infallible,
    future::poll_fn,
    net::SocketAddr,
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use axum::{
    body::{Body, Bytes, HttpBody},
    http::{HeaderValue, Request, header},
    response::Response,
};
use futures_util::FutureExt;
use hyper::{
    body::{Frame, Incoming, SizeHint},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    net::TcpStream,
    sync::oneshot,
    time::{Instant, sleep, timeout},
};
use tokio_io_timeout::TimeoutWriter;
use tower::{Service, ServiceExt};

use crate::{hop, request_body::RequestBody};

const FIRST_HEAD_WAIT: Duration = Duration::from_secs(10);
/// Longer than the 60 s for which proxies usually keep an idle connection, so that they are the ones to close it.
const NEXT_HEAD_WAIT: Duration = Duration::from_secs(75);
/// For a caller that has stopped reading its answer.
const WRITE_WAIT: Duration = Duration::from_secs(60);
/// How long the rest of a refused upload is discarded for, and the longest pause in it.
const LINGER: Duration = Duration::from_secs(30);
const LINGER_PAUSE: Duration = Duration::from_secs(2);
/// TCP keepalive finds a peer that has vanished in the middle of a long request.
pub const KEEPALIVE_AFTER: Duration = Duration::from_secs(60);
pub const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);

/// In place of the time since which a connection has been idle.
const BUSY: u64 = u64::MAX;

/// What a connection is doing.
pub struct Activity {
    opened: Instant,
    /// Milliseconds after `opened`, or `BUSY`.
    idle_since: AtomicU64,
    has_had_request: AtomicBool,
    /// Whether the latest request's body has not been read to its end.
    body_unread: AtomicBool,
    /// Whether the latest answer is an error that came before the end of the request's body.
    refused_upload: AtomicBool,
}

impl Activity {
    pub fn new() -> Self {
        Self {
            opened: Instant::now(),
            idle_since: AtomicU64::new(0),
            has_had_request: AtomicBool::new(false),
            body_unread: AtomicBool::new(false),
            refused_upload: AtomicBool::new(false),
        }
    }

    /// None while a request is being answered.
    pub fn idle_for(&self, now: Instant) -> Option<Duration> {
        let since = self.idle_since.load(Relaxed);
        (since != BUSY).then(|| now.saturating_duration_since(self.opened + Duration::from_millis(since)))
    }

    pub fn body_ended(&self) {
        self.body_unread.store(false, Relaxed);
    }

    fn has_sent_refusal(&self) -> bool {
        self.refused_upload.load(Relaxed) && self.idle_since.load(Relaxed) != BUSY
    }

    /// Ends when the caller has taken too long to send a whole request head.
    async fn silence(&self) {
        sleep(FIRST_HEAD_WAIT).await;
        while self.has_had_request.load(Relaxed) {
            let idle = self.idle_for(Instant::now()).unwrap_or_default();
            if idle >= NEXT_HEAD_WAIT {
                return;
            }
            sleep(NEXT_HEAD_WAIT - idle).await;
        }
    }
}

/// When `close` ends, the connection answers the request in progress and closes.
pub async fn serve<S>(
    stream: TcpStream,
    peer: SocketAddr,
    service: S,
    activity: Arc<Activity>,
    close: oneshot::Receiver<()>,
) where
    S: Service<Request<RequestBody>, Response = Response, Error = Infallible, Future: Send>
        + Clone
        + Send
        + 'static,
{
    let _ = stream.set_nodelay(true);
    let keepalive = TcpKeepalive::new().with_time(KEEPALIVE_AFTER).with_interval(KEEPALIVE_INTERVAL);
    let _ = SockRef::from(&stream).set_tcp_keepalive(&keepalive);
    let mut stream = Box::pin(TimeoutWriter::new(stream));
    stream.as_mut().set_timeout_pinned(Some(WRITE_WAIT));

    let shared = activity.clone();
    let answer =
        service_fn(move |request: Request<Incoming>| answer(service.clone(), request, peer, shared.clone()));
    let mut http = http1::Builder::new()
        .writev(false)
        .max_headers(hop::MAX_HEADERS)
        .serve_connection(TokioIo::new(stream), answer);
    let mut close = close.fuse();
    let mut silence = pin!(activity.silence().fuse());
    poll_fn(|context| {
        if Pin::new(&mut http).poll(context).is_ready() {
            return Poll::Ready(());
        }
        let should_close = close.poll_unpin(context).is_ready()
            || silence.as_mut().poll(context).is_ready()
            || activity.has_sent_refusal();
        if !should_close {
            return Poll::Pending;
        }
        // hyper would go on waiting for the rest of a first head.
        if !activity.has_had_request.load(Relaxed) {
            return Poll::Ready(());
        }
        Pin::new(&mut http).graceful_shutdown();
        Pin::new(&mut http).poll(context).map(drop)
    })
    .await;

    if activity.body_unread.load(Relaxed) {
        let stream = http.into_parts().io.into_inner();
        tokio::select! {
            _ = timeout(LINGER, discard(stream)) => {}
            _ = close => {}
        }
    }
}

/// Closing a socket with unread data resets it, and a caller that is still sending would then lose its answer.
async fn discard(mut stream: impl AsyncRead + Unpin) {
    let mut buffer = vec![0; 16 * 1024];
    while let Ok(Ok(1..)) = timeout(LINGER_PAUSE, stream.read(&mut buffer)).await {}
}

async fn answer<S>(
    service: S,
    mut request: Request<Incoming>,
    peer: SocketAddr,
    activity: Arc<Activity>,
) -> Result<Response<AnswerBody>, Infallible>
where
    S: Service<Request<RequestBody>, Response = Response, Error = Infallible>,
{
    activity.idle_since.store(BUSY, Relaxed);
    activity.has_had_request.store(true, Relaxed);
    activity.body_unread.store(!request.body().is_end_stream(), Relaxed);
    request.extensions_mut().insert(peer);
    let request = request.map(|incoming| RequestBody::new(incoming, &activity));

    let mut answer = match hop::refuse_upgrade(request.method(), request.headers()) {
        Some(refusal) => refusal,
        None => service.oneshot(request).await?,
    };
    if activity.body_unread.load(Relaxed) {
        // The caller must not send its next request here, behind a body that may never be read.
        answer.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        activity.refused_upload.store(answer.status().as_u16() >= 400, Relaxed);
    }
    Ok(answer.map(|body| AnswerBody { body, activity }))
}

/// hyper drops an answer's body when it has written the last of it, and the connection is idle from then.
struct AnswerBody {
    body: Body,
    activity: Arc<Activity>,
}

impl HttpBody for AnswerBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for AnswerBody {
    fn drop(&mut self) {
        self.activity.idle_since.store(self.activity.opened.elapsed().as_millis() as u64, Relaxed);
    }
}
