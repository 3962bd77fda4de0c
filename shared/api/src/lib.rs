//! The bodies of the public HTTP API, as the server, the CLI and the dashboard see them.
//!
//! Requests refuse unknown fields, because a misspelt `percent` must not degrade everyone.

mod access;
mod alerts;
mod audit;
mod bulk;
mod calls;
mod conflicts;
mod demo;
mod handoff;
pub mod handoff_markdown;
mod health;
mod history;
pub mod links;
mod lint;
mod notices;
mod overrides;
pub mod plan;
mod policies;
mod receipts;
mod relief;
mod rollouts;
mod services;
pub mod slo;
mod slos;
mod targets;

pub use access::*;
pub use alerts::*;
pub use audit::*;
pub use bulk::*;
pub use calls::*;
pub use conflicts::*;
pub use demo::*;
use fusebox_shared::{Time, document::Diagnostic, text::Reason, wire};
pub use handoff::*;
pub use health::*;
pub use history::*;
pub use lint::*;
pub use notices::*;
pub use overrides::*;
pub use policies::*;
pub use receipts::*;
pub use relief::*;
pub use rollouts::*;
pub use services::*;
pub use slos::*;
pub use targets::*;

pub const PULSE_EVENT: &str = "pulse";

wire! {
    /// An error, as `application/problem+json`.
    pub struct Problem {
        pub status: u16,
        pub title: String,
        /// Stable, for programs.
        pub code: String,
        /// What happened and what to do, for people.
        pub detail: String,
        /// The path of the request's field that is at fault.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub field: Option<String>,
        /// The mistakes in a policy file.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub diagnostics: Vec<Diagnostic>,
        /// The lint errors that block a change.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub findings: Vec<Finding>,
        /// For an apply that was refused for only some of its services: what became of the others.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub applied: Option<Applied>,
    }

    /// The body of a write that takes nothing but an optional reason.
    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct Why {
        pub reason: Option<Reason>,
    }

    /// The answer to a write that has nothing to tell.
    pub struct Done {}

    /// Tells a dashboard to look again. Sent after every change and acknowledgement, and every 2 s.
    pub struct Pulse {
        pub now: Time,
        /// Rises when anything stored changes.
        pub generation: u64,
        /// False while writes are refused because the store cannot be reached.
        pub store_available: bool,
        /// Why the server is not ready, in sentences for the page. Null while it is ready.
        pub trouble: Option<String>,
        /// When history was last saved, which is every 5 s.
        pub history_saved: Time,
    }
}

// Outside `wire!`, because utoipa cannot derive for a generic type from inside a macro.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass as `cursor` for the next page. Null on the last.
    pub next: Option<String>,
}

/// Set on an answer from a replica that could not confirm that it has every change.
pub const STALE_HEADER: &str = "fusebox-stale";
