//! The errors that a guarded call returns. They mirror the engine's types, so that the engine can
//! change without breaking the public API.

use std::{error::Error, fmt, time::Duration};

use fusebox_engine::{self as engine, FailureCause, Outcome};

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
    /// The switch of the dependency, or of the route, degrades the call.
    Switch,
}

/// What went wrong, in the policy's terms. It is displayed as one word, such as `timeout`, `503` or
/// `breaker`.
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
    /// Returns what went wrong, without the operation's own error.
    pub fn cause(&self) -> Cause {
        match self {
            Self::Rejected { by, .. } => Cause::Rejected(*by),
            Self::TimedOut => Cause::Timeout,
            Self::Failed { cause, .. } => *cause,
        }
    }
}

impl Rejection {
    pub(crate) fn of(rejection: engine::Rejection) -> Self {
        match rejection {
            engine::Rejection::Breaker => Self::Breaker,
            engine::Rejection::RateLimit => Self::RateLimit,
            engine::Rejection::Bulkhead => Self::Bulkhead,
            engine::Rejection::Deadline => Self::Deadline,
            engine::Rejection::Switch => Self::Switch,
        }
    }
}

impl Cause {
    pub(crate) fn of(cause: FailureCause) -> Self {
        match cause {
            FailureCause::Refused(refusal) => Self::Rejected(Rejection::of(refusal.by)),
            FailureCause::Failed(Outcome::Connect) => Self::Connect,
            FailureCause::Failed(Outcome::Timeout) => Self::Timeout,
            FailureCause::Failed(Outcome::Status(status)) => Self::Status(status),
            FailureCause::Failed(Outcome::Transient) => Self::Transient,
            FailureCause::Failed(Outcome::Business) => Self::Business,
            FailureCause::Failed(Outcome::Unclassified | Outcome::Success | Outcome::Cancelled) => {
                Self::Unknown
            }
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
            Self::Rejected(Rejection::Switch) => "switch",
        })
    }
}

impl<E: fmt::Display> fmt::Display for CallError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Failed { error, .. } => return error.fmt(f),
            Self::TimedOut => "the call timed out",
            Self::Rejected {
                by: Rejection::Breaker,
                ..
            } => "the call was not sent: the breaker is open",
            Self::Rejected {
                by: Rejection::RateLimit,
                ..
            } => "the call was not sent: it is over the rate limit",
            Self::Rejected {
                by: Rejection::Bulkhead,
                ..
            } => "the call was not sent: the bulkhead is full",
            Self::Rejected {
                by: Rejection::Deadline,
                ..
            } => "the call was not sent: its deadline has passed",
            Self::Rejected {
                by: Rejection::Switch,
                ..
            } => "the call was not sent: its switch is engaged",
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
