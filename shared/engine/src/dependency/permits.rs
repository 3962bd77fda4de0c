//! Before a request is sent, it needs the consent of a breaker, a rate limit and a bulkhead. This
//! module asks them, and gives their permits back with the request's outcome.

use std::{mem, time::Duration};

use fusebox_shared::{
    counters::Counter,
    policy::{Breaker as BreakerSettings, HedgeAfter},
    protocol::BreakerState,
};

use super::{Assignment, DependencyState};
use crate::{
    adaptive::Ending,
    breaker::{Breaker, BreakerPermit},
    outcome::{Outcome, Refusal, Rejection},
    tick::Tick,
    window::WindowCounts,
};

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
    pub(crate) assignment: Assignment,
    pub(crate) kind: AttemptKind,
    pub(crate) started_at: Tick,
    pub(crate) timeout_at: Tick,
    /// The request has less time than the policy gives it, through no fault of the dependency. The
    /// breaker does not count it as a failure if that time runs out.
    pub(crate) is_cut_short: bool,
    /// How long a stream lasts says nothing about the dependency's speed, so it is not timed.
    pub(crate) is_stream: bool,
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

/// The methods that a host uses.
impl<W> DependencyState<W> {
    /// Records that a request has been answered with the head of a stream, which keeps its bulkhead
    /// permit until it ends. A probe has succeeded at this point, because a breaker cannot stay
    /// half-open for as long as a stream may last.
    pub fn begin_stream(&mut self, permit: &mut AttemptPermit, now: Tick) {
        if !permit.is_stream {
            self.mark_stream(permit.assignment);
        }
        permit.is_stream = true;
        permit.is_cut_short = false;
        self.count(permit.assignment, Counter::Streams);
        if self.breaker_state(permit.assignment) != Some(BreakerState::HalfOpen) {
            return;
        }
        let probe = mem::replace(&mut permit.breaker, BreakerPermit::UNCOUNTED);
        let success = WindowCounts {
            counted: 1,
            failed: 0,
            timed: 1,
            slow: 0,
        };
        self.with_breaker(permit.assignment, |breaker, settings| {
            breaker.record(settings, probe, success, now, || 0.0);
        });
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
            assignment,
            kind,
            started_at,
            timeout_at,
            is_cut_short,
            is_stream,
            breaker,
        } = permit;
        let has_failed = outcome.is_failure();
        let is_cancelled = outcome == Outcome::Cancelled;
        let is_timed = !is_cancelled && !is_stream;
        let bulkhead = &mut self.routes[assignment.bulkhead()].bulkhead;
        if is_stream {
            bulkhead.end_stream();
        } else if bulkhead.adaptive.is_some() {
            let ending = match outcome {
                Outcome::Timeout if !is_cut_short => Ending::TimedOut,
                _ if has_failed || is_cancelled => Ending::Failed,
                _ => Ending::Answered,
            };
            bulkhead.record(now.since(started_at), ending, now);
        }
        bulkhead.release();
        self.measure(assignment, |measured| {
            measured.time_in_flight.leave(now);
            measured.counts[outcome.counter()] += 1;
            if is_timed {
                // Timers fire a little late, which would put each timeout in the bucket above its
                // limit.
                measured
                    .latency
                    .record(now.min(timeout_at).since(started_at));
            }
        });
        if !has_failed && !is_cancelled {
            match kind {
                AttemptKind::First => {}
                AttemptKind::Retry => self.count(assignment, Counter::RetriesSucceeded),
                AttemptKind::Hedge => self.count(assignment, Counter::HedgesWon),
            }
            if let Some(budget) = &mut self.budget {
                budget.bucket.deposit(budget.deposit_per_answer);
            }
        }
        // A request that lost to its hedge took at least this long. If it were left out, the
        // percentile would keep falling.
        let route = &mut self.routes[assignment.route()];
        if let Some(recent) = &mut route.recent_latency
            && kind != AttemptKind::Hedge
            && !is_stream
            && (!has_failed || outcome == Outcome::Timeout)
        {
            let percent = if route.settings.hedge == Some(HedgeAfter::P99) {
                99
            } else {
                95
            };
            recent.record(now.since(started_at), percent);
        }

        // A dependency that was told the deadline may answer with an error just as it passes.
        let is_excused = is_cancelled || (has_failed && is_cut_short && now >= timeout_at);
        self.with_breaker(assignment, |own, settings| {
            let is_slow = is_timed
                && settings
                    .slow_call
                    .is_some_and(|limit| now > started_at + limit);
            let result = WindowCounts {
                counted: (!is_excused).into(),
                failed: (!is_excused && has_failed).into(),
                timed: (!is_excused || is_slow).into(),
                slow: is_slow.into(),
            };
            own.record(settings, breaker, result, now, random);
        });
    }
}

/// The methods that an execution uses.
impl<W> DependencyState<W> {
    /// Runs `step` on a call's breaker, if it has one, and notes any transition.
    #[inline]
    fn with_breaker<T>(
        &mut self,
        assignment: Assignment,
        step: impl FnOnce(&mut Breaker, &BreakerSettings) -> T,
    ) -> Option<T> {
        let (breaker, settings) =
            self.routes[assignment.breaker()].breaker_mut(assignment.partition)?;
        let generation = breaker.generation;
        let output = step(breaker, settings);
        if breaker.generation != generation {
            self.last_transition = Some(assignment);
        }
        Some(output)
    }

    fn release_breaker(&mut self, assignment: Assignment, permit: BreakerPermit) {
        self.with_breaker(assignment, |breaker, _| breaker.release(permit));
    }

    /// Counts a refusal, and returns it.
    #[cold]
    pub(crate) fn refuse(
        &mut self,
        assignment: Assignment,
        by: Rejection,
        retry_after: Option<Duration>,
    ) -> Refusal {
        if let Some(counter) = by.counter() {
            self.count(assignment, counter);
        }
        Refusal { by, retry_after }
    }

    /// Asks the breaker, the rate limit and the bulkhead, in that order.
    #[inline]
    pub(crate) fn acquire(
        &mut self,
        assignment: Assignment,
        now: Tick,
        waker: impl FnOnce() -> W,
    ) -> Acquired {
        let breaker = match self.ask_breaker(assignment, now) {
            Ok(permit) => permit,
            Err(refusal) => return Acquired::Refused(refusal),
        };
        if let Err(wait) = self.take_rate_token(assignment, now) {
            self.release_breaker(assignment, breaker);
            return Acquired::Refused(self.refuse(assignment, Rejection::RateLimit, Some(wait)));
        }
        if self.is_bulkhead_free(assignment) {
            self.routes[assignment.bulkhead()].bulkhead.acquire();
            return Acquired::Now(breaker);
        }
        self.enqueue(assignment, breaker, now, waker())
    }

    #[inline]
    fn is_bulkhead_free(&self, assignment: Assignment) -> bool {
        let owner = &self.routes[assignment.bulkhead()];
        owner.bulkhead.is_free(owner.settings.bulkhead.as_ref())
    }

    fn enqueue(
        &mut self,
        assignment: Assignment,
        breaker: BreakerPermit,
        now: Tick,
        waker: W,
    ) -> Acquired {
        let owner = &mut self.routes[assignment.bulkhead()];
        if let Some(limits) = &owner.settings.bulkhead
            && let Some(number) = owner.bulkhead.enqueue(limits, waker)
        {
            let max_wait = limits.max_wait;
            self.count(assignment, Counter::Queued);
            self.measure(assignment, |measured| measured.time_in_queue.enter(now));
            return Acquired::Queued {
                ticket: QueueTicket { number, breaker },
                max_wait,
            };
        }
        if let Some(limiter) = &mut self.routes[assignment.rate_limit()].rate_limit {
            limiter.refund();
        }
        self.release_breaker(assignment, breaker);
        Acquired::Refused(self.refuse(assignment, Rejection::Bulkhead, None))
    }

    fn is_breaker_enforced(&self, assignment: Assignment, now: Tick) -> bool {
        let settings = self.routes[assignment.breaker()].settings.breaker.as_ref();
        now >= self.routes[assignment.route()]
            .overrides
            .forced_closed_until
            && settings.is_some_and(|breaker| breaker.enforce)
    }

    #[inline]
    fn ask_breaker(&mut self, assignment: Assignment, now: Tick) -> Result<BreakerPermit, Refusal> {
        if self.routes[assignment.route()].overrides.forced_open {
            return Err(self.refuse(assignment, Rejection::Breaker, None));
        }
        match self.with_breaker(assignment, |breaker, settings| {
            breaker.try_acquire(settings, now)
        }) {
            Some(Ok(permit)) => Ok(permit),
            Some(Err(wait)) if self.is_breaker_enforced(assignment, now) => {
                Err(self.refuse(assignment, Rejection::Breaker, wait))
            }
            Some(Err(_)) | None => Ok(BreakerPermit::UNCOUNTED),
        }
    }

    /// The error holds the time until the next token.
    #[inline]
    fn take_rate_token(&mut self, assignment: Assignment, now: Tick) -> Result<(), Duration> {
        match &mut self.routes[assignment.rate_limit()].rate_limit {
            Some(limiter) => limiter.try_take(1, now),
            None => Ok(()),
        }
    }

    /// Returns the waker of a call that has not reached the head of the queue yet.
    pub(crate) fn queued_waker(
        &mut self,
        assignment: Assignment,
        ticket: &QueueTicket,
    ) -> Option<&mut W> {
        self.routes[assignment.bulkhead()]
            .bulkhead
            .waker_mut(ticket.number)
    }

    /// Takes a call out of the queue, and returns everything that it held. Returns true if the
    /// bulkhead had given it a permit.
    pub(crate) fn leave_queue(
        &mut self,
        assignment: Assignment,
        ticket: QueueTicket,
        now: Tick,
    ) -> bool {
        self.measure(assignment, |measured| measured.time_in_queue.leave(now));
        self.release_breaker(assignment, ticket.breaker);
        let bulkhead = &mut self.routes[assignment.bulkhead()].bulkhead;
        let was_promoted = bulkhead.redeem(ticket.number);
        if was_promoted {
            bulkhead.release();
        }
        was_promoted
    }

    /// Takes new permits for a call that has just returned its own after a wait. The breaker is
    /// asked again, because it may have opened meanwhile.
    pub(crate) fn reacquire(
        &mut self,
        assignment: Assignment,
        had_bulkhead_permit: bool,
        now: Tick,
    ) -> Result<BreakerPermit, Refusal> {
        let breaker = self.ask_breaker(assignment, now)?;
        if !had_bulkhead_permit {
            self.release_breaker(assignment, breaker);
            return Err(self.refuse(assignment, Rejection::Bulkhead, None));
        }
        self.routes[assignment.bulkhead()].bulkhead.acquire();
        Ok(breaker)
    }

    /// Takes the permits for a hedge, if every mechanism has room for one at once. A hedge that is
    /// skipped is not counted as a refusal.
    pub(crate) fn acquire_for_hedge(
        &mut self,
        assignment: Assignment,
        uses_budget: bool,
        now: Tick,
    ) -> Option<BreakerPermit> {
        let overrides = self.routes[assignment.route()].overrides;
        let is_breaker_in_the_way = overrides.forced_open
            || (self.breaker(assignment).state() != BreakerState::Closed
                && self.is_breaker_enforced(assignment, now));
        if is_breaker_in_the_way || overrides.retries_stopped || !self.is_bulkhead_free(assignment)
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
        if self.take_rate_token(assignment, now).is_err()
            || (uses_budget && !self.spend_budget(now))
        {
            return None;
        }
        self.reacquire(assignment, true, now).ok()
    }

    pub(crate) fn spend_budget(&mut self, now: Tick) -> bool {
        self.budget
            .as_mut()
            .is_none_or(|budget| budget.bucket.try_take(1, now))
    }

    pub(crate) fn are_retries_stopped(&self, assignment: Assignment) -> bool {
        self.routes[assignment.route()].overrides.retries_stopped
    }

    pub(crate) fn latency_percentile(&self, assignment: Assignment) -> Option<Duration> {
        self.routes[assignment.route()]
            .recent_latency
            .as_ref()?
            .percentile
    }

    /// Counts a request that is about to be sent.
    #[inline]
    pub(crate) fn start_request(&mut self, assignment: Assignment, kind: AttemptKind, now: Tick) {
        self.measure(assignment, |measured| {
            measured.time_in_flight.enter(now);
            measured.counts[Counter::Attempts] += 1;
            match kind {
                AttemptKind::First => {}
                AttemptKind::Retry => measured.counts[Counter::Retries] += 1,
                AttemptKind::Hedge => measured.counts[Counter::Hedges] += 1,
            }
        });
    }

    /// Says that a request which holds a bulkhead permit is a stream.
    pub(crate) fn mark_stream(&mut self, assignment: Assignment) {
        self.routes[assignment.bulkhead()].bulkhead.begin_stream();
    }

    /// A call that is reading its body counts as in flight, although it has sent nothing.
    pub(crate) fn start_upload(&mut self, assignment: Assignment, now: Tick) {
        self.measure(assignment, |measured| measured.time_in_flight.enter(now));
    }

    pub(crate) fn finish_upload(
        &mut self,
        assignment: Assignment,
        breaker: BreakerPermit,
        now: Tick,
    ) {
        self.measure(assignment, |measured| measured.time_in_flight.leave(now));
        self.routes[assignment.bulkhead()].bulkhead.release();
        self.release_breaker(assignment, breaker);
    }
}
