//! The engine takes the time as an argument. This module reads it from Tokio's clock, so that a
//! test which pauses that clock also pauses the agent's timeouts and breakers.

use std::{
    pin::{Pin, pin},
    task::{Context, Poll},
};

use fusebox_engine::Tick;
use tokio::{
    task::coop::unconstrained,
    time::{Instant, Sleep, sleep_until},
};

#[derive(Clone, Copy)]
pub struct Clock {
    start: Instant,
}

impl Clock {
    pub fn start() -> Self {
        Self {
            start: Instant::now(),
        }
    }

    #[inline]
    pub fn now(self) -> Tick {
        self.tick(Instant::now())
    }

    #[inline]
    pub fn tick(self, instant: Instant) -> Tick {
        Tick::START + instant.saturating_duration_since(self.start)
    }

    pub fn instant(self, tick: Tick) -> Instant {
        self.start + tick.since(Tick::START)
    }

    /// Waits for `until`, and then returns the time. The timer is armed at the first call, and
    /// again whenever `until` changes.
    pub fn poll_timer(
        self,
        mut timer: Pin<&mut Option<Sleep>>,
        until: Tick,
        context: &mut Context<'_>,
    ) -> Poll<Tick> {
        let deadline = self.instant(until);
        if timer
            .as_ref()
            .as_pin_ref()
            .is_none_or(|sleep| sleep.deadline() != deadline)
        {
            timer.set(Some(sleep_until(deadline)));
        }
        let sleep = timer.as_pin_mut().expect("the timer has just been armed");
        // A request that uses up the task's cooperative budget must not hide its own timeout.
        pin!(unconstrained(sleep))
            .poll(context)
            .map(|()| self.now().max(until))
    }
}
