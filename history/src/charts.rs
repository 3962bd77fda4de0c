//! Stored blocks as the steps of a chart. No I/O.

use std::{collections::BTreeSet, ops::Range};

use fusebox_api::{Chart, Figure, SloChart, SloStatus, slo};
use fusebox_shared::{Name, histogram::percentile, policy::Slo};

use crate::{Cells, Column, HOUR, MINUTE, STEP, Sheet, Step, Subject, TIERS, floor};

const MOST_STEPS: i64 = 240;
/// There is no half hour, because a whole one is read from a block's totals alone.
const WIDTHS: [i64; 10] =
    [STEP, MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE, HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR];

/// The steps of one answer.
#[derive(Clone, Copy)]
pub struct Axis {
    pub from: i64,
    pub until: i64,
    pub width: i64,
}

impl Axis {
    /// The finest steps that are not too many, and that history still has for the start of the range.
    pub fn covering(length: i64, until: i64, now: i64) -> Self {
        let age = now - (until - length);
        let finest = TIERS.iter().find(|tier| age <= tier.kept).map_or(HOUR, |tier| tier.width);
        let fits = |width: &i64| *width >= finest && length / width <= MOST_STEPS;
        let width = WIDTHS.into_iter().find(fits).unwrap_or(WIDTHS[WIDTHS.len() - 1]);
        // An hour that has been rolled up cannot be cut, so the range ends with it.
        let cut = TIERS.iter().find(|tier| now - until <= tier.kept).map_or(HOUR, |tier| tier.width);
        let until = floor(until + cut - 1, cut);
        let end = floor(until + width - 1, width);
        Self { from: end - floor(length + width - 1, width), until, width }
    }

    pub fn range(self) -> Range<i64> {
        self.from..self.until
    }

    pub fn steps(self) -> usize {
        ((self.until - self.from + self.width - 1) / self.width) as usize
    }

    /// Each step's figures, whether or not it was heard.
    fn placed(self, steps: &[Step]) -> Vec<Option<&Cells>> {
        let mut placed = vec![None; self.steps()];
        steps
            .iter()
            .for_each(|(start, _, it)| placed[((start - self.from) / self.width) as usize] = Some(it));
        placed
    }

    /// What `figure` makes of each step that is no gap.
    fn each<T>(self, steps: &[Step], figure: impl Fn(&Cells) -> Option<T>) -> Vec<Option<T>> {
        let heard = |cells: &&Cells| cells.or_zero(Figure::Heard) > 0;
        self.placed(steps).into_iter().map(|cells| cells.filter(heard).and_then(&figure)).collect()
    }

    pub fn instances(self, sheet: &Sheet) -> Vec<Option<f64>> {
        self.each(&sheet.read(|it| *it == Subject::Presence, self.range()), |cells| {
            Some(rounded(cells.get(Figure::Reporting)? as f64 / cells.or_zero(Figure::Spanned) as f64))
        })
    }

    pub fn chart(self, sheet: &Sheet, wanted: impl Fn(&Subject) -> bool) -> Option<Chart> {
        let (steps, mut total) = (sheet.read(wanted, self.range()), Cells::default());
        steps.iter().for_each(|(.., cells)| total.merge(cells));
        let times = [Figure::Spanned, Figure::Heard, Figure::Took].map(Column::from);
        let columns = || total.columns().filter(|(column, _)| !times.contains(column));
        let named = || columns().filter_map(|(column, sum)| Some((column.name()?.to_owned(), column, sum)));
        let percentiles = [("p50", 0.5), ("p95", 0.95), ("p99", 0.99)].map(|(name, share)| {
            (name.into(), self.each(&steps, |cells| percentile(cells.latency(), share).map(rounded)))
        });
        (!steps.is_empty()).then(|| Chart {
            reported_by: BTreeSet::from_iter(steps.iter().map(|(_, by, _)| *by)).into_iter().collect(),
            seconds: self.each(&steps, |cells| Some(cells.or_zero(Figure::Spanned) as f64 / 1000.0)),
            counts: named().map(|(name, column, _)| (name, self.each(&steps, |it| it.get(column)))).collect(),
            totals: named().map(|(name, _, sum)| (name, sum)).collect(),
            latency: percentiles.into_iter().filter(|_| total.get(Figure::Took).is_some()).collect(),
        })
    }

    /// `spent_since` is the bad requests from the axis's end to `now`, which is when `status` was assessed.
    pub fn slo(
        self,
        sheet: &Sheet,
        (name, slo): (&Name, &Slo),
        status: Option<&SloStatus>,
        spent_since: u64,
        now: i64,
    ) -> SloChart {
        let steps = sheet.read(|it| matches!(it, Subject::Slo(it) if it == name.as_str()), self.range());
        let sum = |figure| steps.iter().map(|(.., it)| it.or_zero(figure)).fold(0, u64::saturating_add);
        let period = status.map(|status| status.period).filter(|period| period.total > 0);
        let (mut later, mut budget_left) = (spent_since, vec![None; self.steps()]);
        for (place, cells) in self.placed(&steps).into_iter().enumerate().rev() {
            let is_in_period =
                self.from + (place as i64 + 1) * self.width > now - slo.period.as_millis() as i64;
            let is_heard = cells.is_some_and(|cells| cells.or_zero(Figure::Heard) > 0);
            budget_left[place] = period.filter(|_| is_in_period && is_heard).map(|period| {
                let spent = period.bad.saturating_sub(later) as f64;
                rounded(1.0 - spent / (period.total as f64 * slo::allowance(slo)))
            });
            later = later.saturating_add(cells.map_or(0, |cells| cells.or_zero(Figure::Bad)));
        }
        SloChart {
            name: name.clone(),
            total: sum(Figure::Good).saturating_add(sum(Figure::Bad)),
            bad: sum(Figure::Bad),
            burn: self.each(&steps, |it| slo::burn(slo, it.or_zero(Figure::Good), it.or_zero(Figure::Bad))),
            budget_left,
        }
    }
}

/// Digits past these would only make the answer longer.
fn rounded(number: f64) -> f64 {
    (number * 1e4).round() / 1e4
}
