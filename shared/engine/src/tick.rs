//! The engine reads no clock, so its host passes in the time as a [`Tick`].

use std::{ops::Add, time::Duration};

/// A moment on the host's monotonic clock, in nanoseconds since that clock began.
///
/// Arithmetic saturates, because two threads may pass in their ticks slightly out of order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(pub(crate) u64);

impl Tick {
    pub const START: Self = Self(0);
    pub const NEVER: Self = Self(u64::MAX);

    #[inline]
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    /// Returns the moment at which `limit` runs out, or [`Tick::NEVER`] if there is no limit.
    #[inline]
    pub fn within(self, limit: Option<Duration>) -> Self {
        limit.map_or(Self::NEVER, |limit| self + limit)
    }

    /// Returns the whole milliseconds since the clock began.
    pub fn uptime_ms(self) -> u64 {
        self.0 / 1_000_000
    }
}

impl Add<Duration> for Tick {
    type Output = Self;

    #[inline]
    fn add(self, later: Duration) -> Self {
        Self(
            self.0
                .saturating_add(later.as_nanos().try_into().unwrap_or(u64::MAX)),
        )
    }
}
