//! An agent's stream: whole snapshots, and a heartbeat every 5 s.

use std::sync::Arc;

use axum::{body::Bytes, extract::State, response::Response};
use fusebox_shared::{
    Name,
    protocol::{BEAT, HEARTBEAT_EVENT, Heartbeat, Snapshot},
};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use tokio::{sync::watch, time::timeout};
use tokio_util::task::task_tracker::TaskTrackerToken;
use utoipa::IntoParams;

use super::{AgentId, admit};
use crate::{
    access::Caller,
    app::{App, now},
    http::{Query, Result, Segments, sse},
    services::{Current, Live},
};

/// Below this many streams, agents acknowledge at once.
const LARGE_FLEET: usize = 200;
const ACKS_PER_MS: usize = 10;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Boot {
    /// Random for each start of the agent.
    #[param(inline)]
    boot: Name,
}

struct Subscription {
    app: Arc<App>,
    live: Arc<Live>,
    agent: AgentId,
    snapshots: watch::Receiver<Arc<Current>>,
    _counted: TaskTrackerToken,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.live.fleet.lock().stream_closed(&self.agent);
    }
}

fn heartbeat(app: &App) -> Bytes {
    let streams = app.streams.len();
    let ack_within_ms = if streams < LARGE_FLEET { 0 } else { (streams / ACKS_PER_MS) as u64 };
    sse::frame(HEARTBEAT_EVENT, &Heartbeat { ack_within_ms, now: now() })
}

/// Server-sent `snapshot` and `heartbeat` events.
///
/// The first agent of an unknown service registers it.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services/{service}/instances/{instance}/stream",
    params(Boot),
    responses((status = 200, content_type = "text/event-stream", body = Snapshot))
)]
pub async fn stream_snapshots(
    State(app): State<Arc<App>>,
    caller: Caller,
    path: Segments,
    Query(Boot { boot }): Query<Boot>,
) -> Result<Response> {
    let (live, agent) = admit(&app, &caller, &path, boot).await?;
    live.fleet.lock().stream_opened(&agent, now());
    let mut snapshots = live.published.subscribe();
    snapshots.mark_changed();
    let subscription =
        Subscription { app: app.clone(), live, agent, snapshots, _counted: app.streams.token() };
    let events = stream::unfold(subscription, async |mut subscription| {
        let frame = match timeout(BEAT, subscription.snapshots.changed()).await {
            Ok(changed) => changed
                .ok()
                .map(|()| subscription.snapshots.borrow_and_update().frame(&subscription.agent.name))?,
            Err(_) => heartbeat(&subscription.app),
        };
        Some((frame, subscription))
    });
    Ok(sse::respond(stream::iter([heartbeat(&app)]).chain(events).take_until(caller.until_refused(app))))
}
