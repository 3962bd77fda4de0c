//! Describes a call in tracing spans: one for the call, and one for each request that it sends.
//! They say why a request was retried or rejected.

use fusebox_engine::{FailureCause, Leg, Outcome, Rejection};
use fusebox_shared::protocol::BreakerState;
use tracing::{
    Level, Span,
    field::{Empty, display},
    level_filters::LevelFilter,
};

use super::Cause;

pub struct CallSpans {
    pub call: Span,
    /// The span of each leg's request in flight.
    attempts: [Option<Span>; 2],
    last_failure: Option<Cause>,
}

fn record_outcome(span: &Span, outcome: Outcome) {
    match outcome {
        Outcome::Success => span.record("outcome", "success"),
        Outcome::Cancelled => span.record("outcome", "cancelled"),
        _ => span.record("outcome", display(Cause::of(FailureCause::Failed(outcome)))),
    };
    if outcome.is_failure() {
        span.record("otel.status_code", "error");
    }
}

impl CallSpans {
    /// Returns `None` unless something records debug spans. With tracing's `log` feature, even a
    /// disabled span does work each time that it is used.
    #[inline]
    pub fn begin(dependency: &str) -> Option<Box<Self>> {
        if LevelFilter::current() < Level::DEBUG {
            return None;
        }
        Self::new(dependency)
    }

    #[cold]
    fn new(dependency: &str) -> Option<Box<Self>> {
        let call = tracing::debug_span!(
            "fusebox.call",
            dependency,
            route = Empty,
            attempt = Empty,
            breaker = Empty,
            rejection = Empty,
            fallback = Empty,
            outcome = Empty,
            otel.status_code = Empty,
        );
        if call.is_disabled() {
            return None;
        }
        Some(Box::new(Self {
            call,
            attempts: [None, None],
            last_failure: None,
        }))
    }

    /// Returns the span of a request that is about to be sent.
    #[cold]
    pub fn begin_attempt(&mut self, leg: Leg, attempt: u32) -> Span {
        let is_hedge = leg == Leg::Hedge;
        let span = tracing::debug_span!(
            parent: &self.call,
            "fusebox.attempt",
            attempt,
            hedge = is_hedge.then_some(true),
            retried_for = self.last_failure.filter(|_| !is_hedge).map(display),
            outcome = Empty,
            otel.kind = "client",
            otel.status_code = Empty,
        );
        self.attempts[leg as usize] = Some(span.clone());
        span
    }

    #[cold]
    pub fn end_attempt(&mut self, leg: Leg, outcome: Outcome) {
        if let Some(span) = self.attempts[leg as usize].take() {
            record_outcome(&span, outcome);
        }
        if outcome != Outcome::Cancelled {
            self.last_failure = Some(Cause::of(FailureCause::Failed(outcome)));
        }
    }

    #[cold]
    pub fn record_admission(&self, attempt: u32, breaker: Option<BreakerState>) {
        let breaker = breaker.map(BreakerState::as_str);
        self.call
            .record("breaker", breaker)
            .record("attempt", attempt);
    }

    /// `rejection` is set if the last attempt was refused, even if the caller gets an earlier error.
    #[cold]
    pub fn record_failure(
        &self,
        cause: FailureCause,
        rejection: Option<Rejection>,
        breaker: Option<BreakerState>,
    ) {
        if let Some(rejection) = rejection {
            self.call
                .record("breaker", breaker.map(BreakerState::as_str))
                .record("rejection", rejection.as_str());
        }
        match cause {
            FailureCause::Failed(outcome) => record_outcome(&self.call, outcome),
            FailureCause::Refused(_) => {
                self.call
                    .record("outcome", "rejected")
                    .record("otel.status_code", "error");
            }
        }
    }

    /// Records that one leg has been answered, so that the other has lost.
    #[cold]
    pub fn accept(&mut self, winner: Leg) {
        for leg in Leg::BOTH.into_iter().filter(|leg| *leg != winner) {
            self.end_attempt(leg, Outcome::Cancelled);
        }
    }

    /// Ends the call with the outcome of the answer that was accepted.
    #[cold]
    pub fn finish(&mut self, outcome: Outcome) {
        for leg in Leg::BOTH {
            self.end_attempt(leg, outcome);
        }
        record_outcome(&self.call, outcome);
    }
}
