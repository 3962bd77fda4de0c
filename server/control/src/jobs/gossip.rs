//! Moves the [gossip's](crate::cluster::gossip) messages between replicas, through the store.
//!
//! These jobs run only on PostgreSQL. A failure is logged only for debugging, because other jobs
//! report a store that is down, and what was lost is sent again.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use fusebox_domain::Result;
use fusebox_shared::protocol::HEARTBEAT_INTERVAL;
use fusebox_store as store;
use fusebox_store::Store;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{Context, Job, Runtime};
use crate::{
    cluster::{Cluster, message::FleetEvent},
    registry::Registry,
    writer::Writer,
};

const STORE_TIMEOUT: Duration = Duration::from_secs(10);
/// Recent departures are repeated in every round, and the older ones once in this many rounds.
const ROUNDS_PER_FULL_REPEAT: u64 = 6;
/// An agent has missed a report by then, and the next round still comes before it counts as stale.
const SILENT_AFTER: Duration = Duration::from_secs(7);

async fn attempt(transfer: impl Future<Output = store::Result<()>>) {
    if let Err(error) = store::within(STORE_TIMEOUT, transfer).await {
        tracing::debug!(%error, "the gossip between replicas failed");
    }
}

/// Stores what this replica has queued for the others.
pub struct GossipSend {
    store: Arc<Store>,
    cluster: Arc<Cluster>,
}

impl Job for GossipSend {
    const NAME: &'static str = "gossip_send";
    /// A batch collects messages for this long after its first one.
    const INTERVAL: Duration = Duration::from_millis(50);
    const RUNTIME: Runtime = Runtime::Telemetry;
    const CANCEL_ON_SHUTDOWN: bool = true;

    fn new(context: &Context) -> Self {
        Self {
            store: context.writer.store.clone(),
            cluster: context.writer.cluster.clone(),
        }
    }

    fn is_needed(context: &Context) -> bool {
        context.writer.cluster.is_shared
    }

    async fn wait(&mut self) {
        self.cluster.until_queued().await;
        sleep(Self::INTERVAL).await;
    }

    async fn run(&mut self) -> Result<()> {
        attempt(self.cluster.send_queued(&self.store)).await;
        Ok(())
    }
}

/// Applies what the other replicas have stored.
pub struct GossipReceive {
    writer: Arc<Writer>,
    last_row: i64,
    /// When a read last found nothing new. Every row that is read now was stored since then.
    caught_up_at: Option<Instant>,
}

impl Job for GossipReceive {
    const NAME: &'static str = "gossip_receive";
    const INTERVAL: Duration = Duration::from_secs(1);
    const RUNTIME: Runtime = Runtime::Telemetry;
    const RUNS_AT_START: bool = true;
    const CANCEL_ON_SHUTDOWN: bool = true;

    fn new(context: &Context) -> Self {
        Self {
            writer: context.writer.clone(),
            last_row: 0,
            caught_up_at: None,
        }
    }

    fn is_needed(context: &Context) -> bool {
        context.writer.cluster.is_shared
    }

    async fn wait(&mut self) {
        let _ = timeout(Self::INTERVAL, self.writer.cluster.gossip_signal.notified()).await;
    }

    async fn run(&mut self) -> Result<()> {
        attempt(self.receive()).await;
        Ok(())
    }
}

impl GossipReceive {
    async fn receive(&mut self) -> store::Result<()> {
        let cluster = &self.writer.cluster;
        let asked_at = Instant::now();
        let batches = cluster
            .read_batches(&self.writer.store, self.last_row)
            .await?;
        if batches.is_empty() {
            self.caught_up_at = Some(asked_at);
            return Ok(());
        }
        // The batches may acknowledge a revision that this replica has not read yet.
        self.writer.catch_up_briefly().await;
        for (row, batch) in batches {
            self.last_row = row;
            cluster.apply_batch(&batch, self.caught_up_at)?;
        }
        // There may be more rows, so the next round starts at once.
        cluster.gossip_signal.notify_one();
        Ok(())
    }
}

/// Tells the other replicas of each change that this one has read. See [`Cluster::wait_for_peers`].
pub struct GossipAnnounce {
    writer: Arc<Writer>,
    activity: watch::Receiver<()>,
    announced: u64,
}

impl Job for GossipAnnounce {
    const NAME: &'static str = "gossip_announce";
    const INTERVAL: Duration = Duration::ZERO;
    const RUNTIME: Runtime = Runtime::Telemetry;

    fn new(context: &Context) -> Self {
        let writer = context.writer.clone();
        Self {
            activity: writer.registry.activity.subscribe(),
            writer,
            announced: 0,
        }
    }

    fn is_needed(context: &Context) -> bool {
        context.writer.cluster.is_shared
    }

    async fn wait(&mut self) {
        // This cannot fail, because the writer keeps the sender alive.
        let _ = self.activity.changed().await;
    }

    async fn run(&mut self) -> Result<()> {
        let generation = self.writer.generation();
        if generation != self.announced && self.writer.cluster.has_peers() {
            self.writer.cluster.announce(generation);
            self.announced = generation;
        }
        Ok(())
    }
}

/// Repeats what no agent will report again: who has left, and who is silent but still connected.
pub struct GossipRepeat {
    registry: Arc<Registry>,
    cluster: Arc<Cluster>,
    rounds: u64,
}

impl Job for GossipRepeat {
    const NAME: &'static str = "gossip_repeat";
    const INTERVAL: Duration = HEARTBEAT_INTERVAL;
    const RUNTIME: Runtime = Runtime::Telemetry;

    fn new(context: &Context) -> Self {
        Self {
            registry: context.writer.registry.clone(),
            cluster: context.writer.cluster.clone(),
            rounds: 0,
        }
    }

    fn is_needed(context: &Context) -> bool {
        context.writer.cluster.is_shared
    }

    async fn run(&mut self) -> Result<()> {
        self.rounds += 1;
        if self.rounds.is_multiple_of(ROUNDS_PER_FULL_REPEAT) {
            self.cluster.repeat_all_departures();
        } else {
            self.cluster.repeat_recent_departures();
        }
        self.list_silent_agents();
        Ok(())
    }
}

impl GossipRepeat {
    /// Tells the other replicas which silent agents still have a stream open here.
    ///
    /// Such an agent is probably paused, so an agent of the same name on another replica must not
    /// replace it. The others believe this only briefly, because this replica may die, perhaps with
    /// the machine that the agent is on.
    fn list_silent_agents(&self) {
        for service in self.registry.all() {
            let fleet = service.fleet.lock();
            for (agent, agent_state) in fleet.agents() {
                if agent_state.streams > 0 && agent_state.last_seen.elapsed() >= SILENT_AFTER {
                    self.cluster
                        .send_to_peers(&service.id, &FleetEvent::StillConnected(agent.clone()));
                }
            }
        }
    }
}
