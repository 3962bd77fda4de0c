//! The simulation is random, so one run of each side says little about a small difference. This
//! module sets each figure from all the seeds side by side, and decides whether the draft clearly
//! changes it.

use fusebox_shared::text::{figure, share, times};

use crate::{
    report::{Change, Figure, Measure, Outcome},
    scenario::Scenario,
};

/// A figure's range and median over the seeds. A recovery that never came counts as infinitely
/// long.
#[derive(Clone, Copy)]
pub struct Spread {
    pub least: f64,
    pub median: f64,
    pub most: f64,
    mean: f64,
}

impl Measure {
    /// Users' answers come first, then the rest of what users notice, and then the load.
    const ALL: [Self; 9] = [
        Self::UsefulBefore,
        Self::Useful,
        Self::UsefulOverall,
        Self::Degraded,
        Self::P99Ms,
        Self::RecoversInS,
        Self::PeakLoad,
        Self::Load,
        Self::AttemptsPerCall,
    ];

    pub(crate) fn is_of_useful_answers(self) -> bool {
        matches!(
            self,
            Self::UsefulBefore | Self::Useful | Self::UsefulOverall
        )
    }

    fn applies_to(self, scenario: Scenario) -> bool {
        let needs_outage = matches!(
            self,
            Self::UsefulBefore | Self::UsefulOverall | Self::RecoversInS
        );
        !needs_outage || scenario != Scenario::Steady
    }

    fn of(self, outcome: &Outcome) -> Option<f64> {
        match self {
            Self::UsefulBefore => outcome.useful_before,
            Self::Useful => outcome.useful,
            Self::UsefulOverall => outcome.useful_overall,
            Self::Degraded => outcome.degraded,
            Self::P99Ms => outcome.p99_ms,
            Self::RecoversInS => outcome.recovers_in_s.map(f64::from),
            Self::PeakLoad => Some(outcome.peak_load),
            Self::Load => Some(outcome.load),
            Self::AttemptsPerCall => outcome.attempts_per_call,
        }
    }

    /// Returns the smallest difference that matters, when the lower of two figures is `lower`.
    /// Attempts are never judged, because the load already shows what they cost.
    fn least_difference(self, lower: f64) -> Option<f64> {
        match self {
            Self::UsefulBefore | Self::Useful | Self::Degraded => Some(0.02),
            // A breaker that stays open for a few seconds must not outweigh everything else.
            Self::UsefulOverall => Some(0.1),
            Self::P99Ms => Some(10.0 + 0.5 * lower),
            Self::RecoversInS => Some(4.0 + 0.15 * lower),
            Self::PeakLoad | Self::Load => Some(0.1 + 0.1 * lower),
            Self::AttemptsPerCall => None,
        }
    }

    pub(crate) fn format(self, value: f64) -> String {
        match self {
            Self::UsefulBefore | Self::Useful | Self::UsefulOverall | Self::Degraded => {
                share((value * 1e4).round() as u64, 10_000)
            }
            Self::P99Ms if value < 999.5 => format!("{} ms", figure(value)),
            Self::P99Ms => format!("{} s", figure(value / 1000.0)),
            Self::RecoversInS if value.is_infinite() => "never".into(),
            Self::RecoversInS => format!("{value} s"),
            Self::PeakLoad | Self::Load => times(value),
            Self::AttemptsPerCall => format!("{value:.2}"),
        }
    }

    /// Formats a range, as in "20% to 25%", or one figure if both ends read the same.
    pub(crate) fn format_range(self, spread: Spread) -> String {
        let [least, most] = [spread.least, spread.most].map(|end| self.format(end));
        if least == most {
            least
        } else {
            format!("{least} to {most}")
        }
    }

    /// Returns `None` if there are no values, or if a seed had no requests to measure.
    fn spread(self, values: &[Option<f64>]) -> Option<Spread> {
        let missing = (self == Self::RecoversInS).then_some(f64::INFINITY);
        let mut sorted: Vec<f64> = Vec::new();
        for value in values {
            let value = value.or(missing)?;
            sorted.insert(sorted.partition_point(|other| *other < value), value);
        }
        Some(Spread {
            least: *sorted.first()?,
            most: *sorted.last()?,
            median: sorted[sorted.len() / 2],
            mean: sorted.iter().sum::<f64>() / sorted.len() as f64,
        })
    }
}

impl Figure {
    pub(crate) fn draft_spread(&self) -> Option<Spread> {
        self.name.spread(&self.draft)
    }

    pub(crate) fn against_spread(&self) -> Option<Spread> {
        self.name.spread(&self.against)
    }

    /// Returns the draft's spread and the other side's, if both are known.
    pub(crate) fn spreads(&self) -> Option<(Spread, Spread)> {
        self.draft_spread().zip(self.against_spread())
    }

    /// A change is clear if the medians differ by enough to matter, and the seeds agree on it:
    /// even the closest two runs, one from each side, differ by half as much.
    fn clear_change(&self) -> Option<Change> {
        let (draft, against) = self.spreads()?;
        let has_risen = draft.median > against.median;
        let (low, high) = if has_risen {
            (against, draft)
        } else {
            (draft, against)
        };
        let needed = self.name.least_difference(low.median)?;
        let is_clear = high.median - low.median >= needed && high.least - low.most >= needed / 2.0;
        let change = if has_risen == self.name.is_of_useful_answers() {
            Change::Better
        } else {
            Change::Worse
        };
        is_clear.then_some(change)
    }

    /// Says whether the draft gives fewer useful answers on average, although the seeds do not
    /// agree on it. A policy that collapses under only some seeds looks like this.
    pub(crate) fn may_be_a_loss(&self) -> bool {
        let Some((draft, against)) = self.spreads() else {
            return false;
        };
        let needed = self.name.least_difference(draft.mean);
        self.name.is_of_useful_answers()
            && self.change.is_none()
            && needed.is_some_and(|needed| against.mean - draft.mean >= needed)
    }
}

/// Compares the outcomes of the two sides, which have one for each seed. `against` is empty if the
/// draft is rehearsed alone.
pub fn compare(scenario: Scenario, draft: &[Outcome], against: &[Outcome]) -> Vec<Figure> {
    let mut figures = Vec::new();
    for name in Measure::ALL {
        if name.applies_to(scenario) {
            let values = |side: &[Outcome]| side.iter().map(|outcome| name.of(outcome)).collect();
            let mut figure = Figure {
                name,
                draft: values(draft),
                against: values(against),
                change: None,
            };
            figure.change = figure.clear_change();
            figures.push(figure);
        }
    }
    discount_side_effects(&mut figures);
    figures
}

/// Takes back the changes that only follow from a change in the number of useful answers.
fn discount_side_effects(figures: &mut [Figure]) {
    let find = |name| figures.iter().find(|figure| figure.name == name);
    let useful = find(Measure::Useful);
    let in_normal_times = find(Measure::UsefulBefore)
        .or(useful)
        .and_then(|figure| figure.change);
    let useful_has_moved = useful
        .and_then(Figure::spreads)
        .is_some_and(|(draft, against)| {
            Some((draft.median - against.median).abs()) >= Measure::Useful.least_difference(0.0)
        });
    for figure in figures {
        // An answer that is degraded where it would have failed is no loss.
        let replaces_failures = figure.name == Measure::Degraded && useful_has_moved;
        // Serving fewer users in normal times is a cheap way to be quick, light and soon recovered.
        let is_unearned = !figure.name.is_of_useful_answers()
            && in_normal_times.is_some()
            && figure.change != in_normal_times;
        if replaces_failures || is_unearned {
            figure.change = None;
        }
    }
}
