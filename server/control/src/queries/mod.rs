//! The use cases that only read.

pub mod alert_rules;
pub mod bulk;
pub mod calls;
pub mod destinations;
pub mod handoff;
pub mod history;
pub mod metrics;
pub mod overrides;
pub mod rollouts;
pub mod targets;
