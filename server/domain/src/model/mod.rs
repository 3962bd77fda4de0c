//! The state of a service, as the store keeps it and as the rules read it.

pub mod carried;
pub mod claim;
pub mod course;
pub mod current;
pub mod descent;
pub mod endpoint;
pub mod lineage;
pub mod tally;
pub mod trial;
