//! What the command line prints. Users' text is made harmless to a terminal first.

use std::{
    io::{self, ErrorKind, IsTerminal, Write},
    process::ExitCode,
};

use comfy_table::{Table, presets};
use fusebox_shared::text::plain;
use serde::Serialize;

use crate::{Failure, Outcome, client::Client};

/// A reader that has gone, as `head` does, is no failure.
fn print(text: &str) -> Outcome {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::Failed(format!("cannot print: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn line(text: &str) -> Outcome {
    print(&plain(text))
}

/// A user's file: byte for byte, unless a terminal would act on it.
pub fn file(text: &str) -> Outcome {
    match io::stdout().is_terminal() {
        true => text.lines().try_for_each(line),
        false => print(text.strip_suffix('\n').unwrap_or(text)),
    }
}

/// To standard error.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", plain(text));
}

pub fn json(value: &impl Serialize) -> Outcome {
    print(&serde_json::to_string_pretty(value).map_err(|error| Failure::Failed(error.to_string()))?)
}

/// `value` if JSON was asked for, and otherwise `words`.
pub fn either(client: &Client, value: &impl Serialize, words: &str) -> Outcome {
    if client.json { json(value) } else { line(words) }
}

pub fn table<const N: usize>(heads: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Outcome {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(heads);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| plain(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    print(&table.trim_fmt())
}

pub fn failure(failure: &Failure, as_json: bool) -> ExitCode {
    match failure {
        Failure::Usage(why) | Failure::Failed(why) => note(&format!("fusebox: {why}")),
        Failure::Refused(problem) if as_json => drop(json(problem)),
        Failure::Refused(problem) => {
            problem.diagnostics.iter().for_each(|diagnostic| note(&diagnostic.to_string()));
            problem.findings.iter().for_each(|finding| note(&finding.to_string()));
            note(&format!("fusebox: {}", problem.detail));
        }
        Failure::Incomplete => {}
    }
    ExitCode::from(if matches!(failure, Failure::Usage(_)) { 2 } else { 1 })
}
