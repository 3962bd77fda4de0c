//! The last good answer to each GET, to stand in for a dependency that is down.
//!
//! This is a cache that is read only in an outage, and it follows RFC 9111. `cache_key` says which requests share an
//! answer, `cache_control` for how long an answer may be used, and `invalidation` which writes end it.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use fusebox_shared::{limits::MIB, protocol::Ability};
use http::{HeaderValue, Method, Response, header, request::Parts};
use tokio::time::Instant;

use super::{
    Body, DEGRADED, HttpLayer, HttpState, cache_control, cache_key,
    invalidation::{Resources, Version},
};
use crate::{LastGood, call::fallback::Source};

const ONE_ANSWER: usize = MIB;
const ALL_ANSWERS: usize = 32 * MIB;
/// What an entry costs beyond its bytes.
const OVERHEAD: usize = 1024;

pub type Answers = LastGood<Vec<u8>, Stored>;

#[derive(Clone)]
pub struct Stored {
    answer: Response<Bytes>,
    version: Version,
    age_when_stored: Duration,
    /// The age from which the answer's own headers forbid its use.
    age_limit: Duration,
}

pub fn answers() -> Answers {
    LastGood::weighing(ALL_ANSWERS, |key: &Vec<u8>, stored: &Stored| {
        let headers = stored.answer.headers().iter().map(|(name, value)| name.as_str().len() + value.len());
        OVERHEAD + key.len() + stored.answer.body().len() + headers.sum::<usize>()
    })
}

/// What a request needs in order to store its answer, or to find an earlier one.
pub struct Key {
    bytes: Vec<u8>,
    /// The resource's version when the call began.
    version: Version,
    began: Instant,
    /// The age from which the request does not want a stored answer.
    age_limit: Duration,
}

impl Key {
    /// None for a request whose answer may not be kept.
    pub fn of(head: &Parts, resources: &Resources) -> Option<Self> {
        if head.method != Method::GET || cache_control::has(&head.headers, "no-store") {
            return None;
        }
        Some(Self {
            bytes: cache_key::of(head),
            version: resources.version(&head.uri),
            began: Instant::now(),
            age_limit: cache_control::request_age_limit(&head.headers),
        })
    }
}

/// One request's place among the last good answers.
pub struct Slot<'a> {
    pub layer: &'a HttpLayer,
    pub key: Key,
}

impl Source<Response<Bytes>> for Slot<'_> {
    fn capabilities(provide: &mut impl FnMut(Ability)) {
        provide(Ability::LastGood);
    }

    /// Good answers are stored by [`Copy`], so this hears only of those that end the stored one.
    fn store(&mut self, _: Option<&Response<Bytes>>) {
        self.layer.kept.set(&self.key.bytes, None);
    }

    fn get(self, max_staleness: Option<Duration>) -> Option<(Response<Bytes>, Option<Duration>)> {
        let (stored, held_for): (Stored, _) = self.layer.kept.slot(self.key.bytes).get(max_staleness)?;
        let age = stored.age_when_stored.saturating_add(held_for?);
        let age_limit = stored.age_limit.min(self.key.age_limit);
        if age >= age_limit || !self.layer.state.resources.is_current(stored.version) {
            return None;
        }
        let mut answer = stored.answer;
        answer.headers_mut().insert(header::AGE, age.as_secs().into());
        Some((answer, held_for))
    }
}

/// An answer being copied as it arrives.
pub struct Copy {
    answers: Arc<Answers>,
    state: Arc<HttpState>,
    key: Key,
    /// Without a body once that has proved too large.
    answer: Response<Option<Vec<u8>>>,
    /// The age that the answer had before our request for it.
    earlier_age: Duration,
    age_limit: Duration,
}

impl Copy {
    /// An answer that may not be kept ends the one that was.
    pub fn begin(layer: &HttpLayer, key: Key, live: &Response<Body>) -> Option<Self> {
        let headers = live.headers();
        if headers.contains_key(DEGRADED) {
            return None;
        }
        let age_limit = cache_control::answer_age_limit(headers);
        if !live.status().is_success() || age_limit.is_zero() || !cache_key::covers_vary(headers) {
            layer.kept.set(&key.bytes, None);
            return None;
        }
        let mut answer = Response::new(Some(Vec::new()));
        *answer.status_mut() = live.status();
        // A cookie was meant for one caller, and trailers are not kept. Values are copied, since each would pin the
        // connection's whole buffer.
        let shared =
            headers.iter().filter(|(name, _)| *name != header::SET_COOKIE && *name != header::TRAILER);
        let copied = shared.filter_map(|(name, value)| {
            Some((name.clone(), HeaderValue::from_bytes(value.as_bytes()).ok()?))
        });
        *answer.headers_mut() = copied.collect();
        Some(Self {
            answers: layer.kept.clone(),
            state: layer.state.clone(),
            key,
            answer,
            earlier_age: cache_control::age(headers),
            age_limit,
        })
    }

    pub fn extend(&mut self, data: &[u8]) {
        let body = self.answer.body_mut();
        body.take_if(|body| body.len() + data.len() > ONE_ANSWER);
        body.iter_mut().for_each(|body| body.extend_from_slice(data));
    }

    pub fn keep(self) {
        // A write was answered while this answer was on its way, so it may be out of date already.
        if !self.state.resources.is_current(self.key.version) {
            return;
        }
        let (head, body) = self.answer.into_parts();
        let stored = body.map(|body| Stored {
            answer: Response::from_parts(head, body.into_boxed_slice().into()),
            version: self.key.version,
            age_when_stored: self.earlier_age.saturating_add(self.key.began.elapsed()),
            age_limit: self.age_limit,
        });
        self.answers.set(&self.key.bytes, stored);
    }
}
