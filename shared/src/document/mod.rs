//! Reads YAML and JSON into a tree that remembers where each value stood, and checks it field by field.
//!
//! Reading goes on past a mistake, so that one run reports all of them.

mod reader;
mod tree;
mod yaml;

use std::fmt;

pub use reader::{Field, Unknown, read};
pub use tree::{Entry, Node, Value};
pub use yaml::{Source, lines, parse, split};

use crate::wire;

wire! {
    /// One mistake in a file, and how to mend it.
    pub struct Diagnostic {
        pub file: String,
        /// Counted from 1. 0 where the mistake has no one place.
        pub line: u64,
        pub column: u64,
        /// The field's path, such as `dependencies.pricing.timeout`. Empty for the file as a whole.
        pub field: String,
        pub message: String,
    }
}

impl Diagnostic {
    pub fn of_file(file: &str, line: u64, message: String) -> Self {
        Self { file: file.into(), line, column: 1, field: String::new(), message }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.file.as_str(), self.line) {
            ("", _) => {}
            (file, 0) => write!(f, "{file}: ")?,
            (file, line) => write!(f, "{file}:{line}:{}: ", self.column)?,
        }
        if !self.field.is_empty() {
            write!(f, "{}: ", self.field)?;
        }
        f.write_str(&self.message)
    }
}
