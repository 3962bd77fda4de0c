//! The handlers. Each reads its request, calls one use case, and wraps the result.

pub mod agents;
pub mod alerts;
pub mod audit;
pub mod bulk;
pub mod conflicts;
pub mod destinations;
pub mod environments;
pub mod events;
pub mod handoff;
pub mod overrides;
pub mod policies;
pub mod probes;
pub mod ramp_down;
pub mod relays;
pub mod retirement;
pub mod rollouts;
pub mod services;
pub mod sessions;
pub mod single_sign_on;
pub mod targets;
pub mod teams;
pub mod telemetry;
pub mod timeline;
pub mod tokens;
pub mod users;
