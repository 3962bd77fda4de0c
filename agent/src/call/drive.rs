//! Drives a lane's decisions with real futures and timers. It decides nothing itself.

use std::{
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use fusebox_engine as call;
use fusebox_engine::{Admission, Call, Ending, Outcome, Refusal, Terms, Tick, Ticket};
use fusebox_shared::protocol::BreakerState;
use futures_util::future::{Either, select};
use tokio::{sync::oneshot, time::sleep_until};
use tracing::{Instrument, Span, field::Empty};

use super::{
    Attempt, CallError, Cause, Class, Rejection,
    lease::{Lease, Place},
};
use crate::{
    Deadline,
    lanes::{Lane, Machine},
};

pub struct Request {
    pub terms: Terms,
    pub span: Span,
    /// For a body that is sent as it arrives: whether the attempt is waiting for the caller to supply more of it.
    pub waits_for_caller: Option<Arc<AtomicBool>>,
}

impl Request {
    #[inline]
    pub fn new(lane: &Lane, deadline: Option<Deadline>, keyed: bool) -> Self {
        let deadline = deadline.map_or(Tick::NEVER, |deadline| lane.clock.tick(deadline.0));
        let span = tracing::debug_span!(
            "fusebox.call",
            dependency = &*lane.name,
            attempt = Empty,
            breaker = Empty,
            rejection = Empty,
            fallback = Empty
        );
        let terms = Terms { deadline, repeatable: true, idempotent: true, keyed };
        Self { terms, span, waits_for_caller: None }
    }
}

/// A call that has been through admission. It may hold a permit, so it must go straight to [`run`].
pub struct Admitted {
    call: Call,
    admission: Admission,
    breaker: Option<BreakerState>,
}

/// Admits a call, and only then runs `upload`, so that a call which is refused takes no memory for its body.
/// `upload` says whether the request can be sent more than once.
pub async fn admit_for_upload<E>(
    lane: &Lane,
    request: &Request,
    upload: impl Future<Output = Result<bool, E>>,
) -> Result<Admitted, E> {
    let now = lane.clock.now();
    let mut woken = None;
    let (mut call, (admission, breaker)) = lane.with(|machine| {
        let mut call = machine.begin_upload(request.terms, now);
        let admission = admit(machine, &mut call, now, &mut woken);
        (call, admission)
    });
    let place = match admission {
        Admission::Go(place) => Ok(place),
        Admission::Refused(refusal) => Err(refusal),
        Admission::Wait(ticket) => wait_in_queue(lane, &mut call, ticket, &mut woken).await,
    };
    let place = match place {
        Ok(place) => Lease::new(lane, place),
        Err(refusal) => return Ok(Admitted { call, admission: Admission::Refused(refusal), breaker }),
    };
    let repeatable = lane.clock.by(place.until, pin!(upload)).await.transpose()?.unwrap_or(false);
    let place = place.into_attempt();
    let started = lane.with(|machine| machine.end_upload(&mut call, place, repeatable, lane.clock.now()));
    Ok(Admitted { call, admission: started.map_or_else(Admission::Refused, Admission::Go), breaker })
}

async fn wait_in_queue(
    lane: &Lane,
    call: &mut Call,
    ticket: Ticket,
    woken: &mut Option<oneshot::Receiver<()>>,
) -> Result<call::Attempt, Refusal> {
    let until = ticket.until;
    let place = Place { lane, ticket: Some(ticket) };
    if let Some(woken) = woken {
        lane.clock.by(until, Pin::new(woken)).await;
    }
    place.claim(call, lane.clock.now())
}

pub struct Ended<'a, T, E> {
    pub call: Call,
    pub result: Result<Won<'a, T>, Lost<E>>,
}

/// A value whose attempt is still open, since a streamed answer can yet fail.
pub struct Won<'a, T> {
    pub value: T,
    pub lease: Lease<&'a Lane>,
}

impl<T> Won<'_, T> {
    #[inline]
    pub fn settle(mut self) -> T {
        self.lease.finish(Outcome::Success);
        self.value
    }
}

pub enum Lost<E> {
    Refused(Refusal),
    /// With no error if our own timer ended it.
    Failed(Class, Option<E>),
}

impl<E> Lost<E> {
    pub fn ending(&self) -> Ending {
        match self {
            Self::Refused(refusal) => Ending::Rejected(refusal.by),
            Self::Failed(class, _) => Ending::After(class.outcome),
        }
    }

    pub fn into_error(self) -> CallError<E> {
        let cause = Cause::of(self.ending());
        match self {
            Self::Refused(Refusal { by, retry_after }) => {
                CallError::Rejected { by: Rejection::of(by), retry_after }
            }
            Self::Failed(_, None) => CallError::TimedOut,
            Self::Failed(_, Some(error)) => CallError::Failed { error, cause },
        }
    }
}

/// How an attempt went wrong.
type Miss<E> = (Class, Option<E>);

/// The one of two misses that the caller should get.
fn telling<E>(earlier: Option<Miss<E>>, later: Miss<E>) -> Miss<E> {
    earlier.filter(|earlier| !later.0.outcome.replaces(earlier.0.outcome)).unwrap_or(later)
}

#[inline]
pub async fn run<'a, T, E, Fut: Future<Output = Result<T, E>>>(
    lane: &'a Lane,
    request: &Request,
    admitted: Option<Admitted>,
    mut operation: impl FnMut(Attempt) -> Fut,
    classify: impl Fn(&E) -> Class,
) -> Ended<'a, T, E> {
    let (clock, span, mut last) = (lane.clock, &request.span, None);
    let (mut now, mut woken) = (clock.now(), None);
    let (mut call, mut admission) = match admitted {
        Some(Admitted { call, admission, breaker }) => (call, (admission, breaker)),
        None => lane.with(|machine| {
            let mut call = machine.begin(request.terms, now);
            let admission = admit(machine, &mut call, now, &mut woken);
            (call, admission)
        }),
    };
    let result = loop {
        let (admitted, breaker) = admission;
        span.record("breaker", breaker.map(BreakerState::as_str));
        let admitted = match admitted {
            Admission::Go(attempt) => Ok(attempt),
            Admission::Refused(refusal) => Err(refusal),
            Admission::Wait(ticket) => {
                let claimed = wait_in_queue(lane, &mut call, ticket, &mut woken).await;
                now = clock.now();
                claimed
            }
        };
        let attempt = match admitted {
            Ok(attempt) => attempt,
            Err(refusal) => {
                span.record("rejection", refusal.by.as_str());
                break Err(last.map_or(Lost::Refused(refusal), |(class, error)| Lost::Failed(class, error)));
            }
        };
        span.record("attempt", call.attempts);

        let (hedge_at, lease) = (attempt.hedge_at, Lease::new(lane, attempt));
        let (number, until) = (call.attempts, lease.until);
        let mut send = |now| {
            span.in_scope(|| operation(Attempt { number, time_left: until.since(now) }))
                .instrument(span.clone())
        };
        let raced = {
            let mut first = pin!(send(now));
            match clock.by(hedge_at.unwrap_or(until), first.as_mut()).await {
                None if hedge_at.is_some() => {
                    hedged(lane, request, &call, (first, lease), send, &classify).await
                }
                output => judge(request, output, lease, &classify),
            }
        };
        let (class, error) = match raced {
            Ok(won) => break Ok(won),
            Err(miss) => miss,
        };

        now = clock.now();
        let again = lane
            .with(|machine| machine.retry(&mut call, class.outcome, class.retry_after, now, fastrand::f64()));
        let miss = telling(last.take(), (class, error));
        if let Some(at) = again {
            sleep_until(clock.instant(at)).await;
        }
        if again.is_none() || !lane.with(Machine::confirm_retry) {
            break Err(Lost::Failed(miss.0, miss.1));
        }
        (last, now) = (Some(miss), clock.now());
        admission = lane.with(|machine| admit(machine, &mut call, now, &mut woken));
    };
    Ended { call, result }
}

/// Also gives the breaker's state, for the span.
#[inline]
fn admit(
    machine: &mut Machine,
    call: &mut Call,
    now: Tick,
    woken: &mut Option<oneshot::Receiver<()>>,
) -> (Admission, Option<BreakerState>) {
    let waiter = || {
        let (wake, receiver) = oneshot::channel();
        *woken = Some(receiver);
        wake
    };
    (machine.admit(call, now, waiter), machine.breaker())
}

/// `output` is none for a request that timed out.
#[inline]
fn judge<'a, T, E>(
    request: &Request,
    output: Option<Result<T, E>>,
    mut lease: Lease<&'a Lane>,
    classify: impl Fn(&E) -> Class,
) -> Result<Won<'a, T>, Miss<E>> {
    let miss = match output {
        Some(Ok(value)) => return Ok(Won { value, lease }),
        Some(Err(error)) => (classify(&error), Some(error)),
        None => {
            // The dependency is not to blame for a request that it has not been given in full.
            if request.waits_for_caller.as_ref().is_some_and(|waits| waits.load(Relaxed)) {
                lease.finish(Outcome::Cancelled);
            }
            (Class::TIMEOUT, None)
        }
    };
    lease.finish(miss.0.outcome);
    Err(miss)
}

/// Runs the rest of an attempt that is due a hedge. The first real answer wins, and the other request is dropped.
async fn hedged<'a, T, E, Fut: Future<Output = Result<T, E>>>(
    lane: &'a Lane,
    request: &Request,
    call: &Call,
    (first, lease): (Pin<&mut Fut>, Lease<&'a Lane>),
    mut send: impl FnMut(Tick) -> Fut,
    classify: &impl Fn(&E) -> Class,
) -> Result<Won<'a, T>, Miss<E>> {
    let (clock, until, now) = (lane.clock, lease.until, lane.clock.now());
    let Some(hedge) = lane.with(|machine| machine.hedge(call, until, now)) else {
        return judge(request, clock.by(until, first).await, lease, classify);
    };
    let hedge = Lease::new(lane, hedge);
    let second = pin!(send(now));
    let (output, done, rest, running) = match clock.by(until, pin!(select(first, second))).await {
        Some(Either::Left((output, rest))) => (output, lease, Either::Left(rest), hedge),
        Some(Either::Right((output, rest))) => (output, hedge, Either::Right(rest), lease),
        None => {
            return judge(request, None, hedge, classify).or_else(|_| judge(request, None, lease, classify));
        }
    };
    match judge(request, Some(output), done, classify) {
        Err(miss) if miss.0.outcome.is_failure() => {
            judge(request, clock.by(until, pin!(rest)).await, running, classify).map_err(|later| {
                // Whichever answer the caller gets, a retry waits as long as either of them asked.
                let wait = miss.0.retry_after.max(later.0.retry_after);
                let (class, error) = telling(Some(miss), later);
                (class.retry_after(wait), error)
            })
        }
        answer => answer,
    }
}
