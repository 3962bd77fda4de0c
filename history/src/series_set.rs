//! Holds one service's time series in steps of one width, and chooses between reporters that saw
//! the same traffic.

use std::{collections::BTreeMap, ops::Range};

use fusebox_api::{Figure, Reporter};
use fusebox_shared::counters::Counter;
use serde::{Deserialize, Serialize};

use crate::MetricValues;

/// What a series measures. Each variant is stored under a number, which `key.rs` defines.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Subject {
    /// Whether the service's instances reported at all.
    Presence,
    Requests,
    Slo(String),
    Dependency(String),
    /// One route or partition, whose calls are also in its dependency's series.
    Slice(String),
}

/// Each reporter has its own series, so that no figure is ever the sum of two views of the same
/// traffic.
pub type Key = (Subject, Reporter);

/// A step's start, and the figures of the one reporter that counts for it.
pub type Step = (i64, Reporter, MetricValues);

#[derive(Clone, Debug, PartialEq)]
pub struct SeriesSet {
    pub width: i64,
    /// Each series' steps, keyed by their start times.
    pub series: BTreeMap<Key, BTreeMap<i64, MetricValues>>,
}

/// Returns the start of the step of this width that contains `time`.
pub fn floor(time: i64, width: i64) -> i64 {
    time - time.rem_euclid(width)
}

impl SeriesSet {
    pub fn new(width: i64) -> Self {
        Self {
            width,
            series: BTreeMap::new(),
        }
    }

    /// Adds each set of values to the step that contains its time.
    pub fn add<C: std::borrow::Borrow<MetricValues>>(
        &mut self,
        key: &Key,
        steps: impl IntoIterator<Item = (i64, C)>,
    ) {
        let mut steps = steps.into_iter().peekable();
        if steps.peek().is_none() {
            return;
        }
        let series = self.series.entry(key.clone()).or_default();
        for (time, values) in steps {
            let step = series.entry(floor(time, self.width)).or_default();
            step.merge(values.borrow());
            step.cover_at_most(self.width.unsigned_abs());
        }
    }

    /// Adds the steps of `other` that start within `range`.
    pub fn absorb(&mut self, other: &Self, range: Range<i64>) {
        for (key, steps) in &other.series {
            self.add(
                key,
                steps
                    .range(range.clone())
                    .map(|(time, values)| (*time, values)),
            );
        }
    }

    pub fn forget_before(&mut self, time: i64) {
        self.series.retain(|_, steps| {
            while steps
                .first_key_value()
                .is_some_and(|(start, _)| *start < time)
            {
                steps.pop_first();
            }
            !steps.is_empty()
        });
    }

    /// Returns the steps that start within `range`, with the `wanted` subjects summed.
    ///
    /// Each step comes from the first reporter that covers at least half as much of it as any
    /// other. A reporter that counts calls is preferred to one that does not.
    pub fn read(&self, wanted: impl Fn(&Subject) -> bool, range: Range<i64>) -> Vec<Step> {
        let mut views = BTreeMap::<(i64, Reporter), (u64, MetricValues)>::new();
        for ((_, reporter), steps) in self
            .series
            .iter()
            .filter(|((subject, _), _)| wanted(subject))
        {
            for (start, values) in steps.range(range.clone()) {
                let (covered, sum) = views.entry((*start, *reporter)).or_default();
                *covered = values.or_zero(Figure::CoveredMs).max(*covered);
                sum.merge(values);
                sum.cover_at_most(*covered);
            }
        }
        let mut chosen = Vec::<Step>::with_capacity(views.len());
        for ((start, reporter), (covered, values)) in views {
            match chosen.last_mut().filter(|(last, ..)| *last == start) {
                None => chosen.push((start, reporter, values)),
                Some(first) if gives_way(&first.2, covered, &values) => {
                    *first = (start, reporter, values)
                }
                Some(_) => {}
            }
        }
        chosen
    }
}

fn gives_way(first: &MetricValues, covered: u64, other: &MetricValues) -> bool {
    match (first.get(Counter::Calls), other.get(Counter::Calls)) {
        (None, Some(_)) => true,
        (Some(_), None) => false,
        _ => first.or_zero(Figure::CoveredMs) * 2 < covered,
    }
}

impl Subject {
    /// Returns the name of a dependency or a slice.
    pub fn called(&self) -> Option<&str> {
        match self {
            Self::Dependency(name) | Self::Slice(name) => Some(name),
            _ => None,
        }
    }

    pub fn dependency(&self) -> Option<&str> {
        match self {
            Self::Dependency(name) => Some(name),
            _ => None,
        }
    }
}
