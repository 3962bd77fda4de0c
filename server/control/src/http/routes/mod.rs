//! The handlers. Each reads its request, calls one use case, and wraps the result.

pub mod agents;
pub mod alerts;
pub mod bulk;
pub mod conflicts;
pub mod destinations;
pub mod handoff;
pub mod overrides;
pub mod ramp_down;
pub mod rollouts;
pub mod targets;
pub mod telemetry;
