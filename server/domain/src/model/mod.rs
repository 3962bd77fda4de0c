//! The state of a service, as the store keeps it and as the rules read it.
//!
//! These modules hold data and simple accessors, and import no feature of this crate. The rules
//! that change the data are in the features.

pub mod ack_tracker;
pub mod carried;
pub mod diverged_state;
pub mod glass_break;
pub mod known_revisions;
pub mod lifecycle;
pub mod ramp_down;
pub mod rollout_record;
pub mod scrape_target;
pub mod service_revision;
pub mod stage_observation;
