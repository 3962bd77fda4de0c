//! Moves rollouts on when their gates have reached a result.
//!
//! What a rollout's stage has observed grows in memory, and is stored at each look, so a restarted
//! server goes on from the last look. Every replica keeps its own observation up to date, so that
//! any of them can take over. Only the leader acts on it.

use std::{sync::Arc, time::Duration};

use fusebox_domain::{
    Error, Result,
    rollouts::{decide::Evaluation, instances::Instances},
};
use fusebox_host::clock::now;
use tokio::time::{Instant, timeout};

use super::{Context, Job, Runtime};
use crate::{
    clock::wall_clock, commands::rollouts::take_due_action, registry::ServiceHandle, writer::Writer,
};

/// One round counts for at most this much of a stage. A server that stalled was not watching.
const MAX_ELAPSED: Duration = Duration::from_secs(5);
const ACTION_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Rollouts {
    writer: Arc<Writer>,
    last_round: Instant,
}

impl Job for Rollouts {
    const NAME: &'static str = "rollouts";
    const INTERVAL: Duration = Duration::from_secs(1);
    const RUNTIME: Runtime = Runtime::Writes;

    fn new(context: &Context) -> Self {
        Self {
            writer: context.writer.clone(),
            last_round: Instant::now(),
        }
    }

    async fn run(&mut self) -> Result<()> {
        let elapsed = self.last_round.elapsed().min(MAX_ELAPSED);
        self.last_round = Instant::now();
        let writer = &self.writer;
        let health = &writer.readiness.jobs;

        let mut due_services = Vec::new();
        for service in writer.registry.all() {
            let is_due = async { observe(&service, elapsed) };
            if health.for_service(Self::NAME, &service.id, is_due).await == Some(true) {
                due_services.push(service);
            }
        }
        for service in &due_services {
            if !writer.readiness.is_store_available() || !writer.cluster.leads() {
                break;
            }
            let action = async {
                let outcome = timeout(ACTION_TIMEOUT, take_due_action(writer, service)).await;
                outcome.unwrap_or_else(|_| Err(Error::store_unavailable()))
            };
            if let Some(Err(error)) = health.for_service(Self::NAME, &service.id, action).await {
                tracing::error!(%error, service = %service.id.name, "a rollout could not move on");
            }
        }
        Ok(())
    }
}

/// Adds `elapsed` to the observation of the service's stage, and returns whether an action is due.
fn observe(service: &ServiceHandle, elapsed: Duration) -> bool {
    let current = service.current();
    let Some(rollout) = current
        .rollout
        .as_deref()
        .filter(|rollout| !rollout.is_proposal())
    else {
        return false;
    };
    let now = now();
    let instances = Instances::of(&service.fleet.lock(), &current, now, wall_clock());
    let observation = &mut *service.observation.lock();
    // The rollout has moved to another stage since `current` was read.
    if observation.since != rollout.record.observation.since {
        return false;
    }
    observation.tick(
        &current,
        rollout,
        &instances,
        elapsed.as_millis() as u64,
        now,
    );
    Evaluation {
        current: &current,
        open: rollout,
        observation,
        instances: &instances,
        now,
    }
    .due()
    .is_some()
}
