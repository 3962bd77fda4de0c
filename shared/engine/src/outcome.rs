//! How attempts and calls end.

use std::time::Duration;

use fusebox_shared::{counters::Counter, policy::ErrorClass};

/// How one attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Success,
    /// The dependency works, and said no.
    Business,
    /// An HTTP status of 400 or more.
    Status(u16),
    Connect,
    Timeout,
    Transient,
    Unclassified,
    Cancelled,
}

impl Outcome {
    /// Whether it counts against the dependency.
    #[inline]
    pub fn is_failure(self) -> bool {
        match self {
            Self::Success | Self::Business | Self::Cancelled => false,
            Self::Status(status) => status == 429 || status >= 500,
            Self::Connect | Self::Timeout | Self::Transient | Self::Unclassified => true,
        }
    }

    /// Whether the caller should get this rather than `earlier`. Silence does not replace a real answer. Nor does a
    /// failure to connect replace anything else, because it would tell the caller that nothing was sent.
    pub fn replaces(self, earlier: Self) -> bool {
        match self {
            Self::Status(_) | Self::Business => true,
            Self::Connect => earlier == Self::Connect,
            _ => !matches!(earlier, Self::Status(_)),
        }
    }
}

/// The mechanism that refused a call before it was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    Breaker,
    RateLimit,
    Bulkhead,
    Deadline,
}

impl Rejection {
    /// Its name in headers and messages.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Breaker => "breaker",
            Self::RateLimit => "rate_limit",
            Self::Bulkhead => "bulkhead",
            Self::Deadline => "deadline",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub by: Rejection,
    /// When the mechanism will let a call through, if it knows.
    pub retry_after: Option<Duration>,
}

/// Why a call has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    After(Outcome),
    Rejected(Rejection),
}

impl Ending {
    pub fn is_among(self, classes: &[ErrorClass]) -> bool {
        classes.iter().any(|class| match (*class, self) {
            (ErrorClass::Status(listed), Self::After(Outcome::Status(status))) => listed == status,
            (ErrorClass::ServerError, Self::After(Outcome::Status(500..)))
            | (ErrorClass::Connect, Self::After(Outcome::Connect))
            | (ErrorClass::Timeout, Self::After(Outcome::Timeout))
            | (ErrorClass::Transient, Self::After(Outcome::Transient))
            | (ErrorClass::Rejected, Self::Rejected(_)) => true,
            _ => false,
        })
    }
}

impl Outcome {
    /// The counter that this outcome adds to.
    #[inline]
    pub fn counter(self) -> Counter {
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

impl Rejection {
    /// The counter that this rejection adds to.
    pub fn counter(self) -> Counter {
        Counter::REJECTIONS[self as usize]
    }
}

impl Ending {
    /// The counter that a fallback adds to when a call has ended this way.
    pub fn fallback_counter(self) -> Counter {
        match self {
            Self::After(Outcome::Connect) => Counter::FallbacksForConnect,
            Self::After(Outcome::Timeout) => Counter::FallbacksForTimeout,
            Self::After(_) => Counter::FallbacksForError,
            Self::Rejected(_) => Counter::FallbacksForRejection,
        }
    }
}
