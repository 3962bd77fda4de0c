//! Fetches a Prometheus target's metrics, within limits of time and memory.

mod body;
pub mod fetch;

pub use body::LARGE_BYTES;
