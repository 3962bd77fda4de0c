//! Builds the response to a request that the inbound layer did not serve, and the headers that
//! tell a caller about its rate limit.

use fusebox_engine::{Quota, RejectReason, Rejected};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header};

use crate::http::{REJECTED, proxy::problem_response};

/// Adds the `RateLimit-*` headers, if the service has a rate limit.
pub fn add_rate_limit_headers(quota: Option<Quota>, headers: &mut HeaderMap) {
    let Some(Quota {
        limit,
        remaining,
        reset,
    }) = quota
    else {
        return;
    };
    headers.insert(HeaderName::from_static("ratelimit-limit"), limit.into());
    headers.insert(
        HeaderName::from_static("ratelimit-remaining"),
        remaining.into(),
    );
    headers.insert(
        HeaderName::from_static("ratelimit-reset"),
        (reset.as_secs_f64().ceil() as u64).into(),
    );
}

/// Builds the response to a request that was refused.
pub fn response<B: From<String>>(rejected: Rejected) -> Response<B> {
    let Rejected { why, quota, .. } = rejected;
    let status = StatusCode::from_u16(why.status()).unwrap_or(StatusCode::SERVICE_UNAVAILABLE);
    let detail = match why {
        RejectReason::Deadline => "The request ran out of time.",
        RejectReason::Shed => "Requests of this priority are being shed.",
        RejectReason::Overload => "The service has too many requests in progress.",
        RejectReason::RateLimit => "The request is over the rate limit.",
    };
    let mut response = problem_response(status, why.as_str(), detail);
    let headers = response.headers_mut();
    headers.insert(REJECTED, HeaderValue::from_static(why.as_str()));
    if let Some(seconds) = rejected.retry_after_seconds() {
        headers.insert(header::RETRY_AFTER, seconds.into());
    }
    add_rate_limit_headers(quota, headers);
    response
}

/// Builds the response to a request whose handler ran out of time.
pub fn deadline_exceeded<B: From<String>>() -> Response<B> {
    response(Rejected {
        why: RejectReason::Deadline,
        retry_after: None,
        quota: None,
    })
}
