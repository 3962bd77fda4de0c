//! The use cases that only read.

pub mod handoff;
