//! Decides which requests may share a last good answer.
//!
//! One user's response must never be served to another, and any header might identify a user. So
//! the key is the URL and every header that is not known to be harmless. Trace ids and request ids
//! are left out, because they differ on every request, and no stored response would ever be found.

use http::{HeaderMap, header, request::Parts};

use super::cache_control::list_items;

/// These headers differ on every request, and identify no user.
const PER_REQUEST_NAMES: &[&str] = &[
    "amz-sdk-invocation-id",
    "amz-sdk-request",
    "b3",
    "cf-ray",
    "client-request-id",
    "fusebox-deadline-ms",
    "grpc-timeout",
    "grpc-trace-bin",
    "jaeger-debug-id",
    "l5d-ctx-trace",
    "newrelic",
    "request-id",
    "sentry-trace",
    "singularityheader",
    "sw6",
    "sw8",
    "sw8-x",
    "x-amz-cf-id",
    "x-amzn-requestid",
    "x-appengine-request-log-id",
    "x-azure-ref",
    "x-client-request-id",
    "x-dynatrace",
    "x-envoy-attempt-count",
    "x-envoy-expected-rq-timeout-ms",
    "x-honeycomb-trace",
    "x-ms-client-request-id",
    "x-ms-request-id",
    "x-ms-request-root-id",
    "x-queue-start",
    "x-request-id",
    "x-request-start",
    "x-trace",
    "x-vcap-request-id",
];
const PER_REQUEST_PREFIXES: &[&str] = &[
    "eagleeye-rpc",
    "ot-tracer-",
    "pinpoint-",
    "x-b3-",
    "x-datadog-",
    "x-instana-",
    "x-newrelic-",
];
/// Many vendors use names that end like this. Case and punctuation are ignored in the comparison.
const PER_REQUEST_ENDINGS: &[&str] = &[
    "correlationid",
    "spancontext",
    "spanid",
    "tracecontext",
    "traceid",
    "traceparent",
    "tracestate",
];

/// These headers are lists of `name=value` entries. Some entries belong to one trace, but others
/// can identify a user or a tenant.
const BAGGAGE: &[&str] = &["baggage", "correlation-context", "jaeger-baggage"];
/// A header with one of these prefixes is a single baggage entry.
const BAGGAGE_PREFIXES: &[&str] = &["baggage-", "ot-baggage-", "uberctx-"];
const PER_REQUEST_ENTRIES: &[&str] = &["parentid", "requestid", "sampled", "xrequestid"];

/// Returns the letters and digits of a name, in lower case and in reverse order.
fn letters_backwards(name: &[u8]) -> impl Iterator<Item = u8> {
    name.iter()
        .rev()
        .copied()
        .filter(u8::is_ascii_alphanumeric)
        .map(|byte| byte.to_ascii_lowercase())
}

fn has_per_request_ending(name: &[u8]) -> bool {
    PER_REQUEST_ENDINGS.iter().any(|ending| {
        letters_backwards(name)
            .take(ending.len())
            .eq(ending.bytes().rev())
    })
}

fn is_per_request_entry(entry: &[u8]) -> bool {
    let name = entry.split(|byte| *byte == b'=').next().unwrap_or_default();
    (name.starts_with(b"sentry-") && !name.starts_with(b"sentry-user"))
        || has_per_request_ending(name)
        || PER_REQUEST_ENTRIES
            .iter()
            .any(|known| letters_backwards(name).eq(known.bytes().rev()))
}

/// Returns true if a header is left out of the key. `name` must be in lower case. The caching
/// headers are left out because they are applied when a response is looked up.
fn is_excluded(name: &str) -> bool {
    let entry = BAGGAGE_PREFIXES
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix));
    matches!(name, "cache-control" | "pragma")
        || PER_REQUEST_NAMES.contains(&name)
        || PER_REQUEST_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
        || has_per_request_ending(name.as_bytes())
        || entry.is_some_and(|entry| is_per_request_entry(entry.as_bytes()))
}

/// Builds the cache key of a request.
pub fn for_request(head: &Parts) -> Vec<u8> {
    let mut fields: Vec<(&str, &[u8])> = Vec::with_capacity(head.headers.len());
    for name in head.headers.keys() {
        if BAGGAGE.contains(&name.as_str()) {
            let first = fields.len();
            for entry in list_items(&head.headers, name.clone()) {
                if !entry.is_empty() && !is_per_request_entry(entry) {
                    fields.push((name.as_str(), entry));
                }
            }
            // Libraries write entries in any order, so they are sorted by name. Entries with the
            // same name keep their order, because it can decide which of them wins.
            fields[first..].sort_by_key(|&(_, entry)| entry.split(|byte| *byte == b'=').next());
        } else if !is_excluded(name.as_str()) {
            for value in head.headers.get_all(name) {
                fields.push((name.as_str(), value.as_bytes()));
            }
        }
    }
    fields.sort_by_key(|&(name, _)| name);
    let mut key = head.uri.to_string().into_bytes();
    for (name, value) in fields {
        // No URL, name or value can contain a line break, so two requests cannot share a key by
        // accident.
        key.push(b'\n');
        key.extend_from_slice(name.as_bytes());
        key.push(b':');
        key.extend_from_slice(value);
    }
    key
}

/// Returns true if the key includes every header that the response's `Vary` names.
pub fn covers_vary(response: &HeaderMap) -> bool {
    list_items(response, header::VARY).all(|name| {
        let name = String::from_utf8_lossy(name).to_ascii_lowercase();
        name != "*" && !BAGGAGE.contains(&name.as_str()) && !is_excluded(&name)
    })
}
