//! The agent cannot know what a service's own errors mean, so the service classifies each one. The
//! class decides whether the error is retried, counts against the breaker, or may be hidden by a
//! fallback.

use std::{io, time::Duration};

use fusebox_engine::Outcome;

/// What kind of error an attempt met. The policy lists the kinds that are retried, and those that
/// fall back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Class {
    pub(crate) outcome: Outcome,
    pub(crate) retry_after: Duration,
}

impl Class {
    /// `connect`: the request was never sent, so it is safe to retry even if it is not idempotent.
    pub const CONNECT: Self = Self::of(Outcome::Connect);
    /// `timeout`: the client's own timer ran out.
    pub const TIMEOUT: Self = Self::of(Outcome::Timeout);
    /// `transient`: a failure that may pass, such as a deadlock or a lost connection.
    pub const TRANSIENT: Self = Self::of(Outcome::Transient);
    /// The dependency works, and said no. This is a success to the breaker, and is never retried or
    /// hidden.
    pub const BUSINESS: Self = Self::of(Outcome::Business);
    /// An error of no known kind. It counts as a failure for the breaker, and is never retried or
    /// hidden.
    pub const UNKNOWN: Self = Self::of(Outcome::Unclassified);

    pub(crate) const fn of(outcome: Outcome) -> Self {
        Self {
            outcome,
            retry_after: Duration::ZERO,
        }
    }

    /// Classifies an HTTP status. 429 and those from 500 up are failures, and the rest are real
    /// answers.
    pub const fn status(status: u16) -> Self {
        Self::of(Outcome::Status(status))
    }

    /// Classifies an I/O error.
    pub fn of_io(error: &io::Error) -> Self {
        use io::ErrorKind::*;
        match error.kind() {
            ConnectionRefused | AddrNotAvailable => Self::CONNECT,
            TimedOut => Self::TIMEOUT,
            // An unreachable host is also reported on a connection that has already carried the
            // request.
            ConnectionReset | ConnectionAborted | BrokenPipe | UnexpectedEof | HostUnreachable
            | NetworkUnreachable => Self::TRANSIENT,
            _ => Self::UNKNOWN,
        }
    }

    /// Adds the wait that the dependency asked for. If that is over 30 s, or ends after the
    /// deadline, the call is not retried.
    #[must_use]
    pub const fn retry_after(self, wait: Duration) -> Self {
        Self {
            retry_after: wait,
            ..self
        }
    }
}
