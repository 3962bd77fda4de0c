//! Chooses a time axis for a chart, and lays stored history out along it.

use std::{collections::BTreeSet, ops::Range};

use fusebox_api::{Chart, Figure, Peak, SloChart, SloStatus, slo};
use fusebox_shared::{Name, histogram::percentile, policy::Slo};

use crate::{
    Column, HOUR, MINUTE, MetricValues, STEP, SeriesSet, Step, Subject, TIERS, floor, health,
    peaks::{PeakSet, Scope},
};

const MAX_STEPS: i64 = 240;
/// The step widths that a chart may have. Half an hour is left out, because a whole hour can be
/// read from a block's totals alone.
const WIDTHS: [i64; 10] = [
    STEP,
    MINUTE,
    2 * MINUTE,
    5 * MINUTE,
    10 * MINUTE,
    HOUR,
    2 * HOUR,
    3 * HOUR,
    6 * HOUR,
    12 * HOUR,
];

/// The time range and step width that the charts of one response share.
#[derive(Clone, Copy)]
pub struct Axis {
    pub from: i64,
    pub until: i64,
    pub width: i64,
}

impl Axis {
    /// Chooses the finest width that gives at most `MAX_STEPS` steps, and that history still has
    /// for the start of the range.
    pub fn covering(length: i64, until: i64, now: i64) -> Self {
        let age = now - (until - length);
        let finest = TIERS
            .iter()
            .find(|tier| age <= tier.kept)
            .map_or(HOUR, |tier| tier.width);
        let fits = |width: &i64| *width >= finest && length / width <= MAX_STEPS;
        let width = WIDTHS
            .into_iter()
            .find(fits)
            .unwrap_or(WIDTHS[WIDTHS.len() - 1]);
        // An hour that has been rolled up cannot be cut, so the range ends with it.
        let cut = TIERS
            .iter()
            .find(|tier| now - until <= tier.kept)
            .map_or(HOUR, |tier| tier.width);
        let until = floor(until + cut - 1, cut);
        let end = floor(until + width - 1, width);
        Self {
            from: end - floor(length + width - 1, width),
            until,
            width,
        }
    }

    /// Leaves out the time before `first_data`, which allows finer steps. At least a minute is left.
    pub fn fitted(self, first_data: i64, now: i64) -> Self {
        if !self.range().contains(&first_data) {
            return self;
        }
        let from = first_data.min(self.until - MINUTE);
        let width = Self::covering(self.until - from, self.until, now)
            .width
            .min(self.width);
        Self {
            from: floor(from, width),
            width,
            ..self
        }
    }

    pub fn range(self) -> Range<i64> {
        self.from..self.until
    }

    pub fn steps(self) -> usize {
        ((self.until - self.from + self.width - 1) / self.width) as usize
    }

    /// Puts each step's values at its index on the axis, even if they were reported late.
    fn placed(self, steps: &[Step]) -> Vec<Option<&MetricValues>> {
        let mut placed = vec![None; self.steps()];
        for (start, _, values) in steps {
            placed[((start - self.from) / self.width) as usize] = Some(values);
        }
        placed
    }

    /// Applies `figure` to each step that is not a gap.
    fn each<T>(
        self,
        steps: &[Step],
        figure: impl Fn(&MetricValues) -> Option<T>,
    ) -> Vec<Option<T>> {
        let heard = |values: &&MetricValues| values.or_zero(Figure::ReportedMs) > 0;
        self.placed(steps)
            .into_iter()
            .map(|values| values.filter(heard).and_then(&figure))
            .collect()
    }

    /// Returns one peak of each step, where it is known.
    fn peaks(
        self,
        steps: &[Step],
        peaks: &PeakSet,
        scope: Scope<'_>,
        peak: Peak,
    ) -> Vec<Option<f64>> {
        let mut placed = vec![None; self.steps()];
        for step @ (start, ..) in steps {
            placed[((start - self.from) / self.width) as usize] = peaks.get(scope, step, peak);
        }
        placed
    }

    pub fn instances(self, series_set: &SeriesSet) -> Vec<Option<f64>> {
        self.each(
            &series_set.read(|subject| *subject == Subject::Presence, self.range()),
            |values| {
                Some(rounded(
                    values.get(Figure::Reporting)? as f64
                        / values.or_zero(Figure::CoveredMs) as f64,
                ))
            },
        )
    }

    pub fn chart(self, series_set: &SeriesSet, peaks: &PeakSet, scope: Scope<'_>) -> Option<Chart> {
        let steps = series_set.read(|subject| scope.includes(subject), self.range());
        let (_, last_reporter, _) = steps.last()?;
        let mut total = MetricValues::default();
        for (.., values) in &steps {
            total.merge(values);
        }
        let times = [Figure::CoveredMs, Figure::ReportedMs, Figure::LatencySumMs].map(Column::from);
        let columns = || {
            total
                .columns()
                .filter(|(column, _)| !times.contains(column))
        };
        let named =
            || columns().filter_map(|(column, sum)| Some((column.name()?.to_owned(), column, sum)));
        let percentiles = [("p50", 0.5), ("p95", 0.95), ("p99", 0.99)].map(|(name, share)| {
            (
                name.into(),
                self.each(&steps, |values| {
                    percentile(values.latency(), share).map(rounded)
                }),
            )
        });
        Some(Chart {
            reported_by: BTreeSet::from_iter(steps.iter().map(|(_, by, _)| *by))
                .into_iter()
                .collect(),
            seconds: self.each(&steps, |values| {
                Some(values.or_zero(Figure::CoveredMs) as f64 / 1000.0)
            }),
            counts: named()
                .map(|(name, column, _)| (name, self.each(&steps, |values| values.get(column))))
                .collect(),
            totals: named().map(|(name, _, sum)| (name, sum)).collect(),
            latency: percentiles
                .into_iter()
                .filter(|_| total.get(Figure::LatencySumMs).is_some())
                .collect(),
            peaks: Peak::ALL
                .iter()
                .map(|peak| (peak.to_string(), self.peaks(&steps, peaks, scope, *peak)))
                .filter(|(_, values)| values.iter().any(Option::is_some))
                .collect(),
            summary: (scope != Scope::Requests)
                .then(|| health::calls((*last_reporter, total.clone()))),
        })
    }

    /// `spent_since` is the bad requests from the axis's end to `now`, which is when `status` was
    /// assessed.
    pub fn slo(
        self,
        series_set: &SeriesSet,
        peaks: &PeakSet,
        (name, slo): (&Name, &Slo),
        status: Option<&SloStatus>,
        spent_since: u64,
        now: i64,
    ) -> SloChart {
        let scope = Scope::Slo(name.as_str());
        let steps = series_set.read(|subject| scope.includes(subject), self.range());
        let sum = |figure| {
            steps
                .iter()
                .map(|(.., values)| values.or_zero(figure))
                .fold(0, u64::saturating_add)
        };
        let period = status
            .filter(|status| status.budget_left.is_some())
            .map(|status| status.period);
        let mut later = spent_since;
        let mut budget_left = vec![None; self.steps()];
        for (index, values) in self.placed(&steps).into_iter().enumerate().rev() {
            let is_in_period =
                self.from + (index as i64 + 1) * self.width > now - slo.period.as_millis() as i64;
            let is_heard = values.is_some_and(|values| values.or_zero(Figure::ReportedMs) > 0);
            budget_left[index] = period.filter(|_| is_in_period && is_heard).map(|period| {
                let spent = period.bad.saturating_sub(later) as f64;
                rounded(1.0 - spent / (period.total as f64 * slo::allowance(slo)))
            });
            later = later.saturating_add(values.map_or(0, |values| values.or_zero(Figure::Bad)));
        }
        SloChart {
            name: name.clone(),
            total: sum(Figure::Good).saturating_add(sum(Figure::Bad)),
            bad: sum(Figure::Bad),
            burn: self.each(&steps, |values| {
                slo::burn(
                    slo,
                    values.or_zero(Figure::Good),
                    values.or_zero(Figure::Bad),
                )
            }),
            peak_burn: self
                .peaks(&steps, peaks, scope, Peak::BadShare)
                .into_iter()
                .map(|share| Some(rounded(share? / slo::allowance(slo))))
                .collect(),
            budget_left,
        }
    }
}

/// Rounds to four decimal places, since more would only make the response longer.
fn rounded(number: f64) -> f64 {
    (number * 1e4).round() / 1e4
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DAY;

    #[test]
    fn a_fitted_range_begins_with_the_data_in_the_finest_steps_that_fit() {
        let now = 100 * DAY + 10_000;
        let fitted = |length, age: i64| {
            let axis = Axis::covering(length, now, now).fitted(now - age, now);
            (axis.width, (now - axis.from) / 1000)
        };
        assert_eq!(fitted(DAY, 3 * MINUTE), (STEP, 180));
        assert_eq!(fitted(15 * MINUTE, 10_000), (STEP, 60));
        assert_eq!(fitted(30 * DAY, HOUR + 20_000), (MINUTE, 3670));
        // Older data, and data that begins after the range, leave it as it is.
        assert_eq!(fitted(15 * MINUTE, DAY), (STEP, 900));
        assert_eq!(fitted(15 * MINUTE, -MINUTE), (STEP, 900));
    }
}
