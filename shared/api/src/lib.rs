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
mod action;
mod adaptive;
mod agent_counts;
mod alerts;
mod audit;
mod bulk;
mod calls;
mod common;
mod conflicts;
mod demo;
mod figure;
mod handoff;
pub mod handoff_markdown;
mod handoff_news;
mod health;
mod history;
mod incidents;
mod lifecycle;
pub mod links;
mod lint;
pub mod markdown;
mod notices;
pub mod override_wording;
mod overrides;
pub mod plan;
mod policies;
mod preview;
mod problem;
mod quotas;
mod receipts;
pub mod relay;
mod relief;
mod reporter;
mod rollouts;
mod service_state;
mod services;
mod session;
pub mod slo;
mod slos;
mod stepping;
mod targets;
mod teams;
mod timeline;

pub use access::*;
pub use action::*;
pub use adaptive::*;
pub use agent_counts::*;
pub use alerts::*;
pub use audit::*;
pub use bulk::*;
pub use calls::*;
pub use common::*;
pub use conflicts::*;
pub use demo::*;
pub use figure::*;
pub use handoff::*;
pub use health::*;
pub use history::*;
pub use incidents::*;
pub use lifecycle::*;
pub use lint::*;
pub use notices::*;
pub use overrides::*;
pub use policies::*;
pub use preview::*;
pub use problem::*;
pub use quotas::*;
pub use receipts::*;
pub use relief::*;
pub use reporter::*;
pub use rollouts::*;
pub use service_state::*;
pub use services::*;
pub use session::*;
pub use slos::*;
pub use stepping::*;
pub use targets::*;
pub use teams::*;
pub use timeline::*;
