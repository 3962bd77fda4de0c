//! Decides whether an override may be engaged, and when it ends.

pub mod hold;
pub mod judge;
pub mod rules;
