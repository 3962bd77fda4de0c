//! Accepts callers' connections, up to a limit.
//!
//! Callers that connect and then stay silent must not lock other callers out. So when a listener is
//! at its limit, it closes the connection that has been idle longest to make room for a new one.

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::serve::Listener;
use tokio::{
    net::TcpListener,
    sync::oneshot,
    task::{self, JoinError, JoinSet},
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    activity::Activity,
    connection::{self, Handler},
};

/// How long requests in progress have to finish when the sidecar stops.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);
/// A connection that has been idle for less than this probably has a request on its way.
const MIN_IDLE: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Connections {
    tasks: JoinSet<()>,
    /// The connections that have not been told to close.
    open: HashMap<task::Id, OpenConnection>,
}

struct OpenConnection {
    activity: Arc<Activity>,
    /// Dropping this tells the connection to close once it has answered the requests in progress.
    _keep_open: oneshot::Sender<()>,
}

impl Connections {
    fn remove(&mut self, ended: Result<(task::Id, ()), JoinError>) {
        let id = match ended {
            Ok((id, ())) => id,
            Err(panicked) => panicked.id(),
        };
        self.open.remove(&id);
    }

    /// Waits until there are fewer than `limit` connections, and closes some if it has to.
    async fn make_room(&mut self, limit: usize) {
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            self.remove(ended);
        }
        while self.tasks.len() >= limit {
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
        if let Some((id, _)) = longest_idle {
            self.open.remove(&id);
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
        let activity = Arc::new(Activity::new());
        let (keep_open, close) = oneshot::channel();
        let serving = connection::serve(stream, peer, handler.clone(), activity.clone(), close);
        let id = connections.tasks.spawn(serving).id();
        connections.open.insert(
            id,
            OpenConnection {
                activity,
                _keep_open: keep_open,
            },
        );
    }
    drop(listener);
    let _ = timeout(DRAIN_TIMEOUT, connections.close_all()).await;
}
