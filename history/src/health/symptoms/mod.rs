//! Finds what is going wrong with a service now, and remembers since when.
//!
//! A service's health is judged over a whole minute, which is too slow to show whether a switch has
//! helped. A diagnosis therefore works from symptoms, which cover the last 10 s if those had enough
//! traffic, and otherwise the last minute.

mod calls;
mod requests;

use std::{collections::BTreeMap, ops::Range, time::Duration};

pub use calls::{Attempts, CallSymptoms, FailureMode};
use fusebox_api::{Edge, Figure, Health, SloStatus, slo::MIN_SAMPLE_SIZE};
use fusebox_shared::{Time, policy::Policy};
pub use requests::{RequestSymptoms, Slowness};

use crate::{
    Key, MINUTE, MetricValues, STEP, floor,
    window::{RollingWindows, SPARK_REACH, SPARK_STEP},
};

const SHORT_SPAN: i64 = 10_000;
/// Trouble that returns within this time continues the same episode.
const MAX_PAUSE: i64 = 20_000;
/// Load counts as multiplied, whether by demand or by retries, from this factor.
pub const MIN_SURGE: f64 = 1.5;
/// Fewer bad requests or attempts than this are never called trouble.
pub const MIN_BAD: u64 = 5;

#[derive(Default)]
pub struct Symptoms {
    pub requests: Option<RequestSymptoms>,
    /// The calls to each dependency, by its name.
    pub calls: BTreeMap<String, CallSymptoms>,
}

/// The time that a set of counts covers.
#[derive(Clone, Copy)]
pub struct Span {
    pub from: Time,
    pub until: Time,
    /// How many of its seconds have data. This is never 0.
    seconds: f64,
}

/// The latest stretch of time in which requests, or the calls to one dependency, went wrong.
#[derive(Clone, Copy)]
pub struct Episode {
    pub first_seen: Time,
    /// True if it was already going on in the first figures, or in the first after a gap.
    pub may_be_older: bool,
    /// If it may be older, this is when the figures last showed no trouble.
    pub last_calm: Option<Time>,
    pub last_seen: Time,
    pub is_active: bool,
    /// The most requests or calls in a second, over any 30 s of the 15 minutes before it.
    peak_rate_before: Option<f64>,
    pub surge: Option<Surge>,
}

/// Demand that was well above its earlier peak, during an episode and within the last minute. It is
/// remembered for that long because breakers further up can hide it for a while.
#[derive(Clone, Copy)]
pub struct Surge {
    /// The requests or calls in a second.
    pub rate: f64,
    pub peak_rate_before: f64,
    at: Time,
}

/// One series of a service, as one reporter sees it.
struct Series<'a> {
    windows: &'a RollingWindows,
    key: Key,
}

impl Symptoms {
    /// Finds the symptoms of a service whose last minute has just been assessed.
    pub fn find(
        windows: &RollingWindows,
        policy: Option<&Policy>,
        (health, edges, slos): (&Health, &[Edge], &[SloStatus]),
        before: &Self,
    ) -> Self {
        let requests = health.requests.and_then(|minute| {
            let before = before.requests.as_ref();
            requests::find(windows, minute.reported_by, policy, slos, before)
        });
        let mut calls = BTreeMap::new();
        for edge in edges {
            let before = before.calls.get(&edge.dependency);
            if let Some(found) = calls::find(windows, edge, requests.as_ref(), before) {
                calls.insert(edge.dependency.clone(), found);
            }
        }
        Self { requests, calls }
    }
}

impl Span {
    pub fn length(self) -> Duration {
        self.until.since(self.from)
    }

    /// Turns a count over this span into a number for each second.
    pub fn rate(self, count: u64) -> f64 {
        count as f64 / self.seconds
    }

    /// Names the span, as in "the last 10 s".
    pub fn words(self) -> &'static str {
        if self.until.0 - self.from.0 == SHORT_SPAN {
            "the last 10 s"
        } else {
            "the last minute"
        }
    }
}

impl Surge {
    /// Returns a surge if `demand` is well above the peak, and by more than chance explains.
    fn find(span: Span, demand: u64, peak_rate_before: f64) -> Option<Self> {
        let expected = peak_rate_before * span.seconds;
        let least = (expected * MIN_SURGE).max(expected + 3.0 * expected.sqrt());
        (expected > 0.0 && demand as f64 >= least).then(|| Self {
            rate: span.rate(demand),
            peak_rate_before,
            at: span.until,
        })
    }
}

/// Whether `bad` of `all` is at least the share `threshold`. Of a few, most must be bad.
fn is_trouble(bad: u64, all: u64, threshold: f64) -> bool {
    let threshold = if all < MIN_SAMPLE_SIZE {
        0.5
    } else {
        threshold
    };
    bad >= MIN_BAD && bad as f64 >= all as f64 * threshold
}

/// Returns the factor for the thresholds. They are halved during an episode, so that a figure which
/// hovers around one does not make an incident come and go.
fn hysteresis(before: Option<Episode>) -> f64 {
    if before.is_some_and(|episode| episode.is_active) {
        0.5
    } else {
        1.0
    }
}

impl Series<'_> {
    /// Sums the last `length` milliseconds. Returns `None` if they have no data.
    fn last(&self, length: i64) -> Option<(Span, MetricValues)> {
        let until = self.windows.watermark;
        let values = self.between(until - length..until)?;
        let span = Span {
            from: Time(until - length),
            until: Time(until),
            seconds: values.or_zero(Figure::CoveredMs).max(1) as f64 / 1000.0,
        };
        Some((span, values))
    }

    fn between(&self, range: Range<i64>) -> Option<MetricValues> {
        self.windows.sum_recent(&self.key, range)
    }

    /// Sums the last 10 s, or the last minute if `count` finds too few to judge by in those.
    fn enough(&self, count: impl Fn(&MetricValues) -> u64) -> Option<(Span, MetricValues)> {
        self.last(SHORT_SPAN)
            .filter(|(_, values)| count(values) >= MIN_SAMPLE_SIZE)
            .or_else(|| self.last(MINUTE))
    }

    /// Returns the episode as it stands after `span`, in which there were `demand` requests or calls.
    /// `is_bad` says whether the step with a given start shows the trouble, and `was_bad` says the
    /// same of a step of the sparkline. `before` is `None` if these are the series' first figures.
    fn follow(
        &self,
        (span, demand): (Span, u64),
        is_troubled: bool,
        is_bad: impl Fn(i64) -> bool,
        was_bad: impl Fn(i64) -> Option<bool>,
        before: Option<Option<Episode>>,
    ) -> Option<Episode> {
        let earlier = before.flatten();
        let last_surge = earlier.and_then(|last| last.surge);
        let last_surge = last_surge.filter(|surge| span.until.0 - surge.at.0 <= MINUTE);
        if !is_troubled {
            return earlier.map(|episode| Episode {
                is_active: false,
                surge: last_surge,
                ..episode
            });
        }
        let within = |pause| earlier.filter(|last| span.until.0 - last.last_seen.0 <= pause);
        let first_bad_step = || {
            let mut steps = (span.from.0..span.until.0).step_by(STEP as usize);
            steps.find(|start| is_bad(*start)).map(Time)
        };
        let (mut first_seen, mut may_be_older) = match within(MAX_PAUSE) {
            Some(same) => (same.first_seen, same.may_be_older),
            None => (first_bad_step().unwrap_or(span.from), before.is_none()),
        };
        // After a restart, the stored history shows when the trouble began. That holds only for
        // trouble that is strong enough to show in a single step.
        let mut last_calm = within(MAX_PAUSE).and_then(|same| same.last_calm);
        if may_be_older && first_bad_step().is_some() {
            let (seen, calm) = self.trace_back(first_seen, was_bad);
            first_seen = seen;
            last_calm = calm.or(last_calm);
            may_be_older = last_calm.is_none_or(|calm| first_seen.0 - calm.0 > SPARK_STEP);
        }
        // The peak must not include a surge that the last episode has already seen.
        let peak_rate_before = match within(MINUTE) {
            Some(last) if !last.may_be_older => last.peak_rate_before,
            _ => self.peak_rate_before(first_seen.0),
        };
        Some(Episode {
            first_seen,
            may_be_older,
            last_calm,
            last_seen: span.until,
            is_active: true,
            peak_rate_before,
            surge: peak_rate_before
                .and_then(|peak| Surge::find(span, demand, peak))
                .or(last_surge),
        })
    }

    /// Follows trouble back through the sparkline. Returns the earliest time by which it was seen,
    /// and the end of the last step before that which was free of it.
    fn trace_back(
        &self,
        mut seen: Time,
        was_bad: impl Fn(i64) -> Option<bool>,
    ) -> (Time, Option<Time>) {
        let mut end = floor(seen.0, SPARK_STEP);
        while end > self.windows.watermark - SPARK_REACH {
            match was_bad(end - SPARK_STEP) {
                Some(true) => seen = Time(end),
                Some(false) => return (seen, Some(Time(end))),
                None => {}
            }
            end -= SPARK_STEP;
        }
        (seen, None)
    }

    /// Returns the share of bad requests or calls in the sparkline's step that begins at `start`.
    fn earlier_bad_share(&self, start: i64) -> Option<f64> {
        let (good, bad) = self.windows.spark_step(&self.key, start)?;
        Some(bad as f64 / (good as f64 + bad as f64))
    }

    /// The last seconds before `time` are left out, since a surge comes a little before its harm.
    fn peak_rate_before(&self, time: i64) -> Option<f64> {
        let (_, steps) = self.windows.spark(|subject| *subject == self.key.0);
        let mut peak = None;
        for (start, _, values) in steps {
            let covered = values.or_zero(Figure::CoveredMs);
            if start + SPARK_STEP <= time - SHORT_SPAN && covered >= STEP.unsigned_abs() {
                let all = values.or_zero(Figure::Good) as f64 + values.or_zero(Figure::Bad) as f64;
                let rate = all * 1000.0 / covered as f64;
                peak = Some(rate.max(peak.unwrap_or(0.0)));
            }
        }
        peak
    }
}
