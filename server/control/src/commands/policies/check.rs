//! Checks an apply's pending documents against rights, limits, names, rollouts, engaged switches and lint.

use std::{sync::Arc, time::Instant};

use fusebox_api::Finding;
use fusebox_authoring::lint::Observations;
use fusebox_domain::{
    Error, Result, access::permissions::Permission, fleet::labels::LiveLabels, ids::ServiceId,
    model::service_revision::ServiceRevision,
};
use fusebox_host::clock::now;
use fusebox_shared::{policy::Policy, text::listed, time::humanize};
use fusebox_store::Store;
use tokio::task::block_in_place;

use super::{ApplyRun, Document, Effect, source::FromSource};
use crate::{
    commands::ownership,
    queries::{policies, policy_checks},
};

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

    pub(super) fn check(&mut self) -> Result<()> {
        self.sort_documents()?;
        self.check_label_stages()?;
        let findings = policy_checks::refuse_errors(self.findings(), "Nothing was stored")?;
        self.progress.record_findings(findings);
        Ok(())
    }

    /// Decides what each pending document does. Only those that change something stay pending.
    pub(super) fn sort_documents(&mut self) -> Result<()> {
        self.linted_at = self.registry.policy_arrivals(&self.environment);
        self.check_new_services(self.pending.len())?;
        for document in &self.pending {
            self.check_ownership(document)?;
        }
        for service in self.abandoned() {
            self.require_right_to_prune(&service)?;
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
        Ok(())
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
        let policy = &document.written.policy;
        let is_left_alone =
            |source: &FromSource| source.require_no_drift(&current, Some(policy)).is_err();
        if matches!(self.effect_of(document, &current), Ok(Effect::Nothing))
            || self.source.as_ref().is_some_and(is_left_alone)
        {
            return Ok(());
        }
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

    pub(super) fn findings(&self) -> Vec<Finding> {
        let mut changed = Vec::new();
        let mut cancelled = Vec::new();
        for document in &self.pending {
            match document.effect {
                Effect::NewVersion => changed.push(&document.written.policy),
                Effect::CancelCandidate => cancelled.push(document.id.name.clone()),
                Effect::Nothing | Effect::Track => {}
            }
        }
        let observed: Observations = self
            .traffic
            .iter()
            .map(|(name, recent)| (name.clone(), recent.observed.clone()))
            .collect();
        policy_checks::findings(
            self.registry,
            &self.environment,
            &changed,
            &cancelled,
            &observed,
        )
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

    pub(super) fn effect_of(
        &self,
        document: &Document,
        current: &ServiceRevision,
    ) -> Result<Effect> {
        let policy = &document.written.policy;
        match &self.source {
            Some(source) => source.require_no_drift(current, Some(policy))?,
            None if current.is_retired() => {
                let name = &current.id.name;
                let detail = format!(
                    "{name} is retired. To bring it back, run fusebox service restore {name}."
                );
                return Err(Error::conflict("service_retired", detail));
            }
            None => {}
        }
        let effect = Effect::of(&document.written, current, self.rollout_plan.is_none())?;
        let may_edit = || {
            self.caller
                .is_none_or(|caller| caller.may(Permission::EditPolicies, current.asset()))
        };
        let is_untracked = self
            .source
            .as_ref()
            .is_some_and(|source| current.is_retired() || (!source.tracks(current) && may_edit()));
        Ok(if effect == Effect::Nothing && is_untracked {
            Effect::Track
        } else {
            effect
        })
    }

    /// Says what else giving the service `policy` does, which its author might not expect.
    pub(super) fn warning(&self, current: &ServiceRevision, policy: &Policy) -> Option<String> {
        let undone = self
            .source
            .as_ref()
            .and_then(|source| source.undone_by(current, Some(policy)));
        let overwritten =
            undone.map(|(_, what)| format!("This overwrites {}: {what}", current.id.name));
        let by_hand = current
            .lifecycle
            .managed
            .as_ref()
            .filter(|_| self.source.is_none())
            .map(|managed| {
                format!(
                    "{} manages {}, and will leave it alone until it has this change too.",
                    managed.repository, current.id.name
                )
            });
        let is_handmade = current.lifecycle.managed.is_none() && current.policy.is_some();
        let adopted = self.source.as_ref().filter(|_| is_handmade).map(|source| {
            format!(
                "{} was applied by hand until now. {} takes it over, and can prune it.",
                current.id.name, source.provenance.repository
            )
        });
        let all = [
            overwritten,
            adopted,
            by_hand,
            ownership::moving_warning(current, policy),
        ];
        all.into_iter()
            .flatten()
            .reduce(|first, next| format!("{first} {next}"))
    }

    pub(super) fn current(&self, id: &ServiceId) -> Arc<ServiceRevision> {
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
