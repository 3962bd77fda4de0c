//! How attempts and calls end.

use std::time::Duration;

use crate::policy::ErrorClass;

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

words! {
    /// The mechanism that refused a call before it was sent.
    pub enum Rejection {
        Breaker = "breaker",
        RateLimit = "rate_limit",
        Bulkhead = "bulkhead",
        Deadline = "deadline",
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
