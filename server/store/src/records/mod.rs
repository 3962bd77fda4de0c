//! Defines the JSON that is stored, so that a rename in the code or a change to the operators' API
//! never changes what is in a database.
//!
//! A *record* is a type whose field names are the stored keys. Each file here has the records of
//! one format, and converts them from and to the types that the rest of the server uses. A field of
//! a record keeps its name for ever. A new field must be an `Option` or have a default, because
//! older rows lack it. `tests/formats/records` has a sample of each format.
//!
//! A record never contains a struct of the operators' API. It may contain these as they are,
//! because their JSON is already fixed elsewhere:
//!
//! - values that are written as one string or number, such as names, times, durations, percentages
//!   and string enums
//! - the types of the agent protocol, and the ids that replicas send to each other
//! - types that are serialised only to be stored, such as the parts of a rollout
//!
//! Three things are stored without a record, because they are given back as they were written: a
//! policy's document, the `before` and `after` of an audit entry, and the response to a request
//! that has an `Idempotency-Key`.

pub mod alert_rule;
mod bulk;
mod common;
mod directory;
mod handoff;
mod notice;
mod ramp_down;
pub mod rollout;
pub mod scope;
pub mod side_file;
mod subject;
mod switch_use;

use fusebox_domain::{
    ids::AgentId,
    model::{ack_tracker::PendingAcks, diverged_state::DivergedState, lifecycle::Lifecycle},
};
use serde::{Serialize, de::DeserializeOwned};

/// A value that can be stored as JSON. The store's codec reads and writes no other type.
pub trait Storable {
    type Record: Serialize + DeserializeOwned;

    fn to_record(&self) -> Self::Record;
    fn from_record(record: Self::Record) -> Self;

    fn to_json(&self) -> serde_json::Result<String> {
        serde_json::to_string(&self.to_record())
    }
}

/// A type that is its own record, because only the store or another replica ever reads its JSON. To
/// rename one of its fields, keep the stored key with `#[serde(rename)]`.
pub trait OwnRecord: Clone + Serialize + DeserializeOwned {}

// A service's roster is a list of these.
impl OwnRecord for AgentId {}
impl OwnRecord for DivergedState {}
impl OwnRecord for Lifecycle {}
impl OwnRecord for PendingAcks {}

impl<T: OwnRecord> Storable for T {
    type Record = Self;

    fn to_record(&self) -> Self {
        self.clone()
    }

    fn from_record(record: Self) -> Self {
        record
    }

    // A list of a whole fleet's agents is too large to copy on every flip.
    fn to_json(&self) -> serde_json::Result<String> {
        serde_json::to_string(self)
    }
}

impl<T: Storable> Storable for Option<T> {
    type Record = Option<T::Record>;

    fn to_record(&self) -> Self::Record {
        self.as_ref().map(T::to_record)
    }

    fn from_record(record: Self::Record) -> Self {
        record.map(T::from_record)
    }
}

impl<T: Storable> Storable for Vec<T> {
    type Record = Vec<T::Record>;

    fn to_record(&self) -> Self::Record {
        self.iter().map(T::to_record).collect()
    }

    fn from_record(records: Self::Record) -> Self {
        records.into_iter().map(T::from_record).collect()
    }
}
