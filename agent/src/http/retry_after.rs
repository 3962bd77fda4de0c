//! How long a dependency has asked its callers to stay away.
//!
//! Servers write `Retry-After` in many ways that RFC 9110 does not allow. Any of them still asks for a wait, so a
//! value that cannot be read with certainty means that the call is not retried.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, header};

use super::cache_control;

/// Zero if there is no such header, and the longest wait if there are several.
pub fn wait(headers: &HeaderMap) -> Duration {
    let mut longest = Duration::ZERO;
    for line in headers.get_all(header::RETRY_AFTER) {
        let asked = line.to_str().ok().and_then(|text| parse(text.trim(), headers));
        longest = longest.max(asked.unwrap_or(Duration::MAX));
    }
    longest
}

fn parse(text: &str, headers: &HeaderMap) -> Option<Duration> {
    if let Ok(date) = httpdate::parse_http_date(text) {
        // Measured from the answer's own date, so that the two clocks need not agree.
        let now = cache_control::date(headers, header::DATE).unwrap_or_else(SystemTime::now);
        return Some(date.duration_since(now).unwrap_or_default());
    }
    // A proxy may have joined several lines with commas.
    let mut longest = Duration::ZERO;
    for seconds in text.split(',') {
        longest = longest.max(Duration::try_from_secs_f64(seconds.trim().parse().ok()?).ok()?);
    }
    // "1,000" is more likely one number than two.
    let is_ambiguous = text.split(',').skip(1).any(|rest| !rest.starts_with(' '));
    (!is_ambiguous).then_some(longest)
}
