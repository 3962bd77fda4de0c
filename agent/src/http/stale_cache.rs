//! Keeps the last good answer to each GET. It is served while the dependency is down, and also at
//! other times if the policy has a `cache`.
//!
//! This is an HTTP cache, and it follows RFC 9111. Three other modules hold its rules:
//!
//! - `cache_key` decides which requests share a response.
//! - `cache_control` decides for how long a response may be used.
//! - `invalidation` decides which writes make a response unusable.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use fusebox_shared::{limits::MIB, policy::Cache, protocol::Capability};
use http::{HeaderValue, Method, Response, header, request::Parts};
use tokio::time::Instant;

use super::{
    Body, DEGRADED, HttpLayer, HttpState, cache_control, cache_key,
    invalidation::{Resources, Version},
};
use crate::{LastGood, call::fallback::Source};

pub const MAX_RESPONSE_BYTES: usize = MIB;
const MAX_CACHE_BYTES: usize = 32 * MIB;
/// The memory that an entry is assumed to use in addition to its key, headers and body.
const ENTRY_OVERHEAD: usize = 1024;

pub type StaleCache = LastGood<Vec<u8>, StoredResponse>;

#[derive(Clone)]
pub struct StoredResponse {
    response: Response<Bytes>,
    version: Version,
    age_when_stored: Duration,
    /// The age at which the response's own headers forbid its use.
    age_limit: Duration,
    /// A response that began a session may be personal, so only an outage justifies serving it.
    had_cookie: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    Fresh,
    Stale,
}

pub fn new() -> StaleCache {
    LastGood::weighing(MAX_CACHE_BYTES, |key: &Vec<u8>, stored: &StoredResponse| {
        let headers = stored
            .response
            .headers()
            .iter()
            .map(|(name, value)| name.as_str().len() + value.len());
        ENTRY_OVERHEAD + key.len() + stored.response.body().len() + headers.sum::<usize>()
    })
}

/// What a request needs in order to store its response, or to find an earlier one.
pub struct Lookup {
    pub key: Vec<u8>,
    /// The resource's version when the call began.
    pub version: Version,
    began: Instant,
    /// The age at which a stored response becomes too old for this request.
    age_limit: Duration,
}

impl Lookup {
    /// Returns `None` if the response to this request may not be stored.
    pub fn new(head: &Parts, resources: &Resources) -> Option<Self> {
        if head.method != Method::GET || cache_control::has_directive(&head.headers, "no-store") {
            return None;
        }
        Some(Self {
            key: cache_key::for_request(head),
            version: resources.version(&head.uri),
            began: Instant::now(),
            age_limit: cache_control::request_age_limit(&head.headers),
        })
    }

    /// Whether the request may be given an answer that was meant for an earlier one.
    pub fn accepts_stored(&self) -> bool {
        !self.age_limit.is_zero()
    }

    /// Returns the stored response, with its `Age`, and the time for which it has been stored. That
    /// is at most `max_stored_for`.
    fn find(
        &self,
        layer: &HttpLayer,
        max_stored_for: Duration,
    ) -> Option<(StoredResponse, Duration)> {
        let slot = layer.stale_cache.slot(self.key.clone());
        let (mut stored, stored_for): (StoredResponse, _) = slot.get(Some(max_stored_for))?;
        let stored_for = stored_for?;
        let age = stored.age_when_stored.saturating_add(stored_for);
        let age_limit = stored.age_limit.min(self.age_limit);
        if age >= age_limit || !layer.state.resources.is_current(stored.version) {
            return None;
        }
        stored
            .response
            .headers_mut()
            .insert(header::AGE, age.as_secs().into());
        Some((stored, stored_for))
    }
}

/// Returns the stored response that the policy's `cache` lets a request have.
pub fn cached(
    layer: &HttpLayer,
    lookup: &Lookup,
    cache: Cache,
) -> Option<(Response<Bytes>, Freshness)> {
    let (stored, stored_for) = lookup.find(layer, cache.fresh_for + cache.stale_for)?;
    // The dependency can shorten the time for which its answer is fresh, but cannot lengthen it.
    let declared = cache_control::declared_lifetime(stored.response.headers())
        .map(|lifetime| lifetime.saturating_sub(stored.age_when_stored));
    let fresh_for = declared.unwrap_or(Duration::MAX).min(cache.fresh_for);
    if stored.had_cookie || stored_for >= fresh_for + cache.stale_for {
        return None;
    }
    let freshness = if stored_for < fresh_for {
        Freshness::Fresh
    } else {
        Freshness::Stale
    };
    Some((stored.response, freshness))
}

/// One request's entry in the cache, which the call driver uses as a source of fallbacks.
pub struct Entry<'a> {
    pub layer: &'a HttpLayer,
    pub lookup: Lookup,
    pub may_answer: bool,
}

impl Source<Response<Bytes>> for Entry<'_> {
    fn capabilities(provide: &mut impl FnMut(Capability)) {
        provide(Capability::LastGood);
    }

    /// A [`Recorder`] stores good responses. So this is called only for a result that makes the
    /// stored response unusable.
    fn store(&mut self, _: Option<&Response<Bytes>>) {
        self.layer.stale_cache.set(&self.lookup.key, None);
    }

    fn get(self, max_staleness: Option<Duration>) -> Option<(Response<Bytes>, Option<Duration>)> {
        let max_staleness = max_staleness.filter(|_| self.may_answer)?;
        let (stored, stored_for) = self.lookup.find(self.layer, max_staleness)?;
        Some((stored.response, Some(stored_for)))
    }
}

/// Copies a response as it arrives, and stores it once it is complete.
pub struct Recorder {
    cache: Arc<StaleCache>,
    state: Arc<HttpState>,
    lookup: Lookup,
    /// The copy so far. Its body becomes `None` if it turns out to be too large to store.
    response: Response<Option<Vec<u8>>>,
    /// The age that the response already had, by its own headers, when it arrived.
    age_on_arrival: Duration,
    had_cookie: bool,
    age_limit: Duration,
}

impl Recorder {
    /// Starts to record a response. If the response may not be stored, this removes any earlier one
    /// and returns `None`. A degraded response is not stored either, but it removes nothing.
    pub fn begin(layer: &HttpLayer, lookup: Lookup, live: &Response<Body>) -> Option<Self> {
        let headers = live.headers();
        if headers.contains_key(DEGRADED) {
            return None;
        }
        let age_limit = cache_control::response_age_limit(headers);
        if !live.status().is_success() || age_limit.is_zero() || !cache_key::covers_vary(headers) {
            layer.stale_cache.set(&lookup.key, None);
            return None;
        }
        let mut response = Response::new(Some(Vec::new()));
        *response.status_mut() = live.status();
        for (name, value) in headers {
            // A cookie was meant for one caller, and trailers are not stored.
            if name == header::SET_COOKIE || name == header::TRAILER {
                continue;
            }
            // The value is copied, because a clone would keep the connection's whole buffer alive.
            if let Ok(value) = HeaderValue::from_bytes(value.as_bytes()) {
                response.headers_mut().append(name, value);
            }
        }
        Some(Self {
            cache: layer.stale_cache.clone(),
            state: layer.state.clone(),
            lookup,
            response,
            age_on_arrival: cache_control::age(headers),
            had_cookie: headers.contains_key(header::SET_COOKIE),
            age_limit,
        })
    }

    pub fn append(&mut self, data: &[u8]) {
        let body = self.response.body_mut();
        body.take_if(|body| body.len() + data.len() > MAX_RESPONSE_BYTES);
        if let Some(body) = body {
            body.extend_from_slice(data);
        }
    }

    pub fn store(self) {
        // If a write finished while this response was arriving, the response may be out of date.
        if !self.state.resources.is_current(self.lookup.version) {
            return;
        }
        let (head, body) = self.response.into_parts();
        let stored = body.map(|body| StoredResponse {
            response: Response::from_parts(head, body.into_boxed_slice().into()),
            version: self.lookup.version,
            age_when_stored: self
                .age_on_arrival
                .saturating_add(self.lookup.began.elapsed()),
            age_limit: self.age_limit,
            had_cookie: self.had_cookie,
        });
        self.cache.set(&self.lookup.key, stored);
    }
}
