//! Describes the body of an error response, which tells a program what went wrong and a person what
//! to do about it.

use fusebox_shared::{document::Diagnostic, name::suggestion, text::quoted, wire};

use crate::{Applied, Finding};

wire! {
    /// An error, sent as `application/problem+json`.
    pub struct Problem {
        pub status: u16,
        pub title: String,
        /// An identifier for programs to match on. It does not change between releases.
        pub code: String,
        /// Tells a person what happened and what to do.
        pub detail: String,
        /// The path of the request field that caused the error.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub field: Option<String>,
        /// The mistakes in a policy file.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub diagnostics: Vec<Diagnostic>,
        /// The lint errors that block a change.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub findings: Vec<Finding>,
        /// If an apply was refused for only some of its services, this gives the result for the
        /// others.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub applied: Option<Applied>,
    }
}

impl Problem {
    /// The code of a refusal whose `diagnostics` list the mistakes in a policy.
    pub const INVALID_POLICY: &str = "invalid_policy";
    /// The service is another team's, and the request would go through with `break_glass`.
    pub const OTHER_TEAM: &str = "other_team";
    /// A guard of the policy refuses. A person can send the request again with `force`.
    pub const GUARDED: &str = "guarded";
    /// No live agent has the labels. The request would go through with `force`.
    pub const NO_MATCHING_AGENT: &str = "no_matching_agent";
}

/// The code and the detail with which the server or the command line refuses an unknown name.
pub struct UnknownName {
    pub code: String,
    pub detail: String,
}

impl UnknownName {
    /// Says that `owner` has no `noun` called `name`, and suggests one of the `known` names.
    pub fn new(noun: &str, name: &str, owner: &str, known: &[&str]) -> Self {
        let hint = suggestion(name, known);
        Self {
            code: format!("unknown_{noun}"),
            detail: format!("{owner} has no {noun} {}: {hint}", quoted(name)),
        }
    }
}
