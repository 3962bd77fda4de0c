//! Rollouts: a candidate version goes to more and more instances while gates compare them with the rest.
//!
//! A rollout's [`Course`] is stored, and changes only by [`Steps`]. What its current stage has seen is its [`Trial`],
//! which grows in memory and is stored at each look, so a restart goes on from the last look. The driver asks
//! `decide` each second what is due. Only the driver and the routes do any I/O.

mod blame;
mod course;
mod decide;
pub mod driver;
mod gates;
mod paused;
pub mod rollback;
mod roster;
pub mod routes;
mod steps;
#[cfg(test)]
mod tests;
mod trial;
mod unshown;
mod view;

pub use course::{Course, Open, Terms};
pub use steps::{Steps, pause_for};
pub use trial::{Trial, hear};
