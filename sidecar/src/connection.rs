//! Serves one caller's connection, in HTTP/1 or in HTTP/2, with or without TLS.
//!
//! hyper-util detects the protocol, and hyper speaks it. This module sets their limits, and closes
//! the connection when the caller stalls, when an upload has been refused, or when the listener
//! needs the room.

use std::{
    convert::Infallible,
    future::poll_fn,
    io::ErrorKind,
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use axum::{
    body::{Body, Bytes, HttpBody},
    http::{HeaderValue, Method, Request, StatusCode, Version, header},
    response::Response,
};
use fusebox_agent::http::proxy::{is_grpc, rewrite_problem};
use futures_util::FutureExt;
use hyper::{
    body::{Frame, Incoming, SizeHint},
    service::service_fn,
    upgrade::OnUpgrade,
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::{conn::auto, graceful::GracefulConnection},
};
use parking_lot::Mutex;
use tokio::{net::TcpStream, sync::oneshot, time::timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tower::{BoxError, Service, ServiceExt};

use crate::{
    activity::{ActiveRequest, Activity, FIRST_REQUEST_TIMEOUT},
    caller_socket::CallerSocket,
    hop,
    problem::rejection,
    request_body::RequestBody,
    tunnel::Tunnel,
    unsupported,
};

/// How many requests one HTTP/2 connection may have in progress.
const MAX_STREAMS: u32 = 1000;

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
    tls: Option<TlsAcceptor>,
    handler: impl Handler,
    activity: Arc<Activity>,
    close: oneshot::Receiver<()>,
) {
    let mut close = close.fuse();
    let (socket, linger) = CallerSocket::new(stream);
    let socket = match tls {
        None => Either::Left(socket),
        Some(tls) => {
            let handshake = Box::pin(timeout(FIRST_REQUEST_TIMEOUT, tls.accept(socket)));
            tokio::select! {
                result = handshake => match result {
                    Ok(Ok(socket)) => Either::Right(Box::new(socket)),
                    Ok(Err(error)) if error.kind() == ErrorKind::InvalidData => {
                        let why = format!("The TLS handshake failed: {error}.");
                        return unsupported::log(Some(&peer), &why);
                    }
                    // A health check may connect, and close again without a word.
                    _ => return,
                },
                _ = &mut close => return,
            }
        }
    };
    let tunnel = Arc::new(Mutex::new(None));
    let service = service_fn({
        let activity = activity.clone();
        let tunnel = tunnel.clone();
        move |mut request: Request<Incoming>| {
            let active = activity.begin_request(request.version(), !request.body().is_end_stream());
            let upgrade = request
                .extensions_mut()
                .remove()
                .map(|caller| (caller, tunnel.clone()));
            // hyper keeps room for this future for as long as a stream lasts, unless it is boxed.
            Box::pin(respond(handler.clone(), request, peer, active, upgrade))
        }
    });
    let builder = builder();
    let connection =
        Box::pin(builder.serve_connection_with_upgrades(TokioIo::new(socket), service));
    if let Err(error) = run_until_closed(connection, &activity, &mut close).await
        && error.downcast_ref().is_some_and(hyper::Error::is_parse)
    {
        let why = format!(
            "It is not HTTP that this address understands: {error}. Guard other protocols with /permits."
        );
        unsupported::log(Some(&peer), &why);
    }

    let tunnel = tunnel.lock().take();
    if let Some(tunnel) = tunnel {
        let _busy = activity.begin_request(Version::HTTP_11, false);
        return Box::pin(tunnel.run()).await;
    }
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
        .max_header_list_size(hop::MAX_HEADER_BYTES)
        .initial_stream_window_size(hop::STREAM_WINDOW)
        // The connection has room for every stream's window. Otherwise uploads that wait in a
        // bulkhead's queue could fill it, and block the upload that they are waiting for.
        .initial_connection_window_size(MAX_STREAMS * hop::STREAM_WINDOW);
    builder
}

async fn run_until_closed(
    mut connection: Pin<Box<impl GracefulConnection<Error = BoxError>>>,
    activity: &Activity,
    close: impl Future,
) -> Result<(), BoxError> {
    tokio::select! {
        biased;
        result = drive(connection.as_mut(), activity) => return result,
        _ = close => {}
        () = activity.until_caller_stalls() => {}
    }
    // A graceful shutdown would go on waiting for the rest of the first request's headers.
    if !activity.has_had_request() {
        return Ok(());
    }
    connection.as_mut().graceful_shutdown();
    tokio::select! {
        biased;
        result = drive(connection.as_mut(), activity) => result,
        () = activity.until_http2_is_drained() => Ok(()),
    }
}

/// Polls the connection until it ends. After an upload has been refused, hyper would keep the
/// connection open for as long as anything held the request's body, so this shuts it down.
async fn drive(
    mut connection: Pin<&mut impl GracefulConnection<Error = BoxError>>,
    activity: &Activity,
) -> Result<(), BoxError> {
    poll_fn(|context| {
        let mut polled = connection.as_mut().poll(context);
        if polled.is_pending() && activity.has_sent_refusal() {
            connection.as_mut().graceful_shutdown();
            polled = connection.as_mut().poll(context);
        }
        polled
    })
    .await
}

/// `upgrade` is set if the caller has asked for one. It has the caller's side of the connection, and
/// the place for the tunnel that the connection will become.
async fn respond(
    handler: impl Handler,
    request: Request<Incoming>,
    peer: SocketAddr,
    active: ActiveRequest,
    upgrade: Option<(OnUpgrade, Arc<Mutex<Option<Tunnel>>>)>,
) -> Result<Response<ResponseBody>, Infallible> {
    let is_head = request.method() == Method::HEAD;
    let is_grpc = is_grpc(request.headers());
    let (mut head, incoming) = request.into_parts();
    head.extensions.insert(peer);
    // The limit is on the caller's own headers, so it is checked before the translation adds one.
    let refusal = unsupported::refuse(&head);
    let upgrade = upgrade.filter(|_| hop::is_websocket(&head));
    hop::translate_http2_headers(&mut head);
    let request = Request::from_parts(head, RequestBody::new(incoming, active.activity()));

    let mut response = match refusal {
        Some(refusal) => refusal,
        None => handler.oneshot(request).await?,
    };
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        match upgrade {
            Some((caller, tunnel)) => *tunnel.lock() = Tunnel::new(caller, &mut response),
            None => {
                let detail = "The upstream switched protocols although it was not asked to.";
                response = rejection(StatusCode::BAD_GATEWAY, "upgrade", detail.into());
            }
        }
    }
    if is_grpc && rewrite_problem(&mut response) {
        *response.body_mut() = Body::empty();
    }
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
