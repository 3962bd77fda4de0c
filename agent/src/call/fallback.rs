//! What stands in for a dependency that fails.

use std::{fmt, hash::Hash, time::Duration};

use fusebox_engine::{Call, Ending};
use fusebox_shared::protocol::Ability;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    Cause,
    drive::{Lost, Request},
};
use crate::{lanes::Lane, scope};

/// A value from the dependency, or from a fallback.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Answer<T> {
    /// The value.
    pub value: T,
    /// Set if a fallback gave it.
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

/// What [`run_or`](super::Call::run_or) can turn to: a closure that makes a value, a [`Slot`] of a [`LastGood`], or
/// a pair of those, tried in order.
pub trait Fallback<T>: Source<T> {}

impl<T, S: Source<T>> Fallback<T> for S {}

/// Not nameable outside the crate, which seals [`Fallback`].
pub trait Source<T> {
    fn announce(provide: &mut impl FnMut(Ability));

    /// Hears the dependency's real answer: one to keep, or none if what is kept no longer holds.
    fn learn(&mut self, _: Option<&T>) {}

    /// A value and its age.
    fn give(self, max_staleness: Option<Duration>) -> Option<(T, Option<Duration>)>;
}

impl<T, F: FnOnce() -> T> Source<T> for F {
    fn announce(provide: &mut impl FnMut(Ability)) {
        provide(Ability::Fallback);
    }

    fn give(self, _: Option<Duration>) -> Option<(T, Option<Duration>)> {
        Some((self(), None))
    }
}

impl<T, A: Source<T>, B: Source<T>> Source<T> for (A, B) {
    fn announce(provide: &mut impl FnMut(Ability)) {
        A::announce(provide);
        B::announce(provide);
    }

    fn learn(&mut self, value: Option<&T>) {
        self.0.learn(value);
        self.1.learn(value);
    }

    fn give(self, max_staleness: Option<Duration>) -> Option<(T, Option<Duration>)> {
        self.0.give(max_staleness).or_else(|| self.1.give(max_staleness))
    }
}

/// The fallback's answer to a lost call, if the policy allows one and there is one.
pub(crate) fn stand_in<T, E>(
    lane: &Lane,
    request: &Request,
    call: &Call,
    lost: &Lost<E>,
    mut fallback: impl Source<T>,
) -> Option<Answer<T>> {
    let ending = lost.ending();
    if !call.may_fall_back(ending) {
        // After "not found" or "forbidden", the next outage must not bring the old answer back.
        if matches!(ending, Ending::After(outcome) if !outcome.is_failure()) {
            fallback.learn(None);
        }
        return None;
    }
    let ((value, age), cause) = (fallback.give(call.max_staleness())?, Cause::of(ending));
    lane.with(|machine| machine.fell_back(ending));
    request.span.record("fallback", tracing::field::display(cause));
    scope::mark_degraded();
    Some(Answer { value, degraded: Some(Degraded { cause, age }) })
}

/// The last good answer for each key. It keeps answers only while the policy sets `fallback.max_staleness`, and
/// gives none that is older than that.
pub struct LastGood<K, T> {
    capacity: usize,
    weigh: fn(&K, &T) -> usize,
    kept: Mutex<Kept<K, T>>,
}

struct Kept<K, T> {
    answers: LruCache<K, (T, Instant)>,
    weight: usize,
}

/// One key's place in a [`LastGood`].
pub struct Slot<'a, K, T> {
    cache: &'a LastGood<K, T>,
    key: K,
}

impl<K: Hash + Eq + Clone, T: Clone> LastGood<K, T> {
    /// Holds up to `capacity` keys. The least recently used go first.
    pub fn new(capacity: usize) -> Self {
        Self::weighing(capacity, |_, _| 1)
    }

    pub(crate) fn weighing(capacity: usize, weigh: fn(&K, &T) -> usize) -> Self {
        let answers = LruCache::unbounded();
        Self { capacity, weigh, kept: Mutex::new(Kept { answers, weight: 0 }) }
    }

    /// A fallback for one call. The key must hold everything that the answer depends on, the user included.
    pub fn slot(&self, key: K) -> Slot<'_, K, T> {
        Slot { cache: self, key }
    }

    pub(crate) fn set(&self, key: &K, value: Option<T>) {
        let Kept { answers, weight } = &mut *self.kept.lock();
        *weight -= answers.pop(key).map_or(0, |(old, _)| (self.weigh)(key, &old));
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
    fn announce(provide: &mut impl FnMut(Ability)) {
        provide(Ability::LastGood);
    }

    fn learn(&mut self, value: Option<&T>) {
        self.cache.set(&self.key, value.cloned());
    }

    fn give(self, max_staleness: Option<Duration>) -> Option<(T, Option<Duration>)> {
        let mut kept = self.cache.kept.lock();
        let (value, at) = kept.answers.get(&self.key)?;
        let age = at.elapsed();
        (age <= max_staleness?).then(|| (value.clone(), Some(age)))
    }
}

impl<K, T> fmt::Debug for LastGood<K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LastGood").field("capacity", &self.capacity).finish_non_exhaustive()
    }
}
