//! An agent's stream: whole snapshots, and a heartbeat every 5 s.

use std::{sync::Arc, time::Instant};

use axum::{body::Bytes, extract::State, response::Response};
use fusebox_api::Done;
use fusebox_domain::{
    Error, Result,
    ids::AgentId,
    model::{current::Current, lineage::Print},
};
use fusebox_host::clock::now;
use fusebox_shared::{
    Name,
    protocol::{BEAT, HEARTBEAT_EVENT, Heartbeat, LOST_EVENT, Snapshot},
};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use tokio::{
    sync::{OwnedSemaphorePermit, watch},
    time::timeout,
};
use utoipa::IntoParams;

use super::admit;
use crate::{
    access::Caller,
    app::App,
    cluster::{message::Word, relay},
    http::{Query, Segments, sse},
    registry::Live,
};

/// Below this many streams, agents acknowledge at once.
const LARGE_FLEET: usize = 200;
/// From this many, they leave their totals out of acknowledgements.
const HUGE_FLEET: usize = 1000;
const SNAPSHOTS_PER_MS: usize = 35;
const ACKS_PER_MS: usize = 50;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Greeting {
    /// Random for each start of the agent.
    #[param(inline)]
    boot: Name,
    /// The id of the revision that the agent runs, if it has one.
    holds: Option<String>,
    /// In a conflict, the id of the last `conflict` event's revision.
    beside: Option<String>,
}

struct Subscription {
    app: Arc<App>,
    live: Arc<Live>,
    agent: AgentId,
    holds: Option<Print>,
    beside: Option<Print>,
    snapshots: watch::Receiver<Arc<Current>>,
    frames: Arc<crate::http::frames::ServiceFrames>,
    _place: OwnedSemaphorePermit,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let was_last = self.live.fleet.lock().stream_closed(&self.agent);
        if was_last {
            relay::tell(&self.app, &self.live, Word::Disconnected(self.agent.clone()));
        }
    }
}

impl Subscription {
    /// None once the store has lost the service.
    async fn next(&mut self) -> Option<Bytes> {
        let Ok(changed) = timeout(BEAT, self.snapshots.changed()).await else {
            return Some(heartbeat(&self.app));
        };
        changed.ok()?;
        let current = self.snapshots.borrow_and_update();
        if current.revision.number == 0 {
            return None;
        }
        let (newest, is_lost) = (Print::of(&current.revision.id), |it| !current.lineage.has(it));
        if !self.holds.is_some_and(is_lost) {
            (self.holds, self.beside) = (Some(newest), None);
            return Some(self.frames.snapshot(&current, &self.agent.name));
        }
        Some(match self.beside.replace(newest).is_some_and(is_lost) {
            true => [sse::frame(LOST_EVENT, &Done {}), self.frames.conflict(&current)].concat().into(),
            false => self.frames.conflict(&current),
        })
    }
}

fn heartbeat(app: &App) -> Bytes {
    let streams = app.capacity.agent_streams.taken();
    let [ack_after_ms, ack_within_ms] = [SNAPSHOTS_PER_MS, ACKS_PER_MS]
        .map(|rate| if streams < LARGE_FLEET { 0 } else { (streams / rate) as u64 });
    let (brief_acks, cut_off) = (streams >= HUGE_FLEET, !app.readiness.is_store_available());
    sse::frame(HEARTBEAT_EVENT, &Heartbeat { ack_after_ms, ack_within_ms, brief_acks, now: now(), cut_off })
}

/// Server-sent `snapshot`, `conflict`, `lost` and `heartbeat` events.
///
/// The first agent of an unknown service registers it.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services/{service}/instances/{instance}/stream",
    params(Greeting),
    responses((status = 200, content_type = "text/event-stream", body = Snapshot))
)]
pub async fn stream_snapshots(
    State(app): State<Arc<App>>,
    caller: Caller,
    path: Segments,
    Query(Greeting { boot, holds, beside }): Query<Greeting>,
) -> Result<Response> {
    let _place = app.capacity.agent_streams.enter(1)?;
    let ((live, agent), holds) = (admit(&app, &caller, &path, boot).await?, holds.as_deref().map(Print::of));
    if holds.is_some_and(|held| !live.current().lineage.has(held)) && !app.writer.catch_up_briefly().await {
        let detail = "This server does not know the agent's revision, and cannot read the store to see whether it is behind.";
        return Err(Error::unavailable("store_unavailable", detail));
    }
    live.fleet.lock().stream_opened(&agent, Instant::now());
    relay::tell(
        &app,
        &live,
        Word::Connected { agent: agent.clone(), revision: live.current().revision.number },
    );
    let mut snapshots = live.published.subscribe();
    snapshots.mark_changed();
    let beside = beside.as_deref().map(Print::of);
    let frames = app.frames.of(&live.id);
    let subscription =
        Subscription { app: app.clone(), frames, live, agent, holds, beside, snapshots, _place };
    let events = stream::unfold(subscription, async |mut subscription| {
        Some((subscription.next().await?, subscription))
    });
    Ok(sse::respond(stream::iter([heartbeat(&app)]).chain(events).take_until(caller.until_refused(app))))
}
