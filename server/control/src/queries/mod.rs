//! The use cases that answer a question from the registry or the store, and change nothing.

pub mod alert_rules;
pub mod audit;
pub mod bulk;
pub mod calls;
pub mod destinations;
pub mod environments;
pub mod handoff;
pub mod history;
pub mod incidents;
pub mod metrics;
pub mod overrides;
pub mod policies;
pub mod policy_checks;
pub mod rollouts;
pub mod services;
pub mod targets;
pub mod teams;
pub mod timeline;
pub mod tokens;
pub mod troubles;
pub mod users;
