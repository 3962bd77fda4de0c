//! Turns what each kind of source reports into cumulative samples.

pub mod agent;
pub mod prometheus;
