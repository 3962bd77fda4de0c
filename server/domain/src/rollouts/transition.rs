//! Works out what applying, advancing, pausing or rolling back a policy does to a service.
//!
//! A [`Steps`] starts from the service's present state. Each of its methods changes that state and
//! collects what must be stored with it, and the caller commits everything in one transaction.

use std::sync::Arc;

use fusebox_api::{Action, Fate, RolloutState, Source, SourceKind, Subject};
use fusebox_shared::{
    Name, Time,
    text::{count, listed},
};
use fusebox_telemetry::figures::Figures;
use serde_json::{Value, json};

use super::{
    decide::{Due, Scene},
    gates::LOOKS,
    instances::Roster,
};
use crate::{
    audit::Deed,
    model::{
        rollout_record::{Baseline, Course, Open, Terms},
        service_revision::{Current, Edition},
        stage_observation::Trial,
    },
};

/// A change to a service's policy or rollout that has not been committed yet.
pub struct Steps {
    /// The service as the change leaves it so far, still at its old revision. Its rollout is in
    /// `open`.
    pub next: Current,
    /// The rollout, with its latest observation.
    pub open: Option<Open>,
    pub roster: Roster,
    pub by: Source,
    pub reason: Option<String>,
    pub now: Time,
    /// The action and subject of the new revision. It is set once the change is one that agents
    /// must be sent.
    pub revises: Option<(Action, Subject)>,
    pub deeds: Vec<Deed>,
    /// A new policy version to store.
    pub added: Option<Arc<Edition>>,
    /// The versions whose status changes, each with the final record of its rollout if that has
    /// ended.
    pub fates: Vec<(u64, Fate, Option<Course>)>,
}

impl Steps {
    /// Starts a change. The observation replaces the stored one only if both began at the same
    /// revision.
    pub fn new(mut next: Current, trial: Trial, roster: Roster, by: Source, now: Time) -> Self {
        let mut open = next.rollout.take().map(Arc::unwrap_or_clone);
        if let Some(open) = open.as_mut().filter(|open| open.course.trial.since == trial.since) {
            let unknown = std::mem::take(&mut open.course.trial.unknown);
            open.course.trial = Trial { unknown, ..trial };
        }
        Self {
            next,
            open,
            roster,
            by,
            now,
            reason: None,
            revises: None,
            deeds: Vec::new(),
            added: None,
            fates: Vec::new(),
        }
    }

    pub fn scene(&self) -> Option<Scene<'_>> {
        let open = self.open.as_ref()?;
        Some(Scene {
            current: &self.next,
            open,
            trial: &open.course.trial,
            roster: &self.roster,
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
        self.deeds.push(Deed { reason: self.reason.clone(), ..Deed::new(action, before, after) });
    }

    /// Adds to the open rollout's events and to the audit log.
    fn record(&mut self, action: Action, words: String) {
        let Some(open) = &mut self.open else { return };
        open.course.note(self.now, words);
        let after = json!({ "version": open.candidate.version, "canaries": open.course.canaries.len() });
        self.audit(action, None, after);
    }

    fn make_stable(&mut self, edition: Arc<Edition>, action: Action, status_of_last: Fate) {
        let version = edition.version;
        if let Some(last) = self.next.policy_version()
            && last != version
        {
            self.fates.push((last, status_of_last, None));
        }
        self.fates.push((version, Fate::Stable, None));
        self.next.policy = Some(edition);
        self.revises = Some((action, Subject::Policy { version }));
    }

    /// Gives a new version to every instance at once.
    pub fn apply(&mut self, edition: Arc<Edition>) {
        self.audit(Action::ApplyPolicy, self.next.policy_version(), json!({ "version": edition.version }));
        self.make_stable(edition.clone(), Action::ApplyPolicy, Fate::Replaced);
        self.added = Some(edition);
    }

    /// Makes a new version the candidate. It waits for approval, unless [`Self::begin`] follows.
    pub fn propose(&mut self, candidate: Arc<Edition>, terms: Option<Terms>, needs_approval: bool) {
        self.added = Some(candidate.clone());
        self.open = Some(Open { candidate, course: Course::new(self.next.policy_version(), terms) });
        if needs_approval {
            self.record(Action::ProposePolicy, self.describe_action("asked for approval"));
        } else {
            self.record(Action::StartRollout, self.describe_action("began the rollout"));
        }
    }

    pub fn approve(&mut self) {
        self.record(Action::ApprovePolicy, self.describe_action("approved it"));
    }

    /// Starts the rollout. `before` is the stable version's recent traffic.
    pub fn begin(&mut self, before: &Figures) {
        let Some(Open { course, candidate }) = &mut self.open else { return };
        course.before.add(before, &self.next.overrides);
        course.terms.take_if(|_| !self.next.would_feel(&candidate.written.policy));
        match course.terms {
            Some(_) if self.roster.count_eligible(&course.canaries) == 0 => {
                self.restart_observation(Action::StartRollout)
            }
            Some(_) => self.advance(),
            None => self.complete("It went to every instance at once.".into()),
        }
    }

    /// Begins a new observation, and with it a revision. Only what agents do after they have
    /// acknowledged that revision is counted.
    fn restart_observation(&mut self, action: Action) {
        let Some(Open { course, .. }) = &mut self.open else { return };
        let ended = std::mem::replace(
            &mut course.trial,
            Trial { since: self.next.next_number(), ..Trial::default() },
        );
        course.exercised.merge(&ended.canary);
        course.stage.has_control = self.roster.spares(&course.canaries).next().is_some();
        course.state = RolloutState::Running;
        course.why.clear();
        course.stage.looks = 0;
        self.revise_canaries(action);
    }

    fn revise_canaries(&mut self, action: Action) {
        let Some(Open { candidate, course }) = &mut self.open else { return };
        course.revision = Some(self.next.next_number());
        let canaries = course.canaries.len() as u32;
        self.revises = Some((action, Subject::Rollout { version: candidate.version, canaries }));
    }

    /// Whether the next step forward makes the candidate stable.
    pub fn is_at_last_stage(&self) -> bool {
        self.open.as_ref().is_some_and(|Open { course, .. }| {
            course.ahead(self.roster.count_eligible(&course.canaries)).is_empty()
        })
    }

    fn advance(&mut self) {
        let Some(Open { candidate, course }) = &mut self.open else { return };
        let instances = self.roster.count_eligible(&course.canaries);
        let Some((position, size)) = course.ahead(instances).first().copied() else {
            return self.complete("Its last stage passed.".into());
        };
        if course.stage.size > 0 {
            course.passed.push(course.stage.size);
        }
        course.stage.next = position + 1;
        course.stage.size = size;
        let added = self.roster.fill(&mut course.canaries, size, candidate.version);
        let number = course.passed.len() + 1;
        let whole = count(instances, "instance");
        let words = format!("Stage {number} began on {size} of {whole}, adding {}.", listed(&added));
        self.restart_observation(Action::AdvanceRollout);
        self.record(Action::AdvanceRollout, words);
    }

    fn replace(&mut self, gone: &[Name]) {
        let Some(Open { candidate, course }) = &mut self.open else { return };
        course.canaries.retain(|name| !gone.contains(name));
        let added = self.roster.fill(&mut course.canaries, course.stage.size, candidate.version);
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
    fn end(&mut self, state: RolloutState, fate: Fate, why: String) -> Option<Arc<Edition>> {
        let ending = self.scene()?.evidence(self.by.kind == SourceKind::System);
        let Open { candidate, mut course } = self.open.take()?;
        course.note(self.now, format!("{}. {why}", state.title()));
        course.revision = (state != RolloutState::Withdrawn).then(|| self.next.next_number());
        course.trial = Trial::default();
        course.before = Baseline::default();
        course.exercised = Figures::default();
        self.fates.push((candidate.version, fate, Some(Course { state, why, ending, ..course })));
        Some(candidate)
    }

    fn complete(&mut self, why: String) {
        let Some(candidate) = self.end(RolloutState::Complete, Fate::Stable, why) else { return };
        self.audit(
            Action::CompleteRollout,
            self.next.policy_version(),
            json!({ "version": candidate.version }),
        );
        self.make_stable(candidate, Action::CompleteRollout, Fate::Replaced);
    }

    /// Moves to the next stage without waiting for the gates, or to every instance if `all` is set.
    pub fn promote(&mut self, all: bool) {
        if all || self.is_at_last_stage() {
            return self.complete(self.describe_action("promoted it to every instance"));
        }
        let words = self.describe_action("promoted it");
        if let Some(open) = &mut self.open {
            open.course.note(self.now, words);
        }
        self.advance();
    }

    fn pause_because(&mut self, why: String) {
        let Some(Open { course, .. }) = &mut self.open else { return };
        course.state = RolloutState::Paused;
        course.why = why.clone();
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
        let is_live = |name: &&Name| self.roster.0.get(*name).is_some_and(|status| status.is_live);
        let canaries = self.open.iter().flat_map(|open| &open.course.canaries);
        let gone: Vec<_> = canaries.filter(|name| !is_live(name)).cloned().collect();
        if !gone.is_empty()
            && self.roster.0.values().any(|status| status.is_live)
            && self.roster.is_settled(self.now)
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
        if let Some(candidate) = self.end(RolloutState::Withdrawn, Fate::Withdrawn, why) {
            self.audit(Action::WithdrawPolicy, None, json!({ "version": candidate.version }));
        }
    }

    /// Returns every instance to the version `to`, and ends any rollout. Overrides stay as they
    /// are.
    ///
    /// A version that awaits approval goes back to its author. It was written on top of the version
    /// that is being left, so approving it would ship that version's settings again.
    pub fn roll_back(&mut self, to: Arc<Edition>) {
        if self.open.as_ref().is_some_and(Open::is_proposal) {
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

    fn return_to(&mut self, to: Arc<Edition>, why: String) {
        let ended = self.end(RolloutState::RolledBack, Fate::RolledBack, why);
        let left = ended.map(|candidate| candidate.version).or(self.next.policy_version());
        self.audit(Action::RollBack, left, json!({ "version": to.version }));
        let is_back = self.next.policy_version() > Some(to.version);
        self.make_stable(to, Action::RollBack, if is_back { Fate::RolledBack } else { Fate::Replaced });
    }

    /// Makes a revision of the whole service, whether or not its policy has changed.
    pub fn revise(&mut self, deed: Deed) {
        self.revises = Some((deed.action, Subject::Service));
        self.deeds.push(deed);
    }

    /// Carries out the action that is due.
    pub fn take(&mut self, due: Due) {
        let Some(Open { course, .. }) = &mut self.open else { return };
        let is_over = course.terms.as_ref().is_some_and(|terms| {
            course.trial.baked_ms >= terms.bake_ms || course.trial.waited_ms >= terms.deadline_ms
        });
        match due {
            Due::Look => course.stage.looks += 1,
            Due::Replace(gone) => self.replace(&gone),
            Due::Advance => {
                course.stage.looks = LOOKS.len() as u32;
                course.before.add(&course.trial.control, &self.next.overrides);
                self.advance();
            }
            Due::Pause(why) => {
                self.reason = Some(why.clone());
                self.pause_because(why);
            }
            Due::RollBack(why) => {
                if course.state == RolloutState::Paused {
                    course.trial.keep_evidence_of_pause();
                } else {
                    course.stage.looks = if is_over { LOOKS.len() as u32 } else { course.stage.looks + 1 };
                }
                self.reason = Some(why.clone());
                if let Some(stable) = self.next.policy.clone() {
                    self.return_to(stable, why);
                }
            }
        }
    }

    /// Returns the service as the change leaves it.
    pub fn outcome(&self) -> Current {
        let rollout = self.open.clone().map(Arc::new);
        match self.revises {
            Some(_) => self.next.next(self.now, |next| next.rollout = rollout),
            None => self.next.annotated(|next| next.rollout = rollout),
        }
    }
}
