//! The answer to a request that was not served, and the headers of a rate limit.

use fusebox_engine::{Quota, RejectReason, Rejected};
use fusebox_shared::problem::{self, BasicProblem};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header};

use crate::http::REJECTED;

pub fn describe(quota: Option<Quota>, headers: &mut HeaderMap) {
    let Some(Quota { limit, remaining, reset }) = quota else { return };
    headers.insert(HeaderName::from_static("ratelimit-limit"), limit.into());
    headers.insert(HeaderName::from_static("ratelimit-remaining"), remaining.into());
    headers.insert(HeaderName::from_static("ratelimit-reset"), (reset.as_secs_f64().ceil() as u64).into());
}

pub fn answer<B: From<String>>(refused: Rejected) -> Response<B> {
    let Rejected { why, quota, .. } = refused;
    let status = StatusCode::from_u16(why.status()).unwrap_or(StatusCode::SERVICE_UNAVAILABLE);
    let detail = match why {
        RejectReason::Deadline => "The request ran out of time.",
        RejectReason::Shed => "Requests of this priority are being shed.",
        RejectReason::Overload => "The service has too many requests in progress.",
        RejectReason::RateLimit => "The request is over the rate limit.",
    };
    let problem = BasicProblem {
        status: status.as_u16(),
        title: status.canonical_reason().unwrap_or_default().into(),
        code: why.as_str().into(),
        detail: detail.into(),
    };
    let mut answer = Response::new(serde_json::json!(problem).to_string().into());
    *answer.status_mut() = status;
    let headers = answer.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(problem::CONTENT_TYPE));
    headers.insert(REJECTED, HeaderValue::from_static(why.as_str()));
    headers.extend(refused.retry_after_seconds().map(|wait| (header::RETRY_AFTER, wait.into())));
    describe(quota, headers);
    answer
}
