//! Stops a last good answer from bringing back data that a write has since changed or deleted
//! (RFC 9111, section 4.4).
//!
//! A resource is a host and a path, whatever the query and the headers are. It gets a version when
//! it is first read, and loses that version when it is written. A stored response may be used only
//! while the version at which it was requested is still current.

use std::{
    hash::{BuildHasher, Hasher, RandomState},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use http::{HeaderName, Method, Response, StatusCode, Uri, header, request::Parts};
use lru::LruCache;
use parking_lot::Mutex;
use url::Url;

/// This is twice the number of responses that a cache can hold. Forgetting a resource is safe,
/// because it only makes its responses unusable early.
const MAX_RESOURCES: usize = 65_536;

/// Identifies one resource between two writes.
#[derive(Clone, Copy)]
pub struct Version {
    resource: u64,
    number: u64,
}

/// The current versions of one dependency's resources.
#[derive(Default)]
pub struct Resources {
    hasher: RandomState,
    /// This is false until a response may be stored. Until then, writes need not take the lock.
    in_use: AtomicBool,
    versions: Mutex<Versions>,
}

struct Versions {
    current: LruCache<u64, u64>,
    last_number: u64,
}

impl Default for Versions {
    fn default() -> Self {
        Self {
            current: LruCache::unbounded(),
            last_number: 0,
        }
    }
}

impl Resources {
    fn identify(&self, host: Option<&str>, path: &str) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        for byte in host.unwrap_or_default().bytes() {
            hasher.write_u8(byte.to_ascii_lowercase());
        }
        hasher.write(path.trim_end_matches('/').as_bytes());
        hasher.finish()
    }

    /// Returns the current version of the resource that a GET is about to read.
    pub fn version(&self, uri: &Uri) -> Version {
        self.in_use.store(true, Relaxed);
        let resource = self.identify(uri.host(), uri.path());
        let mut versions = self.versions.lock();
        versions.last_number += 1;
        let next_number = versions.last_number;
        let number = *versions.current.get_or_insert(resource, || next_number);
        if versions.current.len() > MAX_RESOURCES {
            versions.current.pop_lru();
        }
        Version { resource, number }
    }

    pub fn is_current(&self, version: Version) -> bool {
        self.versions.lock().current.peek(&version.resource) == Some(&version.number)
    }

    /// Invalidates the resources that this response shows to have changed or gone.
    pub fn invalidate_after<B>(&self, request: &Parts, response: &Response<B>) {
        if !self.in_use.load(Relaxed) {
            return;
        }
        let status = response.status();
        // If reqwest has followed a redirect, the response names the URL that it ended at.
        let followed = response
            .extensions()
            .get::<Url>()
            .filter(|url| url.path() != request.uri.path());
        let was_redirected = status.is_redirection() || followed.is_some();
        let was_written = !request.method.is_safe() && (status.is_success() || was_redirected);
        // For a GET, 404 may mean only that this caller cannot see the resource.
        let is_gone = status == StatusCode::GONE
            || (status == StatusCode::NOT_FOUND && request.method == Method::DELETE);
        if was_written || is_gone {
            self.invalidate(request.uri.host(), request.uri.path());
        }
        if !was_written {
            return;
        }
        let header_text = |name: HeaderName| {
            response
                .headers()
                .get(name)
                .and_then(|value| value.to_str().ok())
        };
        let references = [
            header_text(header::LOCATION),
            header_text(header::CONTENT_LOCATION),
            followed.map(Url::as_str),
        ];
        for reference in references.into_iter().flatten() {
            if let Ok(target) = Url::parse(&request.uri.to_string())
                && let Ok(named) = target.join(reference)
                && named.origin() == target.origin()
            {
                self.invalidate(request.uri.host(), named.path());
            }
        }
    }

    pub fn invalidate(&self, host: Option<&str>, path: &str) {
        let resource = self.identify(host, path);
        self.versions.lock().current.pop(&resource);
    }
}
