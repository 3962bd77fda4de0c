//! The handlers. Each reads its request, calls one use case, and wraps the result.

pub mod overrides;
pub mod rollouts;
