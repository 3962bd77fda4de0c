//! A moment on the driver's monotonic clock.

use std::{ops::Add, time::Duration};

/// Nanoseconds since the clock began. Arithmetic saturates, so a tick that is a little out of order does no harm.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(pub(super) u64);

impl Tick {
    pub const START: Self = Self(0);
    pub const NEVER: Self = Self(u64::MAX);

    #[inline]
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    /// `limit` from now, or never.
    #[inline]
    pub fn within(self, limit: Option<Duration>) -> Self {
        limit.map_or(Self::NEVER, |limit| self + limit)
    }
}

impl Add<Duration> for Tick {
    type Output = Self;

    #[inline]
    fn add(self, later: Duration) -> Self {
        Self(self.0.saturating_add(later.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}
