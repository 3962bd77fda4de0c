//! The revisions from which an agent may go on to a service's newest.

use std::{
    collections::HashSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

/// Stands for a revision's id in memory, where a long history must stay cheap to copy.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Print(u64);

#[derive(Clone, Default)]
pub struct Lineage(Arc<HashSet<Print>>);

impl Print {
    pub fn of(id: &str) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::new().hash_one(id))
    }
}

impl Lineage {
    pub fn has(&self, revision: Print) -> bool {
        self.0.contains(&revision)
    }

    pub fn extend<'a>(&mut self, ids: impl IntoIterator<Item = &'a String>) {
        Arc::make_mut(&mut self.0).extend(ids.into_iter().map(|id| Print::of(id)));
    }
}
