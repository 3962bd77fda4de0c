//! Builds the error responses that the sidecar makes itself. They are `application/problem+json`,
//! like the server's.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use fusebox_agent::http::REJECTED;
use fusebox_shared::{
    problem::{BasicProblem, CONTENT_TYPE},
    text::truncate,
};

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
        let body = BasicProblem {
            status: self.status.as_u16(),
            title: self.status.canonical_reason().unwrap_or_default().into(),
            code: self.code,
            detail: self.detail,
        };
        let content_type = [(header::CONTENT_TYPE, HeaderValue::from_static(CONTENT_TYPE))];
        (self.status, content_type, Json(body)).into_response()
    }
}

/// Builds the response to a request that got none from its upstream. The `Fusebox-Rejected` header
/// names the cause, so that the caller can tell this response from one of the upstream's.
pub fn rejection(status: StatusCode, cause: &str, detail: String) -> Response {
    ([(REJECTED, cause)], Problem::new(status, cause, detail)).into_response()
}
