//! Remembers which revisions belong to a service's history.
//!
//! An agent that runs one of them may move on to the newest. An agent that runs any other has
//! diverged from the store.

use std::{collections::HashSet, sync::Arc};

/// The hash of a revision's id. It is used only in memory, where a long history must stay cheap to
/// copy.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RevisionHash(pub u64);

/// The set of revisions in a service's history.
#[derive(Clone, Default)]
pub struct KnownRevisions(Arc<HashSet<RevisionHash>>);

impl RevisionHash {
    pub fn of(id: &str) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(id.as_bytes()))
    }
}

impl KnownRevisions {
    pub fn has(&self, revision: RevisionHash) -> bool {
        self.0.contains(&revision)
    }

    /// Returns the hashes in rising order. Relays store them, so the hash function must never change.
    pub fn sorted(&self) -> Vec<u64> {
        let mut all: Vec<u64> = self.0.iter().map(|revision| revision.0).collect();
        all.sort_unstable();
        all
    }

    pub fn extend<'a>(&mut self, ids: impl IntoIterator<Item = &'a String>) {
        Arc::make_mut(&mut self.0).extend(ids.into_iter().map(|id| RevisionHash::of(id)));
    }
}
