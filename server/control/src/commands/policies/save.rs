//! Adds a batch of checked documents to a change.
//!
//! A new version waits for approval, goes to every instance at once, or begins a rollout.

use std::sync::Arc;

use fusebox_api::AppliedPolicy;
use fusebox_domain::{
    Result, ids::ServiceId, model::service_revision::PolicyVersion,
    rollouts::transition::RolloutTransition,
};
use fusebox_store as store;

use super::{ApplyRun, Document, Effect, ownership, progress::Batch};
use crate::{commands::transitions, telemetry::recent::Recent, writer::Change};

impl ApplyRun<'_> {
    /// Adds the first `size` pending documents to the change, and returns what becomes of each.
    pub(super) async fn save(&mut self, change: &mut Change, size: usize) -> Result<Batch> {
        // The environment may have been deleted since the apply began.
        self.registry.environment(&self.environment)?;
        let documents: Vec<Document> = self.pending.drain(..size).collect();
        let ids: Vec<ServiceId> = documents
            .iter()
            .map(|document| document.id.clone())
            .collect();
        let highest_versions = store::policies::highest_of_each(change.db(), &ids).await?;
        let mut batch = Vec::new();
        for (document, highest) in documents.into_iter().zip(highest_versions) {
            let handle = self.registry.existing_or_new(document.id)?;
            let mut transition = transitions::begin(change, &handle, Some(&self.reason));
            let created = document.effect == Effect::NewVersion;
            let mut cancelled = None;
            let mut warning = None;
            if created {
                warning = ownership::moving_warning(&handle.current(), &document.written.policy);
                self.add_version(
                    &mut transition,
                    PolicyVersion {
                        version: highest + 1,
                        written: document.written,
                    },
                );
                // Lint has covered this policy, so its arrival does not make lint out of date.
                self.linted_at += 1;
            } else {
                cancelled = cancel_candidate(&mut transition);
            }

            let rollout = transition.open.as_ref().map(|open| open.summary());
            let candidate = rollout.as_ref().map(|rollout| rollout.version);
            let version = candidate.or(transition.next.policy_version()).unwrap_or(0);
            let receipt = transitions::save(change, &handle, transition)
                .await?
                .filter(|_| rollout.is_none());
            let service = handle.id.name.clone();
            batch.push((
                document.index,
                AppliedPolicy {
                    service,
                    version,
                    created,
                    receipt,
                    rollout,
                    cancelled,
                    warning,
                },
            ));
        }
        Ok(batch)
    }

    fn add_version(&self, transition: &mut RolloutTransition, policy_version: PolicyVersion) {
        let changes_behaviour = transition
            .next
            .changes_behavior(&policy_version.written.policy);
        transition.withdraw(Some(policy_version.version));
        let policy_version = Arc::new(policy_version);
        if self.registry.needs_approval(&self.environment) {
            transition.propose(policy_version, self.rollout_plan.clone(), true);
        } else if self.rollout_plan.is_none() || !changes_behaviour {
            transition.apply(policy_version);
        } else {
            let no_traffic = Recent::default();
            let recent = self
                .traffic
                .get(&transition.next.id.name)
                .unwrap_or(&no_traffic);
            transition.propose(policy_version, self.rollout_plan.clone(), false);
            transition.begin(&recent.baseline);
        }
    }
}

/// Does what `fusebox rollback` or `fusebox rollout withdraw` would do. Returns the version of the
/// candidate.
fn cancel_candidate(transition: &mut RolloutTransition) -> Option<u64> {
    let open = transition.open.as_ref()?;
    let version = open.candidate.version;
    if open.is_proposal() {
        transition.withdraw(None);
    } else {
        let stable = transition.next.policy.clone()?;
        transition.roll_back(stable);
    }
    Some(version)
}
