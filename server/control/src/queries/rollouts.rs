//! Describes the rollout of a policy version, whether it is in progress or has ended.

use std::sync::Arc;

use fusebox_api::Rollout;
use fusebox_domain::{
    Error, Result,
    model::{rollout_record::ActiveRollout, service_revision::ServiceRevision},
    rollouts::{decide::Evaluation, instances::Instances},
};
use fusebox_host::clock::now;
use fusebox_store::{self as store, Connection, Store};

use super::policies;
use crate::{clock::wall_clock, registry::ServiceHandle};

pub async fn get(store: &Store, service: &ServiceHandle, version: u64) -> Result<Rollout> {
    describe(
        &mut *store.reader().await?,
        service,
        &service.current(),
        version,
    )
    .await
}

/// Describes the rollout as it is in `current`, which a command may not have committed yet.
pub async fn describe(
    db: &mut Connection,
    service: &ServiceHandle,
    current: &ServiceRevision,
    version: u64,
) -> Result<Rollout> {
    let summary = policies::find(db, service, version).await?.summary;
    let rollout = match &current.rollout {
        Some(active) if active.candidate.version == version => active.clone(),
        _ => Arc::new(read_ended(db, service, version).await?),
    };
    let previous = match rollout.record.from {
        Some(previous) => Some(policies::policy_version(db, service, previous).await?),
        None => None,
    };
    let instances = Instances::of(&service.fleet.lock(), current, now(), wall_clock());
    // The observation in memory is newer than the stored one, but it may be of another stage.
    let in_memory = service.observation.lock().clone();
    let stored = &rollout.record.observation;
    let observation = if in_memory.since == stored.since {
        &in_memory
    } else {
        stored
    };
    let evaluation = Evaluation {
        current,
        open: &rollout,
        observation,
        instances: &instances,
        now: now(),
    };
    Ok(evaluation.rollout(
        summary,
        previous.as_ref().map(|previous| &previous.written.policy),
    ))
}

async fn read_ended(
    db: &mut Connection,
    service: &ServiceHandle,
    version: u64,
) -> Result<ActiveRollout> {
    let Some(record) = store::version_status::rollout_record(db, &service.id, version).await?
    else {
        let detail = format!(
            "Version {version} of {} went to every instance at once.",
            service.id.name
        );
        return Err(Error::not_found("unknown_rollout", detail));
    };
    Ok(ActiveRollout {
        candidate: policies::policy_version(db, service, version).await?,
        record,
    })
}
