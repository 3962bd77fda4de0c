//! Works out what applying, advancing, pausing or rolling back a policy does to a service.
//!
//! A [`RolloutTransition`] starts from the service's present state. Each of its methods changes
//! that state and collects what must be stored with it, and the caller commits everything in one
//! transaction.

use std::sync::Arc;

use fusebox_api::{Action, Provenance, RolloutState, Source, SourceKind, Subject, VersionStatus};
use fusebox_shared::{
    Name, Time,
    text::{count, listed},
};
use fusebox_telemetry::traffic_totals::TrafficTotals;
use serde_json::{Value, json};

use super::{
    decide::{Evaluation, NextAction},
    gates::LOOKS,
    instances::Instances,
};
use crate::{
    audit::AuditEvent,
    model::{
        rollout_record::{ActiveRollout, Baseline, RolloutPlan, RolloutRecord},
        service_revision::{PolicyVersion, ServiceRevision},
        stage_observation::StageObservation,
    },
};

/// A change to a service's policy or rollout that has not been committed yet.
pub struct RolloutTransition {
    /// The service as the change leaves it so far, still at its old revision. Its rollout is in
    /// `open`.
    pub next: ServiceRevision,
    /// The rollout, with its latest observation.
    pub open: Option<ActiveRollout>,
    pub instances: Instances,
    pub by: Source,
    pub reason: Option<String>,
    /// The repository that asks for the change, if one does.
    pub provenance: Option<Provenance>,
    pub now: Time,
    /// The action and subject of the new revision. It is set once the change is one that agents
    /// must be sent.
    pub new_revision: Option<(Action, Subject)>,
    pub audit_events: Vec<AuditEvent>,
    /// A new policy version to store.
    pub added: Option<Arc<PolicyVersion>>,
    /// The versions whose status changes, each with the final record of its rollout if that has
    /// ended.
    pub version_statuses: Vec<(u64, VersionStatus, Option<RolloutRecord>)>,
}

impl RolloutTransition {
    /// Starts a change. The observation replaces the stored one only if both began at the same
    /// revision.
    pub fn new(
        mut next: ServiceRevision,
        observation: StageObservation,
        instances: Instances,
        by: Source,
        now: Time,
    ) -> Self {
        let mut open = next.rollout.take().map(Arc::unwrap_or_clone);
        if let Some(open) = open
            .as_mut()
            .filter(|open| open.record.observation.since == observation.since)
        {
            let unknown = std::mem::take(&mut open.record.observation.unknown);
            open.record.observation = StageObservation {
                unknown,
                ..observation
            };
        }
        Self {
            next,
            open,
            instances,
            by,
            now,
            reason: None,
            provenance: None,
            new_revision: None,
            audit_events: Vec::new(),
            added: None,
            version_statuses: Vec::new(),
        }
    }

    pub fn evaluation(&self) -> Option<Evaluation<'_>> {
        let open = self.open.as_ref()?;
        Some(Evaluation {
            current: &self.next,
            open,
            observation: &open.record.observation,
            instances: &self.instances,
            now: self.now,
        })
    }

    /// Returns a sentence such as "ana paused it: the reason."
    fn describe_action(&self, what: &str) -> String {
        match &self.reason {
            Some(reason) => format!("{} {what}: {}.", self.by.name, reason.trim_end_matches('.')),
            None => format!("{} {what}.", self.by.name),
        }
    }

    fn audit(&mut self, action: Action, before: Option<u64>, after: Value) {
        let before = before.map(|version| json!({ "version": version }));
        self.audit_events.push(AuditEvent {
            reason: self.reason.clone(),
            ..AuditEvent::new(action, before, after)
        });
    }

    /// Adds to the open rollout's events and to the audit log.
    fn record(&mut self, action: Action, words: String) {
        let Some(open) = &mut self.open else { return };
        open.record.note(self.now, words);
        let after =
            json!({ "version": open.candidate.version, "canaries": open.record.canaries.len() });
        self.audit(action, None, after);
    }

    fn make_stable(
        &mut self,
        policy_version: Arc<PolicyVersion>,
        action: Action,
        status_of_last: VersionStatus,
    ) {
        let version = policy_version.version;
        if let Some(last) = self.next.policy_version()
            && last != version
        {
            self.version_statuses.push((last, status_of_last, None));
        }
        self.version_statuses
            .push((version, VersionStatus::Stable, None));
        if action != Action::RollBack {
            self.next
                .team
                .clone_from(&policy_version.written.policy.team);
        }
        self.next.policy = Some(policy_version);
        self.new_revision = Some((action, Subject::Policy { version }));
    }

    /// Gives a new version to every instance at once.
    pub fn apply(&mut self, policy_version: Arc<PolicyVersion>) {
        self.audit(
            Action::ApplyPolicy,
            self.next.policy_version(),
            json!({ "version": policy_version.version }),
        );
        self.make_stable(
            policy_version.clone(),
            Action::ApplyPolicy,
            VersionStatus::Replaced,
        );
        self.added = Some(policy_version);
    }

    /// Makes a new version the candidate. It waits for approval, unless [`Self::begin`] follows.
    pub fn propose(
        &mut self,
        candidate: Arc<PolicyVersion>,
        plan: Option<RolloutPlan>,
        needs_approval: bool,
    ) {
        // Its own team must be able to approve a service's first policy.
        if self.next.policy.is_none() {
            self.next.team.clone_from(&candidate.written.policy.team);
        }
        self.added = Some(candidate.clone());
        self.open = Some(ActiveRollout {
            candidate,
            record: RolloutRecord::new(self.next.policy_version(), plan),
        });
        if needs_approval {
            self.record(
                Action::ProposePolicy,
                self.describe_action("asked for approval"),
            );
        } else {
            self.record(
                Action::StartRollout,
                self.describe_action("began the rollout"),
            );
        }
    }

    pub fn approve(&mut self) {
        self.record(Action::ApprovePolicy, self.describe_action("approved it"));
    }

    /// Starts the rollout. `before` is the stable version's recent traffic.
    pub fn begin(&mut self, before: &TrafficTotals) {
        let Some(ActiveRollout { record, candidate }) = &mut self.open else {
            return;
        };
        record.before.add(before, &self.next.overrides);
        record
            .plan
            .take_if(|_| !self.next.changes_behavior(&candidate.written.policy));
        match record.plan {
            Some(_) if self.instances.count_eligible(&record.canaries) == 0 => {
                self.restart_observation(Action::StartRollout)
            }
            Some(_) => self.advance_or_pause(),
            None => self.complete("It went to every instance at once.".into()),
        }
    }

    /// Begins a new observation, and with it a revision. Only what agents do after they have
    /// acknowledged that revision is counted.
    fn restart_observation(&mut self, action: Action) {
        let Some(ActiveRollout { record, .. }) = &mut self.open else {
            return;
        };
        let ended = std::mem::replace(
            &mut record.observation,
            StageObservation {
                since: self.next.next_number(),
                ..StageObservation::default()
            },
        );
        record.exercised.merge(&ended.canary);
        record.stage.has_control = self
            .instances
            .non_canaries(&record.canaries)
            .next()
            .is_some();
        record.state = RolloutState::Running;
        record.why.clear();
        record.stage.looks = 0;
        self.revise_canaries(action);
    }

    fn revise_canaries(&mut self, action: Action) {
        let Some(ActiveRollout { candidate, record }) = &mut self.open else {
            return;
        };
        record.revision = Some(self.next.next_number());
        let canaries = record.canaries.len() as u32;
        self.new_revision = Some((
            action,
            Subject::Rollout {
                version: candidate.version,
                canaries,
            },
        ));
    }

    /// Whether the next step forward makes the candidate stable.
    pub fn is_at_last_stage(&self) -> bool {
        self.open
            .as_ref()
            .is_some_and(|ActiveRollout { record, .. }| {
                self.instances.stages_ahead(record).is_empty()
            })
    }

    /// Pauses if the next stage is a label that no live instance has. Skipping that stage would take
    /// the candidate further than was planned, so it is left to a person.
    fn advance_or_pause(&mut self) {
        let Some(open) = &self.open else { return };
        match self.instances.missing_label(&open.record) {
            Some(label) => {
                let why = format!(
                    "No live instance has {label}, which is the next stage. Resume when one does, or promote the rollout to skip that stage."
                );
                self.reason = Some(why.clone());
                self.pause_because(why);
            }
            None => self.advance(),
        }
    }

    fn advance(&mut self) {
        let Some(ActiveRollout { candidate, record }) = &mut self.open else {
            return;
        };
        let instances = self.instances.count_eligible(&record.canaries);
        let Some((position, size)) = self.instances.stages_ahead(record).first().copied() else {
            return self.complete("Its last stage passed.".into());
        };
        if record.stage.size > 0 {
            record.passed.push(record.stage.size);
        }
        record.stage.next = position + 1;
        record.stage.size = size;
        let preferred = record.preferred_label(position).cloned();
        let added = self.instances.fill(
            &mut record.canaries,
            size,
            candidate.version,
            preferred.as_ref(),
        );
        let number = record.passed.len() + 1;
        let whole = count(instances, "instance");
        let words = format!(
            "Stage {number} began on {size} of {whole}, adding {}.",
            listed(&added)
        );
        self.restart_observation(Action::AdvanceRollout);
        self.record(Action::AdvanceRollout, words);
    }

    fn replace(&mut self, gone: &[Name]) {
        let Some(ActiveRollout { candidate, record }) = &mut self.open else {
            return;
        };
        record.canaries.retain(|name| !gone.contains(name));
        let size = self.instances.wanted_canaries(record, &record.canaries);
        let preferred = record
            .preferred_label(record.stage.next.saturating_sub(1))
            .cloned();
        let added = self.instances.fill(
            &mut record.canaries,
            size,
            candidate.version,
            preferred.as_ref(),
        );
        record.stage.size = record.stage.size.max(size);
        let gone = listed(gone);
        let added = listed(&added);
        let words = if gone.is_empty() {
            format!("{added} joined the canaries.")
        } else if added.is_empty() {
            format!("{gone} left, with no instance to replace it.")
        } else {
            format!("{added} replaced {gone}.")
        };
        self.revise_canaries(Action::AdvanceRollout);
        self.record(Action::AdvanceRollout, words);
    }

    /// Ends the rollout, and returns its candidate.
    fn end(
        &mut self,
        state: RolloutState,
        fate: VersionStatus,
        why: String,
    ) -> Option<Arc<PolicyVersion>> {
        let ending = self
            .evaluation()?
            .evidence(self.by.kind == SourceKind::System);
        let ActiveRollout {
            candidate,
            mut record,
        } = self.open.take()?;
        record.note(self.now, format!("{}. {why}", state.title()));
        record.revision = (state != RolloutState::Withdrawn).then(|| self.next.next_number());
        record.observation = StageObservation::default();
        record.before = Baseline::default();
        record.exercised = TrafficTotals::default();
        self.version_statuses.push((
            candidate.version,
            fate,
            Some(RolloutRecord {
                state,
                why,
                ending,
                ..record
            }),
        ));
        Some(candidate)
    }

    fn complete(&mut self, why: String) {
        let Some(candidate) = self.end(RolloutState::Complete, VersionStatus::Stable, why) else {
            return;
        };
        self.audit(
            Action::CompleteRollout,
            self.next.policy_version(),
            json!({ "version": candidate.version }),
        );
        self.make_stable(candidate, Action::CompleteRollout, VersionStatus::Replaced);
    }

    /// Moves to the next stage without waiting for the gates, or to every instance if `all` is set.
    pub fn promote(&mut self, all: bool) {
        if all || self.is_at_last_stage() {
            return self.complete(self.describe_action("made it stable on every instance"));
        }
        let words = self.describe_action("moved it to the next stage");
        if let Some(open) = &mut self.open {
            open.record.note(self.now, words);
        }
        self.advance();
    }

    fn pause_because(&mut self, why: String) {
        let Some(ActiveRollout { record, .. }) = &mut self.open else {
            return;
        };
        record.state = RolloutState::Paused;
        record.why = why.clone();
        self.record(Action::PauseRollout, format!("Paused. {why}"));
    }

    pub fn pause(&mut self) {
        self.pause_because(self.describe_action("paused it"));
    }

    /// Resumes a paused rollout. The stage is observed from its start again, since whatever paused
    /// it has affected its traffic. Canaries that are silent or have left are replaced, if any
    /// instance is live.
    pub fn resume(&mut self) {
        self.record(Action::ResumeRollout, self.describe_action("resumed it"));
        let is_live = |name: &&Name| {
            self.instances
                .0
                .get(*name)
                .is_some_and(|status| status.is_live)
        };
        let canaries = self.open.iter().flat_map(|open| &open.record.canaries);
        let gone: Vec<_> = canaries.filter(|name| !is_live(name)).cloned().collect();
        if !gone.is_empty()
            && self.instances.0.values().any(|status| status.is_live)
            && self.instances.is_settled(self.now)
        {
            self.replace(&gone);
        }
        self.restart_observation(Action::ResumeRollout);
    }

    /// Ends a candidate that no instance has. `successor` is the version that takes its place.
    pub fn withdraw(&mut self, successor: Option<u64>) {
        let why = match successor {
            Some(version) => format!("{} replaced it with version {version}.", self.by.name),
            None => self.describe_action("withdrew it"),
        };
        self.withdraw_because(why);
    }

    fn withdraw_because(&mut self, why: String) {
        if let Some(candidate) = self.end(RolloutState::Withdrawn, VersionStatus::Withdrawn, why) {
            self.audit(
                Action::WithdrawPolicy,
                None,
                json!({ "version": candidate.version }),
            );
        }
    }

    /// Returns every instance to the version `to`, and ends any rollout. Overrides stay as they
    /// are.
    ///
    /// A version that awaits approval goes back to its author. It was written on top of the version
    /// that is being left, so approving it would ship that version's settings again.
    pub fn roll_back(&mut self, to: Arc<PolicyVersion>) {
        if self.open.as_ref().is_some_and(ActiveRollout::is_proposal) {
            self.withdraw_because(format!(
                "It was written on top of version {}, which {} rolled back to version {}. Check it against that \
                 version, and apply it again.",
                self.next.policy_version().unwrap_or(0),
                self.by.name,
                to.version
            ));
        }
        self.return_to(to, self.describe_action("rolled it back"));
    }

    fn return_to(&mut self, to: Arc<PolicyVersion>, why: String) {
        let ended = self.end(RolloutState::RolledBack, VersionStatus::RolledBack, why);
        let left = ended
            .map(|candidate| candidate.version)
            .or(self.next.policy_version());
        self.audit(Action::RollBack, left, json!({ "version": to.version }));
        let is_back = self.next.policy_version() > Some(to.version);
        self.make_stable(
            to,
            Action::RollBack,
            if is_back {
                VersionStatus::RolledBack
            } else {
                VersionStatus::Replaced
            },
        );
    }

    /// Makes a revision of the whole service, whether or not its policy has changed.
    pub fn revise(&mut self, event: AuditEvent) {
        self.new_revision = Some((event.action, Subject::Service));
        self.audit_events.push(event);
    }

    /// Carries out the action that is due.
    pub fn take(&mut self, due: NextAction) {
        let Some(ActiveRollout { record, .. }) = &mut self.open else {
            return;
        };
        let is_over = record.plan.as_ref().is_some_and(|plan| {
            record.observation.baked_ms >= plan.bake_ms
                || record.observation.waited_ms >= plan.deadline_ms
        });
        match due {
            NextAction::Look => record.stage.looks += 1,
            NextAction::Replace(gone) => self.replace(&gone),
            NextAction::Advance => {
                record.stage.looks = LOOKS.len() as u32;
                record
                    .before
                    .add(&record.observation.control, &self.next.overrides);
                self.advance_or_pause();
            }
            NextAction::Pause(why) => {
                self.reason = Some(why.clone());
                self.pause_because(why);
            }
            NextAction::RollBack(why) => {
                if record.state == RolloutState::Paused {
                    record.observation.keep_evidence_of_pause();
                } else {
                    record.stage.looks = if is_over {
                        LOOKS.len() as u32
                    } else {
                        record.stage.looks + 1
                    };
                }
                self.reason = Some(why.clone());
                if let Some(stable) = self.next.policy.clone() {
                    self.return_to(stable, why);
                }
            }
        }
    }

    /// Returns the service as the change leaves it.
    pub fn outcome(&self) -> ServiceRevision {
        let rollout = self.open.clone().map(Arc::new);
        match self.new_revision {
            Some(_) => self.next.next(self.now, |next| next.rollout = rollout),
            None => self
                .next
                .without_new_revision(|next| next.rollout = rollout),
        }
    }
}
