//! gRPC travels over HTTP, but it has its own statuses and its own deadline. This module translates
//! them, so that one policy can govern both.
//!
//! It follows gRPC's `PROTOCOL-HTTP2.md`, and the HTTP statuses in Google's `google/rpc/code.proto`.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

pub const TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");
const STATUS: HeaderName = HeaderName::from_static("grpc-status");
const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
const PUSHBACK: HeaderName = HeaderName::from_static("grpc-retry-pushback-ms");
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
/// A timeout has at most eight digits.
const MAX_TIMEOUT_VALUE: u128 = 99_999_999;

/// The HTTP status of each gRPC code, from OK to UNAUTHENTICATED.
const HTTP_STATUSES: [u16; 17] = [
    200, 499, 500, 400, 504, 404, 409, 403, 429, 400, 409, 400, 501, 500, 503, 500, 401,
];

/// A response extension that marks an error which Fusebox made itself, so that a gRPC caller can be
/// given it as a status.
#[derive(Clone)]
pub struct ProblemDetail(pub String);

/// The codes with which Fusebox itself ends a call.
#[derive(Clone, Copy)]
pub enum Code {
    InvalidArgument = 3,
    DeadlineExceeded = 4,
    ResourceExhausted = 8,
    Aborted = 10,
    Unimplemented = 12,
    Unavailable = 14,
}

/// Whether a request is gRPC. gRPC-Web is not: it is ordinary HTTP, with its status in its body.
pub fn is_grpc(headers: &HeaderMap) -> bool {
    let content_type = headers.get(header::CONTENT_TYPE).map(HeaderValue::as_bytes);
    match content_type.and_then(|value| value.split_at_checked("application/grpc".len())) {
        Some((start, [] | [b'+' | b';', ..])) => start.eq_ignore_ascii_case(b"application/grpc"),
        _ => false,
    }
}

/// Returns the HTTP status that stands for the `grpc-status` in a response's headers or trailers.
pub fn status_in(fields: &HeaderMap) -> Option<u16> {
    let code = fields.get(STATUS)?.to_str().ok();
    let status = code.and_then(|code| HTTP_STATUSES.get(code.parse::<usize>().ok()?));
    Some(status.copied().unwrap_or(500))
}

/// Returns the status of a response that has ended. One without a status has failed.
pub fn final_status(trailers: Option<&HeaderMap>) -> u16 {
    trailers.and_then(status_in).unwrap_or(500)
}

/// Returns the wait that a server asks for before a retry. A negative one means never.
pub fn pushback(fields: &HeaderMap) -> Option<Duration> {
    let millis = fields
        .get(PUSHBACK)?
        .to_str()
        .ok()
        .and_then(|text| text.parse().ok());
    Some(millis.map_or(Duration::MAX, Duration::from_millis))
}

pub fn timeout(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(TIMEOUT)?.to_str().ok()?;
    let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(digits.parse().ok()?)
}

/// The value is rounded up, so that the callee never gives up before its caller has.
pub fn timeout_header(time_left: Duration) -> HeaderValue {
    let millis = time_left.as_micros().div_ceil(1000);
    let text = if millis <= MAX_TIMEOUT_VALUE {
        format!("{millis}m")
    } else {
        format!("{}S", millis.div_ceil(1000).min(MAX_TIMEOUT_VALUE))
    };
    HeaderValue::try_from(text).expect("digits and a letter are valid in a header")
}

/// Returns the trailers that end a call with an error.
pub fn error_fields(code: Code, message: &str) -> HeaderMap {
    let message = utf8_percent_encode(message, ESCAPED).to_string();
    let message = HeaderValue::try_from(message).expect("an escaped message is valid in a header");
    HeaderMap::from_iter([(STATUS, (code as u16).into()), (MESSAGE, message)])
}

/// If Fusebox made this error response itself, rewrites its head as a gRPC status and returns true.
/// The caller must then drop its body.
pub fn rewrite_problem<B>(response: &mut Response<B>) -> bool {
    let Some(ProblemDetail(detail)) = response.extensions_mut().remove() else {
        return false;
    };
    let code = match response.status().as_u16() {
        400 | 422 => Code::InvalidArgument,
        404 | 501 => Code::Unimplemented,
        408 | 504 => Code::DeadlineExceeded,
        409 => Code::Aborted,
        413 | 429 | 431 => Code::ResourceExhausted,
        _ => Code::Unavailable,
    };
    *response.status_mut() = StatusCode::OK;
    let headers = response.headers_mut();
    headers.insert(
        header::CONTENT_TYPE,
        HeaderValue::from_static("application/grpc"),
    );
    headers.extend(error_fields(code, &detail));
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(name: HeaderName, value: &str) -> HeaderMap {
        HeaderMap::from_iter([(name, value.parse().unwrap())])
    }

    #[test]
    fn only_grpcs_own_content_types_are_grpc() {
        for (content_type, expected) in [
            ("application/grpc", true),
            ("Application/GRPC+proto", true),
            ("application/grpc;x=1", true),
            ("application/grpc-web+proto", false),
            ("application/json", false),
        ] {
            assert_eq!(
                is_grpc(&headers(header::CONTENT_TYPE, content_type)),
                expected,
                "{content_type}"
            );
        }
    }

    #[test]
    fn a_timeout_is_read_in_each_unit_and_written_in_eight_digits() {
        let read = |text| timeout(&headers(TIMEOUT, text)).map(|time| time.as_micros());
        assert_eq!(
            ["1H", "2M", "3S", "4m", "5u", "6000n"].map(read),
            [3_600_000_000, 120_000_000, 3_000_000, 4000, 5, 6].map(Some)
        );
        assert_eq!(["", "m", "5", "-1S", "5s"].map(read), [None; 5]);
        assert_eq!(timeout_header(Duration::from_micros(1001)), "2m");
        assert_eq!(timeout_header(Duration::from_secs(200_000)), "200000S");
    }

    #[test]
    fn a_code_that_is_not_known_is_a_server_error() {
        let read = |code| status_in(&headers(STATUS, code));
        assert_eq!(
            ["0", "5", "14", "17", "x"].map(read),
            [200, 404, 503, 500, 500].map(Some)
        );
    }
}
