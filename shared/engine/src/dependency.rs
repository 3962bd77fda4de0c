//! What all calls to one dependency share, and the decisions that need it.
//!
//! A driver calls [`Lane::begin`], and then for each attempt [`Lane::admit`], [`Lane::finish`] and, after an error,
//! [`Lane::retry`]. Every [`Attempt`] must be finished and every [`Ticket`] claimed or abandoned, however the call
//! ends. After anything that it calls, the driver wakes whoever [`Lane::promote`] gives.
//!
//! # When settings change
//! A call keeps the timeouts, retries, hedge and fallback that it began with. The breaker, the rate limit, the
//! bulkhead, the budget and the overrides are shared, so their new settings hold for everyone at once.

use std::{sync::Arc, time::Duration};

use fusebox_shared::{
    counters::{Counter, Counts},
    histogram::Histogram,
    policy::{Budget, Dependency, HedgeAfter},
    protocol::{BreakerState, DependencyStatus, Transition},
};

use crate::{
    Call, Ending, Outcome, Refusal, Rejection, Terms, Tick,
    breaker::{Breaker, Pass},
    bulkhead::Bulkhead,
    latency::Latency,
    occupancy::Occupancy,
    token_bucket::Bucket,
    window::Tally,
};

/// For how long reports repeat a transition, in case some are lost.
const REPEATED_MS: u64 = 60_000;

/// The overrides on one dependency.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Orders {
    pub forced_open: bool,
    /// Until then the breaker measures and rejects nothing.
    pub forced_closed_until: Tick,
    pub retries_stopped: bool,
}

#[derive(Debug)]
#[must_use]
pub struct Attempt {
    began: Tick,
    /// When it times out.
    pub until: Tick,
    /// When to ask for a hedge. Always before `until`.
    pub hedge_at: Option<Tick>,
    /// Whether `until` is the caller's deadline, and sooner than the policy would have it.
    cut_short: bool,
    role: Role,
    pass: Pass,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    First,
    Retry,
    Hedge,
    /// Nothing has been sent. The call holds its place while its body is read from the caller.
    Upload,
}

/// A place in the bulkhead's queue.
#[derive(Debug)]
#[must_use]
pub struct Ticket {
    /// When to stop waiting.
    pub until: Tick,
    number: u64,
    pass: Pass,
}

#[derive(Debug)]
#[must_use]
pub enum Admission {
    Go(Attempt),
    /// Claim the ticket when woken, or when its time is up.
    Wait(Ticket),
    Refused(Refusal),
}

/// `W` is whatever the driver needs to wake a call that waits for the bulkhead.
pub struct Lane<W> {
    settings: Arc<Dependency>,
    orders: Orders,
    bulkhead: Bulkhead<W>,
    breaker: Breaker,
    limiter: Option<Bucket>,
    /// With the last settings that a policy gave it. It outlasts a version without one, so that none refills it.
    budget: Option<(Bucket, Budget)>,
    latency: Option<Latency>,
    counts: Counts,
    took: Histogram,
    busy: Occupancy,
    waiting: Occupancy,
}

impl<W> Lane<W> {
    pub fn new(settings: Arc<Dependency>, orders: Orders, now: Tick) -> Self {
        let (breaker, limiter, budget, latency, counts, took, busy, waiting) = Default::default();
        let (bulkhead, first) = (Bulkhead::new(), settings.clone());
        let mut lane = Self {
            settings,
            orders,
            bulkhead,
            breaker,
            limiter,
            budget,
            latency,
            counts,
            took,
            busy,
            waiting,
        };
        lane.adopt(first, orders, now);
        lane
    }

    pub fn adopt(&mut self, settings: Arc<Dependency>, orders: Orders, now: Tick) {
        // The time that has passed counts at the old rates.
        if let Some((bucket, limit)) = self.limiter.as_mut().zip(self.settings.rate_limit.as_ref()) {
            bucket.fill(limit.into(), now);
        }
        if let Some((bucket, budget)) = &mut self.budget {
            bucket.fill((&*budget).into(), now);
        }
        self.limiter =
            settings.rate_limit.as_ref().map(|limit| self.limiter.unwrap_or(Bucket::full(limit.into(), now)));
        if let Some(budget) = settings.budget() {
            let kept = self.budget.take().map(|(bucket, _)| bucket);
            self.budget = Some((kept.unwrap_or(Bucket::full((&budget).into(), now)), budget));
        }
        let measures = matches!(settings.hedge, Some(HedgeAfter::P95 | HedgeAfter::P99));
        self.latency = measures.then(|| self.latency.take().unwrap_or_else(Latency::new));
        self.breaker.adopt(settings.breaker.as_ref(), now);
        (self.settings, self.orders) = (settings, orders);
    }

    #[inline]
    pub fn begin(&mut self, terms: Terms, now: Tick) -> Call {
        self.counts[Counter::Calls] += 1;
        Call::new(self.settings.clone(), terms, now)
    }

    /// Begins a call whose body has still to be read from its caller. Admission gives it a place to hold meanwhile,
    /// and [`Lane::end_upload`] turns that place into its first attempt.
    pub fn begin_upload(&mut self, terms: Terms, now: Tick) -> Call {
        let mut call = self.begin(terms, now);
        call.uploading = true;
        call
    }

    /// The upload may take the call's `total_timeout`, or else one `timeout`.
    fn hold_for_upload(&mut self, call: &Call, pass: Pass, now: Tick) -> Attempt {
        self.busy.enter(now);
        let limit = call.settings.total_timeout.unwrap_or(call.settings.timeout);
        let until = call.end.min(now + limit);
        Attempt { began: now, until, hedge_at: None, cut_short: true, role: Role::Upload, pass }
    }

    /// Starts the first attempt, unless the upload ran out of time or the breaker has opened meanwhile.
    pub fn end_upload(
        &mut self,
        call: &mut Call,
        place: Attempt,
        repeatable: bool,
        now: Tick,
    ) -> Result<Attempt, Refusal> {
        call.uploading = false;
        call.terms.repeatable = repeatable;
        let is_late = now >= place.until;
        let upload_took = now.since(place.began);
        self.release_upload(place, now);
        if is_late {
            return Err(self.refuse(Rejection::Deadline, None, Pass::UNCOUNTED));
        }
        let pass =
            self.ask_breaker(now).map_err(|wait| self.refuse(Rejection::Breaker, wait, Pass::UNCOUNTED))?;
        self.bulkhead.in_flight += 1;
        let mut attempt = self.start(call, pass, now);
        // A caller that used up most of the call's time is to blame if the rest is too short.
        let time_left = attempt.until.since(now);
        attempt.cut_short |= time_left < call.settings.timeout && time_left < upload_took;
        Ok(attempt)
    }

    fn release_upload(&mut self, place: Attempt, now: Tick) {
        self.bulkhead.in_flight -= 1;
        self.busy.leave(now);
        self.breaker.give_back(place.pass);
    }

    /// Asks the deadline, the breaker, the rate limit and the bulkhead, in that order.
    #[inline]
    pub fn admit(&mut self, call: &mut Call, now: Tick, waiter: impl FnOnce() -> W) -> Admission {
        if !call.has_time(now) {
            return Admission::Refused(self.refuse(Rejection::Deadline, None, Pass::UNCOUNTED));
        }
        let pass = match self.ask_breaker(now) {
            Ok(pass) => pass,
            Err(wait) => return Admission::Refused(self.refuse(Rejection::Breaker, wait, Pass::UNCOUNTED)),
        };
        if let Err(wait) = self.take_rate_token(now) {
            return Admission::Refused(self.refuse(Rejection::RateLimit, Some(wait), pass));
        }
        let limits = self.settings.bulkhead.as_ref();
        if self.bulkhead.is_free(limits) {
            self.bulkhead.in_flight += 1;
            return Admission::Go(self.start(call, pass, now));
        }
        match limits.and_then(|limits| Some((self.bulkhead.enqueue(limits, waiter)?, limits.max_wait))) {
            Some((number, wait)) => {
                self.counts[Counter::Queued] += 1;
                self.waiting.enter(now);
                Admission::Wait(Ticket { until: call.end.min(now + wait), number, pass })
            }
            None => Admission::Refused(self.refuse(Rejection::Bulkhead, None, pass)),
        }
    }

    fn breaker_rejects(&self, now: Tick) -> bool {
        now >= self.orders.forced_closed_until && self.settings.breaker.as_ref().is_some_and(|it| it.enforce)
    }

    #[inline]
    fn ask_breaker(&mut self, now: Tick) -> Result<Pass, Option<Duration>> {
        if self.orders.forced_open {
            return Err(None);
        }
        let Some(settings) = &self.settings.breaker else { return Ok(Pass::UNCOUNTED) };
        let asked = self.breaker.admit(settings, now);
        asked.or_else(|wait| if self.breaker_rejects(now) { Err(wait) } else { Ok(Pass::UNCOUNTED) })
    }

    #[inline]
    fn take_rate_token(&mut self, now: Tick) -> Result<(), Duration> {
        let Some((bucket, limit)) = self.limiter.as_mut().zip(self.settings.rate_limit.as_ref()) else {
            return Ok(());
        };
        if bucket.take(limit.into(), 1, now) { Ok(()) } else { Err(bucket.time_until(limit.into(), 1)) }
    }

    #[cold]
    fn refuse(&mut self, by: Rejection, retry_after: Option<Duration>, pass: Pass) -> Refusal {
        self.breaker.give_back(pass);
        self.counts[Rejection::counter(by)] += 1;
        Refusal { by, retry_after }
    }

    #[inline]
    fn start(&mut self, call: &mut Call, pass: Pass, now: Tick) -> Attempt {
        if call.uploading {
            return self.hold_for_upload(call, pass, now);
        }
        call.attempts += 1;
        self.busy.enter(now);
        self.counts[Counter::Attempts] += 1;
        let role = if call.attempts == 1 { Role::First } else { Role::Retry };
        if role == Role::Retry {
            self.counts[Counter::Retries] += 1;
        }
        let own = now + call.settings.timeout;
        let until = own.min(call.end);
        let after = call.settings.hedge.filter(|_| call.may_hedge()).and_then(|after| match after {
            HedgeAfter::Fixed(after) => Some(after),
            HedgeAfter::P95 | HedgeAfter::P99 => self.latency.as_ref()?.percentile,
        });
        let hedge_at = after.map(|after| now + after).filter(|at| *at < until);
        Attempt {
            began: now,
            until,
            hedge_at,
            cut_short: until < own && until == call.terms.deadline,
            role,
            pass,
        }
    }

    /// The next call that has been given a place in the bulkhead.
    #[inline]
    pub fn promote(&mut self) -> Option<W> {
        self.bulkhead.promote(self.settings.bulkhead.as_ref())
    }

    /// Ends a wait. A call whose time ran out in the queue is dropped, and so is one whose breaker has opened.
    pub fn claim(&mut self, call: &mut Call, ticket: Ticket, now: Tick) -> Result<Attempt, Refusal> {
        self.waiting.leave(now);
        let placed = self.bulkhead.redeem(ticket.number);
        self.breaker.give_back(ticket.pass);
        let (by, wait) = match call.has_time(now).then(|| self.ask_breaker(now)) {
            None => (Rejection::Deadline, None),
            Some(Err(wait)) => (Rejection::Breaker, wait),
            Some(Ok(pass)) if placed => return Ok(self.start(call, pass, now)),
            Some(Ok(pass)) => return Err(self.refuse(Rejection::Bulkhead, None, pass)),
        };
        self.bulkhead.in_flight -= u32::from(placed);
        Err(self.refuse(by, wait, Pass::UNCOUNTED))
    }

    /// Ends the wait of a call that was cancelled.
    pub fn abandon(&mut self, ticket: Ticket, now: Tick) {
        self.waiting.leave(now);
        self.bulkhead.in_flight -= u32::from(self.bulkhead.redeem(ticket.number));
        self.breaker.give_back(ticket.pass);
    }

    /// A second request beside the one that times out at `until`, if nothing stands against it.
    pub fn hedge(&mut self, call: &Call, until: Tick, now: Tick) -> Option<Attempt> {
        let closed = self.breaker.state() == BreakerState::Closed || !self.breaker_rejects(now);
        let welcome = now < until
            && closed
            && !self.orders.forced_open
            && !self.orders.retries_stopped
            && self.bulkhead.is_free(self.settings.bulkhead.as_ref())
            && self.budget_for(call).is_none_or(|(bucket, budget)| bucket.fill((&*budget).into(), now) > 0)
            && self.take_rate_token(now).is_ok()
            && self.spend_budget(call, now);
        welcome.then(|| {
            self.bulkhead.in_flight += 1;
            self.counts[Counter::Attempts] += 1;
            self.counts[Counter::Hedges] += 1;
            self.busy.enter(now);
            let pass = self.ask_breaker(now).unwrap_or(Pass::UNCOUNTED);
            // It has less than a whole timeout, so running out of it is no failure of its own.
            Attempt { began: now, until, hedge_at: None, cut_short: true, role: Role::Hedge, pass }
        })
    }

    fn budget_for(&mut self, call: &Call) -> Option<&mut (Bucket, Budget)> {
        self.budget.as_mut().filter(|_| call.settings.budget().is_some())
    }

    fn spend_budget(&mut self, call: &Call, now: Tick) -> bool {
        self.budget_for(call).is_none_or(|(bucket, budget)| bucket.take((&*budget).into(), 1, now))
    }

    /// `random` gives a number from 0 to 1.
    #[inline]
    pub fn finish(&mut self, attempt: Attempt, outcome: Outcome, now: Tick, random: impl FnOnce() -> f64) {
        if attempt.role == Role::Upload {
            return self.release_upload(attempt, now);
        }
        let Attempt { began, until, cut_short, role, pass, .. } = attempt;
        let (failed, cancelled) = (outcome.is_failure(), outcome == Outcome::Cancelled);
        self.bulkhead.in_flight -= 1;
        self.counts[Outcome::counter(outcome)] += 1;
        self.busy.leave(now);
        if !cancelled {
            // A timer fires a little late, which would put every timeout in the bucket above its limit.
            self.took.record(now.min(until).since(began));
        }
        if !failed && !cancelled {
            match role {
                Role::First | Role::Upload => {}
                Role::Retry => self.counts[Counter::RetriesSucceeded] += 1,
                Role::Hedge => self.counts[Counter::HedgesWon] += 1,
            }
            if let Some((bucket, budget)) = &mut self.budget {
                bucket.add((&*budget).into(), budget.ratio.percent() / 100.0);
            }
        }
        // A request that lost to its hedge took at least this long. Without it the percentile would keep falling.
        if let Some(latency) = &mut self.latency
            && role != Role::Hedge
            && (!failed || outcome == Outcome::Timeout)
        {
            latency
                .record(now.since(began), if self.settings.hedge == Some(HedgeAfter::P99) { 99 } else { 95 });
        }
        let Some(settings) = &self.settings.breaker else { return };
        // A callee that was told the deadline may answer with an error just as it passes.
        let judged = !(cancelled || (failed && cut_short && now >= until));
        let slow = !cancelled && settings.slow_call.is_some_and(|limit| now > began + limit);
        let result = Tally {
            judged: judged.into(),
            failed: (judged && failed).into(),
            timed: (judged || slow).into(),
            slow: slow.into(),
        };
        self.breaker.record(settings, pass, result, now, random);
    }

    /// When to try again, or none to give up. `random` is from 0 to 1.
    pub fn retry(
        &mut self,
        call: &mut Call,
        outcome: Outcome,
        retry_after: Duration,
        now: Tick,
        random: f64,
    ) -> Option<Tick> {
        let skipped = match call.next_try(outcome, retry_after, now, random) {
            Ok(_) if self.orders.retries_stopped => Counter::RetriesSkippedForOverride,
            Ok(at) if self.spend_budget(call, now) => return Some(at),
            Ok(_) => Counter::RetriesSkippedForBudget,
            Err(skipped) => skipped?,
        };
        self.counts[skipped] += 1;
        None
    }

    /// Whether a retry that has waited may still be made.
    pub fn confirm_retry(&mut self) -> bool {
        self.counts[Counter::RetriesSkippedForOverride] += u64::from(self.orders.retries_stopped);
        !self.orders.retries_stopped
    }

    pub fn fell_back(&mut self, ending: Ending) {
        self.counts[Ending::fallback_counter(ending)] += 1;
    }

    pub fn settings(&self) -> &Dependency {
        &self.settings
    }

    pub fn counts(&self) -> &Counts {
        &self.counts
    }

    /// Attempts in flight, and calls in the queue.
    #[cfg(test)]
    pub(super) fn load(&self) -> (u32, usize) {
        (self.bulkhead.in_flight, self.bulkhead.queued())
    }

    /// What the breaker has measured, whatever the overrides say. None if the policy has no breaker.
    pub fn breaker(&self) -> Option<BreakerState> {
        self.settings.breaker.as_ref().map(|_| self.breaker.state())
    }

    /// How many transitions the breaker has made, and the last of them.
    pub fn transitions(&self) -> (u64, Option<&Transition>) {
        (self.breaker.era, self.breaker.recent.back())
    }

    pub fn status(&self, abilities: Vec<String>, now: Tick) -> DependencyStatus {
        let uptime_ms = now.since(Tick::START).as_millis() as u64;
        let is_news =
            |it: &&Transition| it.number == self.breaker.era || it.uptime_ms + REPEATED_MS > uptime_ms;
        DependencyStatus {
            breaker: self.breaker(),
            transitions: self.breaker.recent.iter().filter(is_news).cloned().collect(),
            abilities,
            counts: self.counts.named(),
            latency: self.took.reported(),
            busy_ms: self.busy.total(now).as_millis() as u64,
            waited_ms: self.waiting.total(now).as_millis() as u64,
            max_concurrent: self.settings.bulkhead.as_ref().map(|limits| limits.max_concurrent),
        }
    }
}
