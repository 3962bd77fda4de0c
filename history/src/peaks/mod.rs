//! Keeps the worst 5 s of each step, because the average of a wide step hides a short spike.
//!
//! Counts can be added up, but peaks cannot, so they are stored in rows of their own. They are
//! taken from the steps of 5 s when those are rolled up. An earlier release rolls steps up without
//! keeping their peaks, so each step records how much time its peaks were taken from. They count as
//! known only if that is all the time for which the step has data.

mod format;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use fusebox_api::{Figure, Peak, Reporter};
use fusebox_shared::{counters::Counter, histogram::percentile};

use crate::{
    MetricValues, STEP, SeriesSet, Step, Subject, floor,
    traffic_totals::{answered_and_failed, served},
};

/// A share is stored in millionths.
const WHOLE: f64 = 1e6;

/// What one chart shows.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope<'a> {
    Requests,
    Slo(&'a str),
    /// One dependency, or one of its routes or partitions.
    Dependency(&'a str),
    /// Dependencies peak at different times, so their sum has peaks of its own.
    AllDependencies,
}

/// The number of a scope, its name, and the number of a reporter. These numbers are stored.
type PeakKey = (u8, String, u8);

/// The peaks of one service, in steps of one width.
#[derive(Debug, PartialEq)]
pub struct PeakSet {
    width: i64,
    series: BTreeMap<PeakKey, BTreeMap<i64, StepPeaks>>,
}

#[derive(Debug, Default, PartialEq)]
struct StepPeaks {
    /// How much of the step the peaks were taken from.
    covered_ms: u64,
    /// One value for each `Peak`, and then any that a later release added.
    highest: Vec<Option<u64>>,
}

impl Scope<'_> {
    pub fn includes(self, subject: &Subject) -> bool {
        match (self, subject) {
            (Self::Requests, Subject::Requests)
            | (Self::AllDependencies, Subject::Dependency(_)) => true,
            (Self::Slo(wanted), Subject::Slo(name))
            | (Self::Dependency(wanted), Subject::Dependency(name) | Subject::Slice(name)) => {
                wanted == name
            }
            _ => false,
        }
    }

    fn key(self, reporter: Reporter) -> PeakKey {
        let (number, name) = match self {
            Self::Requests => (0, ""),
            Self::Slo(name) => (1, name),
            Self::Dependency(name) => (2, name),
            Self::AllDependencies => (3, ""),
        };
        (number, name.into(), reporter as u8)
    }
}

impl PeakSet {
    pub fn new(width: i64) -> Self {
        Self {
            width,
            series: BTreeMap::new(),
        }
    }

    /// Takes peaks from steps of 5 s.
    pub fn add_steps(&mut self, series_set: &SeriesSet) {
        let mut all_dependencies = SeriesSet::new(STEP);
        for ((subject, reporter), steps) in &series_set.series {
            let scope = match subject {
                Subject::Presence => continue,
                Subject::Requests => Scope::Requests,
                Subject::Slo(name) => Scope::Slo(name),
                Subject::Slice(name) => Scope::Dependency(name),
                Subject::Dependency(name) => {
                    let key = (Subject::Dependency(String::new()), *reporter);
                    all_dependencies.add(&key, steps.iter().map(|(time, values)| (*time, values)));
                    Scope::Dependency(name)
                }
            };
            self.add_series(scope, *reporter, steps);
        }
        for ((_, reporter), steps) in &all_dependencies.series {
            self.add_series(Scope::AllDependencies, *reporter, steps);
        }
    }

    /// Returns a peak of one step, in the unit that `Peak` describes, if it is known.
    pub fn get(&self, scope: Scope<'_>, step: &Step, peak: Peak) -> Option<f64> {
        let (start, reporter, values) = step;
        let peaks = self.series.get(&scope.key(*reporter))?.get(start)?;
        if peaks.covered_ms < values.or_zero(Figure::CoveredMs) {
            return None;
        }
        let highest = (*peaks.highest.get(peak as usize)?)? as f64;
        Some(match peak {
            Peak::Traffic | Peak::Bad | Peak::Fallbacks => highest * 1000.0 / STEP as f64,
            Peak::Concurrency => highest / STEP as f64,
            Peak::Fullness | Peak::BadShare => highest / WHOLE,
            Peak::P99 => highest / 1000.0,
        })
    }

    fn add_series(
        &mut self,
        scope: Scope<'_>,
        reporter: Reporter,
        steps: &BTreeMap<i64, MetricValues>,
    ) {
        let series = self.series.entry(scope.key(reporter)).or_default();
        for (time, values) in steps {
            // Counts that were reported late are spread evenly over a gap, so they have no peak.
            let is_heard = values.or_zero(Figure::ReportedMs) > 0;
            let highest = Peak::ALL
                .iter()
                .map(|peak| measure(scope, values, *peak).filter(|_| is_heard));
            series
                .entry(floor(*time, self.width))
                .or_default()
                .merge(values.or_zero(Figure::CoveredMs), highest);
        }
    }
}

impl StepPeaks {
    fn merge(&mut self, covered_ms: u64, highest: impl Iterator<Item = Option<u64>>) {
        self.covered_ms = self.covered_ms.saturating_add(covered_ms);
        for (index, value) in highest.enumerate() {
            match self.highest.get_mut(index) {
                Some(own) => *own = value.max(*own),
                None => self.highest.push(value),
            }
        }
    }
}

/// Returns one figure of a step of 5 s, as the whole number that is stored. Counts stay counts,
/// latency is in microseconds, and concurrency is in milliseconds summed over the calls.
fn measure(scope: Scope<'_>, values: &MetricValues, peak: Peak) -> Option<u64> {
    let share = |part: u64, whole: u64| {
        (whole > 0).then(|| ((part as f64 / whole as f64).min(1.0) * WHOLE).round() as u64)
    };
    match (scope, peak) {
        (Scope::Slo(_), Peak::BadShare) => {
            let bad = values.or_zero(Figure::Bad);
            share(bad, bad.saturating_add(values.or_zero(Figure::Good)))
        }
        (Scope::Slo(_), _) | (_, Peak::BadShare) => None,
        (_, Peak::P99) => {
            percentile(values.latency(), 0.99).map(|millis| (millis * 1000.0).round() as u64)
        }
        (Scope::Requests, Peak::Traffic) => Some(served(values)),
        (Scope::Requests, Peak::Bad) => Some(answered_and_failed(values).1),
        // Dependencies do not share a bulkhead.
        (Scope::Requests, _) | (Scope::AllDependencies, Peak::Fullness) => None,
        (_, Peak::Traffic) => values.sum(
            &[Counter::Calls, Counter::Retries, Counter::Hedges],
            Figure::PossibleRetries,
        ),
        (_, Peak::Bad) => {
            let failed = values.sum(Counter::FAILURES, Figure::OtherFailures);
            let rejected = values.sum(Counter::REJECTIONS, Figure::OtherRejections);
            failed
                .into_iter()
                .chain(rejected)
                .reduce(u64::saturating_add)
        }
        (_, Peak::Fallbacks) => values.sum(Counter::FALLBACKS, Figure::OtherFallbacks),
        (_, Peak::Concurrency) => {
            let queued = values.or_zero(Figure::Waited);
            Some(values.get(Figure::Busy)?.saturating_add(queued))
        }
        (_, Peak::Fullness) => share(values.get(Figure::Busy)?, values.get(Figure::Capacity)?),
    }
}
