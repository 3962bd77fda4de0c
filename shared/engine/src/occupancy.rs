//! The time that calls have spent in a place, those still in it included.

use std::time::Duration;

use crate::Tick;

#[derive(Default)]
pub struct Occupancy {
    inside: u64,
    /// The nanoseconds of every exit, less those of every entry.
    balance: i128,
}

fn nanos(tick: Tick) -> i128 {
    tick.0.into()
}

impl Occupancy {
    #[inline]
    pub fn enter(&mut self, now: Tick) {
        self.inside += 1;
        self.balance -= nanos(now);
    }

    #[inline]
    pub fn leave(&mut self, now: Tick) {
        self.inside -= 1;
        self.balance += nanos(now);
    }

    pub fn total(&self, now: Tick) -> Duration {
        let total = self.balance + i128::from(self.inside) * nanos(now);
        Duration::from_millis((total / 1_000_000).try_into().unwrap_or(0))
    }
}
