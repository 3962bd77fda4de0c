//! One module for each command.

pub mod apply;
pub mod bulk;
pub mod conflict;
pub mod destination;
pub mod handoff;
pub mod import;
pub mod lint;
pub mod overrides;
pub mod policy;
pub mod rehearse;
pub mod rollout;
pub mod rule;
pub mod status;
pub mod target;
pub mod token;
