//! What the Fusebox server, CLI, agent and dashboard have in common. No I/O, and builds for WASM.
//!
//! Internal: this crate changes without notice. The supported Rust API is that of `fusebox-agent`.

pub mod counters;
pub mod document;
pub mod emergency;
pub mod histogram;
pub mod lever;
pub mod limits;
mod macros;
pub mod name;
pub mod policy;
pub mod priority;
pub mod problem;
pub mod protocol;
pub mod quantity;
pub mod switch;
pub mod text;
pub mod time;

pub use name::Name;
pub use time::Time;
