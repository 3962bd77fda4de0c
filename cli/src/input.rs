//! Reads the files that commands are given. `-` is standard input.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use fusebox_shared::{
    limits::{APPLY_BYTES, MIB},
    policy,
    policy::{PolicyFile, Written},
};

use crate::{Failure, Outcome, refusal};

pub fn name(path: &Path) -> String {
    if path == Path::new("-") { "(standard input)".into() } else { path.display().to_string() }
}

pub fn unreadable(path: &Path, why: impl std::fmt::Display) -> Failure {
    Failure::Usage(format!("cannot read {}: {why}", name(path)))
}

pub fn bytes(path: &Path, most: usize) -> Outcome<Vec<u8>> {
    let source: Box<dyn Read> = match path == Path::new("-") {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path).map_err(|error| unreadable(path, error))?),
    };
    let mut bytes = Vec::new();
    source.take(most as u64 + 1).read_to_end(&mut bytes).map_err(|error| unreadable(path, error))?;
    match bytes.len() > most {
        true => Err(unreadable(path, format!("it is over the limit of {} MiB", most / MIB))),
        false => Ok(bytes),
    }
}

pub fn text(path: &Path, most: usize) -> Outcome<String> {
    String::from_utf8(bytes(path, most)?)
        .map_err(|_| unreadable(path, "it is not UTF-8 text: save it as UTF-8"))
}

pub fn files(paths: &[PathBuf]) -> Outcome<Vec<PolicyFile>> {
    paths.iter().map(|path| Ok(PolicyFile { name: name(path), text: text(path, APPLY_BYTES)? })).collect()
}

pub fn documents(files: &[PolicyFile]) -> Outcome<Vec<Written>> {
    policy::parse_files(files).map_err(|mistakes| Failure::Refused(refusal::invalid_policy(mistakes)))
}

/// Policy files, and their documents.
pub fn policies(paths: &[PathBuf]) -> Outcome<(Vec<PolicyFile>, Vec<Written>)> {
    let files = files(paths)?;
    documents(&files).map(|documents| (files, documents))
}

/// A flag's `KEY=VALUE`.
pub fn pair(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write it with an equals sign")?;
    Ok((key.trim().into(), value.into()))
}
