//! A rollout as the API shows it.

use std::time::Duration;

use fusebox_api::{
    Fate, Measure, Plan, Rollout, RolloutState, StageProgress, Verdict, VersionSummary, plan::Period,
};
use fusebox_shared::{policy, policy::Policy};

use super::{decide::Scene, unshown::unshown};
use crate::model::course::{Evidence, Open};

const MOST_GATES: usize = 60;
const MOST_CANARIES: usize = 100;

impl Scene<'_> {
    /// None before the first stage. Unless it `is_look`, nothing is called harm: only a look may do that.
    pub fn evidence(self, is_look: bool) -> Option<Evidence> {
        let Self { open: Open { course, candidate }, trial, .. } = self;
        if course.ending.is_some() || course.stage.size == 0 {
            return course.ending.clone();
        }
        let (terms, groups) = (course.terms.as_ref()?, self.groups());
        let looks = course.stage.looks;
        let mut gates = groups.gates(looks.saturating_sub(is_look.into()) as usize);
        for gate in gates.iter_mut().filter(|gate| gate.verdict == Verdict::Harm && !is_look) {
            gate.verdict = Verdict::Worse;
        }
        let is_untimed = trial.canary.volume() > 0 && gates.iter().all(|it| it.measure != Measure::Latency);
        gates.truncate(MOST_GATES);
        let mut seen = course.exercised.clone();
        seen.merge(&trial.canary);
        let progress = StageProgress {
            baked_ms: trial.baked_ms,
            bake_ms: terms.bake_ms,
            waited_ms: trial.waited_ms,
            deadline_ms: terms.deadline_ms,
            calls: trial.canary.volume(),
            min_calls: terms.min_calls,
            looks,
            basis: groups.basis(),
        };
        let mut unshown = unshown(groups.stable, &candidate.written.policy, &seen);
        unshown.extend(is_untimed.then(|| "latency: there is none to compare it with".into()));
        Some(Evidence { progress, gates, unshown })
    }

    pub fn rollout(self, version: VersionSummary, from: Option<&Policy>) -> Rollout {
        let Open { course, candidate } = self.open;
        let is_undone = (course.state, version.fate) == (RolloutState::Complete, Fate::RolledBack);
        let why = match (course.state, &course.terms) {
            (RolloutState::AwaitingApproval, _) => {
                format!("Waiting for approval by someone other than {}.", version.source.name)
            }
            (RolloutState::Running, Some(terms)) => {
                format!("Waiting for {}.", self.waits_for(terms).as_deref().unwrap_or("the last look"))
            }
            (RolloutState::Paused, _) => match self.trial.pause.blind_spot(self.current, self.open) {
                Some(blind_spot) => format!("{} {blind_spot}", course.why),
                None => course.why.clone(),
            },
            _ if is_undone => "It reached every instance, and was rolled back later.".into(),
            _ => course.why.clone(),
        };
        let is_staged = !self.open.is_proposal() || self.current.would_feel(&candidate.written.policy);
        let terms = course.terms.as_ref().filter(|_| is_staged);
        let period = |ms| Some(Period(Duration::from_millis(ms)));
        let plan = terms.map(|it| Plan {
            stages: Some(it.stages.clone()),
            bake: period(it.bake_ms),
            min_calls: Some(it.min_calls),
            deadline: period(it.deadline_ms),
        });
        let ahead = course.ahead(self.roster.instances(&course.canaries));
        let ahead = ahead.into_iter().map(|(_, size)| size).filter(|_| course.state.is_open() && is_staged);
        let now = Some(course.stage.size).filter(|size| *size > 0);
        let (progress, gates, unshown) = match self.evidence(false) {
            Some(Evidence { progress, gates, unshown }) => (Some(progress), gates, unshown),
            None => Default::default(),
        };
        let has_passed = course.state == RolloutState::Complete && now.is_some();
        Rollout {
            service: self.current.id.name.clone(),
            version: version.version,
            from: course.from,
            state: if is_undone { RolloutState::RolledBack } else { course.state },
            plan,
            why,
            source: version.source,
            reason: version.reason,
            changes: policy::diff(from, &candidate.written.policy),
            stages: course.passed.iter().copied().chain(now).chain(ahead).collect(),
            passed: course.passed.len() as u32 + u32::from(has_passed),
            canaries: course.canaries.iter().take(MOST_CANARIES).cloned().collect(),
            progress,
            gates,
            unshown,
            events: course.events.iter().map(|stored| stored.event.clone()).collect(),
            revision: course.revision,
        }
    }
}
