//! Remembers which revisions belong to a service's history.
//!
//! An agent that runs one of them may move on to the newest. An agent that runs any other has
//! diverged from the store.

use std::{
    collections::HashSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

/// The hash of a revision's id. It is used only in memory, where a long history must stay cheap to
/// copy.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RevisionHash(u64);

/// The set of revisions in a service's history.
#[derive(Clone, Default)]
pub struct KnownRevisions(Arc<HashSet<RevisionHash>>);

impl RevisionHash {
    pub fn of(id: &str) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::new().hash_one(id))
    }
}

impl KnownRevisions {
    pub fn has(&self, revision: RevisionHash) -> bool {
        self.0.contains(&revision)
    }

    pub fn extend<'a>(&mut self, ids: impl IntoIterator<Item = &'a String>) {
        Arc::make_mut(&mut self.0).extend(ids.into_iter().map(|id| RevisionHash::of(id)));
    }
}
