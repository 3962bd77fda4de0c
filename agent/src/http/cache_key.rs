//! Which requests may share a last good answer.
//!
//! Any header might carry an identity, so the key is the URL and every header that is not known to be harmless. Trace
//! and request ids are left out, because they differ on every request and no stored answer would ever be found.

use http::{HeaderMap, header, request::Parts};

use super::cache_control::members;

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
const PER_REQUEST_PREFIXES: &[&str] =
    &["eagleeye-rpc", "ot-tracer-", "pinpoint-", "x-b3-", "x-datadog-", "x-instana-", "x-newrelic-"];
/// These end the names that many vendors use, and are compared without case or punctuation.
const PER_REQUEST_ENDINGS: &[&str] =
    &["correlationid", "spancontext", "spanid", "tracecontext", "traceid", "traceparent", "tracestate"];

/// Lists of `name=value` entries, some of which belong to one trace, while others can name a user or a tenant.
const BAGGAGE: &[&str] = &["baggage", "correlation-context", "jaeger-baggage"];
/// Each such header is one baggage entry.
const BAGGAGE_PREFIXES: &[&str] = &["baggage-", "ot-baggage-", "uberctx-"];
const PER_REQUEST_ENTRIES: &[&str] = &["parentid", "requestid", "sampled", "xrequestid"];

/// The letters and digits of a name, in lower case and last first.
fn letters_backwards(name: &[u8]) -> impl Iterator<Item = u8> {
    name.iter().rev().copied().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase())
}

fn has_per_request_ending(name: &[u8]) -> bool {
    PER_REQUEST_ENDINGS
        .iter()
        .any(|ending| letters_backwards(name).take(ending.len()).eq(ending.bytes().rev()))
}

fn is_per_request_entry(entry: &[u8]) -> bool {
    let name = entry.split(|byte| *byte == b'=').next().unwrap_or_default();
    (name.starts_with(b"sentry-") && !name.starts_with(b"sentry-user"))
        || has_per_request_ending(name)
        || PER_REQUEST_ENTRIES.iter().any(|known| letters_backwards(name).eq(known.bytes().rev()))
}

/// `name` is in lower case. The caching headers are applied when an answer is looked up.
fn is_left_out(name: &str) -> bool {
    let entry = BAGGAGE_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix));
    matches!(name, "cache-control" | "pragma")
        || PER_REQUEST_NAMES.contains(&name)
        || PER_REQUEST_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || has_per_request_ending(name.as_bytes())
        || entry.is_some_and(|entry| is_per_request_entry(entry.as_bytes()))
}

pub fn of(head: &Parts) -> Vec<u8> {
    let mut fields: Vec<(&str, &[u8])> = Vec::with_capacity(head.headers.len());
    for name in head.headers.keys() {
        if BAGGAGE.contains(&name.as_str()) {
            let first = fields.len();
            for entry in members(&head.headers, name.clone()) {
                if !entry.is_empty() && !is_per_request_entry(entry) {
                    fields.push((name.as_str(), entry));
                }
            }
            // Libraries write entries in any order. Those with one name keep theirs, since it can decide which wins.
            fields[first..].sort_by_key(|&(_, entry)| entry.split(|byte| *byte == b'=').next());
        } else if !is_left_out(name.as_str()) {
            for value in head.headers.get_all(name) {
                fields.push((name.as_str(), value.as_bytes()));
            }
        }
    }
    fields.sort_by_key(|&(name, _)| name);
    let mut key = head.uri.to_string().into_bytes();
    for (name, value) in fields {
        // No URL, name or value can hold a line break.
        key.push(b'\n');
        key.extend_from_slice(name.as_bytes());
        key.push(b':');
        key.extend_from_slice(value);
    }
    key
}

/// Whether the key holds everything on which an answer says that it depends.
pub fn covers_vary(answer: &HeaderMap) -> bool {
    members(answer, header::VARY).all(|name| {
        let name = String::from_utf8_lossy(name).to_ascii_lowercase();
        name != "*" && !BAGGAGE.contains(&name.as_str()) && !is_left_out(&name)
    })
}
