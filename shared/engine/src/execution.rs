//! One call to a dependency, from its admission to its result. This is the only call loop in
//! Fusebox: the Rust agent, the sidecar and the rehearsal all drive it.
//!
//! ```text
//! switch → deadline → retry loop [ breaker → rate limit → bulkhead → attempt timeout → request ] → fallback
//! ```
//!
//! The host tells an [`Execution`] what has happened, and each time gets one [`Step`] that says
//! what to do next. Values, errors and fallbacks stay with the host.
//!
//! ```text
//! let mut call = Execution::begin(state, options, now);
//! let mut step = call.poll(state, now, host);
//! loop {
//!     step = match step {
//!         Send { leg, wake_at, .. } => start the request, and then wait as for `Wait`,
//!         Wait { until } => call.complete(..) if a request ends first, or else call.poll(..),
//!         Cancel { leg, .. } => drop the request, and call.poll(..),
//!         ReadBody { until } => read the caller's body, and call.finish_upload(..),
//!         Succeeded | Failed(_) => break,
//!     };
//! }
//! call.close(state, now, host); // Also do this if the caller gives up.
//! ```
//!
//! Only [`Execution::poll`] acts on the time. So a response that the host reports at the very
//! moment of its timeout still counts.

use std::{mem, sync::Arc, time::Duration};

use fusebox_shared::{
    counters::Counter,
    policy::{Dependency, HedgeAfter, Idempotent},
};

use crate::{
    backoff,
    breaker::BreakerPermit,
    dependency::{Acquired, Assignment, AttemptKind, AttemptPermit, DependencyState, QueueTicket},
    outcome::{FailureCause, Outcome, Refusal, Rejection},
    tick::Tick,
};

/// A call is not retried if the dependency asks it to wait for longer than this.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(30);

/// What an execution needs from its host. It asks for each only when it has a use for it.
pub trait Host {
    /// [`DependencyState::next_to_wake`] returns this when a queued call may go on.
    type Waker;

    fn waker(&mut self) -> Self::Waker;

    /// Returns a random number from 0 to 1.
    fn random(&mut self) -> f64;
}

/// What the caller says about one call.
#[derive(Clone, Copy, Debug)]
pub struct CallOptions {
    /// The call's route and partition, from [`DependencyState::assign`].
    pub assignment: Assignment,
    /// The route's switch degrades this call, so it is neither made nor counted.
    pub is_switched_off: bool,
    pub deadline: Tick,
    /// This is false if the request cannot be sent twice, as when its body is too large to keep.
    pub replayable: bool,
    /// This is false if `idempotent: true` does not cover the request, as for an HTTP POST.
    pub idempotent: bool,
    /// Every attempt carries the same idempotency key.
    pub keyed: bool,
    /// The request's body has still to be read from the caller. See [`Step::ReadBody`].
    pub needs_upload: bool,
}

impl Default for CallOptions {
    #[inline]
    fn default() -> Self {
        Self {
            assignment: Assignment::default(),
            is_switched_off: false,
            deadline: Tick::NEVER,
            replayable: true,
            idempotent: true,
            keyed: false,
            needs_upload: false,
        }
    }
}

/// One of the two requests that an attempt can have in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leg {
    Primary,
    Hedge,
}

impl Leg {
    pub const BOTH: [Self; 2] = [Self::Primary, Self::Hedge];

    fn other(self) -> Self {
        match self {
            Self::Primary => Self::Hedge,
            Self::Hedge => Self::Primary,
        }
    }
}

/// What the host must do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Step {
    /// Start a request, and poll at `wake_at` unless a request ends first. Attempts are numbered
    /// from 1, and a hedge has the number of the attempt that it runs beside.
    Send {
        leg: Leg,
        attempt: u32,
        timeout_at: Tick,
        wake_at: Tick,
    },
    /// Drop a request, and poll again at once. It has timed out, or else the other leg has been
    /// answered.
    Cancel { leg: Leg, timed_out: bool },
    /// Poll at this time, or sooner if the waker is woken, unless a request ends first.
    Wait { until: Tick },
    /// Read the request's body from the caller, and call [`Execution::finish_upload`] by this time.
    /// The call has been admitted first, so that one which is refused takes no memory for its body.
    ReadBody { until: Tick },
    /// The request that has just completed gives the call its value.
    Succeeded,
    /// The call has no value. See [`Execution::keeps_last_error`] and [`Execution::may_fall_back`].
    Failed(FailureCause),
}

enum Phase {
    /// The next poll asks for admission.
    Ready,
    Queued {
        ticket: QueueTicket,
        until: Tick,
    },
    Uploading {
        breaker: BreakerPermit,
        started_at: Tick,
        until: Tick,
    },
    /// An attempt is under way. `wake_at` is before `timeout_at` only while its hedge is to come.
    Attempting {
        wake_at: Tick,
        timeout_at: Tick,
    },
    BackingOff {
        until: Tick,
    },
    /// The call has ended, and this is the step that said so.
    Done(Step),
}

/// How the requests of the current attempt have gone wrong so far.
#[derive(Clone, Copy)]
struct AttemptError {
    outcome: Outcome,
    retry_after: Duration,
}

/// The state of one call. The host must [close](Execution::close) it, however the call ends.
pub struct Execution {
    settings: Arc<Dependency>,
    options: CallOptions,
    /// The sooner of the caller's deadline and the end of `total_timeout`.
    deadline: Tick,
    phase: Phase,
    attempts: u32,
    /// The permits of the requests in flight, indexed by [`Leg`].
    in_flight: [Option<AttemptPermit>; 2],
    attempt_error: Option<AttemptError>,
    /// The most informative outcome of all the call's requests, which is what the caller gets.
    call_error: Option<Outcome>,
    keeps_last_error: bool,
    is_waiting_for_caller: bool,
    /// When the caller last supplied some of a body that is sent as it arrives.
    last_upload_at: Option<Tick>,
    last_backoff: Duration,
    last_rejection: Option<Rejection>,
}

impl Execution {
    /// Counts a new call, and fixes its settings. The first poll asks for its admission.
    #[inline]
    pub fn begin<W>(state: &mut DependencyState<W>, options: CallOptions, now: Tick) -> Self {
        let settings = state.settings_for(options.assignment).clone();
        let mut phase = Phase::Ready;
        if options.is_switched_off {
            let refusal = state.refuse(options.assignment, Rejection::Switch, None);
            phase = Phase::Done(Step::Failed(FailureCause::Refused(refusal)));
        } else {
            state.count(options.assignment, Counter::Calls);
        }
        Self {
            deadline: options.deadline.min(now.within(settings.total_timeout)),
            settings,
            options,
            phase,
            attempts: 0,
            in_flight: [None, None],
            attempt_error: None,
            call_error: None,
            keeps_last_error: false,
            is_waiting_for_caller: false,
            last_backoff: Duration::ZERO,
            last_rejection: options.is_switched_off.then_some(Rejection::Switch),
            last_upload_at: None,
        }
    }

    /// Does whatever is due by `now`. Polling early is harmless.
    #[inline]
    pub fn poll<H: Host>(
        &mut self,
        state: &mut DependencyState<H::Waker>,
        now: Tick,
        host: &mut H,
    ) -> Step {
        match self.phase {
            Phase::Ready => self.admit(state, now, host),
            Phase::Queued { .. } => self.poll_queue(state, now, host),
            Phase::Uploading { until, .. } => Step::ReadBody { until },
            Phase::Attempting {
                wake_at,
                timeout_at,
            } => self.poll_attempt(wake_at, timeout_at, state, now, host),
            Phase::BackingOff { until } if now < until => Step::Wait { until },
            Phase::BackingOff { .. } => self.retry(state, now, host),
            Phase::Done(step) => step,
        }
    }

    /// Reports how a request ended. `retry_after` is the wait that the dependency asked for, or
    /// zero.
    ///
    /// # Panics
    /// Panics if that leg has no request in flight.
    #[inline]
    pub fn complete<H: Host>(
        &mut self,
        leg: Leg,
        outcome: Outcome,
        retry_after: Duration,
        state: &mut DependencyState<H::Waker>,
        now: Tick,
        host: &mut H,
    ) -> Step {
        if outcome == Outcome::Success {
            state.finish(self.accept(leg), outcome, now, || host.random());
            return Step::Succeeded;
        }
        self.complete_with_error(
            leg,
            AttemptError {
                outcome,
                retry_after,
            },
            state,
            now,
            host,
        )
    }

    /// Ends the call successfully with a response whose body is still arriving, and can yet fail.
    /// The host gives the permit to [`DependencyState::finish`] when the body ends.
    ///
    /// # Panics
    /// Panics if that leg has no request in flight.
    #[inline]
    pub fn accept(&mut self, leg: Leg) -> AttemptPermit {
        self.phase = Phase::Done(Step::Succeeded);
        self.take_permit(leg)
    }

    /// Reports that the body has been read, or that the time for reading it has run out.
    ///
    /// # Panics
    /// Panics unless the last step was [`Step::ReadBody`].
    pub fn finish_upload<W>(
        &mut self,
        replayable: bool,
        state: &mut DependencyState<W>,
        now: Tick,
    ) -> Step {
        let Phase::Uploading {
            breaker,
            started_at,
            until,
        } = mem::replace(&mut self.phase, Phase::Ready)
        else {
            panic!("the call is not reading its body");
        };
        self.options.needs_upload = false;
        self.options.replayable = replayable;
        state.finish_upload(self.options.assignment, breaker, now);
        if now >= until {
            return self.refuse(state.refuse(self.options.assignment, Rejection::Deadline, None));
        }
        match state.reacquire(self.options.assignment, true, now) {
            Ok(breaker) => self.start_attempt(breaker, now.since(started_at), state, now),
            Err(refusal) => self.refuse(refusal),
        }
    }

    /// Says whether a request whose body is streamed is waiting for the caller to supply more of
    /// it. If it times out in that state, the dependency is not blamed.
    pub fn set_waiting_for_caller(&mut self, is_waiting: bool) {
        self.is_waiting_for_caller = is_waiting;
    }

    /// Says when the caller last supplied some of a streamed body, or ended it. The head of a
    /// stream's response is due only once the caller has finished sending.
    pub fn set_last_upload(&mut self, at: Tick) {
        self.last_upload_at = Some(at);
    }

    /// Says that more of the request's body has been sent than could be kept, so that it cannot be
    /// sent again.
    pub fn forbid_replay(&mut self) {
        self.options.replayable = false;
    }

    /// Ends the call, and returns every permit that it still holds. The host drops any request that
    /// is still in flight, such as the one that lost a hedge race.
    pub fn close<H: Host>(
        &mut self,
        state: &mut DependencyState<H::Waker>,
        now: Tick,
        host: &mut H,
    ) {
        for leg in Leg::BOTH {
            self.cancel(leg, state, now, host);
        }
        let cancelled = Phase::Done(Step::Failed(FailureCause::Failed(Outcome::Cancelled)));
        match mem::replace(&mut self.phase, cancelled) {
            Phase::Queued { ticket, .. } => {
                _ = state.leave_queue(self.options.assignment, ticket, now)
            }
            Phase::Uploading { breaker, .. } => {
                state.finish_upload(self.options.assignment, breaker, now)
            }
            Phase::Done(step) => self.phase = Phase::Done(step),
            Phase::Ready | Phase::Attempting { .. } | Phase::BackingOff { .. } => {}
        }
    }

    /// Does the part of [`close`](Self::close) that concerns one leg, for a host that must act
    /// between the two.
    pub fn cancel<H: Host>(
        &mut self,
        leg: Leg,
        state: &mut DependencyState<H::Waker>,
        now: Tick,
        host: &mut H,
    ) {
        if let Some(permit) = self.in_flight[leg as usize].take() {
            state.finish(permit, Outcome::Cancelled, now, || host.random());
        }
    }

    /// Returns whether [`close`](Self::close) has anything to return. If not, the host may skip it.
    #[inline]
    pub fn holds_permits(&self) -> bool {
        self.in_flight.iter().any(Option::is_some)
            || matches!(self.phase, Phase::Queued { .. } | Phase::Uploading { .. })
    }

    /// Returns whether the call is in the bulkhead's queue, and so must be polled when it is woken.
    #[inline]
    pub fn is_queued(&self) -> bool {
        matches!(self.phase, Phase::Queued { .. })
    }

    /// Returns whether the request that last failed or timed out has the error that the caller
    /// should get. The host needs to keep only one error: it asks this after each `complete`, and
    /// after each timeout.
    pub fn keeps_last_error(&self) -> bool {
        self.keeps_last_error
    }

    /// Returns the mechanism that refused an attempt, even if the caller gets an earlier error.
    pub fn rejection(&self) -> Option<Rejection> {
        self.last_rejection
    }

    /// Returns whether the policy lets a fallback answer. A fallback never hides a refusal of the
    /// caller's credentials, and it always answers for a switch.
    pub fn may_fall_back(&self, cause: FailureCause) -> bool {
        if self.options.is_switched_off {
            return true;
        }
        !matches!(cause, FailureCause::Failed(Outcome::Status(401 | 403)))
            && self
                .settings
                .fallback
                .as_ref()
                .is_some_and(|fallback| cause.is_among(&fallback.errors))
    }

    /// Returns how old a last good answer may be, or `None` if none may be kept.
    pub fn max_staleness(&self) -> Option<Duration> {
        self.settings.fallback.as_ref()?.max_staleness
    }
}

/// Admission, and the start of an attempt.
impl Execution {
    #[inline]
    fn has_time_to_start(&self, at: Tick) -> bool {
        let min_time_left = match &self.settings.retry {
            Some(retry) if self.attempts > 0 => retry.min_time_left,
            _ => return at < self.deadline,
        };
        at < self.deadline && at + min_time_left <= self.deadline
    }

    #[inline]
    fn admit<H: Host>(
        &mut self,
        state: &mut DependencyState<H::Waker>,
        now: Tick,
        host: &mut H,
    ) -> Step {
        if !self.has_time_to_start(now) {
            return self.refuse(state.refuse(self.options.assignment, Rejection::Deadline, None));
        }
        match state.acquire(self.options.assignment, now, || host.waker()) {
            Acquired::Now(breaker) => self.proceed(breaker, state, now),
            Acquired::Queued { ticket, max_wait } => {
                let until = self.deadline.min(now + max_wait);
                self.phase = Phase::Queued { ticket, until };
                Step::Wait { until }
            }
            Acquired::Refused(refusal) => self.refuse(refusal),
        }
    }

    fn poll_queue<H: Host>(
        &mut self,
        state: &mut DependencyState<H::Waker>,
        now: Tick,
        host: &mut H,
    ) -> Step {
        let Phase::Queued { ticket, until } = mem::replace(&mut self.phase, Phase::Ready) else {
            unreachable!("only a queued call polls the queue");
        };
        if now < until
            && let Some(waker) = state.queued_waker(self.options.assignment, &ticket)
        {
            *waker = host.waker();
            self.phase = Phase::Queued { ticket, until };
            return Step::Wait { until };
        }
        let was_promoted = state.leave_queue(self.options.assignment, ticket, now);
        if !self.has_time_to_start(now) {
            return self.refuse(state.refuse(self.options.assignment, Rejection::Deadline, None));
        }
        match state.reacquire(self.options.assignment, was_promoted, now) {
            Ok(breaker) => self.proceed(breaker, state, now),
            Err(refusal) => self.refuse(refusal),
        }
    }

    /// Goes on with a call that has been admitted.
    #[inline]
    fn proceed<W>(
        &mut self,
        breaker: BreakerPermit,
        state: &mut DependencyState<W>,
        now: Tick,
    ) -> Step {
        if !self.options.needs_upload {
            return self.start_attempt(breaker, Duration::ZERO, state, now);
        }
        let limit = self.settings.total_timeout.unwrap_or(self.settings.timeout);
        let until = self.deadline.min(now + limit);
        state.start_upload(self.options.assignment, now);
        self.phase = Phase::Uploading {
            breaker,
            started_at: now,
            until,
        };
        Step::ReadBody { until }
    }

    #[inline]
    fn start_attempt<W>(
        &mut self,
        breaker: BreakerPermit,
        upload_time: Duration,
        state: &mut DependencyState<W>,
        now: Tick,
    ) -> Step {
        self.attempts += 1;
        let kind = if self.attempts == 1 {
            AttemptKind::First
        } else {
            AttemptKind::Retry
        };
        state.start_request(self.options.assignment, kind, now);
        if self.settings.stream {
            state.mark_stream(self.options.assignment);
        }

        let full_timeout_at = now + self.settings.timeout;
        let timeout_at = full_timeout_at.min(self.deadline);
        // A short attempt is the caller's doing if it set the deadline, or if its upload took most
        // of the call's time.
        let is_cut_short = timeout_at < full_timeout_at
            && (timeout_at == self.options.deadline || timeout_at.since(now) < upload_time);
        self.in_flight[Leg::Primary as usize] = Some(AttemptPermit {
            assignment: self.options.assignment,
            is_stream: self.settings.stream,
            kind,
            started_at: now,
            timeout_at,
            is_cut_short,
            breaker,
        });

        let wake_at = timeout_at.min(now.within(self.hedge_delay(state)));
        self.phase = Phase::Attempting {
            wake_at,
            timeout_at,
        };
        Step::Send {
            leg: Leg::Primary,
            attempt: self.attempts,
            timeout_at,
            wake_at,
        }
    }

    #[inline]
    fn hedge_delay<W>(&self, state: &DependencyState<W>) -> Option<Duration> {
        let delay = match self.settings.hedge? {
            HedgeAfter::Fixed(delay) => delay,
            HedgeAfter::P95 | HedgeAfter::P99 => {
                state.latency_percentile(self.options.assignment)?
            }
        };
        let is_safe = self.options.replayable
            && self.options.idempotent
            && !self.settings.stream
            && self.settings.idempotent == Idempotent::Yes;
        is_safe.then_some(delay)
    }

    /// Ends a call whose attempt was refused. The error of an earlier attempt says more, if there
    /// is one.
    #[cold]
    fn refuse(&mut self, refusal: Refusal) -> Step {
        self.last_rejection = Some(refusal.by);
        self.fail(
            self.call_error
                .map_or(FailureCause::Refused(refusal), FailureCause::Failed),
        )
    }

    fn fail(&mut self, cause: FailureCause) -> Step {
        self.phase = Phase::Done(Step::Failed(cause));
        Step::Failed(cause)
    }
}

/// The hedge race, timeouts and retries.
impl Execution {
    #[inline]
    fn take_permit(&mut self, leg: Leg) -> AttemptPermit {
        self.in_flight[leg as usize]
            .take()
            .expect("the leg has no request in flight")
    }

    fn poll_attempt<H: Host>(
        &mut self,
        wake_at: Tick,
        timeout_at: Tick,
        state: &mut DependencyState<H::Waker>,
        now: Tick,
        host: &mut H,
    ) -> Step {
        let last_in_flight = Leg::BOTH
            .into_iter()
            .rfind(|leg| self.in_flight[*leg as usize].is_some());
        let Some(leg) = last_in_flight else {
            return self.end_attempt(state, now, host);
        };
        if now < wake_at {
            return Step::Wait { until: wake_at };
        }
        if now < timeout_at {
            return self.start_hedge(timeout_at, state, now);
        }
        if let Some(until) = self.postpone_timeout(now) {
            return Step::Wait { until };
        }
        let outcome = if self.is_waiting_for_caller {
            Outcome::Cancelled
        } else {
            Outcome::Timeout
        };
        state.finish(self.take_permit(leg), outcome, now, || host.random());
        self.record_error(AttemptError {
            outcome: Outcome::Timeout,
            retry_after: Duration::ZERO,
        });
        Step::Cancel {
            leg,
            timed_out: true,
        }
    }

    /// Gives a stream more time while its caller is sending, and returns its new timeout. It may
    /// pause for `idle_timeout`, and the head is due one `timeout` after it has finished.
    fn postpone_timeout(&mut self, now: Tick) -> Option<Tick> {
        let last_upload_at = self.last_upload_at.filter(|_| self.settings.stream)?;
        let limit = if self.is_waiting_for_caller {
            self.settings.idle_timeout
        } else {
            self.settings.timeout
        };
        let timeout_at = (last_upload_at + limit)
            .min(now + self.settings.timeout)
            .min(self.options.deadline);
        if timeout_at <= now {
            return None;
        }
        let permit = self.in_flight[Leg::Primary as usize].as_mut()?;
        permit.timeout_at = timeout_at;
        permit.is_cut_short = timeout_at == self.options.deadline;
        self.phase = Phase::Attempting {
            wake_at: timeout_at,
            timeout_at,
        };
        Some(timeout_at)
    }

    fn start_hedge<W>(
        &mut self,
        timeout_at: Tick,
        state: &mut DependencyState<W>,
        now: Tick,
    ) -> Step {
        self.phase = Phase::Attempting {
            wake_at: timeout_at,
            timeout_at,
        };
        if !self.options.replayable {
            return Step::Wait { until: timeout_at };
        }
        let Some(breaker) =
            state.acquire_for_hedge(self.options.assignment, self.uses_budget(), now)
        else {
            return Step::Wait { until: timeout_at };
        };
        let kind = AttemptKind::Hedge;
        state.start_request(self.options.assignment, kind, now);
        // A hedge shares its attempt's timeout, so it never has a whole one.
        self.in_flight[Leg::Hedge as usize] = Some(AttemptPermit {
            assignment: self.options.assignment,
            is_stream: self.settings.stream,
            kind,
            started_at: now,
            timeout_at,
            is_cut_short: true,
            breaker,
        });
        Step::Send {
            leg: Leg::Hedge,
            attempt: self.attempts,
            timeout_at,
            wake_at: timeout_at,
        }
    }

    fn complete_with_error<H: Host>(
        &mut self,
        leg: Leg,
        error: AttemptError,
        state: &mut DependencyState<H::Waker>,
        now: Tick,
        host: &mut H,
    ) -> Step {
        state.finish(self.take_permit(leg), error.outcome, now, || host.random());
        self.record_error(error);
        let other = leg.other();
        match &self.in_flight[other as usize] {
            None => self.end_attempt(state, now, host),
            Some(permit) if error.outcome.is_failure() => Step::Wait {
                until: permit.timeout_at,
            },
            // An error such as "not found" is a real answer, and it wins the race.
            Some(_) => {
                self.cancel(other, state, now, host);
                Step::Cancel {
                    leg: other,
                    timed_out: false,
                }
            }
        }
    }

    fn record_error(&mut self, error: AttemptError) {
        let attempt_error = self.attempt_error.get_or_insert(error);
        if error.outcome.replaces(attempt_error.outcome) {
            attempt_error.outcome = error.outcome;
        }
        // Whichever error the caller gets, a retry waits for as long as either request was asked
        // to.
        attempt_error.retry_after = attempt_error.retry_after.max(error.retry_after);

        self.keeps_last_error = self
            .call_error
            .is_none_or(|earlier| error.outcome.replaces(earlier));
        if self.keeps_last_error {
            self.call_error = Some(error.outcome);
        }
    }

    /// Decides between a retry and giving up, once no request of the attempt is in flight.
    fn end_attempt<H: Host>(
        &mut self,
        state: &mut DependencyState<H::Waker>,
        now: Tick,
        host: &mut H,
    ) -> Step {
        let random = host.random();
        if let Some(error) = self.attempt_error.take()
            && let Some(until) = self.schedule_retry(error, random, state, now)
        {
            self.phase = Phase::BackingOff { until };
            return Step::Wait { until };
        }
        self.give_up()
    }

    /// Returns the time of the next attempt. A retry that is wanted but cannot be made is counted.
    fn schedule_retry<W>(
        &mut self,
        error: AttemptError,
        random: f64,
        state: &mut DependencyState<W>,
        now: Tick,
    ) -> Option<Tick> {
        let retry = self.settings.retry.as_ref()?;
        let is_listed = FailureCause::Failed(error.outcome).is_among(&retry.errors);
        if !is_listed || !self.is_safe_to_repeat(error.outcome) || retry.max_attempts <= 1 {
            return None;
        }
        if self.attempts >= retry.max_attempts {
            state.count(self.options.assignment, Counter::RetriesExhausted);
            return None;
        }
        self.last_backoff = backoff::wait(&retry.backoff, self.attempts, self.last_backoff, random);
        let retry_at = now + self.last_backoff.max(error.retry_after);
        let skipped = if error.retry_after > MAX_RETRY_AFTER || !self.has_time_to_start(retry_at) {
            Counter::RetriesSkippedForTime
        } else if state.are_retries_stopped(self.options.assignment) {
            Counter::RetriesSkippedForOverride
        } else if self.uses_budget() && !state.spend_budget(now) {
            Counter::RetriesSkippedForBudget
        } else {
            return Some(retry_at);
        };
        state.count(self.options.assignment, skipped);
        None
    }

    fn is_safe_to_repeat(&self, outcome: Outcome) -> bool {
        let is_idempotent = match self.settings.idempotent {
            Idempotent::Yes => self.options.idempotent,
            Idempotent::Keyed => self.options.keyed,
            Idempotent::No => false,
        };
        self.options.replayable && (is_idempotent || outcome == Outcome::Connect)
    }

    fn uses_budget(&self) -> bool {
        self.settings.budget().is_some()
    }

    /// Starts a retry whose backoff is over, unless that has become impossible meanwhile.
    fn retry<H: Host>(
        &mut self,
        state: &mut DependencyState<H::Waker>,
        now: Tick,
        host: &mut H,
    ) -> Step {
        if !self.options.replayable {
            return self.give_up();
        }
        if state.are_retries_stopped(self.options.assignment) {
            state.count(self.options.assignment, Counter::RetriesSkippedForOverride);
            return self.give_up();
        }
        self.admit(state, now, host)
    }

    fn give_up(&mut self) -> Step {
        self.fail(FailureCause::Failed(
            self.call_error.unwrap_or(Outcome::Cancelled),
        ))
    }
}
