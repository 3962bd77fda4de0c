//! Accepts connections, with a deadline on each thing that a client could leave undone.

use std::time::Duration;

use axum::Router;
use fusebox_host::{
    socket::{bind, close_when_the_peer_dies, local_url},
    tls::Tls,
};
use tokio::{
    net::TcpListener,
    time::{sleep, timeout},
};
use tokio_util::task::TaskTracker;

use crate::{app::App, connection::Connection};

const ACCEPT_PAUSE: Duration = Duration::from_millis(10);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Listener {
    pub socket: TcpListener,
    tls: Option<Tls>,
    /// Where a browser on this machine would reach the server.
    pub url: String,
}

impl Listener {
    pub async fn new(listen: &str, tls: Option<Tls>) -> anyhow::Result<Self> {
        let (socket, scheme) = (
            bind(listen).await?,
            if tls.is_some() { "https" } else { "http" },
        );
        let url = local_url(scheme, &socket)?;
        Ok(Self { socket, tls, url })
    }

    /// Ends when the server is stopping and its last request has been answered.
    pub async fn serve(mut self, app: App, router: Router) {
        let open = TaskTracker::new();
        while let Some(accepted) = app.shutdown.run_until_cancelled(self.socket.accept()).await {
            // Files run out for a moment when a fleet reconnects before its old connections are
            // seen to have closed.
            let Ok((stream, peer)) =
                accepted.inspect_err(|error| tracing::debug!(%error, "a connection was not taken"))
            else {
                sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            close_when_the_peer_dies(&stream);
            let is_kept_alive = open.len() < app.capacity.connections;
            let connection = Connection {
                app: app.clone(),
                router: router.clone(),
                peer,
                is_kept_alive,
            };
            match self.tls.as_mut().map(Tls::acceptor) {
                None => open.spawn(async move { connection.serve(stream).await }),
                Some(tls) => open.spawn(async move {
                    let handshake = timeout(HANDSHAKE_TIMEOUT, Box::pin(tls.accept(stream)));
                    if let Ok(Ok(secured)) = handshake.await {
                        connection.serve(Box::new(secured)).await;
                    }
                }),
            };
        }
        drop(self.socket);
        open.close();
        open.wait().await;
    }
}
