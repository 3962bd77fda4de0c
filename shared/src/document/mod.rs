//! Reads YAML and JSON so that every mistake can be reported with its file, line and field.
//!
//! A serde derive would stop at the first mistake. Instead, [`split`] cuts a file into documents,
//! [`parse`] turns each into a tree that remembers where each value was written, and [`read`] walks
//! that tree field by field and collects all the mistakes.
//!
//! The tree is public because `fusebox-authoring` uses its line numbers to edit and import YAML.

mod diagnostic;
mod reader;
mod tree;
mod yaml;

pub use diagnostic::Diagnostic;
pub use reader::{Block, Field, Unknown, read};
pub use tree::{Entry, Location, Node, Value};
pub use yaml::{Source, lines, parse, split};
