//! Checks an apply's pending documents against rights, limits, names, rollouts, engaged switches and lint.

use std::{sync::Arc, time::Instant};

use fusebox_authoring::lint::Observations;
use fusebox_domain::{
    Error, Result, fleet::labels::LiveLabels, ids::ServiceId,
    model::service_revision::ServiceRevision,
};
use fusebox_host::clock::now;
use fusebox_shared::{text::listed, time::humanize};
use fusebox_store::Store;
use tokio::task::block_in_place;

use super::{ApplyRun, Document, Effect, ownership};
use crate::queries::{policies, policy_checks};

impl ApplyRun<'_> {
    /// Refuses an edit that would overwrite someone else's work, and then runs [`Self::check`].
    pub(super) async fn check_with_base_version(&mut self, store: &Store) -> Result<()> {
        if let Some(document) = self.pending.front() {
            let current = self.current(&document.id);
            if self.is_based_on_old_version(&current) {
                let latest = self.describe_latest_version(store, &current).await?;
                return Err(Error::conflict(
                    "stale_version",
                    format!("Nothing was stored. {latest}"),
                ));
            }
        }
        block_in_place(|| self.check())
    }

    /// Decides what each pending document does. Only those that change something stay pending.
    pub(super) fn check(&mut self) -> Result<()> {
        self.linted_at = self.registry.policy_arrivals(&self.environment);
        self.check_new_services(self.pending.len())?;
        for document in &self.pending {
            self.check_ownership(document)?;
        }
        for mut document in std::mem::take(&mut self.pending) {
            let current = self.current(&document.id);
            match self.effect_of(&document, &current) {
                Ok(Effect::Nothing) => self.progress.record_unchanged(document.index, &current),
                Ok(effect) => {
                    document.effect = effect;
                    self.pending.push_back(document);
                }
                Err(conflict) => self.progress.conflicts.push(conflict),
            }
        }
        self.check_label_stages()?;
        self.lint()
    }

    /// Whether the first `size` pending documents would pass their checks again. The caller holds
    /// the write lock, so this does not run lint.
    pub(super) fn checks_still_hold(&self, size: usize) -> bool {
        let has_same_effect = |document: &Document| {
            let current = self.current(&document.id);
            self.check_ownership(document).is_ok()
                && !self.is_based_on_old_version(&current)
                && self.effect_of(document, &current).ok() == Some(document.effect)
        };
        self.linted_at == self.registry.policy_arrivals(&self.environment)
            && self.check_new_services(size).is_ok()
            && self.pending.iter().take(size).all(has_same_effect)
    }

    /// A document that changes nothing needs no right, so that one team can apply a file which also
    /// holds the policies of others.
    fn check_ownership(&self, document: &Document) -> Result<()> {
        let current = self.current(&document.id);
        if matches!(self.effect_of(document, &current), Ok(Effect::Nothing)) {
            return Ok(());
        }
        let policy = &document.written.policy;
        ownership::require_known_team(&self.registry.directory(), policy)?;
        self.caller.map_or(Ok(()), |caller| {
            ownership::require_editor(self.registry, caller, &current, policy)
        })
    }

    /// Refuses a stage that is a label which no live agent of the services to be rolled out has.
    fn check_label_stages(&self) -> Result<()> {
        let Some(plan) = self.rollout_plan.as_ref().filter(|_| !self.force) else {
            return Ok(());
        };
        for (_, label) in plan.stages.labels() {
            let mut live = LiveLabels::default();
            let mut names = Vec::new();
            for Document { id, written, .. } in &self.pending {
                if let Some(service) = self.registry.find(&id.environment, &id.name)
                    && service.current().changes_behavior(&written.policy)
                {
                    live.add(&service.fleet.lock(), Instant::now());
                    names.push(&id.name);
                }
            }
            if !names.is_empty() {
                live.require_match(&label.clone().into(), &listed(names))?;
            }
        }
        Ok(())
    }

    fn lint(&mut self) -> Result<()> {
        let mut changed = Vec::new();
        let mut cancelled = Vec::new();
        for document in &self.pending {
            match document.effect {
                Effect::NewVersion => changed.push(&document.written.policy),
                Effect::CancelCandidate => cancelled.push(document.id.name.clone()),
                Effect::Nothing => {}
            }
        }
        let observed: Observations = self
            .traffic
            .iter()
            .map(|(name, recent)| (name.clone(), recent.observed.clone()))
            .collect();
        let findings = policy_checks::lint(
            self.registry,
            &self.environment,
            &changed,
            &cancelled,
            &observed,
            "Nothing was stored",
        )?;
        self.progress.record_findings(findings);
        Ok(())
    }

    /// Fails if the environment cannot take the new services among the first `size` documents.
    fn check_new_services(&self, size: usize) -> Result<()> {
        let mut new_services = 0;
        for document in self.pending.iter().take(size) {
            self.registry.refuse_similar_name(&document.id)?;
            if self
                .registry
                .find(&self.environment, &document.id.name)
                .is_none()
            {
                new_services += 1;
            }
        }
        self.registry.has_room(&self.environment, new_services)
    }

    fn effect_of(&self, document: &Document, current: &ServiceRevision) -> Result<Effect> {
        Effect::of(&document.written, current, self.rollout_plan.is_none())
    }

    fn current(&self, id: &ServiceId) -> Arc<ServiceRevision> {
        match self.registry.find(&id.environment, &id.name) {
            Some(service) => service.current(),
            None => Arc::new(ServiceRevision::empty(id.clone())),
        }
    }

    fn is_based_on_old_version(&self, current: &ServiceRevision) -> bool {
        let latest = current.latest().map_or(0, |latest| latest.version);
        self.based_on.is_some_and(|base| base != latest)
    }

    /// Says who wrote the service's latest version, and when.
    async fn describe_latest_version(
        &self,
        store: &Store,
        current: &ServiceRevision,
    ) -> Result<String> {
        let service = &current.id.name;
        let Some(latest) = current.latest() else {
            return Ok(format!("{service} has no policy now."));
        };
        let handle = self.registry.service(&current.id.environment, service)?;
        let summary = policies::get_version(store, &handle, latest.version)
            .await?
            .summary;
        let age = humanize(now().since(summary.created_at));
        Ok(format!(
            "{service} is now at version {}, which {} wrote {age} ago.",
            summary.version, summary.source.name
        ))
    }
}
