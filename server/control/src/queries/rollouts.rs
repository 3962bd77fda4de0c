//! Describes the rollout of a policy version, whether it is in progress or has ended.

use std::sync::Arc;

use fusebox_api::Rollout;
use fusebox_domain::{
    Error, Result,
    model::{rollout_record::Open, service_revision::Current},
    rollouts::{decide::Scene, instances::Roster},
};
use fusebox_host::clock::now;
use fusebox_store::{self as store, Connection, Store};

use super::policies;
use crate::{clock::wall_clock, registry::Live};

pub async fn get(store: &Store, service: &Live, version: u64) -> Result<Rollout> {
    describe(&mut *store.reader().await?, service, &service.current(), version).await
}

/// Describes the rollout as it is in `current`, which a command may not have committed yet.
pub async fn describe(
    db: &mut Connection,
    service: &Live,
    current: &Current,
    version: u64,
) -> Result<Rollout> {
    let summary = policies::find(db, service, version).await?.summary;
    let rollout = match &current.rollout {
        Some(active) if active.candidate.version == version => active.clone(),
        _ => Arc::new(read_ended(db, service, version).await?),
    };
    let previous = match rollout.course.from {
        Some(previous) => Some(policies::edition(db, service, previous).await?),
        None => None,
    };
    let instances = Roster::of(&service.fleet.lock(), current, now(), wall_clock());
    // The observation in memory is newer than the stored one, but it may be of another stage.
    let in_memory = service.trial.lock().clone();
    let stored = &rollout.course.trial;
    let observation = if in_memory.since == stored.since { &in_memory } else { stored };
    let evaluation = Scene { current, open: &rollout, trial: observation, roster: &instances, now: now() };
    Ok(evaluation.rollout(summary, previous.as_ref().map(|previous| &previous.written.policy)))
}

async fn read_ended(db: &mut Connection, service: &Live, version: u64) -> Result<Open> {
    let Some(record) = store::version_status::course(db, &service.id, version).await? else {
        let detail = format!("Version {version} of {} went to every instance at once.", service.id.name);
        return Err(Error::not_found("unknown_rollout", detail));
    };
    Ok(Open { candidate: policies::edition(db, service, version).await?, course: record })
}
