//! Takes connections, up to a limit.
//!
//! Each connection costs a file, and a process that has run out of files cannot even answer a switch check. So each
//! listener has its own share of them. When that is used up, the connection that has been idle longest makes room.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use axum::{http::Request, response::Response, serve::Listener};
use tokio::{
    net::TcpListener,
    sync::oneshot,
    task::{self, JoinError, JoinSet},
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use tower::Service;

use crate::{connection, connection::Activity, request_body::RequestBody};

const DRAIN_WAIT: Duration = Duration::from_secs(30);
/// For the agent's own connections and files.
const SPARE_FILES: u64 = 64;
const USUAL_FILE_LIMIT: u64 = 1024;
/// Bounds the memory of one listener's connections, however many files there are.
const MAX_CONNECTIONS: u64 = 16_384;
/// A connection that has been idle for less than this probably has a request on its way.
const MIN_IDLE: Duration = Duration::from_millis(100);

/// Raises the limit on open files as far as the system allows, and gives the connections that each listener may have.
pub fn connection_limit(listeners: u64) -> usize {
    let files = rlimit::increase_nofile_limit(1 << 20).unwrap_or(USUAL_FILE_LIMIT);
    // A request that is passed on needs a second connection.
    (files.saturating_sub(SPARE_FILES) / (2 * listeners)).clamp(1, MAX_CONNECTIONS) as usize
}

#[derive(Default)]
struct Connections {
    tasks: JoinSet<()>,
    /// Those that have not been told to close.
    open: HashMap<task::Id, Open>,
}

struct Open {
    activity: Arc<Activity>,
    /// Dropping this tells the connection to close once it has answered the request in progress.
    _keep_open: oneshot::Sender<()>,
}

impl Connections {
    fn forget(&mut self, ended: Result<(task::Id, ()), JoinError>) {
        self.open.remove(&ended.map_or_else(|panicked| panicked.id(), |(id, ())| id));
    }

    async fn make_room(&mut self, limit: usize) {
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            self.forget(ended);
        }
        while self.tasks.len() >= limit {
            self.close_longest_idle();
            if let Ok(Some(ended)) = timeout(MIN_IDLE, self.tasks.join_next_with_id()).await {
                self.forget(ended);
            }
        }
    }

    /// If none has been idle for long enough, this chooses one that is busy.
    fn close_longest_idle(&mut self) {
        let now = tokio::time::Instant::now();
        let idle_times = self.open.iter().map(|(id, open)| (*id, open.activity.idle_for(now)));
        let candidates = idle_times.filter(|(_, idle)| idle.is_none_or(|idle| idle >= MIN_IDLE));
        if let Some((id, _)) = candidates.max_by_key(|(_, idle)| *idle) {
            self.open.remove(&id);
        }
    }
}

/// After `stop`, requests in progress get 30 s. Each request has its caller's address among its extensions.
pub async fn serve<S>(mut listener: TcpListener, service: S, limit: usize, stop: CancellationToken)
where
    S: Service<Request<RequestBody>, Response = Response, Error = Infallible, Future: Send>
        + Clone
        + Send
        + 'static,
{
    let mut connections = Connections::default();
    while let Some((stream, peer)) = stop.run_until_cancelled(Listener::accept(&mut listener)).await {
        stop.run_until_cancelled(connections.make_room(limit)).await;
        let activity = Arc::new(Activity::new());
        let (keep_open, close) = oneshot::channel();
        let serving = connection::serve(stream, peer, service.clone(), activity.clone(), close);
        let id = connections.tasks.spawn(serving).id();
        connections.open.insert(id, Open { activity, _keep_open: keep_open });
    }
    drop(listener);
    connections.open.clear();
    let all_ended = async { while connections.tasks.join_next().await.is_some() {} };
    let _ = timeout(DRAIN_WAIT, all_ended).await;
}
