//! The rules of the control plane: what a service's state is, and what may happen to it next.
//!
//! Nothing here does I/O or reads a clock. A function is given the state and the time, and returns
//! what should follow. `fusebox-control` stores the result.

pub mod access;
pub mod audit;
pub mod conflicts;
pub mod diagnosis;
pub mod error;
pub mod fleet;
pub mod handoff;
pub mod ids;
pub mod model;
pub mod neighbours;
pub mod notifications;
pub mod overrides;
pub mod rollouts;
pub mod secret;
pub mod timeline;
pub mod views;

pub use error::{Error, ErrorKind, Result};
