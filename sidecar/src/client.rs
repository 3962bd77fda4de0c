//! The client that reaches one upstream.
//!
//! A request that is sent just as the server closes an idle connection is lost, and the client cannot tell whether
//! the server read it. An idempotent request is simply sent again. Any other must not meet such a connection in the
//! first place, so it has a pool of its own, which keeps connections for far less time than any server does.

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
    upstream::{Connector, Origin},
    upstream_socket::Socket,
};

struct IdleLimits {
    resendable: Duration,
    other: Duration,
}

/// Gunicorn closes an idle connection after 2 s, and Node and uvicorn after 5 s.
const HTTP: IdleLimits =
    IdleLimits { resendable: Duration::from_millis(1500), other: Duration::from_millis(50) };
/// A connection with TLS costs more to make again.
const HTTPS: IdleLimits =
    IdleLimits { resendable: Duration::from_secs(4), other: Duration::from_millis(500) };

type Sending = Either<ResponseFuture, BoxFuture<'static, Result<Response<Incoming>, legacy::Error>>>;

#[derive(Clone)]
pub struct Client(Arc<Pools>);

struct Pools {
    /// For idempotent requests with no body.
    resendable: legacy::Client<SharedConnector, Body>,
    other: legacy::Client<SharedConnector, Body>,
    /// Keeps no connections.
    fresh: legacy::Client<SharedConnector, Body>,
}

impl Client {
    pub fn new(origin: &Origin, connector: Connector) -> Self {
        let connector = SharedConnector(Arc::new(connector));
        let idle = if origin.is_https() { HTTPS } else { HTTP };
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        builder.pool_timer(TokioTimer::new()).http1_writev(false).http1_max_headers(hop::MAX_HEADERS);
        let resendable = builder.pool_idle_timeout(idle.resendable).build(connector.clone());
        let other = builder.pool_idle_timeout(idle.other).build(connector.clone());
        let fresh = builder.pool_max_idle_per_host(0).build(connector);
        Self(Arc::new(Pools { resendable, other, fresh }))
    }

    pub fn send(&self, request: Request<Body>) -> Sending {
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
    type Future = Sending;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), legacy::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Sending {
        self.send(request)
    }
}

/// The client clones its connector for every request, so it gets one that is only a pointer.
#[derive(Clone)]
struct SharedConnector(Arc<Connector>);

impl Service<Uri> for SharedConnector {
    type Response = TokioIo<Socket>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        Box::pin(Connector::clone(&self.0).oneshot(uri).map_ok(Socket::wrap))
    }
}
