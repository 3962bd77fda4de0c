//! Rollouts: a candidate version goes to more and more instances while gates compare them with the rest.
//!
//! A rollout's [`Course`] is stored, and changes only by [`Steps`]. What its current stage has seen is its [`Trial`],
//! which grows in memory and is stored at each look, so a restart goes on from the last look. The driver asks
//! `decide` each second what is due. Only the driver and the routes do any I/O.

pub mod rollback;
