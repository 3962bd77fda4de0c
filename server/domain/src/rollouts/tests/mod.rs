//! Tests whole rollouts on simulated instances.

mod cohorts;
mod gates;
mod paused;
mod simulation;
mod world;
