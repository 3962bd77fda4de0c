//! Latency in a queue is proportional to the calls in flight, and the latency of slow work is not.
//! A trial tells the two apart, by comparing the samples before and after a limit fell.

use super::sample::Sample;

/// A trial says nothing until the calls in flight have fallen by this share.
const CONCLUSIVE_CUT: f64 = 0.3;

/// What was measured before the limit fell.
#[derive(Clone, Copy)]
pub struct Trial {
    pub kind: TrialKind,
    pub latency: f64,
    pub in_flight: f64,
    pub limit: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum TrialKind {
    Cut,
    Probe,
    /// Other instances may not be probing at the same time, so this never finds the work slower.
    DeeperProbe,
}

impl Trial {
    /// While a queue is growing fast, the calls that end have not yet felt most of it. A probe
    /// follows a precise sample, which is long enough for that.
    fn was_steady(&self) -> bool {
        self.kind == TrialKind::Probe || self.in_flight >= 0.7 * self.limit
    }

    /// Returns the share by which the calls in flight have fallen.
    fn fewer(&self, after: &Sample) -> f64 {
        1.0 - after.mean_in_flight() / self.in_flight
    }

    /// Returns true if a further cut would make the trial conclusive.
    pub fn is_unfinished(&self, after: &Sample) -> bool {
        self.was_steady() && self.fewer(after) < CONCLUSIVE_CUT
    }

    /// A cut found no queue if latency has changed by less than a third of what a queue's would
    /// have. A probe may have emptied a short one, so it asks whether throughput has fallen.
    pub fn shows_no_queue(&self, after: &Sample) -> bool {
        let fewer = self.fewer(after);
        let faster = 1.0 - after.latency() / self.latency;
        let had_little_effect = match self.kind {
            TrialKind::Probe => (1.0 - fewer) / (1.0 - faster) < 0.75,
            TrialKind::Cut | TrialKind::DeeperProbe => faster < fewer / 3.0,
        };
        self.was_steady() && fewer >= CONCLUSIVE_CUT && faster > -fewer / 3.0 && had_little_effect
    }
}
