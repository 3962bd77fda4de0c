//! Reports give the total time that calls have spent in flight, and in the bulkhead's queue. That
//! total must include the calls that are still there, or a dependency that hangs would look idle.

use crate::tick::Tick;

#[derive(Default)]
pub struct Occupancy {
    inside: u64,
    /// The sum of the times of all exits, less that of all entries, in nanoseconds.
    balance: i128,
}

impl Occupancy {
    #[inline]
    pub fn enter(&mut self, now: Tick) {
        self.inside += 1;
        self.balance -= i128::from(now.0);
    }

    #[inline]
    pub fn leave(&mut self, now: Tick) {
        self.inside -= 1;
        self.balance += i128::from(now.0);
    }

    pub fn total_ms(&self, now: Tick) -> u64 {
        let nanos = self.balance + i128::from(self.inside) * i128::from(now.0);
        (nanos / 1_000_000).try_into().unwrap_or(0)
    }
}
