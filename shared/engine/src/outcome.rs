//! The ways in which a request or a whole call can end. The host translates its own errors into
//! these, so that the engine needs to know no protocol and no client library.

use std::time::Duration;

use fusebox_shared::{counters::Counter, policy::ErrorClass};

/// How one request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Success,
    /// The dependency works, and it said no.
    Business,
    /// The answer had an HTTP status of 400 or more.
    Status(u16),
    /// No connection could be made, so the request was never sent.
    Connect,
    Timeout,
    /// The failure may pass, as a deadlock or a lost connection does.
    Transient,
    Unclassified,
    /// The request ended for a reason that says nothing about the dependency.
    Cancelled,
}

impl Outcome {
    /// Returns whether this outcome counts against the dependency.
    #[inline]
    pub fn is_failure(self) -> bool {
        match self {
            Self::Success | Self::Business | Self::Cancelled => false,
            Self::Status(status) => status == 429 || status >= 500,
            Self::Connect | Self::Timeout | Self::Transient | Self::Unclassified => true,
        }
    }

    /// Returns whether the caller should get this error in place of an earlier one.
    ///
    /// An answer from the dependency is more informative than a timeout or a broken connection. A
    /// failure to connect replaces no other error, because it tells the caller that nothing was
    /// sent.
    pub(crate) fn replaces(self, earlier: Self) -> bool {
        match self {
            Self::Status(_) | Self::Business => true,
            Self::Connect => earlier == Self::Connect,
            _ => !matches!(earlier, Self::Status(_)),
        }
    }

    #[inline]
    pub(crate) fn counter(self) -> Counter {
        match self {
            Self::Success => Counter::Successes,
            Self::Status(429) => Counter::Throttled,
            Self::Status(500..) => Counter::ServerErrors,
            Self::Business | Self::Status(_) => Counter::BusinessErrors,
            Self::Connect => Counter::ConnectErrors,
            Self::Timeout => Counter::Timeouts,
            Self::Transient | Self::Unclassified => Counter::OtherErrors,
            Self::Cancelled => Counter::Cancelled,
        }
    }
}

/// The mechanism that refused an attempt before it was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    Breaker,
    RateLimit,
    Bulkhead,
    Deadline,
    Switch,
}

impl Rejection {
    /// Returns the name that headers and messages use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Breaker => "breaker",
            Self::RateLimit => "rate_limit",
            Self::Bulkhead => "bulkhead",
            Self::Deadline => "deadline",
            Self::Switch => "switch",
        }
    }

    /// A switch has no counter here, because it counts its own checks. A call that it degrades is
    /// like one that the service's code never made.
    pub(crate) fn counter(self) -> Option<Counter> {
        Counter::REJECTIONS.get(self as usize).copied()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub by: Rejection,
    /// How long it will be until the mechanism lets a call through, if that is known.
    pub retry_after: Option<Duration>,
}

/// Why a call ended without a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureCause {
    /// Requests were sent, and this is the most informative of their outcomes.
    Failed(Outcome),
    /// Nothing was sent.
    Refused(Refusal),
}

impl FailureCause {
    /// Returns whether one of a policy's error classes covers this cause.
    pub(crate) fn is_among(self, classes: &[ErrorClass]) -> bool {
        classes.iter().any(|class| match (*class, self) {
            (ErrorClass::Status(listed), Self::Failed(Outcome::Status(status))) => listed == status,
            (ErrorClass::ServerError, Self::Failed(Outcome::Status(500..)))
            | (ErrorClass::Connect, Self::Failed(Outcome::Connect))
            | (ErrorClass::Timeout, Self::Failed(Outcome::Timeout))
            | (ErrorClass::Transient, Self::Failed(Outcome::Transient))
            | (ErrorClass::Rejected, Self::Refused(_)) => true,
            _ => false,
        })
    }

    pub(crate) fn fallback_counter(self) -> Option<Counter> {
        match self {
            Self::Failed(Outcome::Connect) => Some(Counter::FallbacksForConnect),
            Self::Failed(Outcome::Timeout) => Some(Counter::FallbacksForTimeout),
            Self::Failed(_) => Some(Counter::FallbacksForError),
            Self::Refused(refusal) => refusal
                .by
                .counter()
                .and(Some(Counter::FallbacksForRejection)),
        }
    }
}
