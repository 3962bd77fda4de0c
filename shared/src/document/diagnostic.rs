//! Describes a mistake in a file, in a form that both people and editors can use to find it.

use std::fmt;

use crate::wire;

wire! {
    /// One mistake in a file, and how to fix it.
    pub struct Diagnostic {
        pub file: String,
        /// The line, counted from 1. It is 0 if the mistake is not on any one line.
        pub line: u64,
        pub column: u64,
        /// The path of the field, such as `dependencies.pricing.timeout`. It is empty if the
        /// mistake concerns the whole file.
        pub field: String,
        pub message: String,
    }
}

impl Diagnostic {
    /// Makes a diagnostic that names no field.
    pub fn of_file(file: &str, line: u64, message: String) -> Self {
        Self {
            file: file.into(),
            line,
            column: 1,
            field: String::new(),
            message,
        }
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
