//! The use cases that change what is stored, whichever route or job asks for the change.

pub mod access_review;
pub mod alerts;
pub mod bulk;
pub mod conflicts;
pub mod destinations;
pub mod environments;
pub mod grants;
pub mod handoff;
pub mod notes;
pub mod overrides;
mod ownership;
pub mod policies;
pub mod ramp_down;
pub mod reset_admin;
pub mod retirement;
pub mod rollouts;
pub mod services;
pub mod sessions;
pub mod single_sign_on;
pub mod targets;
pub mod teams;
pub mod tokens;
pub mod transitions;
pub mod users;
