//! Refusals, as `application/problem+json`.

use std::time::Duration;

use axum::{
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use fusebox_api::Problem;
use fusebox_shared::{
    document::Diagnostic,
    name::suggestion,
    text::{clipped, quoted},
};

use crate::store;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
#[error("{}", problem.detail)]
pub struct Error {
    pub problem: Box<Problem>,
    retry_after: Option<Duration>,
}

impl Error {
    pub fn new(status: StatusCode, code: &str, detail: impl Into<String>) -> Self {
        let problem = Problem {
            status: status.as_u16(),
            title: status.canonical_reason().unwrap_or_default().into(),
            code: code.into(),
            detail: detail.into(),
            field: None,
            diagnostics: Vec::new(),
            findings: Vec::new(),
            applied: None,
        };
        Self { problem: Box::new(problem), retry_after: None }
    }

    pub fn malformed(detail: &str) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "malformed_request", clipped(detail, 500))
    }

    pub fn invalid(field: &str, detail: impl Into<String>) -> Self {
        let mut error = Self::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid_field", detail);
        error.problem.field = Some(field.into());
        error
    }

    pub fn invalid_policy(diagnostics: Vec<Diagnostic>) -> Self {
        let detail = "The policy has mistakes, so nothing was done with it.";
        let mut error = Self::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid_policy", detail);
        error.problem.diagnostics = diagnostics;
        error
    }

    pub fn not_found(code: &str, detail: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, code, detail)
    }

    /// There is no `what` called `name` in `place`, which has those that are `known`.
    pub fn unknown<'a>(
        what: &str,
        name: &str,
        place: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let hint = suggestion(name, &known.into_iter().collect::<Vec<_>>());
        Self::not_found(&format!("unknown_{what}"), format!("{place} has no {what} {}: {hint}", quoted(name)))
    }

    pub fn conflict(code: &str, detail: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, code, detail)
    }

    pub fn forbidden(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", detail)
    }

    pub fn too_many(code: &str, detail: impl Into<String>, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..Self::new(StatusCode::TOO_MANY_REQUESTS, code, detail) }
    }

    pub fn unavailable(code: &str, detail: impl Into<String>) -> Self {
        Self {
            retry_after: Some(Duration::from_secs(2)),
            ..Self::new(StatusCode::SERVICE_UNAVAILABLE, code, detail)
        }
    }

    /// A write whose fate the server does not know.
    pub fn unconfirmed() -> Self {
        Self::unavailable(
            "unconfirmed",
            "The store did not confirm this, so it may or may not be saved. Look again.",
        )
    }

    pub fn store_unavailable() -> Self {
        let detail =
            "The store cannot be reached, so nothing was read from it or saved. Agents keep what they have.";
        Self::unavailable("store_unavailable", detail)
    }

    /// A fault of ours. The cause goes to the log, not to the caller.
    pub fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!(%cause, "a request failed");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", "Fusebox failed. Its log has the cause.")
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        tracing::error!(%error, "the store failed");
        if let sqlx::Error::ColumnDecode { .. } = error {
            let detail = "A row in the store cannot be read. The server's log says which.";
            return Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", detail);
        }
        if store::is_unusable(&error) {
            let detail = format!("Fusebox cannot use its database: {}.", store::explain(&error));
            return Self::unavailable("store_unavailable", detail);
        }
        Self::store_unavailable()
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.problem.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, axum::Json(self.problem)).into_response();
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        if let Some(wait) = self.retry_after {
            headers.insert(header::RETRY_AFTER, (wait.as_secs_f64().ceil() as u64).max(1).into());
        }
        if status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
