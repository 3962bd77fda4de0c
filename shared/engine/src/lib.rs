//! How a call runs, as state machines with no I/O. Time and randomness are passed in.
//!
//! ```text
//! deadline → retry loop [ breaker → rate limit → bulkhead → attempt timeout → the call ] → fallback
//! ```
//!
//! A [`Lane`] holds what all calls to one dependency share, and makes every decision. Its driver only waits, and
//! sends. A [`Door`] does the same for inbound requests. `docs/calls.md` is the specification.

mod admission;
pub mod backoff;
mod breaker;
mod bulkhead;
mod dependency;
mod execution;
mod latency;
mod occupancy;
mod outcome;
#[cfg(test)]
mod tests;
mod tick;
mod token_bucket;
mod window;

pub use admission::{Arrival, Door, Entry, Quota, TurnedAway, Unwelcome};
pub use dependency::{Admission, Attempt, Lane, Orders, Ticket};
pub use execution::{Call, Terms};
pub use outcome::{Ending, Outcome, Refusal, Rejection};
pub use tick::Tick;
