//! Decides what a rollout should do next, from what its stage has observed and from the state of
//! its instances.

use std::time::Duration;

use fusebox_api::{RolloutState, Verdict};
use fusebox_shared::{
    Name, Time,
    text::{count, grouped, listed},
    time::humanize,
};

use super::{
    gates,
    gates::{Groups, LOOKS},
    instances::{InstanceStatus, Instances},
};
use crate::model::{
    rollout_record::{ActiveRollout, RolloutPlan},
    service_revision::ServiceRevision,
    stage_observation::StageObservation,
};

/// A canary that signs off may only be restarting, so it is not replaced for this long.
const RESTART_GRACE_MS: u64 = 15_000;
/// A canary that is silent for this long pauses the rollout. This is less than the time after which
/// a silent agent is forgotten, when it would look as if it had signed off.
const CANARY_TIMEOUT: Duration = Duration::from_secs(300);

/// What a rollout should do next.
#[derive(Debug, PartialEq)]
pub enum NextAction {
    /// Begin the next stage, or complete the rollout.
    Advance,
    /// Replace these canaries, which have left. The list is empty if the stage is only short of
    /// canaries.
    Replace(Vec<Name>),
    /// Record that the gates were evaluated and found nothing.
    Look,
    Pause(String),
    RollBack(String),
}

/// Everything that a decision about a rollout is based on.
#[derive(Clone, Copy)]
pub struct Evaluation<'a> {
    pub current: &'a ServiceRevision,
    pub open: &'a ActiveRollout,
    pub observation: &'a StageObservation,
    pub instances: &'a Instances,
    pub now: Time,
}

impl<'a> Evaluation<'a> {
    pub fn groups(self) -> Groups<'a> {
        let StageObservation {
            canary,
            control,
            baked_ms,
            ..
        } = self.observation;
        Groups::new(self.current, self.open, canary, control, *baked_ms)
    }

    /// Returns the canaries that are still known and pass `test`.
    fn canaries(self, test: impl Fn(&InstanceStatus) -> bool) -> Vec<&'a Name> {
        self.open
            .record
            .canaries
            .iter()
            .filter(|name| self.instances.0.get(*name).is_some_and(&test))
            .collect()
    }

    /// Describes what the stage still needs before its last look, if anything.
    pub fn waits_for(self, plan: &RolloutPlan) -> Option<String> {
        let canaries = &self.open.record.canaries;
        if canaries.is_empty() {
            return Some("an instance to connect".into());
        }
        let left: Vec<_> = canaries
            .iter()
            .filter(|name| !self.instances.0.contains_key(*name))
            .collect();
        if !left.is_empty() {
            return Some(format!("{} to return or be replaced", listed(left)));
        }
        let silent = self.canaries(|canary| !canary.is_live);
        if !silent.is_empty() {
            return Some(format!("a report from {}", listed(silent)));
        }
        let behind = self.canaries(|canary| canary.runs != Some(self.open.candidate.version));
        if !behind.is_empty() {
            return Some(format!("{} to apply the new version", listed(behind)));
        }
        let to_bake_ms = plan.bake_ms.saturating_sub(self.observation.baked_ms);
        if to_bake_ms > 0 {
            let to_bake = Duration::from_secs(to_bake_ms.div_ceil(1000));
            return Some(format!(
                "{} more of the canaries' traffic",
                humanize(to_bake)
            ));
        }
        let calls = self.observation.canary.volume();
        if calls < plan.min_calls {
            return Some(format!(
                "{} through the canaries, which have had {}",
                count(plan.min_calls, "call"),
                grouped(calls)
            ));
        }
        let unreported = self.canaries(|canary| {
            self.observation
                .baked_at
                .is_none_or(|end| canary.last_seen < end)
        });
        if !unreported.is_empty() {
            return Some(format!("a last report from {}", listed(unreported)));
        }
        None
    }

    /// Returns the action that is due now, if any.
    pub fn due(self) -> Option<NextAction> {
        let Self {
            open: ActiveRollout { record, .. },
            observation,
            instances,
            now,
            ..
        } = self;
        let rejection = |name| Some((name, instances.0.get(name)?.rejection.as_ref()?));
        if let Some((name, why)) = record.canaries.iter().find_map(rejection) {
            return Some(NextAction::RollBack(format!(
                "{name} rejected it: {}.",
                why.trim_end_matches('.')
            )));
        }
        if let Some(finding) = &observation.pause.harm {
            return Some(NextAction::RollBack(format!(
                "A gate found harm while it was paused. {finding}."
            )));
        }
        let plan = record
            .plan
            .as_ref()
            .filter(|_| record.state == RolloutState::Running)?;
        let has_non_canary = instances.non_canaries(&record.canaries).next().is_some();
        if record.canaries.is_empty() && has_non_canary {
            return Some(NextAction::Advance);
        }
        let lost = self.canaries(|canary| now.since(canary.last_seen) >= CANARY_TIMEOUT);
        if !lost.is_empty() {
            return Some(NextAction::Pause(format!(
                "There has been no report from {} for {}.",
                listed(lost),
                humanize(CANARY_TIMEOUT)
            )));
        }

        let look = record.stage.looks as usize;
        let last = LOOKS.len() - 1;
        let waits_for = self.waits_for(plan);
        if waits_for.is_none() {
            // A stage is sized by the live instances, and after a restart they are not all known at
            // once.
            return self
                .look(last)
                .or(instances.is_settled(now).then_some(NextAction::Advance));
        }
        if let Some(what) = waits_for.filter(|_| observation.waited_ms >= plan.deadline_ms) {
            let deadline = humanize(Duration::from_millis(plan.deadline_ms));
            let late =
                format!("The stage reached its deadline of {deadline} while it waited for {what}.");
            return self.look(last).or(Some(NextAction::Pause(late)));
        }
        if look < last && observation.baked_ms * 100 >= plan.bake_ms * LOOKS[look].0 {
            return self.look(look).or(Some(NextAction::Look));
        }
        let gone = observation
            .away_ms
            .iter()
            .filter(|(name, away)| **away >= RESTART_GRACE_MS && record.canaries.contains(*name));
        let gone: Vec<_> = gone.map(|(name, _)| name.clone()).collect();
        let mut kept = record.canaries.clone();
        kept.retain(|name| !gone.contains(name));
        let staying = kept.len();
        let can_fill =
            has_non_canary && staying < instances.wanted_canaries(record, &kept) as usize;
        (can_fill || (!gone.is_empty() && staying > 0)).then_some(NextAction::Replace(gone))
    }

    /// Evaluates the gates, and returns the rollback or the pause that the worst one calls for.
    fn look(self, look: usize) -> Option<NextAction> {
        let groups = self.groups();
        let gates = groups.gates(look);
        let worst = gates.first()?;
        let sentence = gates::sentence(worst, groups.basis());
        match worst.verdict {
            Verdict::Harm => Some(NextAction::RollBack(format!(
                "A gate found harm. {sentence}."
            ))),
            Verdict::Outage => Some(NextAction::Pause(format!(
                "The other instances are doing badly too, so this version cannot be judged. {sentence}."
            ))),
            Verdict::Unknown if look == LOOKS.len() - 1 => Some(NextAction::Pause(format!(
                "There is too little other traffic to compare with. {sentence}."
            ))),
            _ => None,
        }
    }
}
