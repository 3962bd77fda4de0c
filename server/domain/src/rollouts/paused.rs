//! Watches the canaries of a paused rollout, which still run the candidate and can still do harm.
//!
//! A stage's four looks do not suit a pause, which can last for days. Old traffic would dilute new
//! harm, and looking again and again would in the end find harm by chance. So the gates look at
//! recent traffic alone, and a finding counts only when the traffic that comes after it shows harm
//! too.

use fusebox_api::Verdict;
use fusebox_telemetry::traffic_totals::TrafficTotals;

use super::{gates, gates::Groups};
use crate::model::{
    rollout_record::{ActiveRollout, conditions},
    service_revision::ServiceRevision,
    stage_observation::PauseObservation,
};

/// This allows two reports from each instance. For this long after the overrides change, a report
/// may mix traffic from before and after the change.
const LOOK_INTERVAL_MS: u64 = 10_000;
/// The totals start afresh after this long, once the canaries have had the stage's number of calls.
const WINDOW_MS: u64 = 300_000;

impl PauseObservation {
    pub fn count(&mut self, is_canary: bool, traffic: &TrafficTotals) {
        if self.is_counting {
            let group = if is_canary {
                &mut self.canary
            } else {
                &mut self.control
            };
            group.merge(traffic);
        }
    }

    /// Advances the clock and takes a look when one is due. A change of overrides starts everything
    /// afresh.
    pub fn tick(&mut self, current: &ServiceRevision, open: &ActiveRollout, elapsed_ms: u64) {
        let overrides = Some(conditions(&current.overrides));
        if overrides != self.overrides {
            *self = Self {
                overrides,
                ..Self::default()
            };
            return;
        }
        self.since_look_ms += elapsed_ms;
        if self.since_look_ms < LOOK_INTERVAL_MS || self.harm.is_some() {
            return;
        }
        self.window_ms += std::mem::take(&mut self.since_look_ms);
        if self.is_counting {
            self.look(current, open);
        } else {
            self.is_counting = true;
            self.start_window(false);
        }
    }

    /// Returns a sentence that says what the gates cannot see in this pause, unless they have a
    /// fair reference.
    pub fn blind_spot(&self, current: &ServiceRevision, open: &ActiveRollout) -> Option<String> {
        let groups = self.groups(current, open);
        if open.record.canaries.is_empty() || groups.control.is_some() {
            return None;
        }
        if groups.before.is_none_or(|before| before.volume() == 0) {
            return Some(
                "The canaries are not being watched, because there is no traffic to compare them \
                 with, either on other instances or from before the rollout."
                    .into(),
            );
        }
        let blame = groups.blame?;
        let gates = groups.gates(0);
        let is_watched = gates
            .iter()
            .any(|gate| gate.reference.all > 0 && blame.count(gate, &self.canary).is_some());
        let extent = if is_watched {
            "watched only for what the changed settings refuse or repeat"
        } else {
            "not being watched"
        };
        Some(format!(
            "The canaries are {extent}, because there is no other instance to compare them with, \
             and the overrides have changed since the rollout began."
        ))
    }

    fn groups<'a>(&'a self, current: &'a ServiceRevision, open: &'a ActiveRollout) -> Groups<'a> {
        Groups::new(current, open, &self.canary, &self.control, self.window_ms)
    }

    fn look(&mut self, current: &ServiceRevision, open: &ActiveRollout) {
        let groups = self.groups(current, open);
        let worst = groups
            .gates(0)
            .into_iter()
            .next()
            .filter(|gate| gate.verdict == Verdict::Harm);
        let finding = worst.map(|gate| gates::sentence(&gate, groups.basis()));
        let min_calls = open.record.plan.as_ref().map_or(0, |plan| plan.min_calls);
        match finding {
            Some(finding) if self.is_suspect => self.harm = Some(finding),
            Some(_) => self.start_window(true),
            None if self.window_ms >= WINDOW_MS && self.canary.volume() >= min_calls => {
                self.start_window(false);
            }
            None => {}
        }
    }

    fn start_window(&mut self, is_suspect: bool) {
        self.canary = TrafficTotals::default();
        self.control = TrafficTotals::default();
        self.window_ms = 0;
        self.is_suspect = is_suspect;
    }
}
