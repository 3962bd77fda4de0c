//! Reads the files that commands are given, up to a limit on their size. The path `-` means
//! standard input.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use fusebox_shared::{
    limits::{APPLY_BYTES, MIB},
    policy::{self, ParsedPolicy, PolicyFile},
};

use crate::failure::{Failure, Outcome};

fn is_standard_input(path: &Path) -> bool {
    path == Path::new("-")
}

/// Returns the name by which messages refer to a file.
pub fn name(path: &Path) -> String {
    if is_standard_input(path) {
        "(standard input)".into()
    } else {
        path.display().to_string()
    }
}

/// Returns the failure for a file that cannot be read.
pub fn unreadable(path: &Path, cause: impl Display) -> Failure {
    Failure::Usage(format!("cannot read {}: {cause}", name(path)))
}

/// Reads a file of at most `max_bytes`.
pub fn bytes(path: &Path, max_bytes: usize) -> Outcome<Vec<u8>> {
    let source: Box<dyn Read> = if is_standard_input(path) {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path).map_err(|error| unreadable(path, error))?)
    };
    let mut bytes = Vec::new();
    source
        .take(max_bytes as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| unreadable(path, error))?;
    if bytes.len() > max_bytes {
        return Err(unreadable(
            path,
            format!("it is over the limit of {} MiB", max_bytes / MIB),
        ));
    }
    Ok(bytes)
}

/// Reads a UTF-8 file of at most `max_bytes`.
pub fn text(path: &Path, max_bytes: usize) -> Outcome<String> {
    String::from_utf8(bytes(path, max_bytes)?)
        .map_err(|_| unreadable(path, "it is not UTF-8 text: save it as UTF-8"))
}

/// Reads a token or a password from the file that a flag names, if that flag was given.
pub(crate) fn secret(path: Option<&Path>) -> Outcome<Option<String>> {
    path.map(|path| text(path, MIB)).transpose()
}

pub(crate) fn read_files(paths: &[PathBuf]) -> Outcome<Vec<PolicyFile>> {
    let mut files = Vec::new();
    for path in paths {
        files.push(PolicyFile {
            name: name(path),
            text: text(path, APPLY_BYTES)?,
        });
    }
    Ok(files)
}

pub(crate) fn parse_policies(files: &[PolicyFile]) -> Outcome<Vec<ParsedPolicy>> {
    policy::parse_files(files).map_err(|mistakes| {
        Failure::invalid_policy(
            "The policy has mistakes, so nothing was done with it.",
            mistakes,
        )
    })
}

pub(crate) fn read_policies(paths: &[PathBuf]) -> Outcome<Vec<ParsedPolicy>> {
    parse_policies(&read_files(paths)?)
}

/// Parses the value of a flag that is written as `KEY=VALUE`.
pub(crate) fn key_value(text: &str) -> Result<(String, String), String> {
    let (key, value) = text
        .split_once('=')
        .ok_or("put an equals sign between the name and its value")?;
    Ok((key.trim().into(), value.into()))
}
