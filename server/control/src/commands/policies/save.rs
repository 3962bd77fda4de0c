//! Adds a batch of checked documents to a change.
//!
//! A new version waits for approval, goes to every instance at once, or begins a rollout.

use std::sync::Arc;

use fusebox_api::{Action, AppliedPolicy};
use fusebox_domain::{
    Result, audit::AuditEvent, ids::ServiceId, model::service_revision::PolicyVersion,
    rollouts::transition::RolloutTransition,
};
use fusebox_store as store;
use serde_json::json;

use super::{ApplyRun, Document, Effect, progress::Batch};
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
            let restored = handle.current().is_retired();
            let created = document.effect == Effect::NewVersion;
            let mut cancelled = None;
            let warning = self.warning(&handle.current(), &document.written.policy);
            transition.provenance = self.source.as_ref().map(|source| source.provenance.clone());
            transition.restore();
            if created {
                self.add_version(
                    &mut transition,
                    PolicyVersion {
                        version: highest + 1,
                        written: document.written,
                    },
                );
                // Lint has covered this policy, so its arrival does not make lint out of date.
                self.linted_at += 1;
            } else if document.effect == Effect::CancelCandidate {
                cancelled = transition.cancel_candidate();
            } else if let Some(provenance) = &transition.provenance {
                let after = json!({ "version": transition.latest_version(), "repository": provenance.repository, "commit": provenance.commit });
                transition.add_event(AuditEvent::new(Action::TrackPolicy, (), after));
            }

            let rollout = transition.open.as_ref().map(|open| open.summary());
            let version = transition.latest_version().unwrap_or(0);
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
                    restored,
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
