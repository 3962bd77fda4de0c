//! Sums a service's stored traffic over a range of time, so that two ranges can be compared.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use fusebox_api::{Calls, Figure, Measured, Reporter, Sample, slo};
use fusebox_shared::{Name, Time, counters::Counter, histogram::percentile, policy::Policy};

use crate::{
    ALWAYS, HOUR, MetricValues, STEP, SeriesSet, Subject, floor, health,
    traffic_totals::TrafficTotals,
};

#[derive(Default)]
pub struct WindowTotals {
    pub figures: TrafficTotals,
    pub slos: BTreeMap<String, Sample>,
    /// How much of the range was covered by reports that arrived on time.
    pub heard_ms: u64,
    /// The time covered, summed over all instances.
    pub instance_ms: u64,
}

/// Returns the start of the first step that cannot hold counts from before `change`.
pub fn clear_of(change: Time) -> i64 {
    floor(change.0, STEP) + 2 * STEP
}

impl WindowTotals {
    pub fn of(
        rows: &[crate::row::Row],
        range: Range<i64>,
        counts: impl Fn(Reporter) -> bool,
    ) -> Self {
        let mut series_set = SeriesSet::new(HOUR);
        for row in rows {
            row.add_to(&mut series_set, |_| true, range.clone());
        }
        series_set
            .series
            .retain(|(_, reporter), _| counts(*reporter));
        let mut totals = Self::default();
        for subject in BTreeSet::from_iter(series_set.series.keys().map(|(subject, _)| subject)) {
            let mut sum = MetricValues::default();
            for (.., values) in series_set.read(|other| other == subject, ALWAYS) {
                sum.merge(&values);
            }
            match subject {
                Subject::Presence => {
                    totals.heard_ms = sum.or_zero(Figure::ReportedMs);
                    totals.instance_ms = sum.or_zero(Figure::Reporting);
                }
                Subject::Requests => totals.figures.requests = sum,
                Subject::Slo(name) => {
                    let bad = sum.or_zero(Figure::Bad);
                    let all = sum.or_zero(Figure::Good).saturating_add(bad);
                    totals.slos.insert(name.clone(), Sample { bad, all });
                }
                Subject::Slice(name) => {
                    totals.figures.slices.insert(name.clone(), sum);
                }
                Subject::Dependency(name) => {
                    totals.figures.calls.insert(name.clone(), sum);
                }
            }
        }
        totals
    }

    pub fn calls(&self, dependency: &str) -> Option<Calls> {
        self.figures
            .calls
            .get(dependency)
            .map(|values| health::calls((Reporter::Agent, values.clone())))
    }

    /// Counts the attempts at one dependency that failed or were rejected.
    pub fn trouble(&self, dependency: &str) -> Option<Sample> {
        self.calls(dependency)?
            .trouble()
            .map(|(bad, all)| Sample { bad, all })
    }

    /// Summarises the load on the `relieved` dependencies and the service's own health. Returns
    /// `None` if there is no data.
    pub fn measured(&self, policy: Option<&Policy>, relieved: &[Name]) -> Option<Measured> {
        let seconds = Some(self.heard_ms as f64 / 1000.0).filter(|seconds| *seconds > 0.0)?;
        let called = relieved
            .iter()
            .filter_map(|name| self.figures.calls.get(name.as_str()));
        let attempts = called
            .filter_map(|values| values.get(Counter::Attempts))
            .reduce(u64::saturating_add);
        let add = |a: Sample, b: Sample| Sample {
            bad: a.bad.saturating_add(b.bad),
            all: a.all.saturating_add(b.all),
        };
        let burns = policy
            .into_iter()
            .flat_map(|policy| &policy.slos)
            .filter_map(|(name, objective)| {
                let Sample { bad, all } = *self.slos.get(name.as_str())?;
                slo::burn(objective, all - bad, bad)
            });
        Some(Measured {
            seconds,
            load: attempts.map(|attempts| attempts as f64 / seconds),
            trouble: relieved
                .iter()
                .filter_map(|name| self.trouble(name))
                .reduce(add)
                .filter(|sample| sample.all > 0),
            p95_ms: percentile(self.figures.requests.latency(), 0.95),
            burn: burns.reduce(f64::max),
        })
    }
}
