//! Decides when a rollout moves on, pauses or rolls back.
//!
//! On each tick the stage's [`crate::model::stage_observation::StageObservation`] is updated,
//! [`decide`] finds the action that is due, and [`transition`] works out what that action does to
//! the service.

mod blame;
pub mod decide;
pub mod gates;
pub mod instances;
mod lifecycle;
mod observation;
mod paused;
#[cfg(test)]
mod tests;
pub mod transition;
mod untested_paths;
mod view;
