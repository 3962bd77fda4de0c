//! Permits that go back to their lane however a call ends, cancellation and panic included.

use std::{ops::Deref, sync::Arc};

use fusebox_engine::{Attempt, Call, Outcome, Refusal, Tick, Ticket};

use crate::lanes::Lane;

/// An attempt in flight. Dropped unfinished, it counts as cancelled.
pub struct Lease<L: Deref<Target = Lane>> {
    lane: L,
    attempt: Option<Attempt>,
    pub until: Tick,
}

impl<L: Deref<Target = Lane>> Lease<L> {
    #[inline]
    pub fn new(lane: L, attempt: Attempt) -> Self {
        Self { lane, until: attempt.until, attempt: Some(attempt) }
    }

    /// Only the first outcome counts.
    #[inline]
    pub fn finish(&mut self, outcome: Outcome) {
        if let Some(attempt) = self.attempt.take() {
            let now = self.lane.clock.now();
            self.lane.with(|machine| machine.finish(attempt, outcome, now, fastrand::f64));
        }
    }

    /// Hands the attempt back unfinished.
    pub fn into_attempt(mut self) -> Attempt {
        self.attempt.take().expect("the attempt has not finished")
    }

    /// The same attempt, for an answer that outlives its call.
    pub fn extend(mut self, lane: Arc<Lane>) -> Lease<Arc<Lane>> {
        Lease { lane, attempt: self.attempt.take(), until: self.until }
    }
}

impl<L: Deref<Target = Lane>> Drop for Lease<L> {
    #[inline]
    fn drop(&mut self) {
        self.finish(Outcome::Cancelled);
    }
}

/// A place in the bulkhead's queue.
pub struct Place<'a> {
    pub lane: &'a Lane,
    pub ticket: Option<Ticket>,
}

impl Place<'_> {
    pub fn claim(mut self, call: &mut Call, now: Tick) -> Result<Attempt, Refusal> {
        let ticket = self.ticket.take().expect("only claiming and dropping take the ticket");
        self.lane.with(|machine| machine.claim(call, ticket, now))
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket.take() {
            self.lane.with(|machine| machine.abandon(ticket, self.lane.clock.now()));
        }
    }
}
