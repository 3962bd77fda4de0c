//! Serves one caller's connection, in HTTP/1 or in HTTP/2 with prior knowledge.
//!
//! hyper-util detects the protocol, and hyper speaks it. This module sets their limits, and closes
//! the connection when the caller stalls, when an upload has been refused, or when the listener
//! needs the room.

use std::{
    convert::Infallible,
    future::poll_fn,
    net::SocketAddr,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
};

use axum::{
    body::{Body, Bytes, HttpBody},
    http::{HeaderValue, Method, Request, header},
    response::Response,
};
use futures_util::FutureExt;
use hyper::{
    body::{Frame, Incoming, SizeHint},
    service::service_fn,
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::{conn::auto, graceful::GracefulConnection},
};
use tokio::{net::TcpStream, sync::oneshot};
use tower::{Service, ServiceExt};

use crate::{
    activity::{ActiveRequest, Activity},
    caller_socket::CallerSocket,
    hop,
    request_body::RequestBody,
};

/// How many requests one HTTP/2 connection may have in progress.
const MAX_STREAMS: u32 = 100;
/// How many bytes of one HTTP/2 request's body may arrive before the sidecar reads them.
const STREAM_WINDOW: u32 = 256 * 1024;
/// The limit on the size of an HTTP/2 request's headers. It is about what hyper allows in HTTP/1.
const MAX_HEADER_BYTES: u32 = 400 * 1024;

/// A service that answers the requests of one listener.
pub trait Handler:
    Service<Request<RequestBody>, Response = Response, Error = Infallible, Future: Send>
    + Clone
    + Send
    + 'static
{
}

impl<S> Handler for S where
    S: Service<Request<RequestBody>, Response = Response, Error = Infallible, Future: Send>
        + Clone
        + Send
        + 'static
{
}

/// Serves the connection until it closes. When the sender of `close` is dropped, the connection
/// answers the requests in progress and then closes.
pub async fn serve(
    stream: TcpStream,
    peer: SocketAddr,
    handler: impl Handler,
    activity: Arc<Activity>,
    close: oneshot::Receiver<()>,
) {
    let (socket, linger) = CallerSocket::new(stream);
    let service = service_fn({
        let activity = activity.clone();
        move |request: Request<Incoming>| {
            let active = activity.begin_request(request.version(), !request.body().is_end_stream());
            respond(handler.clone(), request, peer, active)
        }
    });
    let builder = builder();
    let connection = builder.serve_connection(TokioIo::new(socket), service);
    let mut close = close.fuse();
    run_until_closed(connection, &activity, &mut close).await;

    if activity.has_unread_body() {
        tokio::select! {
            () = linger.discard_input() => {}
            _ = close => {}
        }
    }
}

fn builder() -> auto::Builder<TokioExecutor> {
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().writev(false).max_headers(hop::MAX_HEADERS);
    builder
        .http2()
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(MAX_HEADER_BYTES)
        .initial_stream_window_size(STREAM_WINDOW)
        // The connection has room for every stream's window. Otherwise uploads that wait in a
        // bulkhead's queue could fill it, and block the upload that they are waiting for.
        .initial_connection_window_size(MAX_STREAMS * STREAM_WINDOW);
    builder
}

async fn run_until_closed(
    connection: impl GracefulConnection,
    activity: &Activity,
    close: impl Future,
) {
    let mut connection = pin!(connection);
    tokio::select! {
        biased;
        () = drive(connection.as_mut(), activity) => return,
        _ = close => {}
        () = activity.until_caller_stalls() => {}
    }
    // A graceful shutdown would go on waiting for the rest of the first request's headers.
    if !activity.has_had_request() {
        return;
    }
    connection.as_mut().graceful_shutdown();
    tokio::select! {
        biased;
        () = drive(connection, activity) => {}
        () = activity.until_http2_is_drained() => {}
    }
}

/// Polls the connection until it ends. After an upload has been refused, hyper would keep the
/// connection open for as long as anything held the request's body, so this shuts it down.
async fn drive(mut connection: Pin<&mut impl GracefulConnection>, activity: &Activity) {
    poll_fn(|context| {
        let mut polled = connection.as_mut().poll(context);
        if polled.is_pending() && activity.has_sent_refusal() {
            connection.as_mut().graceful_shutdown();
            polled = connection.as_mut().poll(context);
        }
        polled.map(drop)
    })
    .await;
}

async fn respond(
    handler: impl Handler,
    request: Request<Incoming>,
    peer: SocketAddr,
    active: ActiveRequest,
) -> Result<Response<ResponseBody>, Infallible> {
    let is_head = request.method() == Method::HEAD;
    let (mut head, incoming) = request.into_parts();
    head.extensions.insert(peer);
    // The limit is on the caller's own headers, so it is checked before the translation adds one.
    let refusal = hop::refuse_unsupported(&head.method, &head.headers);
    hop::translate_http2_headers(&mut head);
    let request = Request::from_parts(head, RequestBody::new(incoming, active.activity()));

    let mut response = match refusal {
        Some(refusal) => refusal,
        None => handler.oneshot(request).await?,
    };
    if active.activity().has_unread_body() {
        // The caller must not send its next request here, behind a body that may never be read.
        response
            .headers_mut()
            .insert(header::CONNECTION, HeaderValue::from_static("close"));
        if response.status().as_u16() >= 400 {
            active.activity().record_refused_upload();
        }
    }
    if is_head && active.is_http2() {
        // hyper leaves out the body of a response to HEAD only in HTTP/1.
        *response.body_mut() = Body::empty();
    }
    Ok(response.map(|body| ResponseBody { body, active }))
}

/// A response's body, which keeps its request in progress until hyper has taken all of it.
struct ResponseBody {
    body: Body,
    active: ActiveRequest,
}

impl HttpBody for ResponseBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let polled = Pin::new(&mut self.body).poll_frame(context);
        // hyper asks for another chunk only when the caller has made room for this one.
        self.active.set_blocked(polled.is_ready());
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
