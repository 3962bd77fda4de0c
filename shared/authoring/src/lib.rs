//! Helps people write policies. It lints them, edits them without losing their comments, and
//! imports them from other libraries. It has no I/O and builds for WASM, so the browser, the
//! command line and the server give the same answers.
//!
//! This crate is internal, and changes without notice.

pub mod editor;
pub mod import;
pub mod lint;
pub mod text_diff;
pub mod yaml;
