//! The use cases and background jobs of the control plane.
//!
//! A use case reads the registry or the store, asks `fusebox-domain` what should happen, and has
//! the writer commit that. Nothing here knows how a request arrived.

pub mod auth;
pub mod capacity;
mod clock;
pub mod cluster;
pub mod commands;
pub mod jobs;
pub mod paging;
pub mod queries;
pub mod readiness;
pub mod registry;
pub mod scrape;
pub mod sessions;
pub mod startup;
pub mod telemetry;
pub mod writer;
