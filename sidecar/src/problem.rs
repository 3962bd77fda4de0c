//! Builds the error responses that the sidecar makes itself. They are `application/problem+json`,
//! like the server's.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use fusebox_agent::http::{REJECTED, proxy::problem_response};
use fusebox_shared::text::truncate;

#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    status: StatusCode,
    code: String,
    detail: String,
}

impl Problem {
    pub fn new(status: StatusCode, code: &str, detail: impl Into<String>) -> Self {
        Self {
            status,
            code: code.into(),
            detail: detail.into(),
        }
    }

    pub fn malformed(detail: &str) -> Self {
        Self::new(
            StatusCode::BAD_REQUEST,
            "malformed_request",
            truncate(detail, 500),
        )
    }

    pub fn not_found(code: &str, detail: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, code, detail)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        problem_response(self.status, &self.code, &self.detail)
    }
}

/// Builds the response to a request that got none from its upstream. The `Fusebox-Rejected` header
/// names the cause, so that the caller can tell this response from one of the upstream's.
pub fn rejection(status: StatusCode, cause: &str, detail: String) -> Response {
    ([(REJECTED, cause)], Problem::new(status, cause, detail)).into_response()
}
