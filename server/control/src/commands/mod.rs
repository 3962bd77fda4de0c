//! The use cases that write.

pub mod alerts;
pub mod bulk;
pub mod conflicts;
pub mod destinations;
pub mod handoff;
pub mod overrides;
pub mod ramp_down;
pub mod reset_admin;
pub mod rollouts;
pub mod services;
pub mod targets;
pub mod transitions;
