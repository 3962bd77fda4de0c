//! Serves an HTTP/2 connection with hyper, and closes it when it is no longer used or when the
//! server stops.

use std::{
    io,
    pin::pin,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use axum::{extract::ConnectInfo, http::Request};
use fusebox_shared::protocol::STALE_AFTER;
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::sleep,
};
use tower::ServiceExt;

use super::{Connection, HEADER_TIMEOUT};
use crate::routes::agents;

impl Connection {
    pub(super) async fn serve_http2(
        &self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> io::Result<()> {
        let has_had_request = AtomicBool::new(false);
        let is_in_use = AtomicBool::new(false);
        let service = service_fn(|mut request: Request<Incoming>| {
            has_had_request.store(true, Relaxed);
            is_in_use.store(true, Relaxed);
            request.extensions_mut().insert(ConnectInfo(self.peer));
            let (router, capacity) = (self.router.clone(), self.app.capacity.clone());
            async move {
                if agents::is_status(request.uri()) {
                    capacity.yield_to_writes().await;
                }
                router.oneshot(request).await
            }
        });
        // Pings find a client that has stopped reading, and so would never acknowledge a closing.
        let connection = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(STALE_AFTER)
            .keep_alive_timeout(STALE_AFTER)
            .serve_connection(TokioIo::new(stream), service);
        let mut connection = pin!(connection);
        tokio::select! {
            biased;
            ended = connection.as_mut() => return ended.map_err(io::Error::other),
            () = self.app.shutdown.cancelled() => {}
            () = until_unused(&is_in_use) => {}
        }
        // A graceful shutdown would wait for ever for a client that never finishes its preface.
        if !has_had_request.load(Relaxed) {
            return Ok(());
        }
        // The responses in progress go on to their end, and that includes event streams.
        connection.as_mut().graceful_shutdown();
        connection.await.map_err(io::Error::other)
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
