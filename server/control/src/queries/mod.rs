//! The use cases that only read.

pub mod alert_rules;
pub mod bulk;
pub mod destinations;
pub mod handoff;
pub mod overrides;
pub mod rollouts;
