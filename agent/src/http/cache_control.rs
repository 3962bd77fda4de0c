//! Reads what a message's headers say about reusing a stored response (RFC 9111, sections 4.2 and
//! 5).
//!
//! The policy's `max_staleness` is the operator's permission to serve a stale response. But the
//! dependency or the caller may still forbid that in a header. If a directive's argument cannot be
//! parsed, the strictest meaning is assumed.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, HeaderName, header};

/// Returns the comma-separated items of a header, from all of its lines.
pub fn list_items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let lines = headers.get_all(name).into_iter();
    lines
        .flat_map(|line| line.as_bytes().split(|byte| *byte == b','))
        .map(<[u8]>::trim_ascii)
}

/// Parses a header whose value is an HTTP date.
pub fn date(headers: &HeaderMap, name: HeaderName) -> Option<SystemTime> {
    httpdate::parse_http_date(headers.get(name)?.to_str().ok()?.trim()).ok()
}

fn parse_seconds(text: &[u8]) -> Option<Duration> {
    let digits = str::from_utf8(text).ok()?.trim().trim_matches('"');
    digits.parse().ok().map(Duration::from_secs)
}

/// Returns the argument of a `Cache-Control` directive, or `None` if the directive is absent. An
/// argument that is missing counts as zero. If the directive is repeated, the shortest counts.
fn directive(headers: &HeaderMap, name: &str) -> Option<Duration> {
    // Some servers separate directives with semicolons.
    let directives = list_items(headers, header::CACHE_CONTROL)
        .flat_map(|item| item.split(|byte| *byte == b';'));
    let arguments = directives.filter_map(|directive| {
        let mut parts = directive.splitn(2, |byte| *byte == b'=');
        let is_wanted = parts
            .next()?
            .trim_ascii()
            .eq_ignore_ascii_case(name.as_bytes());
        is_wanted.then(|| parts.next().and_then(parse_seconds).unwrap_or_default())
    });
    arguments.min()
}

pub fn has_directive(headers: &HeaderMap, name: &str) -> bool {
    directive(headers, name).is_some()
}

fn is_no_cache(headers: &HeaderMap) -> bool {
    if headers.contains_key(header::CACHE_CONTROL) {
        return has_directive(headers, "no-cache");
    }
    list_items(headers, header::PRAGMA).any(|item| item.eq_ignore_ascii_case(b"no-cache"))
}

/// Returns the age at which a stored response becomes too old for this request.
pub fn request_age_limit(headers: &HeaderMap) -> Duration {
    if is_no_cache(headers) {
        return Duration::ZERO;
    }
    directive(headers, "max-age").unwrap_or(Duration::MAX)
}

/// Returns the age at which this response may no longer be used without asking the dependency.
pub fn response_age_limit(headers: &HeaderMap) -> Duration {
    if has_directive(headers, "no-store") || is_no_cache(headers) {
        return Duration::ZERO;
    }
    if ["must-revalidate", "proxy-revalidate", "s-maxage"]
        .iter()
        .any(|name| has_directive(headers, name))
    {
        return freshness_lifetime(headers);
    }
    match directive(headers, "stale-if-error") {
        Some(staleness) => freshness_lifetime(headers).saturating_add(staleness),
        None => Duration::MAX,
    }
}

/// Returns the age at which the response says that it becomes stale, if it says.
pub fn declared_lifetime(headers: &HeaderMap) -> Option<Duration> {
    let is_declared = headers.contains_key(header::EXPIRES)
        || has_directive(headers, "max-age")
        || has_directive(headers, "s-maxage");
    is_declared.then(|| freshness_lifetime(headers))
}

fn freshness_lifetime(headers: &HeaderMap) -> Duration {
    if let Some(lifetime) = directive(headers, "s-maxage").or_else(|| directive(headers, "max-age"))
    {
        return lifetime;
    }
    let sent = date(headers, header::DATE).unwrap_or_else(SystemTime::now);
    date(headers, header::EXPIRES)
        .and_then(|expires| expires.duration_since(sent).ok())
        .unwrap_or_default()
}

/// Returns how old a response is when it arrives, by its `Age` or its `Date`, whichever is older.
pub fn age(headers: &HeaderMap) -> Duration {
    let declared = list_items(headers, header::AGE)
        .next()
        .and_then(parse_seconds)
        .unwrap_or_default();
    let apparent = date(headers, header::DATE)
        .and_then(|sent| sent.elapsed().ok())
        .unwrap_or_default();
    // An HTTP date has only whole seconds, so the fraction says nothing.
    declared.max(Duration::from_secs(apparent.as_secs()))
}
