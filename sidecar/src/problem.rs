//! Builds the error responses that the sidecar makes itself. They are `application/problem+json`,
//! like the server's.

use std::{error::Error, iter::successors};

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use fusebox_agent::http::{REJECTED, proxy::problem_response};
use fusebox_shared::text::{root_cause, truncate};
use hyper_util::client::legacy;

use crate::request_body::BodyError;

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

/// Why the service gave no response to a request.
pub enum NoAnswer {
    Failed(legacy::Error),
    /// Nothing has passed in either direction for the policy's `idle_timeout`.
    Idle,
}

impl NoAnswer {
    pub fn may_have_arrived(&self) -> bool {
        !matches!(self, Self::Failed(error) if error.is_connect())
    }

    pub fn response(&self) -> Response {
        match self {
            Self::Failed(error) => unanswered(error),
            Self::Idle => {
                let detail = "The service did not answer, and the request was idle for too long.";
                rejection(StatusCode::GATEWAY_TIMEOUT, "timeout", detail.into())
            }
        }
    }
}

fn unanswered(error: &legacy::Error) -> Response {
    let mut causes = successors(error.source(), |cause| (*cause).source());
    if causes.any(|cause| matches!(cause.downcast_ref::<BodyError>(), Some(BodyError::Stalled))) {
        return rejection(
            StatusCode::REQUEST_TIMEOUT,
            "upload",
            BodyError::Stalled.to_string(),
        );
    }
    let cause = if error.is_connect() {
        "connect"
    } else {
        "transient"
    };
    let detail = format!("The service did not answer: {}", root_cause(error));
    rejection(StatusCode::SERVICE_UNAVAILABLE, cause, detail)
}
