//! Holds the values of one series for one step, and keeps a value that was not reported apart from
//! 0.

use fusebox_api::Figure;
use fusebox_shared::{counters::Counter, histogram::BUCKETS};
use serde::{Deserialize, Serialize};

const FIRST_COUNTER: u8 = 24;
const FIRST_BUCKET: u8 = 64;
const _: () = assert!(Figure::ALL.len() <= 24 && Counter::ALL.len() <= 40);

/// Identifies a figure, a counter or a latency bucket by the number that it is stored under.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Column(pub(crate) u8);

impl From<Figure> for Column {
    fn from(figure: Figure) -> Self {
        Self(figure as u8)
    }
}

impl From<Counter> for Column {
    fn from(counter: Counter) -> Self {
        Self(FIRST_COUNTER + counter as u8)
    }
}

impl Column {
    pub fn bucket(index: usize) -> Self {
        Self(FIRST_BUCKET + index.min(BUCKETS - 1) as u8)
    }

    pub fn is_bucket(self) -> bool {
        self.0 >= FIRST_BUCKET
    }

    /// Returns `None` for a bucket, and for a column that a later release added.
    pub fn name(self) -> Option<&'static str> {
        match self.0.checked_sub(FIRST_COUNTER) {
            None => Figure::ALL
                .get(usize::from(self.0))
                .map(|figure| figure.as_str()),
            Some(index) => Counter::ALL
                .get(usize::from(index))
                .map(|counter| counter.as_str()),
        }
    }

    /// Whether this column is a gauge. A reading has a gauge's current value, and a step has that
    /// value multiplied by the milliseconds that it covers.
    pub fn is_level(self) -> bool {
        [Figure::Reporting, Figure::Capacity, Figure::Unbounded]
            .map(Self::from)
            .contains(&self)
    }
}

/// A value for each column. A column that was never added to is not reported, which is not the same
/// as 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MetricValues {
    values: Vec<u64>,
    /// One bit for each column other than the buckets, which is set if the column was reported.
    known: u64,
}

impl MetricValues {
    pub fn add(&mut self, column: impl Into<Column>, number: u64) {
        let Column(code) = column.into();
        if code >= FIRST_BUCKET && number == 0 {
            return;
        }
        if self.values.len() <= code.into() {
            self.values.resize(usize::from(code) + 1, 0);
        }
        self.known |= 1u64.checked_shl(code.into()).unwrap_or(0);
        let value = &mut self.values[usize::from(code)];
        *value = value.saturating_add(number);
    }

    pub fn with(mut self, column: impl Into<Column>, number: u64) -> Self {
        self.add(column, number);
        self
    }

    pub fn get(&self, column: impl Into<Column>) -> Option<u64> {
        let Column(code) = column.into();
        let value = self.values.get(usize::from(code)).copied();
        value.filter(|value| {
            if code < FIRST_BUCKET {
                self.known >> code & 1 == 1
            } else {
                *value > 0
            }
        })
    }

    pub fn or_zero(&self, column: impl Into<Column>) -> u64 {
        self.values
            .get(usize::from(column.into().0))
            .copied()
            .unwrap_or(0)
    }

    /// Adds up `counters` and `other`. Returns `None` if none of them was reported.
    pub fn sum(&self, counters: &[Counter], other: Figure) -> Option<u64> {
        let each = counters
            .iter()
            .map(|counter| self.get(*counter))
            .chain([self.get(other)]);
        each.flatten().reduce(u64::saturating_add)
    }

    pub fn columns(&self) -> impl Iterator<Item = (Column, u64)> {
        let all = self
            .values
            .iter()
            .enumerate()
            .map(|(code, value)| (Column(code as u8), *value));
        all.filter(|(column, value)| {
            if column.is_bucket() {
                *value > 0
            } else {
                self.known >> column.0 & 1 == 1
            }
        })
    }

    /// Returns a copy with `change` applied to each value other than 0.
    pub(crate) fn map(&self, change: impl Fn(Column, u64) -> u64) -> Self {
        let changed = |(code, value): (usize, &u64)| {
            if *value == 0 {
                0
            } else {
                change(Column(code as u8), *value)
            }
        };
        let mut values = Vec::from_iter(self.values.iter().enumerate().map(changed));
        values.truncate(
            values
                .iter()
                .rposition(|value| *value > 0)
                .map_or(0, |last| last + 1)
                .max(self.unbucketed()),
        );
        Self {
            values,
            known: self.known,
        }
    }

    /// Returns the number of values up to the last reported column that is not a bucket.
    fn unbucketed(&self) -> usize {
        (u64::BITS - self.known.leading_zeros()) as usize
    }

    /// Returns the count in each latency bucket, up to the last that is not empty.
    pub fn latency(&self) -> &[u64] {
        self.values.get(FIRST_BUCKET.into()..).unwrap_or_default()
    }

    pub fn without_latency(&self) -> Self {
        Self {
            values: self.values[..self.unbucketed().min(self.values.len())].to_vec(),
            known: self.known,
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.combine(other, u64::saturating_add);
    }

    pub(crate) fn combine(&mut self, other: &Self, both: impl Fn(u64, u64) -> u64) {
        if self.values.len() < other.values.len() {
            self.values
                .reserve_exact(other.values.len() - self.values.len());
            self.values.resize(other.values.len(), 0);
        }
        self.known |= other.known;
        for (own, other) in self.values.iter_mut().zip(&other.values) {
            *own = both(*own, *other);
        }
    }

    /// Subtracts earlier totals, which leaves the increase since then.
    pub fn subtract(&mut self, earlier: &Self) {
        for (total, old) in self.values.iter_mut().zip(&earlier.values) {
            *total = total.saturating_sub(*old);
        }
    }

    /// Limits the covered time to the part of a step of `millis` that `before` has not already
    /// covered.
    pub fn cover_the_rest(&mut self, before: &Self, millis: u64) {
        let times = self
            .values
            .iter_mut()
            .zip(&before.values)
            .take(Figure::ReportedMs as usize + 1);
        for (time, covered) in times {
            *time = millis.saturating_sub(*covered).min(*time);
        }
    }

    /// Limits the covered time to `millis`, however many instances reported.
    pub(crate) fn cover_at_most(&mut self, millis: u64) {
        for time in self.values.iter_mut().take(Figure::ReportedMs as usize + 1) {
            *time = millis.min(*time);
        }
    }
}
