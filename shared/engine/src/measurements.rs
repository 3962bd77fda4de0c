//! An agent reports the same figures for a dependency, for a route and for a partition. This module
//! holds them, and puts them in the form that a report has.

use fusebox_shared::{
    counters::Counts,
    histogram::Histogram,
    protocol::{DependencyStatus, Transition},
};

use crate::{breaker::Breaker, occupancy::Occupancy, tick::Tick};

/// Reports repeat a breaker's transition for this long, in case some of them are lost.
const TRANSITION_REPEAT_MS: u64 = 60_000;

#[derive(Default)]
pub struct Measurements {
    pub counts: Counts,
    pub latency: Histogram,
    pub time_in_flight: Occupancy,
    pub time_in_queue: Occupancy,
}

impl Measurements {
    /// The status gives the breaker's state only if the policy `has_breaker`.
    pub fn status(&self, breaker: &Breaker, has_breaker: bool, now: Tick) -> DependencyStatus {
        let should_report = |transition: &&Transition| {
            transition.number == breaker.generation
                || transition.uptime_ms + TRANSITION_REPEAT_MS > now.uptime_ms()
        };
        DependencyStatus {
            breaker: has_breaker.then(|| breaker.state()),
            transitions: breaker
                .transitions
                .iter()
                .filter(should_report)
                .cloned()
                .collect(),
            abilities: Vec::new(),
            counts: self.counts.named(),
            latency: self.latency.reported(),
            busy_ms: self.time_in_flight.total_ms(now),
            waited_ms: self.time_in_queue.total_ms(now),
            max_concurrent: None,
            adaptive: None,
        }
    }
}
