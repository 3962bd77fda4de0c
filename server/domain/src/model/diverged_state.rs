//! The state that agents report when they run a revision that the store does not have.
//!
//! It is stored as JSON with the service, until an operator adopts or discards it. The rules for it
//! are in [`crate::conflicts`].

use std::collections::BTreeSet;

use fusebox_shared::{
    Time,
    protocol::{Revision, SnapshotOverride, SnapshotPolicy},
};
use serde::{Deserialize, Serialize};

/// What a service's diverged agents run, merged over all of them.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct DivergedState {
    /// The ids of all the unknown revisions that agents have reported.
    pub revisions: BTreeSet<String>,
    /// The highest number among those revisions.
    pub highest: u64,
    /// The newest revision that any agent reported. The fields below come from it.
    pub revision: Revision,
    pub issued_at: Time,
    pub policy: Option<SnapshotPolicy>,
    pub(crate) overrides: Vec<SnapshotOverride>,
    /// Overrides that only a later release can read, such as "quarantine on search". They cannot be
    /// adopted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) unknown: Vec<String>,
}
