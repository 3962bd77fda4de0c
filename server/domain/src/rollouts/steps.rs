//! What each step of a rollout does to a service.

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
    roster::Roster,
    trial::Trial,
};
use crate::{
    audit::Deed,
    model::{
        course::{Course, Open, Terms},
        current::{Current, Edition},
    },
};

pub struct Steps {
    /// The service as the steps so far leave it, still at its old revision. Its rollout is in `open`.
    pub next: Current,
    /// With the trial as it stands now.
    pub open: Option<Open>,
    pub roster: Roster,
    pub by: Source,
    pub reason: Option<String>,
    pub now: Time,
    /// Set once agents must be told.
    pub revises: Option<(Action, Subject)>,
    pub deeds: Vec<Deed>,
    pub added: Option<Arc<Edition>>,
    pub fates: Vec<(u64, Fate, Option<Course>)>,
}

impl Steps {
    pub fn new(mut next: Current, trial: Trial, roster: Roster, by: Source, now: Time) -> Self {
        let mut open = next.rollout.take().map(Arc::unwrap_or_clone);
        if let Some(open) = open.as_mut().filter(|open| open.course.trial.since == trial.since) {
            let unknown = std::mem::take(&mut open.course.trial.unknown);
            open.course.trial = Trial { unknown, ..trial };
        }
        let (deeds, fates) = Default::default();
        Self { next, open, roster, by, now, reason: None, revises: None, deeds, added: None, fates }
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

    /// "ana paused it: the reason."
    fn did(&self, what: &str) -> String {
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

    fn make_stable(&mut self, edition: Arc<Edition>, action: Action, fate_of_last: Fate) {
        let (last, version) = (self.next.policy_version(), edition.version);
        self.fates.extend(last.filter(|last| *last != version).map(|last| (last, fate_of_last, None)));
        self.fates.push((version, Fate::Stable, None));
        self.next.policy = Some(edition);
        self.revises = Some((action, Subject::Policy { version }));
    }

    /// A new version goes to every instance.
    pub fn apply(&mut self, edition: Arc<Edition>) {
        self.audit(Action::ApplyPolicy, self.next.policy_version(), json!({ "version": edition.version }));
        self.make_stable(edition.clone(), Action::ApplyPolicy, Fate::Replaced);
        self.added = Some(edition);
    }

    /// A new version becomes the candidate. It waits for approval, unless [`Self::begin`] follows.
    pub fn propose(&mut self, candidate: Arc<Edition>, terms: Option<Terms>, needs_approval: bool) {
        self.added = Some(candidate.clone());
        self.open = Some(Open { candidate, course: Course::new(self.next.policy_version(), terms) });
        match needs_approval {
            true => self.record(Action::ProposePolicy, self.did("asked for approval")),
            false => self.record(Action::StartRollout, self.did("began the rollout")),
        }
    }

    pub fn approve(&mut self) {
        self.record(Action::ApprovePolicy, self.did("approved it"));
    }

    /// `before` is the stable version's recent traffic.
    pub fn begin(&mut self, before: &Figures) {
        let Some(Open { course, candidate }) = &mut self.open else { return };
        course.before.add(before, &self.next.overrides);
        course.terms.take_if(|_| !self.next.would_feel(&candidate.written.policy));
        match course.terms {
            Some(_) if self.roster.instances(&course.canaries) == 0 => self.watch_anew(Action::StartRollout),
            Some(_) => self.advance(),
            None => self.complete("It went to every instance at once.".into()),
        }
    }

    /// Begins a trial, and with it a revision: only what agents do after they have answered that is counted.
    fn watch_anew(&mut self, action: Action) {
        let Some(Open { course, .. }) = &mut self.open else { return };
        let ended = std::mem::replace(
            &mut course.trial,
            Trial { since: self.next.next_number(), ..Trial::default() },
        );
        course.exercised.merge(&ended.canary);
        course.stage.has_control = self.roster.spares(&course.canaries).next().is_some();
        (course.state, course.why, course.stage.looks) = (RolloutState::Running, String::new(), 0);
        self.tell_canaries(action);
    }

    fn tell_canaries(&mut self, action: Action) {
        let Some(Open { candidate, course }) = &mut self.open else { return };
        course.revision = Some(self.next.next_number());
        let canaries = course.canaries.len() as u32;
        self.revises = Some((action, Subject::Rollout { version: candidate.version, canaries }));
    }

    /// Whether the next step forward makes the candidate stable.
    pub fn is_at_last_stage(&self) -> bool {
        let ahead = |it: &Open| it.course.ahead(self.roster.instances(&it.course.canaries));
        self.open.as_ref().is_some_and(|open| ahead(open).is_empty())
    }

    fn advance(&mut self) {
        let Some(Open { candidate, course }) = &mut self.open else { return };
        let instances = self.roster.instances(&course.canaries);
        let Some((position, size)) = course.ahead(instances).first().copied() else {
            return self.complete("Its last stage passed.".into());
        };
        course.passed.extend(Some(course.stage.size).filter(|size| *size > 0));
        (course.stage.next, course.stage.size) = (position + 1, size);
        let added = self.roster.fill(&mut course.canaries, size, candidate.version);
        let (number, whole) = (course.passed.len() + 1, count(instances, "instance"));
        let words = format!("Stage {number} began on {size} of {whole}, adding {}.", listed(&added));
        self.watch_anew(Action::AdvanceRollout);
        self.record(Action::AdvanceRollout, words);
    }

    fn replace(&mut self, gone: &[Name]) {
        let Some(Open { candidate, course }) = &mut self.open else { return };
        course.canaries.retain(|name| !gone.contains(name));
        let added = self.roster.fill(&mut course.canaries, course.stage.size, candidate.version);
        let words = match (listed(gone), listed(&added)) {
            (gone, added) if gone.is_empty() => format!("{added} joined the canaries."),
            (gone, added) if added.is_empty() => format!("{gone} left, with no instance to replace it."),
            (gone, added) => format!("{added} replaced {gone}."),
        };
        self.tell_canaries(Action::AdvanceRollout);
        self.record(Action::AdvanceRollout, words);
    }

    /// Closes the open rollout, and gives its candidate.
    fn end(&mut self, state: RolloutState, fate: Fate, why: String) -> Option<Arc<Edition>> {
        let ending = self.scene()?.evidence(self.by.kind == SourceKind::System);
        let Open { candidate, mut course } = self.open.take()?;
        course.note(self.now, format!("{}. {why}", state.title()));
        course.revision = (state != RolloutState::Withdrawn).then(|| self.next.next_number());
        (course.trial, course.before, course.exercised) = Default::default();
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

    pub fn promote(&mut self, all: bool) {
        if all || self.is_at_last_stage() {
            return self.complete(self.did("promoted it to every instance"));
        }
        let words = self.did("promoted it");
        self.open.iter_mut().for_each(|open| open.course.note(self.now, words.clone()));
        self.advance();
    }

    fn hold(&mut self, why: String) {
        let Some(Open { course, .. }) = &mut self.open else { return };
        (course.state, course.why) = (RolloutState::Paused, why.clone());
        self.record(Action::PauseRollout, format!("Paused. {why}"));
    }

    pub fn pause(&mut self) {
        self.hold(self.did("paused it"));
    }

    /// The stage is watched from its start, since what paused it has marked its figures. Canaries that are silent or
    /// have left are replaced, if any instance is live.
    pub fn resume(&mut self) {
        self.record(Action::ResumeRollout, self.did("resumed it"));
        let is_live = |name: &&Name| self.roster.0.get(*name).is_some_and(|it| it.is_live);
        let canaries = self.open.iter().flat_map(|open| &open.course.canaries);
        let gone: Vec<_> = canaries.filter(|name| !is_live(name)).cloned().collect();
        if !gone.is_empty() && self.roster.0.values().any(|it| it.is_live) && self.roster.is_settled(self.now)
        {
            self.replace(&gone);
        }
        self.watch_anew(Action::ResumeRollout);
    }

    /// Ends a candidate that no instance has. `successor` is the version that takes its place.
    pub fn withdraw(&mut self, successor: Option<u64>) {
        let why = match successor {
            Some(version) => format!("{} replaced it with version {version}.", self.by.name),
            None => self.did("withdrew it"),
        };
        self.withdraw_because(why);
    }

    fn withdraw_because(&mut self, why: String) {
        if let Some(candidate) = self.end(RolloutState::Withdrawn, Fate::Withdrawn, why) {
            self.audit(Action::WithdrawPolicy, None, json!({ "version": candidate.version }));
        }
    }

    /// Every instance goes to `to`, and a rollout under way ends. Overrides stay as they are.
    ///
    /// A version that awaits approval goes back to its author. It was written on top of the version that is being
    /// left, so approving it would ship that version's settings again.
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
        self.return_to(to, self.did("rolled it back"));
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

    /// Does what the driver has found due.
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
                self.hold(why);
            }
            Due::RollBack(why) => {
                if course.state == RolloutState::Paused {
                    course.trial.keep_evidence_of_pause();
                } else {
                    course.stage.looks = if is_over { LOOKS.len() as u32 } else { course.stage.looks + 1 };
                }
                self.reason = Some(why.clone());
                self.next.policy.clone().into_iter().for_each(|stable| self.return_to(stable, why.clone()));
            }
        }
    }

    /// The service as the steps leave it.
    pub fn outcome(&self) -> Current {
        let rollout = self.open.clone().map(Arc::new);
        match self.revises {
            Some(_) => self.next.next(self.now, |next| next.rollout = rollout),
            None => self.next.annotated(|next| next.rollout = rollout),
        }
    }
}
