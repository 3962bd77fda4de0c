//! The use cases and background jobs of the control plane.
//!
//! A use case reads the registry or the store, asks `fusebox-domain` what should happen, and has the writer commit that.
//! Nothing here knows how a request arrived.

pub mod access;
mod alerts;
pub mod app;
mod audit;
mod capacity;
mod clock;
pub mod cluster;
mod conflicts;
mod delivery;
mod environments;
mod events;
mod handoff;
pub mod http;
pub mod jobs;
pub mod notices;
mod overrides;
pub mod paging;
pub mod policies;
mod readiness;
mod registry;
pub mod rollouts;
pub mod scrape;
mod services;
pub mod startup;
pub mod steward;
pub mod telemetry;
pub mod upkeep;
pub mod writer;
