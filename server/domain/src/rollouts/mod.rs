//! Decides when a rollout moves on, pauses or rolls back.
//!
//! On each tick the stage's [`crate::model::trial::Trial`] is updated, [`decide`] finds the action
//! that is due, and [`steps`] works out what that action does to the service.

mod blame;
pub mod decide;
pub mod gates;
mod paused;
pub mod roster;
pub mod steps;
#[cfg(test)]
mod tests;
pub mod trial;
mod untested_paths;
mod view;
