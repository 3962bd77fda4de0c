//! Builds what the API shows of a rollout: its stages, its gates, and what it is waiting for.

use std::time::Duration;

use fusebox_api::{
    Fate, Measure, Plan, Rollout, RolloutState, StageProgress, Verdict, VersionSummary, plan::Period,
};
use fusebox_shared::{policy, policy::Policy};

use super::{decide::Scene, untested_paths::untested_paths};
use crate::model::rollout_record::{Evidence, Open};

const MAX_GATES: usize = 60;
const MAX_CANARIES: usize = 100;

impl Scene<'_> {
    /// Returns what the stage has shown, or `None` before the first stage. Only a scheduled look
    /// may find harm, so unless `is_look` is set such a gate is shown as worse.
    pub fn evidence(self, is_look: bool) -> Option<Evidence> {
        let Self { open: Open { course, candidate }, trial, .. } = self;
        if course.ending.is_some() || course.stage.size == 0 {
            return course.ending.clone();
        }
        let terms = course.terms.as_ref()?;
        let groups = self.groups();
        let looks = course.stage.looks;
        let mut gates = groups.gates(looks.saturating_sub(is_look.into()) as usize);
        for gate in gates.iter_mut().filter(|gate| gate.verdict == Verdict::Harm && !is_look) {
            gate.verdict = Verdict::Worse;
        }
        let is_untimed =
            trial.canary.volume() > 0 && gates.iter().all(|gate| gate.measure != Measure::Latency);
        gates.truncate(MAX_GATES);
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
        let mut unshown = untested_paths(groups.stable, &candidate.written.policy, &seen);
        if is_untimed {
            unshown.push("latency: there is none to compare it with".into());
        }
        Some(Evidence { progress, gates, unshown })
    }

    /// `from` is the policy that the candidate is to replace.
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
        let plan = terms.map(|plan| Plan {
            stages: Some(plan.stages.clone()),
            bake: period(plan.bake_ms),
            min_calls: Some(plan.min_calls),
            deadline: period(plan.deadline_ms),
        });
        let ahead = course.ahead(self.roster.count_eligible(&course.canaries));
        let ahead = ahead.into_iter().map(|(_, size)| size).filter(|_| course.state.is_open() && is_staged);
        let current_size = Some(course.stage.size).filter(|size| *size > 0);
        let (progress, gates, unshown) = match self.evidence(false) {
            Some(Evidence { progress, gates, unshown }) => (Some(progress), gates, unshown),
            None => Default::default(),
        };
        let has_passed = course.state == RolloutState::Complete && current_size.is_some();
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
            stages: course.passed.iter().copied().chain(current_size).chain(ahead).collect(),
            passed: course.passed.len() as u32 + u32::from(has_passed),
            canaries: course.canaries.iter().take(MAX_CANARIES).cloned().collect(),
            progress,
            gates,
            unshown,
            events: course.events.iter().map(|stored| stored.event.clone()).collect(),
            revision: course.revision,
        }
    }
}
