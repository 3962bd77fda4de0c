//! Tokio's monotonic clock, as the ticks that the state machines take.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    task::Poll,
};

use fusebox_engine::Tick;
use tokio::time::{Instant, sleep_until};

#[derive(Clone, Copy)]
pub struct Clock(Instant);

impl Clock {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    #[inline]
    pub fn now(self) -> Tick {
        self.tick(Instant::now())
    }

    #[inline]
    pub fn tick(self, instant: Instant) -> Tick {
        Tick::START + instant.saturating_duration_since(self.0)
    }

    pub fn instant(self, tick: Tick) -> Instant {
        self.0 + tick.since(Tick::START)
    }

    /// What `work` gives by `until`. Work that is ready at once never touches the timer.
    #[inline]
    pub async fn by<F: Future>(self, until: Tick, mut work: Pin<&mut F>) -> Option<F::Output> {
        let mut timer = pin!(async { sleep_until(self.instant(until)).await });
        poll_fn(|context| match work.as_mut().poll(context) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            // Work that uses up the task's turn must not keep the timer from being seen.
            Poll::Pending => {
                pin!(tokio::task::coop::unconstrained(timer.as_mut())).poll(context).map(|()| None)
            }
        })
        .await
    }
}
