//! A draft can improve some figures and worsen others, and can do well in one outage and badly in
//! another. This module weighs those changes into one judgement. Users' answers come first: no gain
//! in latency or load makes up for serving fewer users.

use std::cmp::Reverse;

use crate::report::{Change, Figure, Judgement, Measure, TargetResult};

fn weigh<'a>(figures: impl Iterator<Item = &'a Figure> + Clone) -> Judgement {
    let has = |change| figures.clone().any(|figure| figure.change == Some(change));
    match (has(Change::Better), has(Change::Worse)) {
        (true, true) => Judgement::Mixed,
        (true, false) => Judgement::Better,
        (false, true) => Judgement::Worse,
        (false, false) => Judgement::NoClearDifference,
    }
}

fn useful_answers(figures: &[Figure]) -> impl Iterator<Item = &Figure> + Clone {
    figures
        .iter()
        .filter(|figure| figure.name.is_of_useful_answers())
}

/// Judges the draft by its figures for one target.
pub fn judge(figures: &[Figure]) -> Judgement {
    let is_worse_in_normal_times = figures
        .iter()
        .any(|figure| figure.name == Measure::UsefulBefore && figure.change == Some(Change::Worse));
    if is_worse_in_normal_times {
        return Judgement::Worse;
    }
    let by_answers = weigh(useful_answers(figures));
    if by_answers != Judgement::NoClearDifference {
        return by_answers;
    }
    match weigh(figures.iter()) {
        Judgement::Better if figures.iter().any(Figure::may_be_a_loss) => {
            Judgement::NoClearDifference
        }
        judgement => judgement,
    }
}

/// Returns the largest clear change in the share of useful answers, in hundredths of a point.
fn shift_in_answers(result: &TargetResult) -> Option<u32> {
    useful_answers(&result.figures)
        .filter(|figure| figure.change.is_some())
        .filter_map(Figure::spreads)
        .map(|(draft, against)| (1e4 * (draft.median - against.median).abs()) as u32)
        .max()
}

fn loses_answers(result: &TargetResult) -> bool {
    result.judgement == Some(Judgement::Worse) && shift_in_answers(result).is_some()
}

/// Returns a key that is least for the target which decides the judgement of the whole.
pub fn precedence(result: &TargetResult) -> (u8, Reverse<Option<u32>>) {
    let rank = match result.judgement {
        _ if loses_answers(result) => 0,
        Some(Judgement::Mixed) => 1,
        Some(Judgement::Worse) => 2,
        Some(Judgement::Better) => 3,
        Some(Judgement::NoClearDifference) | None => 4,
    };
    (rank, Reverse(shift_in_answers(result)))
}

/// Judges the draft by all its targets, which must be in order of [`precedence`].
pub fn judge_all(results: &[TargetResult]) -> Option<Judgement> {
    let first = results.first()?;
    let has_gain = results
        .iter()
        .any(|result| result.judgement == Some(Judgement::Better));
    match first.judgement? {
        Judgement::Worse if has_gain && !loses_answers(first) => Some(Judgement::Mixed),
        judgement => Some(judgement),
    }
}

#[cfg(test)]
mod tests {
    use fusebox_shared::Name;

    use super::*;
    use crate::{
        figures,
        report::{Outcome, Series},
        scenario::Scenario,
        verdict,
    };

    /// Returns an outcome for each share of useful answers, as if each came from one seed.
    fn side(useful: [f64; 5], p99_ms: f64, load: f64) -> [Outcome; 5] {
        useful.map(|useful| Outcome {
            useful_before: Some(1.0),
            useful: Some(useful),
            useful_overall: Some(0.6 + 0.4 * useful),
            degraded: Some(0.0),
            p99_ms: Some(p99_ms),
            attempts_per_call: Some(load),
            load,
            peak_load: load,
            recovers_in_s: Some(0),
            series: Series::default(),
        })
    }

    fn verdict_of(draft: &[Outcome], against: &[Outcome]) -> String {
        let figures = figures::compare(Scenario::Recovery, draft, against);
        let result = TargetResult {
            target: Name::literal("db"),
            judgement: Some(judge(&figures)),
            verdict: String::new(),
            figures,
        };
        verdict::for_target(Scenario::Recovery, &Name::literal("shop"), &result)
    }

    #[test]
    fn a_collapse_under_some_seeds_is_reported_and_keeps_a_lighter_draft_from_being_better() {
        let draft = side([0.9, 0.9, 0.2, 0.9, 0.9], 100.0, 0.5);
        let live = side([0.9; 5], 100.0, 1.0);

        assert_eq!(
            verdict_of(&draft, &live),
            "No clear difference: when db hangs, useful answers are 90% with the draft and 90% \
             without it. The draft may serve fewer users when db hangs: depending on the seed, \
             useful answers are 20% to 90% with it and 90% without it."
        );
    }

    #[test]
    fn a_gain_that_one_seed_does_not_show_is_not_called() {
        let live = side([0.5; 5], 100.0, 1.0);
        let judged = |useful| verdict_of(&side(useful, 100.0, 1.0), &live);

        assert!(judged([0.6, 0.6, 0.6, 0.6, 0.5]).starts_with("No clear difference: "));
        assert!(judged([0.6, 0.6, 0.6, 0.6, 0.55]).starts_with("Better: "));
    }

    #[test]
    fn a_mixed_verdict_quotes_the_loss_and_the_gain_in_one_sentence() {
        let draft = side([0.8; 5], 100.0, 2.0);
        let live = side([0.8; 5], 900.0, 1.0);

        assert_eq!(
            verdict_of(&draft, &live),
            "Mixed: when db hangs, the peak load on db is 2× instead of 1×, but the p99 latency is \
             100 ms instead of 900 ms. During the outage, useful answers are 80% with the draft \
             and 80% without it."
        );
    }
}
