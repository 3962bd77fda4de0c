//! The HTTP client for one upstream.
//!
//! If a request is sent just as the server closes an idle connection, it is lost, and the client
//! cannot tell whether the server read it. An idempotent request can simply be sent again. Any
//! other request has to avoid such connections. So those requests have a pool of their own, which
//! keeps an idle connection for far less time than any server does.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use axum::{
    body::HttpBody,
    http::{Request, Response, Uri},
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
    expect, hop,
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

type SendFuture =
    Either<ResponseFuture, BoxFuture<'static, Result<Response<Incoming>, legacy::Error>>>;

#[derive(Clone)]
pub struct Client(Arc<Pools>);

struct Pools {
    /// This pool is for idempotent requests with no body, which are safe to send again.
    resendable: legacy::Client<SharedConnector, Body>,
    /// This pool is for all other requests.
    other: legacy::Client<SharedConnector, Body>,
    /// This client opens a new connection each time. It is for requests that are being sent again.
    fresh: legacy::Client<SharedConnector, Body>,
}

impl Client {
    pub fn new(url: &BaseUrl, connector: Connector) -> Self {
        let connector = SharedConnector(Arc::new(connector));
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
        Self(Arc::new(Pools {
            resendable,
            other,
            fresh,
        }))
    }

    pub fn send(&self, request: Request<Body>) -> SendFuture {
        let has_body = !request.body().is_end_stream();
        let pool = if request.extensions().get::<NewConnection>().is_some() {
            &self.0.fresh
        } else if request.method().is_idempotent() && !has_body {
            &self.0.resendable
        } else {
            &self.0.other
        };
        if has_body && expects_continue(request.headers()) {
            return Either::Right(expect::send(request, |request| pool.request(request)));
        }
        Either::Left(pool.request(request))
    }
}

impl Service<Request<Body>> for Client {
    type Response = Response<Incoming>;
    type Error = legacy::Error;
    type Future = SendFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), legacy::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> SendFuture {
        self.send(request)
    }
}

/// hyper's client clones its connector for every request, so this one is cheap to clone.
#[derive(Clone)]
struct SharedConnector(Arc<Connector>);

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
