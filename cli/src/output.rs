//! Prints the results of commands, as text, tables or JSON.
//!
//! Much of the text, such as the reason for an override, was written by other users. Control
//! characters are removed from it, so that it cannot act on the reader's terminal. Results go to
//! standard output. Warnings and errors go to standard error, so that they never mix with JSON.

use std::{
    io::{self, ErrorKind, IsTerminal, Write},
    process::ExitCode,
};

use comfy_table::{Table, presets};
use fusebox_api::Problem;
use fusebox_shared::{Time, text::plain};
use serde::Serialize;

use crate::failure::{Failure, Outcome};

/// How many characters of a reason or a value a table shows.
pub(crate) const MAX_CELL_CHARS: usize = 60;

/// Prints to standard output. It is not a failure if the reader has stopped reading, as `head`
/// does.
fn print(text: &str) -> Outcome {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Failure::Failed(format!(
            "cannot write to standard output: {error}"
        ))),
        _ => Ok(()),
    }
}

/// Prints one line to standard output.
pub fn line(text: &str) -> Outcome {
    print(&plain(text))
}

pub(crate) fn blank_line() -> Outcome {
    print("")
}

/// Prints a whole document. It is printed unchanged, unless the output is a terminal.
pub fn file(text: &str) -> Outcome {
    if !io::stdout().is_terminal() {
        return print(text.strip_suffix('\n').unwrap_or(text));
    }
    for text in text.lines() {
        line(text)?;
    }
    Ok(())
}

/// Prints one line to standard error.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", plain(text));
}

/// Prints a value as JSON to standard output.
pub fn json(value: &impl Serialize) -> Outcome {
    let text =
        serde_json::to_string_pretty(value).map_err(|error| Failure::Failed(error.to_string()))?;
    print(&text)
}

/// Prints `value` if JSON was asked for, and otherwise `text`.
pub(crate) fn json_or_line(as_json: bool, value: &impl Serialize, text: &str) -> Outcome {
    if as_json { json(value) } else { line(text) }
}

/// Prints a table with aligned columns and no borders.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Outcome {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(headings);
    for row in rows {
        table.add_row(row.map(|cell| plain(&cell)));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    print(&table.trim_fmt())
}

/// Reports a failure, and returns the exit status for it.
pub fn failure(failure: &Failure, as_json: bool) -> ExitCode {
    match failure {
        Failure::Usage(message) | Failure::Failed(message) => note(&format!("fusebox: {message}")),
        Failure::Refused(problem) if as_json => {
            // If this cannot be printed, the exit status still reports the failure.
            let _ = json(problem);
        }
        Failure::Refused(problem) => {
            for diagnostic in &problem.diagnostics {
                note(&diagnostic.to_string());
            }
            for finding in &problem.findings {
                note(&finding.to_string());
            }
            let advice = match problem.code.as_str() {
                Problem::OTHER_TEAM => " To do so, add --break-glass.",
                Problem::GUARDED | Problem::NO_MATCHING_AGENT => " To do so, add --force.",
                _ => "",
            };
            note(&format!("fusebox: {}{advice}", problem.detail));
        }
        Failure::Incomplete => {}
        Failure::NotCompared(cause) => {
            self::failure(cause, as_json);
        }
    }
    failure.exit_code()
}

/// Formats a time without its milliseconds.
pub(crate) fn to_the_second(time: Time) -> String {
    Time(time.0 - time.0 % 1000).to_string()
}
