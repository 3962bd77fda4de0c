//! All calls to one dependency share its breaker, rate limit, bulkhead, retry budget and counters.
//! [`DependencyState`] holds those, and hands out the permits that an
//! [`Execution`](crate::Execution) needs for each request.
//!
//! # When settings change
//! A call keeps the timeouts, retries, hedge and fallback that it began with. New settings for the
//! shared mechanisms, and new overrides, apply to all calls at once.

use std::{sync::Arc, time::Duration};

use fusebox_shared::{
    counters::{Counter, Counts},
    histogram::Histogram,
    policy::{Dependency, HedgeAfter},
    protocol::{BreakerState, DependencyStatus, Transition},
};

use crate::{
    breaker::{Breaker, BreakerPermit},
    bulkhead::Bulkhead,
    latency::RecentLatency,
    occupancy::Occupancy,
    outcome::{FailureCause, Outcome, Refusal, Rejection},
    tick::Tick,
    token_bucket::TokenBucket,
    window::WindowCounts,
};

/// Reports repeat a breaker's transition for this long, in case some of them are lost.
const TRANSITION_REPEAT_MS: u64 = 60_000;

/// The overrides on one dependency.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Overrides {
    pub forced_open: bool,
    /// Until this moment the breaker still measures, but it rejects nothing.
    pub forced_closed_until: Tick,
    pub retries_stopped: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum AttemptKind {
    First,
    Retry,
    Hedge,
}

/// What one request in flight holds. It must be given to [`DependencyState::finish`].
#[derive(Debug)]
#[must_use]
pub struct AttemptPermit {
    pub(crate) kind: AttemptKind,
    pub(crate) started_at: Tick,
    pub(crate) timeout_at: Tick,
    /// The request has less time than the policy gives it, through no fault of the dependency. The
    /// breaker does not count it as a failure if that time runs out.
    pub(crate) is_cut_short: bool,
    pub(crate) breaker: BreakerPermit,
}

impl AttemptPermit {
    pub fn timeout_at(&self) -> Tick {
        self.timeout_at
    }
}

/// A call's position in the bulkhead's queue. It must be claimed or abandoned.
#[derive(Debug)]
#[must_use]
pub(crate) struct QueueTicket {
    number: u64,
    breaker: BreakerPermit,
}

#[must_use]
pub(crate) enum Acquired {
    /// The call holds a permit from the bulkhead as well as this one.
    Now(BreakerPermit),
    Queued {
        ticket: QueueTicket,
        max_wait: Duration,
    },
    Refused(Refusal),
}

struct RetryBudget {
    bucket: TokenBucket,
    deposit_per_answer: f64,
}

/// `W` is whatever the host needs in order to wake a call that waits for the bulkhead.
pub struct DependencyState<W> {
    settings: Arc<Dependency>,
    overrides: Overrides,
    bulkhead: Bulkhead<W>,
    breaker: Breaker,
    /// The number of the last transition that the host has taken.
    taken_transition: u64,
    rate_limit: Option<TokenBucket>,
    /// This outlasts a policy version that has no budget, so that no change of policy refills it.
    budget: Option<RetryBudget>,
    recent_latency: Option<RecentLatency>,
    counts: Counts,
    latency: Histogram,
    time_in_flight: Occupancy,
    time_in_queue: Occupancy,
}

/// The methods that a host uses.
impl<W> DependencyState<W> {
    pub fn new(settings: Arc<Dependency>, overrides: Overrides, now: Tick) -> Self {
        let mut state = Self {
            settings: settings.clone(),
            overrides,
            bulkhead: Bulkhead::new(),
            breaker: Breaker::default(),
            taken_transition: 0,
            rate_limit: None,
            budget: None,
            recent_latency: None,
            counts: Counts::default(),
            latency: Histogram::default(),
            time_in_flight: Occupancy::default(),
            time_in_queue: Occupancy::default(),
        };
        state.reconfigure(settings, overrides, now);
        state
    }

    pub fn reconfigure(&mut self, settings: Arc<Dependency>, overrides: Overrides, now: Tick) {
        match (&mut self.rate_limit, &settings.rate_limit) {
            (Some(bucket), Some(limit)) => bucket.set_rate(limit.into(), now),
            (None, Some(limit)) => self.rate_limit = Some(TokenBucket::full(limit.into(), now)),
            (_, None) => self.rate_limit = None,
        }
        if let Some(budget) = settings.budget() {
            let rate = (&budget).into();
            let mut bucket = self
                .budget
                .as_ref()
                .map_or(TokenBucket::full(rate, now), |old| old.bucket);
            bucket.set_rate(rate, now);
            self.budget = Some(RetryBudget {
                bucket,
                deposit_per_answer: budget.ratio.percent() / 100.0,
            });
        }
        if matches!(settings.hedge, Some(HedgeAfter::P95 | HedgeAfter::P99)) {
            self.recent_latency.get_or_insert_with(RecentLatency::new);
        } else {
            self.recent_latency = None;
        }
        self.breaker.reconfigure(settings.breaker.as_ref(), now);
        self.settings = settings;
        self.overrides = overrides;
    }

    /// Gives a free permit to the first call in the bulkhead's queue, and returns its waker.
    ///
    /// After anything that changes this state, the host must call this until it returns `None`, and
    /// poll each call that it names.
    #[inline]
    pub fn next_to_wake(&mut self) -> Option<W> {
        self.bulkhead.promote(self.settings.bulkhead.as_ref())
    }

    /// Returns the breaker's latest transition, if it has not been taken before.
    #[inline]
    pub fn take_transition(&mut self) -> Option<&Transition> {
        if self.taken_transition == self.breaker.generation {
            return None;
        }
        self.taken_transition = self.breaker.generation;
        self.breaker.transitions.back()
    }

    /// Ends a request, returns its permits and records its outcome. `random` returns a number from
    /// 0 to 1, and is called only if the breaker opens.
    #[inline]
    pub fn finish(
        &mut self,
        permit: AttemptPermit,
        outcome: Outcome,
        now: Tick,
        random: impl FnOnce() -> f64,
    ) {
        let AttemptPermit {
            kind,
            started_at,
            timeout_at,
            is_cut_short,
            breaker,
        } = permit;
        let has_failed = outcome.is_failure();
        let is_cancelled = outcome == Outcome::Cancelled;
        self.bulkhead.release();
        self.time_in_flight.leave(now);
        self.count(outcome.counter());
        if !is_cancelled {
            // Timers fire a little late, which would put each timeout in the bucket above its
            // limit.
            self.latency.record(now.min(timeout_at).since(started_at));
        }
        if !has_failed && !is_cancelled {
            match kind {
                AttemptKind::First => {}
                AttemptKind::Retry => self.count(Counter::RetriesSucceeded),
                AttemptKind::Hedge => self.count(Counter::HedgesWon),
            }
            if let Some(budget) = &mut self.budget {
                budget.bucket.deposit(budget.deposit_per_answer);
            }
        }
        // A request that lost to its hedge took at least this long. If it were left out, the
        // percentile would keep falling.
        if let Some(recent) = &mut self.recent_latency
            && kind != AttemptKind::Hedge
            && (!has_failed || outcome == Outcome::Timeout)
        {
            let percent = if self.settings.hedge == Some(HedgeAfter::P99) {
                99
            } else {
                95
            };
            recent.record(now.since(started_at), percent);
        }

        let Some(settings) = &self.settings.breaker else {
            return;
        };
        // A dependency that was told the deadline may answer with an error just as it passes.
        let is_excused = is_cancelled || (has_failed && is_cut_short && now >= timeout_at);
        let is_slow = !is_cancelled
            && settings
                .slow_call
                .is_some_and(|limit| now > started_at + limit);
        let result = WindowCounts {
            counted: (!is_excused).into(),
            failed: (!is_excused && has_failed).into(),
            timed: (!is_excused || is_slow).into(),
            slow: is_slow.into(),
        };
        self.breaker.record(settings, breaker, result, now, random);
    }

    /// Counts an answer that a fallback gave.
    pub fn record_fallback(&mut self, cause: FailureCause) {
        self.count(cause.fallback_counter());
    }

    #[inline]
    pub fn settings(&self) -> &Arc<Dependency> {
        &self.settings
    }

    pub fn counts(&self) -> &Counts {
        &self.counts
    }

    /// Returns the state that the breaker has measured, whatever the overrides say, or `None` if
    /// the policy has no breaker.
    #[inline]
    pub fn breaker_state(&self) -> Option<BreakerState> {
        self.settings.breaker.as_ref().map(|_| self.breaker.state())
    }

    pub fn status(&self, abilities: Vec<String>, now: Tick) -> DependencyStatus {
        let should_report = |transition: &&Transition| {
            transition.number == self.breaker.generation
                || transition.uptime_ms + TRANSITION_REPEAT_MS > now.uptime_ms()
        };
        DependencyStatus {
            breaker: self.breaker_state(),
            transitions: self
                .breaker
                .transitions
                .iter()
                .filter(should_report)
                .cloned()
                .collect(),
            abilities,
            counts: self.counts.named(),
            latency: self.latency.reported(),
            busy_ms: self.time_in_flight.total_ms(now),
            waited_ms: self.time_in_queue.total_ms(now),
            max_concurrent: self
                .settings
                .bulkhead
                .as_ref()
                .map(|limits| limits.max_concurrent),
        }
    }
}

/// The methods that an execution uses.
impl<W> DependencyState<W> {
    #[inline]
    pub(crate) fn count(&mut self, counter: Counter) {
        self.counts[counter] += 1;
    }

    /// Counts a refusal, and returns it.
    #[cold]
    pub(crate) fn refuse(&mut self, by: Rejection, retry_after: Option<Duration>) -> Refusal {
        self.count(by.counter());
        Refusal { by, retry_after }
    }

    /// Asks the breaker, the rate limit and the bulkhead, in that order.
    #[inline]
    pub(crate) fn acquire(&mut self, now: Tick, waker: impl FnOnce() -> W) -> Acquired {
        let breaker = match self.ask_breaker(now) {
            Ok(permit) => permit,
            Err(refusal) => return Acquired::Refused(refusal),
        };
        if let Err(wait) = self.take_rate_token(now) {
            self.breaker.release(breaker);
            return Acquired::Refused(self.refuse(Rejection::RateLimit, Some(wait)));
        }
        if self.bulkhead.is_free(self.settings.bulkhead.as_ref()) {
            self.bulkhead.acquire();
            return Acquired::Now(breaker);
        }
        self.enqueue(breaker, now, waker())
    }

    fn enqueue(&mut self, breaker: BreakerPermit, now: Tick, waker: W) -> Acquired {
        if let Some(limits) = &self.settings.bulkhead
            && let Some(number) = self.bulkhead.enqueue(limits, waker)
        {
            let max_wait = limits.max_wait;
            self.count(Counter::Queued);
            self.time_in_queue.enter(now);
            return Acquired::Queued {
                ticket: QueueTicket { number, breaker },
                max_wait,
            };
        }
        self.breaker.release(breaker);
        Acquired::Refused(self.refuse(Rejection::Bulkhead, None))
    }

    fn is_breaker_enforced(&self, now: Tick) -> bool {
        now >= self.overrides.forced_closed_until
            && self
                .settings
                .breaker
                .as_ref()
                .is_some_and(|breaker| breaker.enforce)
    }

    #[inline]
    fn ask_breaker(&mut self, now: Tick) -> Result<BreakerPermit, Refusal> {
        if self.overrides.forced_open {
            return Err(self.refuse(Rejection::Breaker, None));
        }
        let Some(settings) = &self.settings.breaker else {
            return Ok(BreakerPermit::UNCOUNTED);
        };
        match self.breaker.try_acquire(settings, now) {
            Ok(permit) => Ok(permit),
            Err(wait) if self.is_breaker_enforced(now) => {
                Err(self.refuse(Rejection::Breaker, wait))
            }
            Err(_) => Ok(BreakerPermit::UNCOUNTED),
        }
    }

    /// The error holds the time until the next token.
    #[inline]
    fn take_rate_token(&mut self, now: Tick) -> Result<(), Duration> {
        let Some(bucket) = &mut self.rate_limit else {
            return Ok(());
        };
        if bucket.try_take(1, now) {
            Ok(())
        } else {
            Err(bucket.time_until(1))
        }
    }

    /// Returns the waker of a call that has not reached the head of the queue yet.
    pub(crate) fn queued_waker(&mut self, ticket: &QueueTicket) -> Option<&mut W> {
        self.bulkhead.waker_mut(ticket.number)
    }

    /// Takes a call out of the queue, and returns everything that it held. Returns true if the
    /// bulkhead had given it a permit.
    pub(crate) fn leave_queue(&mut self, ticket: QueueTicket, now: Tick) -> bool {
        self.time_in_queue.leave(now);
        self.breaker.release(ticket.breaker);
        let was_promoted = self.bulkhead.redeem(ticket.number);
        if was_promoted {
            self.bulkhead.release();
        }
        was_promoted
    }

    /// Takes new permits for a call that has just returned its own after a wait. The breaker is
    /// asked again, because it may have opened meanwhile.
    pub(crate) fn reacquire(
        &mut self,
        had_bulkhead_permit: bool,
        now: Tick,
    ) -> Result<BreakerPermit, Refusal> {
        let breaker = self.ask_breaker(now)?;
        if !had_bulkhead_permit {
            self.breaker.release(breaker);
            return Err(self.refuse(Rejection::Bulkhead, None));
        }
        self.bulkhead.acquire();
        Ok(breaker)
    }

    /// Takes the permits for a hedge, if every mechanism has room for one at once. A hedge that is
    /// skipped is not counted as a refusal.
    pub(crate) fn acquire_for_hedge(
        &mut self,
        uses_budget: bool,
        now: Tick,
    ) -> Option<BreakerPermit> {
        let is_breaker_in_the_way = self.overrides.forced_open
            || (self.breaker.state() != BreakerState::Closed && self.is_breaker_enforced(now));
        if is_breaker_in_the_way
            || self.overrides.retries_stopped
            || !self.bulkhead.is_free(self.settings.bulkhead.as_ref())
        {
            return None;
        }
        // The budget is checked before the rate limit and spent after it, so that neither of them
        // loses a token to a hedge that the other refuses.
        if uses_budget
            && self
                .budget
                .as_mut()
                .is_some_and(|budget| budget.bucket.refill(now) == 0)
        {
            return None;
        }
        if self.take_rate_token(now).is_err() || (uses_budget && !self.spend_budget(now)) {
            return None;
        }
        self.reacquire(true, now).ok()
    }

    pub(crate) fn spend_budget(&mut self, now: Tick) -> bool {
        self.budget
            .as_mut()
            .is_none_or(|budget| budget.bucket.try_take(1, now))
    }

    pub(crate) fn are_retries_stopped(&self) -> bool {
        self.overrides.retries_stopped
    }

    pub(crate) fn latency_percentile(&self) -> Option<Duration> {
        self.recent_latency.as_ref()?.percentile
    }

    /// Counts a request that is about to be sent.
    #[inline]
    pub(crate) fn start_request(&mut self, kind: AttemptKind, now: Tick) {
        self.time_in_flight.enter(now);
        self.count(Counter::Attempts);
        match kind {
            AttemptKind::First => {}
            AttemptKind::Retry => self.count(Counter::Retries),
            AttemptKind::Hedge => self.count(Counter::Hedges),
        }
    }

    /// A call that is reading its body counts as in flight, although it has sent nothing.
    pub(crate) fn start_upload(&mut self, now: Tick) {
        self.time_in_flight.enter(now);
    }

    pub(crate) fn finish_upload(&mut self, breaker: BreakerPermit, now: Tick) {
        self.time_in_flight.leave(now);
        self.bulkhead.release();
        self.breaker.release(breaker);
    }

    /// Returns the number of the bulkhead's permits that are out, and the length of its queue.
    #[cfg(test)]
    pub(crate) fn load(&self) -> (u32, usize) {
        self.bulkhead.load()
    }
}
