//! Builds the response to a request that the inbound layer did not serve, and the headers that
//! tell a caller about its rate limit.

use fusebox_engine::{BucketLevel, RejectReason, Rejected};
use fusebox_shared::policy::DegradedResponse;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header};

use crate::http::{DEGRADED, REJECTED, proxy::problem_response};

/// Adds the `RateLimit-*` headers, if the service has a rate limit.
pub fn add_rate_limit_headers(level: Option<BucketLevel>, headers: &mut HeaderMap) {
    let Some(BucketLevel {
        limit,
        remaining,
        reset,
    }) = level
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
pub fn response(rejected: Rejected) -> Response<String> {
    let Rejected { why, level, .. } = rejected;
    let status = StatusCode::from_u16(why.status()).unwrap_or(StatusCode::SERVICE_UNAVAILABLE);
    let detail = match why {
        RejectReason::Deadline => "The request ran out of time.",
        RejectReason::Shed => "Requests of this priority are being shed.",
        RejectReason::Overload => "The service has too many requests in progress.",
        RejectReason::RateLimit => "The request is over the rate limit.",
        RejectReason::Switch => "A switch has turned this feature off for now.",
    };
    let mut response = problem_response(status, why.as_str(), detail);
    let headers = response.headers_mut();
    headers.insert(REJECTED, HeaderValue::from_static(why.as_str()));
    if let Some(seconds) = rejected.retry_after_seconds() {
        headers.insert(header::RETRY_AFTER, seconds.into());
    }
    add_rate_limit_headers(level, headers);
    response
}

/// Builds the response to a request that was refused for a reason that gives no time to wait.
pub fn plain(why: RejectReason) -> Response<String> {
    response(Rejected {
        why,
        retry_after: None,
        level: None,
    })
}

/// Builds a route's own answer to a request that its switch degrades.
pub fn degraded(answer: &DegradedResponse) -> Response<String> {
    let marker = if answer.status < 400 {
        DEGRADED
    } else {
        REJECTED
    };
    let response = Response::builder()
        .status(answer.status)
        .header(header::CONTENT_TYPE, &answer.content_type)
        // A cache would go on serving this answer after the switch has been released.
        .header(header::CACHE_CONTROL, "no-store")
        .header(marker, RejectReason::Switch.as_str())
        .body(answer.body.clone());
    response.expect("the policy's parser has checked the status and the type")
}
