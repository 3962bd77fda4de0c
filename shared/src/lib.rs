//! What the Fusebox server, CLI, agent and dashboard have in common. No I/O, and builds for WASM.
//!
//! Internal: this crate changes without notice. The supported Rust API is that of `fusebox-agent`.

#[macro_use]
mod macros;

pub mod api;
pub mod call;
pub mod document;
pub mod editor;
pub mod emergency;
pub mod histogram;
pub mod import;
pub mod lever;
pub mod limits;
pub mod links;
pub mod lint;
pub mod name;
pub mod plan;
pub mod policy;
pub mod protocol;
pub mod quantity;
pub mod slo;
pub mod switch;
pub mod text;
pub mod time;

pub use name::Name;
pub use time::Time;
