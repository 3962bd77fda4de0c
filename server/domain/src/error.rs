//! The one error that rules and use cases return.
//!
//! It says what kind of thing went wrong, and nothing about HTTP. Each transport maps the kind to a
//! status of its own.

use std::{
    ops::{Deref, DerefMut},
    time::Duration,
};

use fusebox_api::{Applied, Finding, Problem, UnknownName};
use fusebox_shared::{document::Diagnostic, text::truncate};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The request cannot be parsed.
    Malformed,
    /// The request can be parsed, but a value in it is wrong.
    Invalid,
    TooLarge,
    Unauthenticated,
    Forbidden,
    NotFound,
    /// The thing exists, but does not take this operation.
    WrongMethod,
    /// The request is valid, but not in the present state.
    Conflict,
    /// The caller, or the server as a whole, is over a limit.
    TooMany,
    /// The store or the server cannot do this now. Trying again may help.
    Unavailable,
    /// A fault in Fusebox.
    Internal,
}

/// Its details are boxed, so that a `Result` stays small.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.detail)]
pub struct Error(Box<ErrorDetails>);

#[derive(Debug)]
pub struct ErrorDetails {
    pub kind: ErrorKind,
    /// An identifier for programs to match, which does not change between releases.
    pub code: String,
    /// Tells a person what happened and what to do.
    pub detail: String,
    /// The path of the request's field that is at fault.
    pub field: Option<String>,
    /// The mistakes in a policy file.
    pub diagnostics: Vec<Diagnostic>,
    /// The lint errors that block a change.
    pub findings: Vec<Finding>,
    /// What became of the other services, if an apply was refused for only some.
    pub applied: Option<Applied>,
    pub retry_after: Option<Duration>,
}

impl Deref for Error {
    type Target = ErrorDetails;

    fn deref(&self) -> &ErrorDetails {
        &self.0
    }
}

impl DerefMut for Error {
    fn deref_mut(&mut self) -> &mut ErrorDetails {
        &mut self.0
    }
}

impl Error {
    pub fn new(kind: ErrorKind, code: &str, detail: impl Into<String>) -> Self {
        Self(Box::new(ErrorDetails {
            kind,
            code: code.into(),
            detail: detail.into(),
            field: None,
            diagnostics: Vec::new(),
            findings: Vec::new(),
            applied: None,
            retry_after: None,
        }))
    }

    pub fn into_details(self) -> ErrorDetails {
        *self.0
    }

    /// Whether the server is at fault, rather than the request.
    pub fn is_server_fault(&self) -> bool {
        matches!(self.kind, ErrorKind::Unavailable | ErrorKind::Internal)
    }

    pub fn malformed(detail: &str) -> Self {
        Self::new(
            ErrorKind::Malformed,
            "malformed_request",
            truncate(detail, 500),
        )
    }

    pub fn invalid(field: &str, detail: impl Into<String>) -> Self {
        let mut error = Self::new(ErrorKind::Invalid, "invalid_field", detail);
        error.field = Some(field.into());
        error
    }

    pub fn invalid_policy(diagnostics: Vec<Diagnostic>) -> Self {
        let detail = "The policy has mistakes, so nothing was done with it.";
        let mut error = Self::new(ErrorKind::Invalid, Problem::INVALID_POLICY, detail);
        error.diagnostics = diagnostics;
        error
    }

    pub fn not_found(code: &str, detail: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, code, detail)
    }

    /// There is no `what` called `name` in `place`, which has those that are `known`.
    pub fn unknown<'a>(
        what: &str,
        name: &str,
        place: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let known: Vec<_> = known.into_iter().collect();
        let UnknownName { code, detail } = UnknownName::new(what, name, place, &known);
        Self::not_found(&code, detail)
    }

    pub fn conflict(code: &str, detail: impl Into<String>) -> Self {
        Self::new(ErrorKind::Conflict, code, detail)
    }

    pub fn forbidden(detail: impl Into<String>) -> Self {
        Self::new(ErrorKind::Forbidden, "forbidden", detail)
    }

    pub fn too_many(code: &str, detail: impl Into<String>, wait: Duration) -> Self {
        let mut error = Self::new(ErrorKind::TooMany, code, detail);
        error.retry_after = Some(wait);
        error
    }

    pub fn unavailable(code: &str, detail: impl Into<String>) -> Self {
        let mut error = Self::new(ErrorKind::Unavailable, code, detail);
        error.retry_after = Some(Duration::from_secs(2));
        error
    }

    /// The error for a write that may or may not have been committed.
    pub fn unconfirmed() -> Self {
        Self::unavailable(
            "unconfirmed",
            "The store did not confirm this, so it may or may not be saved. Look again.",
        )
    }

    pub fn store_unavailable() -> Self {
        let detail = "The store cannot be reached, so nothing was read from it or saved. Agents keep what they have.";
        Self::unavailable("store_unavailable", detail)
    }

    /// A fault of ours. The cause goes to the log, not to the caller.
    pub fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!(%cause, "a request failed");
        Self::new(
            ErrorKind::Internal,
            "internal",
            "Fusebox failed. Its log has the cause.",
        )
    }
}
