//! Reads how long a dependency has asked its callers to wait before they retry.
//!
//! Servers write `Retry-After` in many ways that RFC 9110 does not allow. Each of those still asks
//! for a wait. So if a value cannot be parsed with certainty, the call is not retried at all.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, header};

use super::cache_control;

/// Returns the longest wait that the headers ask for. It is zero if they ask for none, and
/// `Duration::MAX` if a value cannot be parsed.
pub fn wait(headers: &HeaderMap) -> Duration {
    let mut longest = Duration::ZERO;
    for line in headers.get_all(header::RETRY_AFTER) {
        let asked = line
            .to_str()
            .ok()
            .and_then(|text| parse(text.trim(), headers));
        longest = longest.max(asked.unwrap_or(Duration::MAX));
    }
    longest
}

fn parse(text: &str, headers: &HeaderMap) -> Option<Duration> {
    if let Ok(date) = httpdate::parse_http_date(text) {
        // The wait is measured from the response's own date, so the two clocks need not agree.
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
