//! Defines the body of an error that an agent sends or reads, as `application/problem+json`.
//!
//! The server's own errors have these fields and some more, which agents do not need.

use serde::{Deserialize, Serialize};

pub const CONTENT_TYPE: &str = "application/problem+json";

#[derive(Serialize, Deserialize)]
pub struct BasicProblem {
    pub status: u16,
    /// The status's usual reason phrase.
    pub title: String,
    /// An identifier for programs to match on. It does not change between releases.
    pub code: String,
    /// Tells a person what happened and what to do.
    pub detail: String,
}
