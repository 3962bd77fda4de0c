//! The HTTP client for one upstream.
//!
//! If a request is sent just as the server closes an idle connection, it is lost, and the client
//! cannot tell whether the server read it. An idempotent request can simply be sent again. Any
//! other request has to avoid such connections. So those requests have a pool of their own, which
//! keeps an idle connection for far less time than any server does.
//!
//! HTTP/2 has no such race, because a server says which requests it has begun.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use axum::{
    body::HttpBody,
    http::{Request, Response, Uri, Version},
};
use fusebox_agent::http::{
    Body,
    proxy::{NewConnection, expects_continue},
};
use futures_util::{
    TryFutureExt,
    future::{BoxFuture, Either},
};
use hyper::body::Incoming;
use hyper_util::{
    client::legacy::{self, ResponseFuture},
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use tower::{BoxError, Service, ServiceExt};

use crate::{
    capacity::Holding,
    expect, hop,
    http2_pool::Http2Pool,
    traces,
    upstream::{BaseUrl, Connector},
    upstream_socket::UpstreamSocket,
};

/// How long each pool keeps an idle connection.
struct IdleTimeouts {
    resendable: Duration,
    other: Duration,
}

/// Gunicorn closes an idle connection after 2 s, and Node and uvicorn after 5 s.
const HTTP_IDLE_TIMEOUTS: IdleTimeouts = IdleTimeouts {
    resendable: Duration::from_millis(1500),
    other: Duration::from_millis(50),
};
/// A TLS connection costs more to open, so it is kept for longer.
const HTTPS_IDLE_TIMEOUTS: IdleTimeouts = IdleTimeouts {
    resendable: Duration::from_secs(4),
    other: Duration::from_millis(500),
};

/// The largest flow-control window that HTTP/2 allows.
const MAX_WINDOW: u32 = (1 << 31) - 1;

type Pool = legacy::Client<SharedConnector, Body>;

/// A request that is waiting for the head of its response.
pub struct SendFuture {
    response: Either<ResponseFuture, BoxFuture<'static, Result<Response<Incoming>, legacy::Error>>>,
    stream: Option<Arc<Pool>>,
}

/// An upstream's response body. In HTTP/2, it keeps its stream counted in the [`Http2Pool`].
pub type ResponseBody = Holding<Incoming, Option<Arc<Pool>>>;

impl Future for SendFuture {
    type Output = Result<Response<ResponseBody>, legacy::Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let polled = Pin::new(&mut self.response).poll(context);
        polled.map_ok(|response| response.map(|body| Holding::new(body, self.stream.take())))
    }
}

#[derive(Clone)]
pub struct Client(Arc<Pools>);

struct Pools {
    /// This pool is for idempotent requests with no body, which are safe to send again.
    resendable: Pool,
    /// This pool is for all other requests.
    other: Pool,
    /// This client opens a new connection each time. It is for requests that are being sent again.
    fresh: Pool,
    http2: Http2Pool<Pool>,
}

impl Client {
    pub fn new(url: &BaseUrl, connectors: [Connector; 2]) -> Self {
        let [connector, http2_connector] =
            connectors.map(|connector| SharedConnector(Arc::new(connector)));
        let idle = if url.is_https() {
            HTTPS_IDLE_TIMEOUTS
        } else {
            HTTP_IDLE_TIMEOUTS
        };
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        builder
            .pool_timer(TokioTimer::new())
            .http1_writev(false)
            .http1_max_headers(hop::MAX_HEADERS);
        let resendable = builder
            .pool_idle_timeout(idle.resendable)
            .build(connector.clone());
        let other = builder
            .pool_idle_timeout(idle.other)
            .build(connector.clone());
        let fresh = builder.pool_max_idle_per_host(0).build(connector);
        let http2 = Http2Pool::new(move || {
            legacy::Client::builder(TokioExecutor::new())
                .http2_only(true)
                .pool_idle_timeout(None)
                .http2_max_header_list_size(hop::MAX_HEADER_BYTES)
                .http2_initial_stream_window_size(hop::STREAM_WINDOW)
                // Otherwise a few responses that nobody reads could block all the others.
                .http2_initial_connection_window_size(MAX_WINDOW)
                .build(http2_connector.clone())
        });
        Self(Arc::new(Pools {
            http2,
            resendable,
            other,
            fresh,
        }))
    }

    pub fn send(&self, request: Request<Body>) -> SendFuture {
        if request.version() == Version::HTTP_2 {
            let stream = self.0.http2.take_stream();
            return SendFuture {
                response: Either::Left(stream.request(request)),
                stream: Some(stream),
            };
        }
        let has_body = !request.body().is_end_stream();
        let pool = if request.extensions().get::<NewConnection>().is_some() {
            &self.0.fresh
        } else if request.method().is_idempotent() && !has_body {
            &self.0.resendable
        } else {
            &self.0.other
        };
        let response = if has_body && expects_continue(request.headers()) {
            Either::Right(expect::send(request, |request| pool.request(request)))
        } else {
            Either::Left(pool.request(request))
        };
        SendFuture {
            response,
            stream: None,
        }
    }
}

impl Service<Request<Body>> for Client {
    type Response = Response<ResponseBody>;
    type Error = legacy::Error;
    type Future = SendFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), legacy::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<Body>) -> SendFuture {
        traces::name_attempt_as_parent(request.headers_mut());
        self.send(request)
    }
}

/// hyper's client clones its connector for every request, so this one is cheap to clone.
#[derive(Clone)]
pub struct SharedConnector(Arc<Connector>);

impl Service<Uri> for SharedConnector {
    type Response = TokioIo<UpstreamSocket>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        Box::pin(
            Connector::clone(&self.0)
                .oneshot(uri)
                .map_ok(UpstreamSocket::wrap),
        )
    }
}
