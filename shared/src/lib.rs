//! The types that the Fusebox server, command line, agent and dashboard have in common. The crate
//! does no I/O and builds for WASM, so all four read a policy in the same way.
//!
//! Start with [`policy`], which reads and models a policy file, and [`protocol`], which defines the
//! messages between the server and its agents. The other modules hold the values that those two are
//! built from, such as names, times and quantities.
//!
//! This crate is internal, and changes without notice. The supported Rust API is that of
//! `fusebox-agent`.

pub mod audience;
pub mod control;
pub mod counters;
pub mod document;
pub mod emergency;
pub mod histogram;
pub mod labels;
pub mod limits;
mod macros;
pub mod name;
pub mod policy;
pub mod priority;
pub mod problem;
pub mod protocol;
pub mod quantity;
pub mod quota;
pub mod slice;
pub mod switch;
pub mod text;
pub mod time;

pub use name::Name;
pub use time::Time;
