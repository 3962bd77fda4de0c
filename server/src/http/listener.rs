//! Takes connections, with a deadline on each thing that a client could leave undone.

use std::{
    io::{self, ErrorKind},
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use anyhow::anyhow;
use axum::{Router, extract::ConnectInfo, http::Request};
use fusebox_shared::protocol::SILENCE;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::{GracefulShutdown, Watcher},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket, lookup_host},
    time::{sleep, timeout},
};
use tokio_io_timeout::TimeoutWriter;
use tower::ServiceExt;

use super::tls::Tls;
use crate::app::App;

/// For a whole fleet that reconnects at once. The system may allow fewer.
const BACKLOG: u32 = 16_384;
const ACCEPT_PAUSE: Duration = Duration::from_millis(10);
const HANDSHAKE_WAIT: Duration = Duration::from_secs(10);
/// Longer than the 60 s for which proxies usually keep an idle connection, so that they are the ones to close it.
const HEAD_WAIT: Duration = Duration::from_secs(75);

pub struct Listener {
    pub socket: TcpListener,
    tls: Option<Tls>,
    /// As a browser on this machine would reach it.
    pub url: String,
}

async fn listen_on(listen: &str) -> io::Result<TcpListener> {
    let address =
        lookup_host(listen).await?.min_by_key(SocketAddr::is_ipv6).ok_or(ErrorKind::AddrNotAvailable)?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

async fn bind(listen: &str) -> anyhow::Result<TcpListener> {
    listen_on(listen).await.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            anyhow!("{listen} is in use: stop what is listening there, or pass another --listen")
        }
        _ => anyhow!("cannot listen on {listen} ({error}): pass an address such as --listen 127.0.0.1:7420"),
    })
}

struct Connection {
    router: Router,
    peer: SocketAddr,
    is_kept_alive: bool,
    watcher: Watcher,
}

impl Connection {
    fn serve(self, stream: impl AsyncRead + AsyncWrite + Send + 'static) {
        let Self { router, peer, is_kept_alive, watcher } = self;
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(SILENCE));
        let answer = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            // Boxed, so that an idle connection does not keep room for it.
            Box::pin(router.clone().oneshot(request))
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEAD_WAIT).keep_alive(is_kept_alive);
        tokio::spawn(watcher.watch(http.serve_connection(TokioIo::new(Box::pin(stream)), answer)));
    }
}

impl Listener {
    pub async fn new(listen: &str, tls: Option<Tls>) -> anyhow::Result<Self> {
        let (socket, scheme) = (bind(listen).await?, if tls.is_some() { "https" } else { "http" });
        let url = match socket.local_addr()? {
            address if address.ip().is_unspecified() => format!("{scheme}://localhost:{}", address.port()),
            address => format!("{scheme}://{address}"),
        };
        Ok(Self { socket, tls, url })
    }

    /// Ends when the server is stopping and its last request has been answered.
    pub async fn serve(mut self, app: Arc<App>, router: Router) {
        let open = GracefulShutdown::new();
        while let Some(accepted) = app.shutdown.run_until_cancelled(self.socket.accept()).await {
            // Files run out for a moment when a fleet reconnects before its old connections are seen to have closed.
            let Ok((stream, peer)) =
                accepted.inspect_err(|error| tracing::debug!(%error, "a connection was not taken"))
            else {
                sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            let is_kept_alive = open.count() < app.capacity.connections;
            let connection =
                Connection { router: router.clone(), peer, is_kept_alive, watcher: open.watcher() };
            match self.tls.as_mut().map(Tls::acceptor) {
                None => connection.serve(stream),
                Some(tls) => drop(tokio::spawn(async move {
                    if let Ok(Ok(stream)) = timeout(HANDSHAKE_WAIT, tls.accept(stream)).await {
                        connection.serve(stream);
                    }
                })),
            }
        }
        drop(self.socket);
        open.shutdown().await;
    }
}
