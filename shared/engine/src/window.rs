//! A breaker's recent results: the last so many calls, or those of the last so long.
//!
//! Both kinds are one list of slices, so the results outlast a change from one to the other. A window of calls
//! joins neighbours with the same result, and is exact. A window of time joins those within 1/32 of its length,
//! so a result may leave it that much early, and never late.

use std::collections::VecDeque;

use fusebox_shared::policy::Window;

use crate::Tick;

const SLICES: u32 = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    /// Successes and failures.
    pub judged: u64,
    pub failed: u64,
    /// Those, and the calls that were slow before the caller's deadline cut them short.
    pub timed: u64,
    pub slow: u64,
}

impl Tally {
    #[inline]
    fn combine(self, other: Self, with: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            judged: with(self.judged, other.judged),
            failed: with(self.failed, other.failed),
            timed: with(self.timed, other.timed),
            slow: with(self.slow, other.slow),
        }
    }

    #[inline]
    pub fn plus(self, other: Self) -> Self {
        self.combine(other, |a, b| a + b)
    }

    fn minus(self, other: Self) -> Self {
        self.combine(other, |a, b| a - b)
    }

    /// The one result that all of its calls had.
    #[inline]
    fn uniform(self) -> Option<Self> {
        let one = self.combine(self, |count, _| count.min(1));
        (one.combine(self, |one, _| one * self.timed) == self).then_some(one)
    }
}

#[derive(Default)]
pub struct Results {
    slices: VecDeque<(Tick, Tally)>,
    pub total: Tally,
}

impl Results {
    /// Makes room, so that recording seldom allocates.
    pub fn prepare(&mut self) {
        self.slices.reserve((4 * SLICES as usize).saturating_sub(self.slices.len()));
    }

    pub fn clear(&mut self) {
        self.slices.clear();
        self.total = Tally::default();
    }

    /// `result` is one call's.
    pub fn record(&mut self, window: Window, result: Tally, now: Tick) {
        match (window, self.slices.back_mut()) {
            (Window::Calls(calls), Some((_, run))) if run.uniform() == Some(result) => {
                if run.timed == u64::from(calls) && self.total.timed == run.timed {
                    // A window full of this very result stays as it is, which spares other cores a write.
                    return;
                }
                *run = run.plus(result);
            }
            (Window::Time(length), Some((began, slice))) if now < *began + length / SLICES => {
                *slice = slice.plus(result);
            }
            _ => self.slices.push_back((now, result)),
        }
        self.total = self.total.plus(result);
        self.trim(window, now);
    }

    fn trim(&mut self, window: Window, now: Tick) {
        while let Some((began, oldest)) = self.slices.front_mut() {
            let leaving = match window {
                Window::Time(length) if *began + length <= now => *oldest,
                Window::Calls(calls) if self.total.timed > calls.into() => {
                    let excess = oldest.timed.min(self.total.timed - u64::from(calls));
                    oldest.uniform().map_or(*oldest, |one| one.combine(one, |one, _| one * excess))
                }
                _ => return,
            };
            (*oldest, self.total) = (oldest.minus(leaving), self.total.minus(leaving));
            if oldest.timed == 0 {
                self.slices.pop_front();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn result(failed: bool, slow: bool) -> Tally {
        Tally { judged: 1, failed: failed.into(), timed: 1, slow: slow.into() }
    }

    #[test]
    fn a_result_leaves_a_window_of_time_on_time() {
        let (mut results, window) = (Results::default(), Window::Time(Duration::from_secs(10)));
        let mut failed_at = |millis, failed| {
            results.record(window, result(failed, false), Tick::START + Duration::from_millis(millis));
            results.total.failed
        };
        assert_eq!([failed_at(0, true), failed_at(9_999, false), failed_at(10_000, false)], [1, 1, 0]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_window_of_calls_holds_exactly_the_last_ones(
            calls in prop::collection::vec((prop::bool::weighted(0.2), prop::bool::weighted(0.1), 4..7u32), 0..200),
        ) {
            let (mut results, mut plain) = (Results::default(), Vec::new());
            for (failed, slow, size) in calls {
                results.record(Window::Calls(size), result(failed, slow), Tick::START);
                plain.insert(0, result(failed, slow));
                plain.truncate(size as usize);
                prop_assert_eq!(results.total, plain.iter().copied().fold(Tally::default(), Tally::plus));
            }
        }
    }
}
