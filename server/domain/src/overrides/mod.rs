//! Decides whether an override may be engaged, and when it ends.

pub mod bulk;
pub mod edit;
pub mod forced_spans;
pub mod guards;
pub mod hold;
pub mod impact;
pub mod rules;
pub mod step_verdict;
