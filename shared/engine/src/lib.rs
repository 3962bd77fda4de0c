//! How a call runs, as state machines with no I/O. Time and randomness are passed in.
//!
//! ```text
//! deadline → retry loop [ breaker → rate limit → bulkhead → attempt timeout → the call ] → fallback
//! ```
//!
//! A [`Lane`] holds what all calls to one dependency share, and makes every decision. Its driver only waits, and
//! sends. A [`Door`] does the same for inbound requests. `docs/calls.md` is the specification.

pub mod backoff;
mod breaker;
mod bucket;
mod bulkhead;
mod door;
mod lane;
mod latency;
mod occupancy;
mod outcome;
mod progress;
#[cfg(test)]
mod tests;
mod tick;
mod window;

pub use door::{Arrival, Door, Entry, Quota, TurnedAway, Unwelcome};
pub use lane::{Admission, Attempt, Lane, Orders, Ticket};
pub use outcome::{Ending, Outcome, Refusal, Rejection};
pub use progress::{Call, Terms};
pub use tick::Tick;
