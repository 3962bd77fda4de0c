//! What a message's headers say about reusing a stored answer (RFC 9111, sections 4.2 and 5).
//!
//! The policy's `max_staleness` is the operator's permission to serve a stale answer. It gives way to a dependency
//! or a caller that forbids this. A directive whose argument cannot be read is taken at its strictest.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, HeaderName, header};

/// The members of a header that is a list.
pub fn members(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let lines = headers.get_all(name).into_iter();
    lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b',')).map(<[u8]>::trim_ascii)
}

pub fn date(headers: &HeaderMap, name: HeaderName) -> Option<SystemTime> {
    httpdate::parse_http_date(headers.get(name)?.to_str().ok()?.trim()).ok()
}

fn seconds(text: &[u8]) -> Option<Duration> {
    let digits = str::from_utf8(text).ok()?.trim().trim_matches('"');
    digits.parse().ok().map(Duration::from_secs)
}

/// None if `Cache-Control` lacks the directive. Otherwise its shortest argument, which is zero if it has none.
fn directive(headers: &HeaderMap, name: &str) -> Option<Duration> {
    // Some servers separate directives with semicolons.
    let directives =
        members(headers, header::CACHE_CONTROL).flat_map(|member| member.split(|byte| *byte == b';'));
    let arguments = directives.filter_map(|directive| {
        let mut parts = directive.splitn(2, |byte| *byte == b'=');
        let is_wanted = parts.next()?.trim_ascii().eq_ignore_ascii_case(name.as_bytes());
        is_wanted.then(|| parts.next().and_then(seconds).unwrap_or_default())
    });
    arguments.min()
}

pub fn has(headers: &HeaderMap, name: &str) -> bool {
    directive(headers, name).is_some()
}

fn is_no_cache(headers: &HeaderMap) -> bool {
    if headers.contains_key(header::CACHE_CONTROL) {
        return has(headers, "no-cache");
    }
    members(headers, header::PRAGMA).any(|member| member.eq_ignore_ascii_case(b"no-cache"))
}

/// The age from which a request does not want a stored answer.
pub fn request_age_limit(headers: &HeaderMap) -> Duration {
    if is_no_cache(headers) {
        return Duration::ZERO;
    }
    directive(headers, "max-age").unwrap_or(Duration::MAX)
}

/// The age from which an answer must not be used without asking the dependency.
pub fn answer_age_limit(headers: &HeaderMap) -> Duration {
    if has(headers, "no-store") || is_no_cache(headers) {
        return Duration::ZERO;
    }
    if ["must-revalidate", "proxy-revalidate", "s-maxage"].iter().any(|name| has(headers, name)) {
        return freshness_lifetime(headers);
    }
    match directive(headers, "stale-if-error") {
        Some(staleness) => freshness_lifetime(headers).saturating_add(staleness),
        None => Duration::MAX,
    }
}

fn freshness_lifetime(headers: &HeaderMap) -> Duration {
    if let Some(lifetime) = directive(headers, "s-maxage").or_else(|| directive(headers, "max-age")) {
        return lifetime;
    }
    let sent = date(headers, header::DATE).unwrap_or_else(SystemTime::now);
    date(headers, header::EXPIRES).and_then(|expires| expires.duration_since(sent).ok()).unwrap_or_default()
}

/// How old an answer is as it arrives, by its `Age` or its `Date`, whichever says more.
pub fn age(headers: &HeaderMap) -> Duration {
    let declared = members(headers, header::AGE).next().and_then(seconds).unwrap_or_default();
    let apparent = date(headers, header::DATE).and_then(|sent| sent.elapsed().ok()).unwrap_or_default();
    // A date has whole seconds only.
    declared.max(Duration::from_secs(apparent.as_secs()))
}
