//! When a dependency fails, a poorer answer is often better than none. A fallback supplies one,
//! from a closure or from a cache of the last good answers.

use std::{fmt, hash::Hash, time::Duration};

use fusebox_shared::protocol::Capability;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Cause;

/// A value from the dependency, or from a fallback.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Answer<T> {
    /// The value.
    pub value: T,
    /// This is set if a fallback gave it.
    pub degraded: Option<Degraded>,
}

/// Why a fallback gave an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Degraded {
    /// What went wrong with the call.
    pub cause: Cause,
    /// The age of a last good answer.
    pub age: Option<Duration>,
}

/// What [`run_or`](super::Call::run_or) can turn to: a closure that makes a value, a [`Slot`] of a
/// [`LastGood`], or a pair of those, tried in order.
pub trait Fallback<T>: Source<T> {}

impl<T, S: Source<T>> Fallback<T> for S {}

/// This trait cannot be named outside the crate, which seals [`Fallback`].
pub trait Source<T> {
    /// Names the features of the policy that this fallback supports.
    fn capabilities(provide: &mut impl FnMut(Capability));

    /// Stores the dependency's real answer. `None` means that the stored answer is no longer valid.
    fn store(&mut self, _: Option<&T>) {}

    /// Returns a value, with its age if it comes from a cache.
    fn get(self, max_staleness: Option<Duration>) -> Option<(T, Option<Duration>)>;
}

impl<T, F: FnOnce() -> T> Source<T> for F {
    fn capabilities(provide: &mut impl FnMut(Capability)) {
        provide(Capability::Fallback);
    }

    fn get(self, _: Option<Duration>) -> Option<(T, Option<Duration>)> {
        Some((self(), None))
    }
}

impl<T, A: Source<T>, B: Source<T>> Source<T> for (A, B) {
    fn capabilities(provide: &mut impl FnMut(Capability)) {
        A::capabilities(provide);
        B::capabilities(provide);
    }

    fn store(&mut self, value: Option<&T>) {
        self.0.store(value);
        self.1.store(value);
    }

    fn get(self, max_staleness: Option<Duration>) -> Option<(T, Option<Duration>)> {
        self.0
            .get(max_staleness)
            .or_else(|| self.1.get(max_staleness))
    }
}

/// The last good answer for each key. It keeps answers only while the policy sets
/// `fallback.max_staleness`, and gives none that is older than that.
pub struct LastGood<K, T> {
    capacity: usize,
    weigh: fn(&K, &T) -> usize,
    entries: Mutex<Entries<K, T>>,
}

struct Entries<K, T> {
    answers: LruCache<K, (T, Instant)>,
    weight: usize,
}

/// One key's entry in a [`LastGood`].
pub struct Slot<'a, K, T> {
    cache: &'a LastGood<K, T>,
    key: K,
}

impl<K: Hash + Eq + Clone, T: Clone> LastGood<K, T> {
    /// Creates a cache of up to `capacity` keys. The least recently used go first.
    pub fn new(capacity: usize) -> Self {
        Self::weighing(capacity, |_, _| 1)
    }

    pub(crate) fn weighing(capacity: usize, weigh: fn(&K, &T) -> usize) -> Self {
        let answers = LruCache::unbounded();
        Self {
            capacity,
            weigh,
            entries: Mutex::new(Entries { answers, weight: 0 }),
        }
    }

    /// Returns a fallback for one call. The key must hold everything that the answer depends on,
    /// the user included.
    pub fn slot(&self, key: K) -> Slot<'_, K, T> {
        Slot { cache: self, key }
    }

    pub(crate) fn set(&self, key: &K, value: Option<T>) {
        let Entries { answers, weight } = &mut *self.entries.lock();
        *weight -= answers
            .pop(key)
            .map_or(0, |(old, _)| (self.weigh)(key, &old));
        if let Some(value) = value {
            *weight += (self.weigh)(key, &value);
            answers.put(key.clone(), (value, Instant::now()));
        }
        while *weight > self.capacity
            && let Some((key, (oldest, _))) = answers.pop_lru()
        {
            *weight -= (self.weigh)(&key, &oldest);
        }
    }
}

impl<K: Hash + Eq + Clone, T: Clone> Source<T> for Slot<'_, K, T> {
    fn capabilities(provide: &mut impl FnMut(Capability)) {
        provide(Capability::LastGood);
    }

    fn store(&mut self, value: Option<&T>) {
        self.cache.set(&self.key, value.cloned());
    }

    fn get(self, max_staleness: Option<Duration>) -> Option<(T, Option<Duration>)> {
        let mut entries = self.cache.entries.lock();
        let (value, at) = entries.answers.get(&self.key)?;
        let age = at.elapsed();
        (age <= max_staleness?).then(|| (value.clone(), Some(age)))
    }
}

impl<K, T> fmt::Debug for LastGood<K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LastGood")
            .field("capacity", &self.capacity)
            .finish_non_exhaustive()
    }
}
