//! Turns sample values into counts and adds them up, keeping "not reported" apart from 0.

use std::ops::{Add, AddAssign};

/// Above 2^53 a float skips whole numbers. A larger value is a sentinel, or a gauge that wrapped
/// below zero.
const MAX_COUNT: f64 = (1_u64 << 53) as f64;

/// Converts a value to a count, rounding down. Returns `None` for NaN and for negative, infinite or
/// implausibly large values.
pub fn count(value: f64) -> Option<u64> {
    (0.0..=MAX_COUNT).contains(&value).then_some(value as u64)
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Sum {
    /// No series has been added.
    #[default]
    Absent,
    Exactly(u64),
    /// One of the series was not a count, so the sum of the others would mislead.
    Unknown,
}

impl Sum {
    pub const ZERO: Self = Self::Exactly(0);

    pub fn get(self) -> Option<u64> {
        match self {
            Self::Exactly(count) => Some(count),
            Self::Absent | Self::Unknown => None,
        }
    }

    /// Returns the sum, or 0 if there is none. Use this for arithmetic, and [`Self::get`] for a
    /// figure that is shown.
    pub fn or_zero(self) -> u64 {
        self.get().unwrap_or(0)
    }

    /// Returns the count of one outcome among several. Its series may appear only when the outcome
    /// first happens, so an absent one counts as 0 if the `whole` is reported.
    pub fn part_of(self, whole: Self) -> Option<u64> {
        if whole == Self::Absent {
            None
        } else {
            (self + Self::ZERO).get()
        }
    }

    /// Returns this sum, or `other` if this one is absent.
    pub fn or(self, other: Self) -> Self {
        if self == Self::Absent { other } else { self }
    }
}

impl Add for Sum {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        match (self, other) {
            (Self::Absent, sum) | (sum, Self::Absent) => sum,
            (Self::Exactly(a), Self::Exactly(b)) => Self::Exactly(a.saturating_add(b)),
            _ => Self::Unknown,
        }
    }
}

impl AddAssign<Option<u64>> for Sum {
    fn add_assign(&mut self, count: Option<u64>) {
        *self = *self + count.map_or(Self::Unknown, Self::Exactly);
    }
}
