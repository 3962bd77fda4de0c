//! Finds out who is calling.

pub mod caller;
pub mod gate;
pub mod oidc;
pub mod throttle;
