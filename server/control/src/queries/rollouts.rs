//! Describes the rollout of a policy version, whether it is in progress or has ended.

use std::sync::Arc;

use fusebox_api::{Review, Rollout, Source};
use fusebox_authoring::{lint::Observations, text_diff};
use fusebox_domain::{
    Error, Result,
    model::{
        rollout_record::ActiveRollout,
        service_revision::{PolicyVersion, ServiceRevision},
    },
    rollouts::{decide::Evaluation, instances::Instances},
};
use fusebox_host::clock::now;
use fusebox_store::{self as store, Connection, Store};
use tokio::task::block_in_place;

use super::{policies, policy_checks};
use crate::{
    clock::wall_clock,
    registry::{Registry, ServiceHandle},
    telemetry::{Telemetry, recent},
};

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
    let (rollout, previous) = find(db, service, current, version).await?;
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

/// Returns what `reader` should see of a version before approving it.
pub async fn review(
    store: &Store,
    registry: &Registry,
    telemetry: &Telemetry,
    service: &Arc<ServiceHandle>,
    version: u64,
    reader: &Source,
) -> Result<Review> {
    let mut db = store.reader().await?;
    let summary = policies::find(&mut db, service, version).await?.summary;
    let (rollout, previous) = find(&mut db, service, &service.current(), version).await?;
    drop(db);

    let written = &rollout.candidate.written;
    let mut findings = None;
    if rollout.is_proposal() {
        let traffic = recent::read(telemetry, service).await.observed;
        let observed = Observations::from([(service.id.name.clone(), traffic)]);
        let environment = &service.id.environment;
        findings = Some(block_in_place(|| {
            policy_checks::findings(registry, environment, &[&written.policy], &[], &observed)
        }));
    }
    let before = previous.as_ref().map_or("", |stable| &stable.written.text);
    Ok(Review {
        text_diff: block_in_place(|| text_diff::unified(before, &written.text)),
        findings,
        is_own_change: is_own_change(registry, service, reader, &summary.source),
    })
}

/// Whether `approver` is barred from approving a version because they count as its `author`.
pub fn is_own_change(
    registry: &Registry,
    service: &ServiceHandle,
    approver: &Source,
    author: &Source,
) -> bool {
    registry.needs_approval(&service.id.environment)
        && registry.directory().is_same_person(approver, author)
}

/// Returns a version's rollout, and the version that it is to replace.
async fn find(
    db: &mut Connection,
    service: &ServiceHandle,
    current: &ServiceRevision,
    version: u64,
) -> Result<(Arc<ActiveRollout>, Option<Arc<PolicyVersion>>)> {
    let rollout = match &current.rollout {
        Some(active) if active.candidate.version == version => active.clone(),
        _ => Arc::new(read_ended(db, service, version).await?),
    };
    let previous = match rollout.record.from {
        Some(previous) => Some(policies::policy_version(db, service, previous).await?),
        None => None,
    };
    Ok((rollout, previous))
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
