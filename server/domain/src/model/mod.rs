//! The state of a service, as the store keeps it and as the rules read it.
//!
//! These modules hold data and simple accessors, and import no feature of this crate. The rules
//! that change the data are in the features.

pub mod carried;
pub mod claim;
pub mod course;
pub mod current;
pub mod descent;
pub mod endpoint;
pub mod lineage;
pub mod tally;
pub mod trial;
