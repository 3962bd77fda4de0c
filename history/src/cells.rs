//! One series' numbers for one step.

use fusebox_api::Figure;
use fusebox_shared::{counters::Counter, histogram::BUCKETS};
use serde::{Deserialize, Serialize};

const FIRST_COUNTER: u8 = 24;
const FIRST_BUCKET: u8 = 64;
const _: () = assert!(Figure::ALL.len() <= 24 && Counter::ALL.len() <= 40);

/// A figure, a counter or a latency bucket, by the number that it is stored under.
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

    /// None for a bucket, and for a column of a later release.
    pub fn name(self) -> Option<&'static str> {
        match self.0.checked_sub(FIRST_COUNTER) {
            None => Figure::ALL.get(usize::from(self.0)).map(|figure| figure.as_str()),
            Some(index) => Counter::ALL.get(usize::from(index)).map(|counter| counter.as_str()),
        }
    }

    /// A reading gives these as they stand, and a step holds them multiplied by its milliseconds.
    pub fn is_level(self) -> bool {
        [Figure::Reporting, Figure::Capacity, Figure::Unbounded].map(Self::from).contains(&self)
    }
}

/// A column that was never added to is not reported, which is not the same as 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cells {
    values: Vec<u64>,
    /// A bit for each column that is no bucket.
    known: u64,
}

impl Cells {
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
        value.filter(|value| if code < FIRST_BUCKET { self.known >> code & 1 == 1 } else { *value > 0 })
    }

    pub fn or_zero(&self, column: impl Into<Column>) -> u64 {
        self.values.get(usize::from(column.into().0)).copied().unwrap_or(0)
    }

    /// None if none of them is reported.
    pub fn sum(&self, counters: &[Counter], other: Figure) -> Option<u64> {
        let each = counters.iter().map(|counter| self.get(*counter)).chain([self.get(other)]);
        each.flatten().reduce(u64::saturating_add)
    }

    pub fn columns(&self) -> impl Iterator<Item = (Column, u64)> {
        let all = self.values.iter().enumerate().map(|(code, value)| (Column(code as u8), *value));
        all.filter(
            |(column, value)| if column.is_bucket() { *value > 0 } else { self.known >> column.0 & 1 == 1 },
        )
    }

    /// The same columns, with each number other than 0 changed.
    pub(crate) fn map(&self, change: impl Fn(Column, u64) -> u64) -> Self {
        let changed =
            |(code, value): (usize, &u64)| if *value == 0 { 0 } else { change(Column(code as u8), *value) };
        let mut values = Vec::from_iter(self.values.iter().enumerate().map(changed));
        values.truncate(
            values.iter().rposition(|value| *value > 0).map_or(0, |last| last + 1).max(self.unbucketed()),
        );
        Self { values, known: self.known }
    }

    /// How many values lead up to the last column that is no bucket.
    fn unbucketed(&self) -> usize {
        (u64::BITS - self.known.leading_zeros()) as usize
    }

    /// The count in each bucket, up to the last that has any.
    pub fn latency(&self) -> &[u64] {
        self.values.get(FIRST_BUCKET.into()..).unwrap_or_default()
    }

    pub fn without_latency(&self) -> Self {
        Self { values: self.values[..self.unbucketed().min(self.values.len())].to_vec(), known: self.known }
    }

    pub fn merge(&mut self, other: &Self) {
        self.combine(other, u64::saturating_add);
    }

    pub(crate) fn combine(&mut self, other: &Self, both: impl Fn(u64, u64) -> u64) {
        if self.values.len() < other.values.len() {
            self.values.reserve_exact(other.values.len() - self.values.len());
            self.values.resize(other.values.len(), 0);
        }
        self.known |= other.known;
        self.values.iter_mut().zip(&other.values).for_each(|(own, other)| *own = both(*own, *other));
    }

    /// Leaves what a total has grown by since it was `earlier`.
    pub fn subtract(&mut self, earlier: &Self) {
        self.values
            .iter_mut()
            .zip(&earlier.values)
            .for_each(|(total, old)| *total = total.saturating_sub(*old));
    }

    /// Keeps only the time that `before` has not already covered of a step of `millis`.
    pub fn cover_the_rest(&mut self, before: &Self, millis: u64) {
        let times = self.values.iter_mut().zip(&before.values).take(Figure::Heard as usize + 1);
        times.for_each(|(time, covered)| *time = millis.saturating_sub(*covered).min(*time));
    }

    /// However many instances report, they cover no more than `millis`.
    pub(crate) fn cover_at_most(&mut self, millis: u64) {
        self.values.iter_mut().take(Figure::Heard as usize + 1).for_each(|time| *time = millis.min(*time));
    }
}
