//! Every decision that an agent makes, with no I/O, clock or async runtime. Time and randomness
//! are arguments, so the same code runs in a service, in the sidecar and in a rehearsal.
//!
//! The program that uses the engine is called its *host*. The host sends requests, sleeps and
//! logs, and the engine tells it when to do so.
//!
//! | To decide | Use |
//! |---|---|
//! | what one outbound call does next | [`Execution`], with the [`DependencyState`] that all calls share |
//! | whether an inbound request is served | [`AdmissionController`] |
//! | whether a feature may run | [`SwitchTable`] |
//! | which parts of a snapshot apply, and what to report | [`AgentState`], which holds all of these |
//!
//! `docs/calls.md` specifies the behaviour, and `docs/conformance.md` describes the test vectors
//! that are generated from this crate.

mod adaptive;
mod admission;
pub mod backoff;
mod breaker;
mod bulkhead;
mod config;
mod dependency;
mod execution;
mod inbound_rate;
mod latency;
mod measurements;
mod occupancy;
mod outcome;
mod rate_limiter;
mod registry;
mod state;
mod switches;
#[cfg(test)]
mod tests;
mod tick;
mod token_bucket;
mod window;

pub use admission::{
    AdmissionController, AdmissionPermit, AdmissionRequest, RejectReason, Rejected, SharedAdmission,
};
pub use dependency::{Assignment, AttemptPermit, DependencyState, Overrides};
pub use execution::{CallOptions, Execution, Host, Leg, Step};
pub use outcome::{FailureCause, Outcome, Refusal, Rejection};
pub use rate_limiter::BucketLevel;
pub use registry::SharedDependency;
pub use state::{AgentState, Event, Identity, WarningTopic};
pub use switches::{Positions, SwitchTable};
pub use tick::Tick;
