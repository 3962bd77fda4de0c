//! Builds what the API shows of a rollout: its stages, its gates, and what it is waiting for.

use std::time::Duration;

use fusebox_api::{
    Measure, Plan, Rollout, RolloutState, StageProgress, Verdict, VersionStatus, VersionSummary,
    plan::Period,
};
use fusebox_shared::{policy, policy::Policy};

use super::{decide::Evaluation, untested_paths::untested_paths};
use crate::model::rollout_record::{ActiveRollout, Evidence};

const MAX_GATES: usize = 60;
const MAX_CANARIES: usize = 100;

impl Evaluation<'_> {
    /// Returns what the stage has shown, or `None` before the first stage. Only a scheduled look
    /// may find harm, so unless `is_look` is set such a gate is shown as worse.
    pub fn evidence(self, is_look: bool) -> Option<Evidence> {
        let Self {
            open: ActiveRollout { record, candidate },
            observation,
            ..
        } = self;
        if record.ending.is_some() || record.stage.size == 0 {
            return record.ending.clone();
        }
        let plan = record.plan.as_ref()?;
        let groups = self.groups();
        let looks = record.stage.looks;
        let mut gates = groups.gates(looks.saturating_sub(is_look.into()) as usize);
        for gate in gates
            .iter_mut()
            .filter(|gate| gate.verdict == Verdict::Harm && !is_look)
        {
            gate.verdict = Verdict::Worse;
        }
        let is_untimed = observation.canary.volume() > 0
            && gates.iter().all(|gate| gate.measure != Measure::Latency);
        gates.truncate(MAX_GATES);
        let mut seen = record.exercised.clone();
        seen.merge(&observation.canary);
        let progress = StageProgress {
            baked_ms: observation.baked_ms,
            bake_ms: plan.bake_ms,
            waited_ms: observation.waited_ms,
            deadline_ms: plan.deadline_ms,
            calls: observation.canary.volume(),
            min_calls: plan.min_calls,
            looks,
            basis: groups.basis(),
        };
        let mut unshown = untested_paths(groups.stable, &candidate.written.policy, &seen);
        if is_untimed {
            unshown.push("latency: there was no other traffic to compare it with".into());
        }
        Some(Evidence {
            progress,
            gates,
            unshown,
        })
    }

    /// `from` is the policy that the candidate is to replace.
    pub fn rollout(self, version: VersionSummary, from: Option<&Policy>) -> Rollout {
        let ActiveRollout { record, candidate } = self.open;
        let is_undone =
            (record.state, version.fate) == (RolloutState::Complete, VersionStatus::RolledBack);
        let why = match (record.state, &record.plan) {
            (RolloutState::AwaitingApproval, _) => {
                format!(
                    "Waiting for approval by someone other than {}.",
                    version.source.name
                )
            }
            (RolloutState::Running, Some(rollout_plan)) => {
                format!(
                    "Waiting for {}.",
                    self.waits_for(rollout_plan)
                        .as_deref()
                        .unwrap_or("the last check")
                )
            }
            (RolloutState::Paused, _) => {
                match self.observation.pause.blind_spot(self.current, self.open) {
                    Some(blind_spot) => format!("{} {blind_spot}", record.why),
                    None => record.why.clone(),
                }
            }
            _ if is_undone => "It reached every instance, and was rolled back later.".into(),
            _ => record.why.clone(),
        };
        let is_staged =
            !self.open.is_proposal() || self.current.changes_behavior(&candidate.written.policy);
        let rollout_plan = record.plan.as_ref().filter(|_| is_staged);
        let period = |ms| Some(Period(Duration::from_millis(ms)));
        let plan = rollout_plan.map(|plan| Plan {
            stages: Some(plan.stages.clone()),
            bake: period(plan.bake_ms),
            min_calls: Some(plan.min_calls),
            deadline: period(plan.deadline_ms),
        });
        let ahead = self.instances.stages_ahead(record);
        let ahead = ahead
            .into_iter()
            .map(|(_, size)| size)
            .filter(|_| record.state.is_open() && is_staged);
        let current_size = Some(record.stage.size).filter(|size| *size > 0);
        let (progress, gates, unshown) = match self.evidence(false) {
            Some(Evidence {
                progress,
                gates,
                unshown,
            }) => (Some(progress), gates, unshown),
            None => Default::default(),
        };
        let has_passed = record.state == RolloutState::Complete && current_size.is_some();
        Rollout {
            service: self.current.id.name.clone(),
            version: version.version,
            from: record.from,
            state: if is_undone {
                RolloutState::RolledBack
            } else {
                record.state
            },
            plan,
            why,
            source: version.source,
            reason: version.reason,
            changes: policy::diff(from, &candidate.written.policy),
            stages: record
                .passed
                .iter()
                .copied()
                .chain(current_size)
                .chain(ahead)
                .collect(),
            passed: record.passed.len() as u32 + u32::from(has_passed),
            canaries: record.canaries.iter().take(MAX_CANARIES).cloned().collect(),
            progress,
            gates,
            unshown,
            events: record
                .events
                .iter()
                .map(|stored| stored.event.clone())
                .collect(),
            revision: record.revision,
        }
    }
}
