//! Finds the periods in stored history during which a service's requests or calls were in trouble.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use fusebox_api::{Figure, Sample};
use fusebox_shared::policy::Policy;

use crate::{ALWAYS, MetricValues, STEP, Subject, health, row::Row, series_set::SeriesSet};

/// These are the shares from which a service is shown as failing or as strained.
const FAILING_REQUESTS: f64 = 0.05;
const FAILING_CALLS: f64 = 0.1;
/// A latency SLO is in trouble from the burn rate of its slower paging alert.
const LATENCY_BURN: f64 = 6.0;
/// Fewer bad results than this in a step are chance.
const MIN_BAD: u64 = 3;
/// A trouble has ended once this many milliseconds of figures have shown none.
const CALM: i64 = 15_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    pub subject: Subject,
    pub from: i64,
    /// Whether it was there from the first figures of the range, and so may have begun earlier.
    pub may_be_older: bool,
    /// The results of its troubled steps.
    pub results: Sample,
    pub end: Option<TroubleEnd>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TroubleEnd {
    pub at: i64,
    /// Whether it ended because the traffic stopped.
    pub is_idle: bool,
}

pub struct Troubles {
    pub all: Vec<Trouble>,
    /// The start of each step that has figures.
    pub steps: Vec<i64>,
}

/// Each row is read at its own resolution, which is finer for newer ones.
pub fn find(rows: &[Row], range: Range<i64>, policy: Option<&Policy>) -> Troubles {
    let mut series = SeriesSet::new(STEP);
    for row in rows {
        row.add_to(&mut series, |_| true, range.clone());
    }
    let mut presence = series.read(|subject| *subject == Subject::Presence, ALWAYS);
    presence.retain(|(.., values)| values.or_zero(Figure::ReportedMs) > 0);
    let steps: Vec<i64> = presence.into_iter().map(|(start, ..)| start).collect();

    let mut all = Vec::new();
    for subject in BTreeSet::from_iter(series.series.keys().map(|(subject, _)| subject)) {
        let Some(threshold) = threshold(subject, policy) else {
            continue;
        };
        let mut results = BTreeMap::new();
        for (start, reporter, values) in series.read(|other| other == subject, ALWAYS) {
            let sample = match subject {
                Subject::Dependency(_) => health::calls((reporter, values))
                    .trouble()
                    .map(|(bad, all)| Sample { bad, all }),
                Subject::Slo(_) => Some(sample_of(&values, &[Figure::Bad], &[Figure::Good])),
                _ => Some(sample_of(
                    &values,
                    &[Figure::Failed, Figure::Shed],
                    &[Figure::Full, Figure::Degraded],
                )),
            };
            results.insert(start, sample);
        }
        // A step with no row had no traffic. One whose outcomes are unknown says nothing either way.
        let known = steps.iter().filter_map(|start| {
            Some((
                *start,
                results
                    .get(start)
                    .copied()
                    .unwrap_or(Some(Sample { bad: 0, all: 0 }))?,
            ))
        });
        all.extend(periods(subject, known, threshold));
    }
    Troubles { all, steps }
}

/// Returns the share of bad results that is trouble, unless the subject is left out.
fn threshold(subject: &Subject, policy: Option<&Policy>) -> Option<f64> {
    match subject {
        Subject::Requests => Some(FAILING_REQUESTS),
        Subject::Dependency(_) => Some(FAILING_CALLS),
        Subject::Slo(name) => {
            let slo = policy?
                .slos
                .get(name.as_str())
                .filter(|slo| slo.under.is_some())?;
            Some((LATENCY_BURN * (1.0 - slo.target.percent() / 100.0)).clamp(FAILING_REQUESTS, 0.5))
        }
        Subject::Presence | Subject::Slice(_) => None,
    }
}

fn sample_of(values: &MetricValues, bad: &[Figure], good: &[Figure]) -> Sample {
    let sum = |figures: &[Figure]| {
        figures
            .iter()
            .map(|figure| values.or_zero(*figure))
            .fold(0, u64::saturating_add)
    };
    Sample {
        bad: sum(bad),
        all: sum(bad).saturating_add(sum(good)),
    }
}

fn periods(
    subject: &Subject,
    steps: impl Iterator<Item = (i64, Sample)>,
    threshold: f64,
) -> Vec<Trouble> {
    let mut ended = Vec::new();
    let mut open: Option<Trouble> = None;
    let mut calm: Option<TroubleEnd> = None;
    for (index, (start, sample)) in steps.enumerate() {
        let has_bad_share = sample.bad > 0 && sample.bad as f64 >= threshold * sample.all as f64;
        // An open breaker lets few calls through, and while those fail the trouble is not over.
        if has_bad_share && (sample.bad >= MIN_BAD || open.is_some()) {
            let trouble = open.get_or_insert(Trouble {
                subject: subject.clone(),
                from: start,
                may_be_older: index == 0,
                results: Sample { bad: 0, all: 0 },
                end: None,
            });
            trouble.results.bad = trouble.results.bad.saturating_add(sample.bad);
            trouble.results.all = trouble.results.all.saturating_add(sample.all);
            calm = None;
        } else if open.is_some() {
            let end = calm.get_or_insert(TroubleEnd {
                at: start,
                is_idle: true,
            });
            end.is_idle &= sample.all == 0;
            if start + STEP - end.at >= CALM {
                ended.extend(open.take().map(|trouble| Trouble {
                    end: calm.take(),
                    ..trouble
                }));
            }
        }
    }
    ended.extend(open);
    ended
}

#[test]
fn a_trouble_lasts_through_short_lulls_and_ends_only_on_figures() {
    // Each character is a step: calm, failing, failing with one call, idle, or with no figures.
    let found = |steps: &str| {
        let samples = (0..).zip(steps.chars()).filter_map(|(index, step)| {
            let (bad, all) = match step {
                '.' => (1, 100),
                'X' => (50, 100),
                'x' => (1, 1),
                '0' => (0, 0),
                _ => return None,
            };
            Some((index * STEP, Sample { bad, all }))
        });
        let all = periods(&Subject::Requests, samples, FAILING_REQUESTS);
        Vec::from_iter(all.iter().map(|trouble| {
            (
                trouble.from / STEP,
                trouble.end.map(|end| (end.at / STEP, end.is_idle)),
            )
        }))
    };
    assert_eq!(found("..x....."), []);
    assert_eq!(found(".XX..X...X"), [(1, Some((6, false))), (9, None)]);
    assert_eq!(found(".Xxxx000"), [(1, Some((5, true)))]);
    assert_eq!(found(".XX??????"), [(1, None)]);
}
