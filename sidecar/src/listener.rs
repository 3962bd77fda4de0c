//! Accepts callers' connections, up to a limit.
//!
//! Callers that connect and then stay silent must not lock other callers out. So when a listener is
//! at its limit, it closes the connection that has been idle longest to make room for a new one.

use std::{collections::HashMap, net::SocketAddr, sync::Arc, time::Duration};

use axum::serve::Listener;
use fusebox_host::tls::Tls;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::oneshot,
    task::{self, JoinError, JoinSet},
    time::{Instant, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::{
    activity::Activity,
    capacity::MAX_CLOSING_CONNECTIONS,
    connection::{self, Handler},
};

/// A connection that has been idle for less than this probably has a request on its way.
const MIN_IDLE: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Connections {
    tasks: JoinSet<()>,
    /// The connections that have not been told to close.
    open: HashMap<task::Id, OpenConnection>,
    /// The connections that have been told to close, and have not ended yet.
    closing: HashMap<task::Id, Arc<Activity>>,
}

struct OpenConnection {
    activity: Arc<Activity>,
    /// Dropping this tells the connection to close once it has answered the requests in progress.
    _keep_open: oneshot::Sender<()>,
}

impl Connections {
    fn add(
        &mut self,
        stream: TcpStream,
        peer: SocketAddr,
        tls: Option<TlsAcceptor>,
        handler: impl Handler,
    ) {
        let activity = Arc::new(Activity::new());
        let (keep_open, close) = oneshot::channel();
        let serving = connection::serve(stream, peer, tls, handler, activity.clone(), close);
        let id = self.tasks.spawn(serving).id();
        self.open.insert(
            id,
            OpenConnection {
                activity,
                _keep_open: keep_open,
            },
        );
    }

    fn remove(&mut self, ended: Result<(task::Id, ()), JoinError>) {
        let id = match ended {
            Ok((id, ())) => id,
            Err(panicked) => panicked.id(),
        };
        self.open.remove(&id);
        self.closing.remove(&id);
    }

    /// Returns how many connections count towards the limit.
    ///
    /// An idle HTTP/2 connection takes seconds to close if its caller does not acknowledge that. So
    /// a few idle connections that are closing are left out. Otherwise the new caller would wait
    /// all that time, while one connection after another was closed for it.
    fn counted(&self) -> usize {
        let now = Instant::now();
        let about_to_end = self
            .closing
            .values()
            .filter(|activity| activity.idle_for(now).is_some())
            .take(MAX_CLOSING_CONNECTIONS);
        self.tasks.len() - about_to_end.count()
    }

    /// Waits until fewer than `limit` connections count, and closes some if it has to.
    async fn make_room(&mut self, limit: usize) {
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            self.remove(ended);
        }
        while self.counted() >= limit {
            self.close_longest_idle();
            if let Ok(Some(ended)) = timeout(MIN_IDLE, self.tasks.join_next_with_id()).await {
                self.remove(ended);
            }
        }
    }

    /// Tells one connection to close. If none has been idle for long enough, it chooses a busy one,
    /// which will close after its response.
    fn close_longest_idle(&mut self) {
        let now = Instant::now();
        let longest_idle = self
            .open
            .iter()
            .map(|(id, connection)| (*id, connection.activity.idle_for(now)))
            .filter(|(_, idle)| idle.is_none_or(|idle| idle >= MIN_IDLE))
            .max_by_key(|(_, idle)| *idle);
        if let Some((id, _)) = longest_idle
            && let Some(connection) = self.open.remove(&id)
        {
            self.closing.insert(id, connection.activity);
        }
    }

    /// Tells every connection to close, and waits until they have.
    async fn close_all(&mut self) {
        self.open.clear();
        while self.tasks.join_next().await.is_some() {}
    }
}

/// Serves connections until `stop` is cancelled, and then lets the requests in progress finish.
/// Each request carries its caller's `SocketAddr` as an extension.
pub async fn serve(
    mut listener: TcpListener,
    mut tls: Option<Tls>,
    handler: impl Handler,
    limit: usize,
    stop: CancellationToken,
) {
    let mut connections = Connections::default();
    while let Some((stream, peer)) = stop
        .run_until_cancelled(Listener::accept(&mut listener))
        .await
    {
        stop.run_until_cancelled(connections.make_room(limit)).await;
        connections.add(
            stream,
            peer,
            tls.as_mut().map(Tls::acceptor),
            handler.clone(),
        );
    }
    drop(listener);
    connections.close_all().await;
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use axum::{body::Body, response::Response};
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    /// The HTTP/2 preface, an empty SETTINGS frame, and a HEADERS frame for `GET http://a/`.
    const HTTP2_REQUEST: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\
        \0\0\0\x04\0\0\0\0\0\
        \0\0\x06\x01\x05\0\0\0\x01\x82\x86\x84\x01\x01a";

    /// Adds the connection of a caller that makes one request in HTTP/2, and then reads no more.
    async fn add_idle_http2_caller(connections: &mut Connections) -> TcpStream {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut caller = TcpStream::connect(listener.local_addr().unwrap())
            .await
            .unwrap();
        let (stream, peer) = listener.accept().await.unwrap();
        let handler = tower::service_fn(|_| {
            std::future::ready(Ok::<_, Infallible>(Response::new(Body::from("done"))))
        });
        connections.add(stream, peer, None, handler);

        caller.write_all(HTTP2_REQUEST).await.unwrap();
        let mut received = Vec::new();
        while !received.ends_with(b"done") {
            received.push(caller.read_u8().await.unwrap());
        }
        caller
    }

    #[tokio::test]
    async fn one_idle_http2_connection_is_closed_for_one_new_caller() {
        let mut connections = Connections::default();
        let mut callers = Vec::new();
        for _ in 0..4 {
            callers.push(add_idle_http2_caller(&mut connections).await);
        }

        connections.make_room(4).await;

        assert_eq!(connections.open.len(), 3);
    }

    #[tokio::test]
    async fn only_a_few_closing_connections_may_exceed_the_limit() {
        let mut connections = Connections::default();
        let mut callers = Vec::new();
        for _ in 0..MAX_CLOSING_CONNECTIONS + 2 {
            connections.make_room(1).await;
            callers.push(add_idle_http2_caller(&mut connections).await);
            assert!(connections.tasks.len() <= 1 + MAX_CLOSING_CONNECTIONS);
        }
    }
}
