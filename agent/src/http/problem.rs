//! Builds the `application/problem+json` response that the inbound layer or the sidecar sends when
//! it answers a request itself.

use fusebox_shared::problem::{BasicProblem, CONTENT_TYPE};
use http::{HeaderValue, Response, StatusCode, header};

use crate::grpc::ProblemDetail;

/// Builds an error response. `code` is for programs to match on, and `detail` is for a person.
pub fn problem_response<B: From<String>>(
    status: StatusCode,
    code: &str,
    detail: &str,
) -> Response<B> {
    let problem = BasicProblem {
        status: status.as_u16(),
        title: status.canonical_reason().unwrap_or_default().into(),
        code: code.into(),
        detail: detail.into(),
    };
    let body = serde_json::to_string(&problem).expect("a problem has only text and a number");
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response
        .extensions_mut()
        .insert(ProblemDetail(problem.detail));
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(CONTENT_TYPE));
    response
}
