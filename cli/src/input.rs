//! Reads the files that commands are given, up to a limit on their size. The path `-` means
//! standard input.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use fusebox_host::clock::now;
use fusebox_shared::{
    Time,
    limits::{APPLY_BYTES, MIB},
    policy::{self, ParsedPolicy, PolicyFile},
    quantity,
};
use walkdir::{DirEntry, WalkDir};

use crate::failure::{Failure, Outcome};

const POLICY_EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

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

/// Lists everything in a folder and its subfolders, in order of name. Hidden files and folders, such
/// as `.git`, are left out. Anything that cannot be read is an error, because a policy that was
/// passed over would look like one that had been deleted.
fn entries_in(folder: &Path) -> Outcome<Vec<DirEntry>> {
    let is_visible = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name();
    let entries: Result<_, _> = walk.into_iter().filter_entry(is_visible).collect();
    entries.map_err(|error| unreadable(folder, error))
}

/// Git keeps no empty folder, so one is a submodule or a mount whose policies are missing.
pub(crate) fn refuse_empty_subfolders(folder: &Path) -> Outcome {
    for entry in entries_in(folder)? {
        if entry
            .path()
            .read_dir()
            .is_ok_and(|mut entries| entries.next().is_none())
        {
            return Err(Failure::Usage(format!(
                "the folder {} is empty, so nothing was applied or pruned: check out its files, or remove it",
                name(entry.path())
            )));
        }
    }
    Ok(())
}

pub(crate) fn policy_files_in(folder: &Path) -> Outcome<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in entries_in(folder)? {
        let extension = entry.path().extension().unwrap_or_default();
        if !entry.file_type().is_dir()
            && POLICY_EXTENSIONS
                .iter()
                .any(|known| extension.eq_ignore_ascii_case(known))
        {
            paths.push(entry.into_path());
        }
    }
    Ok(paths)
}

/// Reads policy files. A folder stands for all those in it, and must have at least one.
pub(crate) fn read_files(paths: &[PathBuf]) -> Outcome<Vec<PolicyFile>> {
    let mut files = Vec::new();
    let mut bytes = 0;
    for given in paths {
        let found = if given.is_dir() {
            policy_files_in(given)?
        } else {
            vec![given.clone()]
        };
        if found.is_empty() {
            return Err(Failure::Usage(format!(
                "the folder {} has no .yaml, .yml or .json file, so nothing was done",
                name(given)
            )));
        }
        for path in found {
            let file = PolicyFile {
                name: name(&path),
                text: text(&path, APPLY_BYTES)?,
            };
            bytes += file.text.len();
            files.push(file);
            // Parsing refuses files that are over this limit together, so the rest need not be read.
            if bytes > APPLY_BYTES {
                return Ok(files);
            }
        }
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

/// Parses a time that is typed as `2027-01-31T04:10:00Z`, or as a duration before now, such as `2h`.
pub(crate) fn time(text: &str) -> Result<Time, String> {
    let text = text.trim();
    match quantity::duration(text) {
        Ok(ago) => Ok(Time(
            now()
                .0
                .saturating_sub(i64::try_from(ago.as_millis()).unwrap_or(i64::MAX))
                .max(0),
        )),
        Err(_) => text.parse().map_err(|why| {
            format!("{why}, with its time zone, or as a duration before now, like 2h")
        }),
    }
}
