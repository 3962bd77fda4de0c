//! Accepts agents' connections. They speak only HTTP/1.1.

use std::time::Duration;

use axum::Router;
use fusebox_host::{socket::close_when_the_peer_dies, tls::Tls};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    time::{sleep, timeout},
};

const ACCEPT_PAUSE: Duration = Duration::from_millis(10);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a connection may wait for its next request. Proxies usually close theirs after 60 s.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);

pub async fn accept(socket: TcpListener, mut tls: Option<Tls>, router: Router) {
    loop {
        // Files run out for a moment when a fleet reconnects before its old connections have closed.
        let Ok((stream, _)) = socket.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        close_when_the_peer_dies(&stream);
        let router = router.clone();
        match tls.as_mut().map(Tls::acceptor) {
            None => tokio::spawn(serve(stream, router)),
            Some(tls) => tokio::spawn(async move {
                if let Ok(Ok(secured)) =
                    timeout(HANDSHAKE_TIMEOUT, Box::pin(tls.accept(stream))).await
                {
                    serve(Box::new(secured), router).await;
                }
            }),
        };
    }
}

/// A client's errors are its own, so they are not reported.
async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router) {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    let _ = connection.await;
}
