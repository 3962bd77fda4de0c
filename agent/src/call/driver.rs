//! Runs the engine's [`Execution`] with real futures and timers. The engine makes every decision,
//! and this module only starts requests, drops them and sleeps.
//!
//! A call that succeeds takes the dependency's lock twice, reads the clock twice and allocates
//! nothing. Its timer is armed only if the request is still pending after its first poll.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use fusebox_engine::{
    CallOptions, DependencyState, Execution, FailureCause, Host, Leg, Outcome, Step, Tick,
};
use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::{Instrument, Span};

use super::{
    Answer, Attempt, CallError, Cause, Class, Degraded, Dependency, Rejection, fallback::Source,
    guard::AttemptGuard, spans::CallSpans,
};
use crate::scope::{self, Deadline};

/// One call in progress. Dropping it returns the call's permits, so a call that is cancelled or
/// that panics leaks none.
pub struct CallDriver<'a> {
    dependency: &'a Dependency,
    /// Changes have no effect once the call has begun.
    pub options: CallOptions,
    /// This is set for a body that is sent as it arrives.
    pub upload: Option<Arc<Mutex<UploadProgress>>>,
    spans: Option<Box<CallSpans>>,
    /// This is created at the first step, under the same lock as the call's admission.
    execution: Option<Execution>,
    /// The step to go on from when the task is next polled.
    current_step: Option<Step>,
    /// The time at which the engine gave the last step.
    now: Tick,
}

/// How far the caller has got with a body that is sent as it arrives.
#[derive(Clone, Copy)]
pub struct UploadProgress {
    pub is_waiting_for_caller: bool,
    pub last_supplied_at: Instant,
    pub is_replayable: bool,
    /// The caller has broken the body off, so whatever fails next is not the dependency's fault.
    #[cfg(feature = "tower")]
    pub is_broken: bool,
}

/// A value whose attempt is still open, because a streamed answer can yet fail.
pub struct Success<'a, T> {
    pub value: T,
    pub attempt: AttemptGuard<'a>,
}

pub struct Failure<E> {
    cause: FailureCause,
    /// This is `None` if the call was refused, or if the agent's own timer ended it.
    error: Option<E>,
}

impl<E> Failure<E> {
    pub fn into_error(self) -> CallError<E> {
        match (self.cause, self.error) {
            (FailureCause::Refused(refusal), _) => CallError::Rejected {
                by: Rejection::of(refusal.by),
                retry_after: refusal.retry_after,
            },
            (FailureCause::Failed(_), None) => CallError::TimedOut,
            (cause, Some(error)) => CallError::Failed {
                error,
                cause: Cause::of(cause),
            },
        }
    }
}

struct TaskHost<'a>(&'a Waker);

impl Host for TaskHost<'_> {
    type Waker = Waker;

    fn waker(&mut self) -> Waker {
        self.0.clone()
    }

    fn random(&mut self) -> f64 {
        fastrand::f64()
    }
}

impl<'a> CallDriver<'a> {
    #[inline]
    pub fn new(dependency: &'a Dependency, deadline: Option<Deadline>, keyed: bool) -> Self {
        let deadline = deadline.map_or(Tick::NEVER, |deadline| dependency.clock.tick(deadline.0));
        Self {
            dependency,
            options: CallOptions {
                deadline,
                keyed,
                ..CallOptions::default()
            },
            upload: None,
            spans: CallSpans::begin(dependency.shared.name()),
            execution: None,
            current_step: None,
            now: Tick::START,
        }
    }

    /// Finds the partition of a call that is not HTTP, and checks the dependency's switch.
    #[inline]
    pub fn route_plain_call(&mut self, partition: Option<&str>) {
        if partition.is_some() || self.dependency.shared.has_switch() {
            let (assignment, settings) = self
                .dependency
                .with(|state| (state.assign(None, partition), state.settings().clone()));
            self.options.assignment = assignment;
            self.options.is_switched_off = self.dependency.is_switched_off(&settings);
        }
    }

    /// Waits for the call's admission, and only then runs `read`, which reads the request's body
    /// and returns whether it can be sent more than once. If the call is refused,
    /// [`run`](Self::run) reports that.
    #[cfg(feature = "tower")]
    pub async fn read_body<E>(
        &mut self,
        read: impl Future<Output = Result<bool, E>>,
    ) -> Result<(), E> {
        let clock = self.dependency.clock;
        self.options.needs_upload = true;
        let mut timer = pin!(None);
        let mut step = poll_fn(|context| {
            let mut now = clock.now();
            loop {
                let step = self.poll_execution(now, context.waker());
                let Step::Wait { until } = step else {
                    return Poll::Ready(step);
                };
                now = std::task::ready!(clock.poll_timer(timer.as_mut(), until, context));
            }
        })
        .await;
        if let Step::ReadBody { until } = step {
            let replayable = tokio::time::timeout_at(clock.instant(until), read)
                .await
                .unwrap_or(Ok(false))?;
            let now = clock.now();
            step = self.drive(now, |execution, state| {
                execution.finish_upload(replayable, state, now)
            });
        }
        self.current_step = Some(step);
        Ok(())
    }

    /// Runs the call to its end. `operation` starts one request each time that it is called.
    #[inline]
    pub async fn run<T, E, Fut: Future<Output = Result<T, E>>>(
        &mut self,
        mut operation: impl FnMut(Attempt) -> Fut,
        classify: impl Fn(&E) -> Class,
    ) -> Result<Success<'a, T>, Failure<E>> {
        let clock = self.dependency.clock;
        let mut requests = [pin!(None), pin!(None)];
        let mut timer = pin!(None);
        let mut kept_error = None;
        poll_fn(move |context| {
            let mut step = match self.current_step {
                Some(step) if !self.execution.as_ref().is_some_and(Execution::is_queued) => step,
                _ => self.poll_execution(clock.now(), context.waker()),
            };
            loop {
                step = match step {
                    Step::Send {
                        leg,
                        attempt,
                        timeout_at,
                        wake_at,
                    } => {
                        let span = self
                            .spans
                            .as_mut()
                            .map_or(Span::none(), |spans| spans.begin_attempt(leg, attempt));
                        let attempt = Attempt {
                            number: attempt,
                            time_left: timeout_at.since(self.now),
                        };
                        let request = span.in_scope(|| operation(attempt));
                        // This enters the span when the request is polled, and when it is dropped.
                        requests[leg as usize].set(Some(request.instrument(span)));
                        Step::Wait { until: wake_at }
                    }
                    Step::Wait { until } => match poll_requests(&mut requests, context) {
                        Poll::Ready((leg, Ok(value))) => {
                            let permit = self.execution().accept(leg);
                            if let Some(spans) = &mut self.spans {
                                spans.accept(leg);
                            }
                            let attempt =
                                AttemptGuard::new(self.dependency, permit, self.spans.take());
                            return Poll::Ready(Ok(Success { value, attempt }));
                        }
                        Poll::Ready((leg, Err(error))) => {
                            let step = self.complete(leg, classify(&error), context.waker());
                            if self.execution().keeps_last_error() {
                                kept_error = Some(error);
                            }
                            step
                        }
                        Poll::Pending => {
                            self.current_step = Some(step);
                            let now =
                                std::task::ready!(clock.poll_timer(timer.as_mut(), until, context));
                            self.poll_execution(now, context.waker())
                        }
                    },
                    Step::Cancel { leg, timed_out } => {
                        requests[leg as usize].set(None);
                        self.end_attempt_span(
                            leg,
                            if timed_out {
                                Outcome::Timeout
                            } else {
                                Outcome::Cancelled
                            },
                        );
                        if timed_out && self.execution().keeps_last_error() {
                            kept_error = None;
                        }
                        self.poll_execution(self.now, context.waker())
                    }
                    Step::Failed(cause) => {
                        return Poll::Ready(Err(Failure {
                            cause,
                            error: kept_error.take(),
                        }));
                    }
                    Step::ReadBody { .. } | Step::Succeeded => {
                        unreachable!("the body has been read, and a success is accepted above")
                    }
                };
            }
        })
        .await
    }

    /// Returns the fallback's answer to a failed call, if the policy allows one and there is one.
    pub fn apply_fallback<T, E>(
        &mut self,
        failure: &Failure<E>,
        mut fallback: impl Source<T>,
    ) -> Option<Answer<T>> {
        if !self.execution().may_fall_back(failure.cause) {
            // After "not found" or "forbidden", the next outage must not bring the old answer back.
            if matches!(failure.cause, FailureCause::Failed(outcome) if !outcome.is_failure()) {
                fallback.store(None);
            }
            return None;
        }
        let (value, age) = fallback.get(self.max_staleness())?;
        let cause = Cause::of(failure.cause);
        self.dependency
            .with(|state| state.record_fallback(self.options.assignment, failure.cause));
        if let Some(spans) = &self.spans {
            spans
                .call
                .record("fallback", tracing::field::display(cause));
        }
        scope::mark_degraded();
        Some(Answer {
            value,
            degraded: Some(Degraded { cause, age }),
        })
    }

    /// Returns how old a last good answer may be, under the policy that the call began with.
    pub fn max_staleness(&self) -> Option<Duration> {
        self.execution.as_ref()?.max_staleness()
    }

    #[inline]
    fn execution(&mut self) -> &mut Execution {
        self.execution.as_mut().expect("the call has begun")
    }

    /// Gives the execution one input, under the dependency's lock.
    #[inline]
    fn drive(
        &mut self,
        now: Tick,
        input: impl FnOnce(&mut Execution, &mut DependencyState<Waker>) -> Step,
    ) -> Step {
        self.now = now;
        let clock = self.dependency.clock;
        let upload = self.upload.as_ref().map(|upload| *upload.lock());
        let step = self.dependency.with(|state| {
            let execution = self
                .execution
                .get_or_insert_with(|| Execution::begin(state, self.options, now));
            if let Some(upload) = upload {
                execution.set_waiting_for_caller(upload.is_waiting_for_caller);
                execution.set_last_upload(clock.tick(upload.last_supplied_at));
                if !upload.is_replayable {
                    execution.forbid_replay();
                }
            }
            input(execution, state)
        });
        if self.spans.is_some() {
            self.record_in_span(step);
        }
        step
    }

    #[inline]
    fn poll_execution(&mut self, now: Tick, waker: &Waker) -> Step {
        self.drive(now, |execution, state| {
            execution.poll(state, now, &mut TaskHost(waker))
        })
    }

    fn complete(&mut self, leg: Leg, class: Class, waker: &Waker) -> Step {
        self.end_attempt_span(leg, class.outcome);
        let now = self.dependency.clock.now();
        self.drive(now, |execution, state| {
            execution.complete(
                leg,
                class.outcome,
                class.retry_after,
                state,
                now,
                &mut TaskHost(waker),
            )
        })
    }

    fn end_attempt_span(&mut self, leg: Leg, outcome: Outcome) {
        if let Some(spans) = &mut self.spans {
            spans.end_attempt(leg, outcome);
        }
    }

    #[cold]
    fn record_in_span(&mut self, step: Step) {
        let assignment = self.options.assignment;
        let (breaker, route) = self.dependency.with(|state| {
            (
                state.breaker_state(assignment),
                state.route_name(assignment).cloned(),
            )
        });
        let rejection = self.execution().rejection();
        let Some(spans) = &self.spans else { return };
        match step {
            Step::Send {
                leg: Leg::Primary,
                attempt,
                ..
            } => spans.record_admission(attempt, breaker),
            Step::Failed(cause) => spans.record_failure(cause, rejection, breaker),
            _ => return,
        }
        spans.call.record("route", route.as_deref());
    }
}

impl Drop for CallDriver<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(execution) = &mut self.execution
            && execution.holds_permits()
        {
            close(self.dependency, execution);
        }
    }
}

fn close(dependency: &Dependency, execution: &mut Execution) {
    let now = dependency.clock.now();
    dependency.with(|state| execution.close(state, now, &mut TaskHost(Waker::noop())));
}

/// Polls the requests in flight, and takes out the first that has ended.
#[inline]
fn poll_requests<Fut: Future>(
    requests: &mut [Pin<&mut Option<Fut>>; 2],
    context: &mut Context<'_>,
) -> Poll<(Leg, Fut::Output)> {
    for leg in Leg::BOTH {
        let slot = &mut requests[leg as usize];
        if let Some(request) = slot.as_mut().as_pin_mut()
            && let Poll::Ready(output) = request.poll(context)
        {
            slot.set(None);
            return Poll::Ready((leg, output));
        }
    }
    Poll::Pending
}
