//! The answer to a request that was not served, and the headers of a rate limit.

use std::time::Duration;

use fusebox_shared::{
    api::Problem,
    call::{Quota, TurnedAway, Unwelcome},
};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header};

use crate::http::REJECTED;

fn seconds(time: Duration) -> u64 {
    time.as_secs_f64().ceil() as u64
}

pub fn describe(quota: Option<Quota>, headers: &mut HeaderMap) {
    let Some(Quota { limit, remaining, reset }) = quota else { return };
    headers.insert(HeaderName::from_static("ratelimit-limit"), limit.into());
    headers.insert(HeaderName::from_static("ratelimit-remaining"), remaining.into());
    headers.insert(HeaderName::from_static("ratelimit-reset"), seconds(reset).into());
}

pub fn answer<B: From<String>>(TurnedAway { why, retry_after, quota }: TurnedAway) -> Response<B> {
    let (status, detail) = match why {
        Unwelcome::Deadline => (StatusCode::GATEWAY_TIMEOUT, "The request ran out of time."),
        Unwelcome::Shed => (StatusCode::SERVICE_UNAVAILABLE, "Requests of this priority are being shed."),
        Unwelcome::Overload => {
            (StatusCode::SERVICE_UNAVAILABLE, "The service has too many requests in progress.")
        }
        Unwelcome::RateLimit => (StatusCode::TOO_MANY_REQUESTS, "The request is over the rate limit."),
    };
    let problem = Problem {
        status: status.as_u16(),
        title: status.canonical_reason().unwrap_or_default().into(),
        code: why.to_string(),
        detail: detail.into(),
        field: None,
        diagnostics: Vec::new(),
        findings: Vec::new(),
    };
    let mut answer = Response::new(serde_json::json!(problem).to_string().into());
    *answer.status_mut() = status;
    let headers = answer.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
    headers.insert(REJECTED, HeaderValue::from_static(why.as_str()));
    headers.extend(retry_after.map(|wait| (header::RETRY_AFTER, seconds(wait).max(1).into())));
    describe(quota, headers);
    answer
}
