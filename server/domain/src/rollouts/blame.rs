//! Finds the harm that a candidate has caused when there is no fair reference to compare it with.
//!
//! With no control group, the only reference is the time before the rollout. Once the overrides
//! have changed, any difference from that time may be their doing. But agents count which setting
//! refused or repeated a call, so what a setting that the candidate changed has done itself can
//! still be counted.

use fusebox_api::{Figure, Gate, Measure, Override};
use fusebox_shared::{control::OverrideKind, counters::Counter, policy::Policy};
use fusebox_telemetry::traffic_totals::TrafficTotals;

/// The two policies and the overrides, from which the changed settings are worked out.
#[derive(Clone, Copy)]
pub struct Blame<'a> {
    pub stable: &'a Policy,
    pub candidate: &'a Policy,
    pub overrides: &'a [Override],
}

impl Blame<'_> {
    /// Counts a gate's bad results on the canaries that came from a changed setting. Returns `None`
    /// if no changed setting can produce such results.
    pub fn count(&self, gate: &Gate, canary: &TrafficTotals) -> Option<u64> {
        let Some(dependency) = gate.dependency.as_deref() else {
            let old = &self.stable.inbound;
            let new = &self.candidate.inbound;
            let has_new_limit = old.max_concurrent != new.max_concurrent
                || old.adaptive != new.adaptive
                || old.rate_limit != new.rate_limit;
            let is_shed_by_override = self
                .overrides
                .iter()
                .any(|active| active.kind == OverrideKind::Shed);
            let is_to_blame =
                gate.measure == Measure::Sheds && has_new_limit && !is_shed_by_override;
            return is_to_blame.then(|| canary.requests.or_zero(Figure::Shed));
        };
        let total = |counter: Counter| {
            canary
                .get(Some(dependency))
                .map_or(0, |values| values.or_zero(counter))
        };
        self.counters(dependency, gate.measure)
            .into_iter()
            .map(total)
            .reduce(u64::saturating_add)
    }

    /// Returns the counters of a dependency's gate that belong to a changed setting.
    fn counters(&self, dependency: &str, measure: Measure) -> Vec<Counter> {
        let Some(new) = self.candidate.call_settings(dependency) else {
            return Vec::new();
        };
        let old = self.stable.call_settings(dependency);
        let is_forced_open = self.overrides.iter().any(|active| {
            active.kind == OverrideKind::ForceOpen
                && self.candidate.dependency_of(&active.target)
                    == self.candidate.dependency_of(dependency)
        });
        let is_changed = |counter: &Counter| match counter {
            Counter::Timeouts => old.is_none_or(|old| new.timeout < old.timeout),
            Counter::RejectedByBreaker => {
                !is_forced_open && old.is_none_or(|old| new.breaker != old.breaker)
            }
            Counter::RejectedByRateLimit => old.is_none_or(|old| new.rate_limit != old.rate_limit),
            Counter::RejectedByBulkhead => old.is_none_or(|old| new.bulkhead != old.bulkhead),
            Counter::RejectedByDeadline => {
                self.candidate.inbound.deadline != self.stable.inbound.deadline
                    || old.is_none_or(|old| new.total_timeout != old.total_timeout)
            }
            Counter::Retries => old.is_none_or(|old| new.retry != old.retry),
            Counter::Hedges => old.is_none_or(|old| new.hedge != old.hedge),
            _ => false,
        };
        let counters: &[Counter] = match measure {
            Measure::Failures => Counter::FAILURES,
            Measure::Rejections => Counter::REJECTIONS,
            Measure::Amplification => &[Counter::Retries, Counter::Hedges],
            Measure::Sheds | Measure::Fallbacks | Measure::Latency => &[],
        };
        counters.iter().copied().filter(is_changed).collect()
    }
}
