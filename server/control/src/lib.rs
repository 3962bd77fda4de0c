//! The use cases and background jobs of the control plane.
//!
//! A use case reads the registry or the store, asks `fusebox-domain` what should happen, and has the writer commit that.
//! Nothing here knows how a request arrived.

pub mod access;
pub mod app;
mod audit;
pub mod auth;
mod capacity;
mod clock;
pub mod cluster;
pub mod commands;
mod environments;
mod events;
pub mod http;
pub mod jobs;
pub mod paging;
pub mod policies;
pub mod queries;
mod readiness;
mod registry;
pub mod scrape;
mod services;
mod sessions;
pub mod startup;
pub mod telemetry;
pub mod writer;
