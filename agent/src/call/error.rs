//! Why a call gave no value.

use std::{error::Error, fmt, time::Duration};

use fusebox_engine as call;
use fusebox_engine::{Ending, Outcome};

/// Why a call gave no value.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CallError<E> {
    /// The policy refused it, so nothing was sent.
    #[non_exhaustive]
    Rejected {
        /// The mechanism that refused.
        by: Rejection,
        /// When that mechanism will let a call through, if it knows.
        retry_after: Option<Duration>,
    },
    /// It was sent, and ran out of time.
    TimedOut,
    /// The operation gave an error.
    #[non_exhaustive]
    Failed {
        /// The operation's own error.
        error: E,
        /// What its classifier made of it.
        cause: Cause,
    },
}

/// A mechanism that refuses calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rejection {
    /// The breaker is open, or forced open.
    Breaker,
    /// The rate limit has no token.
    RateLimit,
    /// The bulkhead and its queue are full, or the wait was too long.
    Bulkhead,
    /// No time is left.
    Deadline,
}

/// What went wrong, in the policy's terms. It is displayed as one word, such as `timeout`, `503` or `breaker`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// No connection could be made.
    Connect,
    /// An attempt ran out of time.
    Timeout,
    /// The answer had this HTTP status.
    Status(u16),
    /// An error classified as transient, such as a connection that broke.
    Transient,
    /// The dependency said no.
    Business,
    /// An error that nobody classified.
    Unknown,
    /// The policy refused the call.
    Rejected(Rejection),
}

impl<E> CallError<E> {
    /// What went wrong, without the operation's own error.
    pub fn cause(&self) -> Cause {
        match self {
            Self::Rejected { by, .. } => Cause::Rejected(*by),
            Self::TimedOut => Cause::Timeout,
            Self::Failed { cause, .. } => *cause,
        }
    }
}

impl Rejection {
    pub(crate) fn of(rejection: call::Rejection) -> Self {
        match rejection {
            call::Rejection::Breaker => Self::Breaker,
            call::Rejection::RateLimit => Self::RateLimit,
            call::Rejection::Bulkhead => Self::Bulkhead,
            call::Rejection::Deadline => Self::Deadline,
        }
    }
}

impl Cause {
    pub(crate) fn of(ending: Ending) -> Self {
        match ending {
            Ending::Rejected(by) => Self::Rejected(Rejection::of(by)),
            Ending::After(Outcome::Connect) => Self::Connect,
            Ending::After(Outcome::Timeout) => Self::Timeout,
            Ending::After(Outcome::Status(status)) => Self::Status(status),
            Ending::After(Outcome::Transient) => Self::Transient,
            Ending::After(Outcome::Business) => Self::Business,
            Ending::After(Outcome::Unclassified | Outcome::Success | Outcome::Cancelled) => Self::Unknown,
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Status(status) => return status.fmt(f),
            Self::Connect => "connect",
            Self::Timeout => "timeout",
            Self::Transient => "transient",
            Self::Business => "business",
            Self::Unknown => "unknown",
            Self::Rejected(Rejection::Breaker) => "breaker",
            Self::Rejected(Rejection::RateLimit) => "rate_limit",
            Self::Rejected(Rejection::Bulkhead) => "bulkhead",
            Self::Rejected(Rejection::Deadline) => "deadline",
        })
    }
}

impl<E: fmt::Display> fmt::Display for CallError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Failed { error, .. } => return error.fmt(f),
            Self::TimedOut => "the call timed out",
            Self::Rejected { by: Rejection::Breaker, .. } => "the call was not sent: the breaker is open",
            Self::Rejected { by: Rejection::RateLimit, .. } => {
                "the call was not sent: it is over the rate limit"
            }
            Self::Rejected { by: Rejection::Bulkhead, .. } => "the call was not sent: the bulkhead is full",
            Self::Rejected { by: Rejection::Deadline, .. } => {
                "the call was not sent: its deadline has passed"
            }
        })
    }
}

impl<E: Error> Error for CallError<E> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Failed { error, .. } => error.source(),
            _ => None,
        }
    }
}
