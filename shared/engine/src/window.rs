//! A breaker judges a dependency by its recent results: those of the last so many calls, or those
//! of the last so many seconds. This module keeps them in little memory.
//!
//! Both kinds of window are one list of slices, so the results survive a change from one kind to
//! the other. A window of calls merges neighbours that had the same result, and is exact. A window
//! of time merges results within 1/32 of its length, so a result may leave that much early, never
//! late.

use std::collections::VecDeque;

use fusebox_shared::policy::Window;

use crate::tick::Tick;

const SLICES: u32 = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct WindowCounts {
    /// The calls that count as a success or as a failure.
    pub counted: u64,
    pub failed: u64,
    /// The counted calls, and those that were already slow when the caller's deadline ended them.
    pub timed: u64,
    pub slow: u64,
}

impl WindowCounts {
    #[inline]
    fn combine(self, other: Self, with: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            counted: with(self.counted, other.counted),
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

    /// Returns the result of one call, if all of these calls had the same result.
    #[inline]
    fn uniform(self) -> Option<Self> {
        let one = self.combine(self, |count, _| count.min(1));
        (one.combine(self, |one, _| one * self.timed) == self).then_some(one)
    }
}

#[derive(Default)]
pub struct SlidingWindow {
    /// Each slice has the time of its first result. The oldest slice is first.
    slices: VecDeque<(Tick, WindowCounts)>,
    pub total: WindowCounts,
}

impl SlidingWindow {
    /// Makes room, so that recording seldom allocates.
    pub fn reserve(&mut self) {
        self.slices
            .reserve((4 * SLICES as usize).saturating_sub(self.slices.len()));
    }

    pub fn clear(&mut self) {
        self.slices.clear();
        self.total = WindowCounts::default();
    }

    /// Adds the result of one call, and drops those that have left the window.
    #[inline]
    pub fn record(&mut self, window: Window, result: WindowCounts, now: Tick) {
        match (window, self.slices.back_mut()) {
            (Window::Calls(calls), Some((_, run))) if run.uniform() == Some(result) => {
                if run.timed == u64::from(calls) && self.total.timed == run.timed {
                    // The window is full of this same result. Leaving it as it is saves a write
                    // to memory that other cores read.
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
                    oldest
                        .uniform()
                        .map_or(*oldest, |one| one.combine(one, |one, _| one * excess))
                }
                _ => return,
            };
            *oldest = oldest.minus(leaving);
            self.total = self.total.minus(leaving);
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

    fn result(failed: bool, slow: bool) -> WindowCounts {
        WindowCounts {
            counted: 1,
            failed: failed.into(),
            timed: 1,
            slow: slow.into(),
        }
    }

    #[test]
    fn a_result_leaves_a_window_of_time_on_time() {
        let mut sliding = SlidingWindow::default();
        let window = Window::Time(Duration::from_secs(10));
        let mut failed_at = |millis, failed| {
            sliding.record(
                window,
                result(failed, false),
                Tick::START + Duration::from_millis(millis),
            );
            sliding.total.failed
        };
        assert_eq!(
            [
                failed_at(0, true),
                failed_at(9_999, false),
                failed_at(10_000, false)
            ],
            [1, 1, 0]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_window_of_calls_holds_exactly_the_last_ones(
            calls in prop::collection::vec((prop::bool::weighted(0.2), prop::bool::weighted(0.1), 4..7u32), 0..200),
        ) {
            let mut sliding = SlidingWindow::default();
            let mut plain = Vec::new();
            for (failed, slow, size) in calls {
                sliding.record(Window::Calls(size), result(failed, slow), Tick::START);
                plain.insert(0, result(failed, slow));
                plain.truncate(size as usize);
                prop_assert_eq!(sliding.total, plain.iter().copied().fold(WindowCounts::default(), WindowCounts::plus));
            }
        }
    }
}
