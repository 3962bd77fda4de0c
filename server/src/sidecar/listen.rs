//! Serves HTTP/1.1 on a listener.

use std::{convert::Infallible, time::Duration};

use axum::{http::Request, response::Response, serve::Listener};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::{rt::TokioIo, server::graceful::GracefulShutdown};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tower::{Service, ServiceExt};

const DRAIN_WAIT: Duration = Duration::from_secs(30);

/// After `stop`, requests in progress get 30 s. Each request has its caller's address among its extensions.
pub async fn serve<S>(mut listener: TcpListener, service: S, stop: CancellationToken)
where
    S: Service<Request<Incoming>, Response = Response, Error = Infallible, Future: Send>
        + Clone
        + Send
        + 'static,
{
    let connections = GracefulShutdown::new();
    while let Some((stream, peer)) = stop.run_until_cancelled(Listener::accept(&mut listener)).await {
        let (service, _) = (service.clone(), stream.set_nodelay(true));
        let answer = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(peer);
            service.clone().oneshot(request)
        });
        tokio::spawn(
            connections
                .watch(http1::Builder::new().writev(false).serve_connection(TokioIo::new(stream), answer)),
        );
    }
    drop(listener);
    let _ = tokio::time::timeout(DRAIN_WAIT, connections.shutdown()).await;
}
