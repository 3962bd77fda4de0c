//! Sums a service's traffic over a span of time.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use fusebox_api::{Calls, Figure, Measured, Reporter, Sample, slo};
use fusebox_shared::{Name, Time, counters::Counter, histogram::percentile, policy::Policy};

use crate::{ALWAYS, Cells, HOUR, STEP, Sheet, Subject, figures::Figures, floor, health};

#[derive(Default)]
pub struct Stretch {
    pub figures: Figures,
    pub slos: BTreeMap<String, Sample>,
    /// How much of it reports covered as they happened.
    pub heard_ms: u64,
    /// The time that it covers, for each instance.
    pub instance_ms: u64,
}

/// The start of the first step that no report from before `change` can have been spread over.
pub fn clear_of(change: Time) -> i64 {
    floor(change.0, STEP) + 2 * STEP
}

impl Stretch {
    pub fn of(rows: &[crate::row::Row], range: Range<i64>, counts: impl Fn(Reporter) -> bool) -> Self {
        let mut sheet = Sheet::new(HOUR);
        rows.iter().for_each(|row| row.add_to(&mut sheet, |_| true, range.clone()));
        sheet.series.retain(|(_, reporter), _| counts(*reporter));
        let mut stretch = Self::default();
        for subject in BTreeSet::from_iter(sheet.series.keys().map(|(subject, _)| subject)) {
            let mut sum = Cells::default();
            sheet.read(|it| it == subject, ALWAYS).iter().for_each(|(.., cells)| sum.merge(cells));
            let [good, bad] = [Figure::Good, Figure::Bad].map(|it| sum.or_zero(it));
            match subject {
                Subject::Presence => {
                    (stretch.heard_ms, stretch.instance_ms) =
                        (sum.or_zero(Figure::Heard), sum.or_zero(Figure::Reporting));
                }
                Subject::Requests => stretch.figures.requests = sum,
                Subject::Slo(name) => {
                    _ = stretch.slos.insert(name.clone(), Sample { bad, all: good.saturating_add(bad) })
                }
                Subject::Dependency(name) => _ = stretch.figures.calls.insert(name.clone(), sum),
            }
        }
        stretch
    }

    pub fn calls(&self, dependency: &str) -> Option<Calls> {
        self.figures.calls.get(dependency).map(|cells| health::calls((Reporter::Agent, cells.clone())))
    }

    /// The attempts at one dependency that failed or were rejected.
    pub fn trouble(&self, dependency: &str) -> Option<Sample> {
        self.calls(dependency)?.trouble().map(|(bad, all)| Sample { bad, all })
    }

    /// None without data.
    pub fn measured(&self, policy: Option<&Policy>, relieved: &[Name]) -> Option<Measured> {
        let seconds = Some(self.heard_ms as f64 / 1000.0).filter(|seconds| *seconds > 0.0)?;
        let called = relieved.iter().filter_map(|name| self.figures.calls.get(name.as_str()));
        let attempts = called.filter_map(|cells| cells.get(Counter::Attempts)).reduce(u64::saturating_add);
        let add = |a: Sample, b: Sample| Sample {
            bad: a.bad.saturating_add(b.bad),
            all: a.all.saturating_add(b.all),
        };
        let burns = policy.into_iter().flat_map(|it| &it.slos).filter_map(|(name, it)| {
            let Sample { bad, all } = *self.slos.get(name.as_str())?;
            slo::burn(it, all - bad, bad)
        });
        Some(Measured {
            seconds,
            load: attempts.map(|attempts| attempts as f64 / seconds),
            trouble: relieved
                .iter()
                .filter_map(|name| self.trouble(name))
                .reduce(add)
                .filter(|it| it.all > 0),
            p95_ms: percentile(self.figures.requests.latency(), 0.95),
            burn: burns.reduce(f64::max),
        })
    }
}
