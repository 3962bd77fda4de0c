//! The request and response bodies of the operators' HTTP API. The server, the command line and the
//! dashboard share them, along with the functions that word them for people, so all three describe
//! a thing in the same way.
//!
//! Requests refuse unknown fields, because a misspelt `percent` must not degrade all traffic. Doc
//! comments on these types become the descriptions in the OpenAPI document, so write them for a
//! user of the API.
//!
//! This crate is internal, and changes without notice.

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

/// The name of the server-sent event that carries a [`Pulse`].
pub const PULSE_EVENT: &str = "pulse";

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

    /// The body of a write that takes only an optional reason.
    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct Why {
        pub reason: Option<Reason>,
    }

    /// The response to a write that has nothing to return.
    pub struct Done {}

    /// Tells a dashboard to reload its data. It is sent after every change and acknowledgement, and
    /// every 2 s.
    pub struct Pulse {
        pub now: Time,
        /// A number that rises whenever stored data changes.
        pub generation: u64,
        /// False while writes are refused because the store cannot be reached.
        pub store_available: bool,
        /// Why the server is not ready, in sentences that can be shown to users. It is null while
        /// the server is ready.
        pub trouble: Option<String>,
        /// When history was last saved. That normally happens every 5 s.
        pub history_saved: Time,
    }
}

// This is outside `wire!`, because utoipa cannot derive for a generic type from inside a macro.
/// One page of a list.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass this as `cursor` to get the next page. It is null on the last page.
    pub next: Option<String>,
}

/// The header that a replica sets on a response if it could not confirm that it has every change.
pub const STALE_HEADER: &str = "fusebox-stale";
