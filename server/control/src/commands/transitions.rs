//! Saves changes to which policy version a service runs.
//!
//! Applying a policy, moving a rollout, engaging an override and settling a conflict can all make
//! such a change. Each calls [`begin`] to get a working copy of the service, takes its steps on
//! that copy, and calls [`save`] to add the result to its transaction.

use std::sync::Arc;

use fusebox_api::{Action, Receipt, Subject};
use fusebox_domain::{
    Result,
    rollouts::{instances::Instances, transition::RolloutTransition},
};
use fusebox_shared::text::Reason;

use crate::{clock::wall_clock, registry::ServiceHandle, writer::Change};

/// Returns a working copy of the service as it was last committed.
pub fn begin(
    change: &Change,
    service: &ServiceHandle,
    reason: Option<&Reason>,
) -> RolloutTransition {
    let current = service.current();
    let instances = Instances::of(&service.fleet.lock(), &current, change.now, wall_clock());
    let observation = service.observation.lock().clone();
    let mut transition = RolloutTransition::new(
        (*current).clone(),
        observation,
        instances,
        change.source.clone(),
        change.now,
    );
    transition.reason = reason.map(Reason::to_string);
    transition
}

/// Adds the transition to the change. Returns a receipt if agents get a new revision.
pub async fn save(
    change: &mut Change,
    service: &Arc<ServiceHandle>,
    mut transition: RolloutTransition,
) -> Result<Option<Receipt>> {
    // A new service needs its first revision even if it has nothing for agents to run yet.
    if transition.next.revision.number == 0 {
        transition
            .new_revision
            .get_or_insert((Action::RegisterService, Subject::Service));
    }
    transition.record_author();
    if let Some(added) = &transition.added {
        if let Some(provenance) = &transition.provenance {
            change
                .writes()
                .add_provenance(&service.id, added.version, provenance);
        }
        let reason = transition.reason.as_deref().unwrap_or_default();
        change
            .writes()
            .add_policy(&service.id, added, &transition.by, reason, transition.now)?;
    }
    let next = transition.outcome();
    for (version, status, record) in &transition.version_statuses {
        change
            .writes()
            .set_fate(&next, *version, *status, record.as_ref())?;
    }
    let receipt = if let Some((action, subject)) = transition.new_revision {
        Some(change.revise(service, next, action, subject).await?)
    } else {
        change.update_without_revision(service, next).await?;
        None
    };
    let revision = receipt.as_ref().map(|receipt| receipt.revision);
    for event in transition.audit_events {
        change.audit(event.in_service(&service.id, revision));
    }
    Ok(receipt)
}
