//! The last good answer to each GET.
//!
//! The key is the URL and every request header but those of tracing and the deadline, so an answer goes only to a
//! caller that the dependency could not tell from the one that got it.

use std::sync::Arc;

use bytes::Bytes;
use fusebox_shared::limits::MIB;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, header, request::Parts};

use super::{Body, DEADLINE, DEGRADED};
use crate::LastGood;

const ONE_ANSWER: usize = MIB;
const ALL_ANSWERS: usize = 32 * MIB;
/// What an entry costs beyond its bytes.
const OVERHEAD: usize = 1024;

const TRACING: &[&str] = &[
    "traceparent",
    "tracestate",
    "b3",
    "x-request-id",
    "x-correlation-id",
    "x-amzn-trace-id",
    "x-cloud-trace-context",
    "uber-trace-id",
    "sentry-trace",
    "grpc-trace-bin",
    "x-datadog-trace-id",
    "x-datadog-parent-id",
    "x-datadog-sampling-priority",
    "x-datadog-tags",
];

pub type Key = Vec<u8>;
pub type Answers = LastGood<Key, Response<Bytes>>;

pub fn answers() -> Answers {
    LastGood::weighing(ALL_ANSWERS, |key, answer| {
        let headers = answer.headers().iter().map(|(name, value)| name.as_str().len() + value.len());
        OVERHEAD + key.len() + answer.body().len() + headers.sum::<usize>()
    })
}

fn lists(headers: &HeaderMap, name: HeaderName, word: &[u8]) -> bool {
    let mut items =
        headers.get_all(name).into_iter().flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
    items.any(|item| item.trim_ascii().eq_ignore_ascii_case(word))
}

/// None for a request whose answer may not be kept.
pub fn key(head: &Parts, body: &Body) -> Option<Key> {
    if head.method != Method::GET
        || !body.whole()?.is_empty()
        || lists(&head.headers, header::CACHE_CONTROL, b"no-store")
    {
        return None;
    }
    let is_passing = |name: &HeaderName| {
        name == DEADLINE || TRACING.contains(&name.as_str()) || name.as_str().starts_with("x-b3-")
    };
    let mut headers: Vec<_> = head.headers.iter().filter(|(name, _)| !is_passing(name)).collect();
    headers.sort_by_key(|(name, _)| name.as_str());
    let mut key = head.uri.to_string().into_bytes();
    // No URL, name or value can hold a line break.
    headers.iter().for_each(|(name, value)| {
        key.extend([b"\n", name.as_str().as_bytes(), b":", value.as_bytes()].concat())
    });
    Some(key)
}

/// An answer being copied as it arrives.
pub struct Copy {
    answers: Arc<Answers>,
    key: Key,
    /// Without a body once that has proved too large.
    answer: Response<Option<Vec<u8>>>,
}

impl Copy {
    /// An answer that may not be kept ends the one that was.
    pub fn begin(answers: &Arc<Answers>, key: Key, live: &Response<Body>) -> Option<Self> {
        let headers = live.headers();
        if headers.contains_key(DEGRADED) {
            return None;
        }
        if !live.status().is_success()
            || lists(headers, header::CACHE_CONTROL, b"no-store")
            || lists(headers, header::VARY, b"*")
        {
            answers.set(&key, None);
            return None;
        }
        let mut answer = Response::new(Some(Vec::new()));
        *answer.status_mut() = live.status();
        // A cookie was meant for one caller. Values are copied, since each would pin the connection's whole buffer.
        let shared = headers.iter().filter(|(name, _)| *name != header::SET_COOKIE);
        let copied = shared.filter_map(|(name, value)| {
            Some((name.clone(), HeaderValue::from_bytes(value.as_bytes()).ok()?))
        });
        *answer.headers_mut() = copied.collect();
        Some(Self { answers: answers.clone(), key, answer })
    }

    pub fn extend(&mut self, data: &[u8]) {
        let body = self.answer.body_mut();
        body.take_if(|body| body.len() + data.len() > ONE_ANSWER);
        body.iter_mut().for_each(|body| body.extend_from_slice(data));
    }

    pub fn keep(self) {
        let (head, body) = self.answer.into_parts();
        self.answers
            .set(&self.key, body.map(|body| Response::from_parts(head, body.into_boxed_slice().into())));
    }
}
