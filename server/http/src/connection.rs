//! Serves one connection, in HTTP/1.1 or in HTTP/2.
//!
//! hyper-util detects the protocol, and hyper speaks it. This module sets their time limits, and
//! closes the connection when it is no longer used or when the server stops.

use std::{
    convert::Infallible,
    net::SocketAddr,
    pin::pin,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use axum::{Router, extract::ConnectInfo, http::Request, response::Response};
use fusebox_shared::protocol::STALE_AFTER;
use futures_util::FutureExt;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::sleep,
};
use tokio_io_timeout::TimeoutWriter;
use tower::ServiceExt;

use crate::{app::App, routes::agents};

/// How long a client has to send the headers of its next request. Proxies usually keep an idle
/// connection for 60 s. This is longer, so that they are the ones to close it.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);

pub struct Connection {
    pub app: App,
    pub router: Router,
    pub peer: SocketAddr,
    /// Whether an HTTP/1.1 connection stays open after its first response.
    pub is_kept_alive: bool,
}

impl Connection {
    /// Answers requests until the connection closes. A client's errors are its own, so they are
    /// not reported.
    pub async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Send + 'static) {
        let mut stream = Box::pin(TimeoutWriter::new(stream));
        stream.as_mut().set_timeout_pinned(Some(STALE_AFTER));

        let has_had_request = AtomicBool::new(false);
        let is_in_use = AtomicBool::new(false);
        let service = service_fn(|request| {
            has_had_request.store(true, Relaxed);
            is_in_use.store(true, Relaxed);
            // The future is boxed, so that an idle connection holds no memory for it.
            self.respond(request).boxed()
        });
        let builder = self.builder();
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            biased;
            _ = connection.as_mut() => return,
            () = self.app.shutdown.cancelled() => {}
            () = until_unused(&is_in_use) => {}
        }
        // A graceful shutdown would wait for a client that never finishes its first request.
        if has_had_request.load(Relaxed) {
            // The responses in progress go on to their end, and that includes event streams.
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    fn builder(&self) -> auto::Builder<TokioExecutor> {
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder
            .http1()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .keep_alive(self.is_kept_alive);
        // Pings find a client that has stopped reading, and so would never acknowledge a closing.
        builder
            .http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(STALE_AFTER)
            .keep_alive_timeout(STALE_AFTER);
        builder
    }

    fn respond(
        &self,
        mut request: Request<Incoming>,
    ) -> impl Future<Output = Result<Response, Infallible>> + use<> {
        request.extensions_mut().insert(ConnectInfo(self.peer));
        let router = self.router.clone();
        let capacity = self.app.capacity.clone();
        async move {
            if agents::is_status(request.uri()) {
                capacity.yield_to_writes().await;
            }
            router.oneshot(request).await
        }
    }
}

/// Waits until a whole [`HEADER_TIMEOUT`] has passed with no new request.
async fn until_unused(is_in_use: &AtomicBool) {
    loop {
        sleep(HEADER_TIMEOUT).await;
        if !is_in_use.swap(false, Relaxed) {
            return;
        }
    }
}
