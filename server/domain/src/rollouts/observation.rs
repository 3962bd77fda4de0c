//! Updates what a rollout's stage has observed, as reports arrive and time passes.

use fusebox_api::RolloutState;
use fusebox_shared::Time;
use fusebox_telemetry::traffic_totals::TrafficTotals;

use super::instances::Instances;
use crate::model::{
    rollout_record::ActiveRollout, service_revision::ServiceRevision,
    stage_observation::StageObservation,
};

impl StageObservation {
    /// Adds one instance's traffic to its group.
    pub fn count(&mut self, is_canary: bool, traffic: &TrafficTotals) {
        let group = if is_canary {
            &mut self.canary
        } else {
            &mut self.control
        };
        group.merge(traffic);
        self.pause.count(is_canary, traffic);
    }

    /// Replaces the stage's traffic with that of the pause, if the pause showed harm.
    pub fn keep_evidence_of_pause(&mut self) {
        if self.pause.harm.is_some() {
            self.canary = self.pause.canary.clone();
            self.control = self.pause.control.clone();
        }
    }

    /// Advances the stage's clocks. The bake advances only while every canary is live and runs the
    /// candidate.
    pub fn tick(
        &mut self,
        current: &ServiceRevision,
        open: &ActiveRollout,
        instances: &Instances,
        elapsed_ms: u64,
        now: Time,
    ) {
        if open.record.state == RolloutState::Paused {
            self.pause.tick(current, open, elapsed_ms);
        }
        let record = &open.record;
        let version = Some(open.candidate.version);
        let (RolloutState::Running, Some(plan)) = (record.state, &record.plan) else {
            return;
        };
        self.waited_ms += elapsed_ms;
        let left = record
            .canaries
            .iter()
            .filter(|name| !instances.0.contains_key(*name));
        self.away_ms = left
            .map(|name| {
                (
                    name.clone(),
                    self.away_ms.get(name).unwrap_or(&0) + elapsed_ms,
                )
            })
            .collect();
        let runs_candidate = |name| {
            instances
                .0
                .get(name)
                .is_some_and(|status| status.is_live && status.runs == version)
        };
        if !record.canaries.is_empty() && record.canaries.iter().all(runs_candidate) {
            self.baked_ms = (self.baked_ms + elapsed_ms).min(plan.bake_ms);
        }
        if self.baked_ms == plan.bake_ms {
            // It is later than now only if the clock has been set back.
            self.baked_at = Some(self.baked_at.map_or(now, |at| at.min(now)));
        }
    }
}
