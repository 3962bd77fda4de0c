//! Decides when a rollout moves on, pauses or rolls back.

mod blame;
pub mod decide;
pub mod gates;
mod paused;
pub mod roster;
pub mod steps;
#[cfg(test)]
mod tests;
pub mod trial;
mod unshown;
mod view;
