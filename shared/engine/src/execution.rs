//! One call: the settings that it began with, its time, and whether it may be tried again.

use std::{sync::Arc, time::Duration};

use fusebox_shared::{
    counters::Counter,
    policy::{Dependency, Idempotent},
};

use crate::{Ending, Outcome, Tick, backoff};

/// A dependency that asks for a longer wait than this is not tried again.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);

/// What the caller brings to a call.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub deadline: Tick,
    /// False if the request cannot be sent twice, as when its body was too large to keep.
    pub repeatable: bool,
    /// False if `idempotent: true` does not cover this request, as for an HTTP POST.
    pub idempotent: bool,
    /// Whether every attempt carries the same idempotency key.
    pub keyed: bool,
}

pub struct Call {
    pub settings: Arc<Dependency>,
    pub(super) terms: Terms,
    /// The sooner of the caller's deadline and `total_timeout`.
    pub(super) end: Tick,
    /// How many have started. A hedge is part of its attempt.
    pub attempts: u32,
    last_backoff: Duration,
    /// Whether the request's body has still to be read from the caller.
    pub(super) uploading: bool,
}

impl Call {
    #[inline]
    pub(super) fn new(settings: Arc<Dependency>, terms: Terms, now: Tick) -> Self {
        let end = terms.deadline.min(now.within(settings.total_timeout));
        Self { settings, terms, end, attempts: 0, last_backoff: Duration::ZERO, uploading: false }
    }

    /// Whether its next attempt could start at this moment.
    #[inline]
    pub(super) fn has_time(&self, at: Tick) -> bool {
        let retry = self.settings.retry.as_ref().filter(|_| self.attempts > 0);
        at < self.end && retry.is_none_or(|retry| at + retry.min_time_left <= self.end)
    }

    #[inline]
    pub(super) fn may_hedge(&self) -> bool {
        self.terms.repeatable && self.terms.idempotent && self.settings.idempotent == Idempotent::Yes
    }

    /// When to try again, the budget and overrides aside. A retry that was wanted and cannot be made gives its
    /// counter.
    pub(super) fn next_try(
        &mut self,
        outcome: Outcome,
        retry_after: Duration,
        now: Tick,
        random: f64,
    ) -> Result<Tick, Option<Counter>> {
        let safe = match self.settings.idempotent {
            Idempotent::Yes if self.terms.idempotent => true,
            Idempotent::Keyed if self.terms.keyed => true,
            _ => outcome == Outcome::Connect,
        };
        let retry =
            self.settings.retry.as_ref().filter(|retry| Ending::After(outcome).is_among(&retry.errors));
        let retry =
            retry.filter(|retry| safe && self.terms.repeatable && retry.max_attempts > 1).ok_or(None)?;
        if self.attempts >= retry.max_attempts {
            return Err(Some(Counter::RetriesExhausted));
        }
        self.last_backoff = backoff::wait(&retry.backoff, self.attempts, self.last_backoff, random);
        let at = now + self.last_backoff.max(retry_after);
        match retry_after <= LONGEST_RETRY_AFTER && self.has_time(at) {
            true => Ok(at),
            false => Err(Some(Counter::RetriesSkippedForTime)),
        }
    }

    /// Whether the policy lets a fallback stand in. It never hides a refusal of the caller's credentials.
    pub fn may_fall_back(&self, ending: Ending) -> bool {
        !matches!(ending, Ending::After(Outcome::Status(401 | 403)))
            && self.settings.fallback.as_ref().is_some_and(|fallback| ending.is_among(&fallback.errors))
    }

    /// How old a last good answer may be. None if none may be kept.
    pub fn max_staleness(&self) -> Option<Duration> {
        self.settings.fallback.as_ref()?.max_staleness
    }
}
