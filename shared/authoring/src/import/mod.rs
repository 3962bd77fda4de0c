//! Converts a Spring application's Resilience4j configuration to a policy, so that a team can start
//! from the settings that it already runs. `docs/resilience4j.md` is the specification.
//!
//! The import has five steps. `source` flattens the files into properties. `environment` chooses
//! those of the active profiles and fills their placeholders. `bind` reads them as Resilience4j's
//! settings. `resolve` applies each instance's base configs, and `convert` writes the result as a
//! dependency. Anything that does not come through unchanged gets a note.

mod bind;
mod convert;
mod duration;
mod environment;
mod keys;
mod properties;
mod resolve;
mod source;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, str::FromStr};

use fusebox_shared::{
    Name,
    document::Diagnostic,
    limits::{APPLY_BYTES, DEPENDENCIES, NAME_CHARS, POLICY_BYTES},
    policy,
    policy::PolicyFile,
    text::{plain, quoted, truncate},
    wire,
};

use self::{bind::Bindings, convert::Converted, keys::Module};
use crate::yaml::scalar;

/// An import stops after it has found this many mistakes.
const MAX_MISTAKES: usize = 50;

/// A range of Resilience4j releases that all resolve a configuration in the same way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Release {
    /// Releases before 2.0.
    One,
    /// Releases 2.0 to 2.2.
    Two,
    /// Release 2.3 and later.
    TwoThree,
}

pub struct Options {
    pub service: Name,
    /// The active profiles. If there are none, `spring.profiles.active` chooses them.
    pub profiles: Vec<String>,
    /// The release that the application uses. With `None`, the newest is assumed, and notes say
    /// where older ones would differ.
    pub release: Option<Release>,
    /// The values of placeholders, by name.
    pub values: BTreeMap<String, String>,
}

wire! {
    pub struct Imported {
        /// The policy as YAML, with each note as a comment.
        pub policy: String,
        pub notes: Vec<String>,
    }
}

impl FromStr for Release {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut numbers = text
            .trim()
            .trim_start_matches(['v', 'V'])
            .split('.')
            .map(str::parse::<u32>);
        match (numbers.next(), numbers.next()) {
            (Some(Ok(0 | 1)), _) => Ok(Self::One),
            (Some(Ok(2)), Some(Ok(0..=2))) => Ok(Self::Two),
            (Some(Ok(2..)), _) => Ok(Self::TwoThree),
            _ => Err(format!(
                "{} is not a version: write it like 1.7 or 2.2.0",
                quoted(text)
            )),
        }
    }
}

/// Whether any line of `text` begins with Resilience4j's root key.
pub fn is_resilience4j(text: &str) -> bool {
    let begins = |line: &str| {
        line.get(..keys::ROOT.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(keys::ROOT))
    };
    text.trim_start_matches('\u{feff}').lines().any(begins)
}

/// Imports the files as one policy. Settings in later files take precedence over earlier ones.
pub fn resilience4j(files: &[PolicyFile], options: &Options) -> Result<Imported, Vec<Diagnostic>> {
    let refuse = |message: &str| {
        vec![Diagnostic::of_file(
            files.first().map_or("", |file| &file.name),
            0,
            message.into(),
        )]
    };
    if files.iter().map(|file| file.text.len()).sum::<usize>() > APPLY_BYTES {
        return Err(refuse("these files together are over the limit of 8 MiB"));
    }
    let documents = source::all(files, &options.profiles).map_err(|mistake| vec![mistake])?;
    let (properties, mut general_notes) = environment::active(&documents, options)?;
    let release = options.release.unwrap_or(Release::TwoThree);
    let bindings = Bindings::new(&properties, release)?;
    let instances = bindings.instances();
    if instances.is_empty() {
        let why = Vec::from_iter(
            general_notes
                .iter()
                .chain(bindings.notes(None))
                .take(3)
                .map(|note| format!(" {note}")),
        );
        let remedy = "such as resilience4j.retry.instances.NAME.maxAttempts";
        return Err(refuse(&format!(
            "there are no Resilience4j settings here, {remedy}.{}",
            why.concat()
        )));
    } else if instances.len() > DEPENDENCIES {
        return Err(refuse(
            "there are over 500 Resilience4j instances, and a policy has at most that many dependencies",
        ));
    }
    let mut older_releases = Vec::new();
    if options.release.is_none() {
        for (release, name) in [(Release::Two, "2.0 to 2.2"), (Release::One, "1.x")] {
            if let Ok(bindings) = Bindings::new(&properties, release) {
                older_releases.push((bindings, name));
            }
        }
    }

    general_notes.extend(bindings.notes(None).cloned());
    general_notes.extend(bindings.unused(&instances));
    let mut body = String::new();
    let mut notes = Vec::new();
    let mut names = Vec::new();
    for instance in &instances {
        let mut converted =
            convert::dependency(&bindings, instance).map_err(|mistake| vec![mistake])?;
        for (other, release) in &older_releases {
            let differences = convert::dependency(other, instance)
                .map(|older| older.differences(&converted))
                .unwrap_or_default();
            if !differences.is_empty() {
                converted.notes.push(format!(
                    "Depends on the version: Resilience4j {release} gives {differences}."
                ));
            }
        }
        let name = name_for(instance, &instances, &names);
        if name != *instance {
            converted.notes.insert(
                0,
                format!(
                    "Renamed: {} is not a name that a policy can have.",
                    quoted(instance)
                ),
            );
        }
        let own_notes = Vec::from_iter(
            converted
                .notes
                .iter()
                .chain(bindings.notes(Some(instance)))
                .map(|note| plain(note)),
        );
        body += &dependency_yaml(&name, &own_notes, &converted);
        notes.extend(own_notes.iter().map(|note| format!("{name}: {note}")));
        names.push(name);
    }
    general_notes.push("Assumed: each instance guards calls to one dependency, of the same name. Fallback methods are in the code, and are not imported.".into());
    if instances
        .iter()
        .any(|instance| bindings.has(Module::Breaker, instance))
    {
        general_notes.push("Changed: one failed probe reopens a breaker, where Resilience4j goes by the probes' failure rate.".into());
    }
    let general_notes = Vec::from_iter(general_notes.iter().map(|note| plain(note)));
    let head = String::from_iter(general_notes.iter().map(|note| format!("  # {note}\n")));
    let text = format!(
        "service: {}\n\ndependencies:\n{head}{body}",
        scalar(&options.service, false)
    );
    if text.len() > POLICY_BYTES {
        return Err(refuse(
            "with its notes, the policy would be over the limit of 1 MiB: import fewer settings",
        ));
    }
    policy::parse_files(&[PolicyFile {
        name: "the imported policy".into(),
        text: text.clone(),
    }])?;
    let mut notes = [general_notes, notes].concat();
    // The long lists of settings that a policy has no field for are the least urgent, so they go
    // last.
    notes.sort_by_key(|note| note.contains("Not imported, since"));
    Ok(Imported {
        policy: text,
        notes,
    })
}

/// Returns a valid dependency name for an instance. If the instance's own name is not valid, the
/// result differs from every other instance's name and from those already `taken`.
fn name_for(instance: &str, instances: &[String], taken: &[String]) -> String {
    if instance.parse::<Name>().is_ok() {
        return instance.into();
    }
    let words = instance
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let stem = truncate(&Vec::from_iter(words).join("-"), NAME_CHARS - 8).replace('…', "");
    let stem = if stem.is_empty() {
        "dependency".into()
    } else {
        stem
    };
    let mut names =
        std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}-{number}")));
    names
        .find(|name| !instances.contains(name) && !taken.contains(name))
        .unwrap_or_default()
}

/// Writes one dependency as YAML, with its notes as comments above it.
fn dependency_yaml(name: &str, notes: &[String], converted: &Converted) -> String {
    let mut text = String::from_iter(notes.iter().map(|note| format!("\n  # {note}")));
    text += &format!("\n  {}:\n", scalar(name, true));
    let mut open: Vec<&str> = Vec::new();
    for (path, value) in &converted.fields {
        let keys = Vec::from_iter(path.split('.'));
        let shared = keys
            .iter()
            .zip(&open)
            .take_while(|(key, open)| key == open)
            .count();
        for (depth, key) in keys.iter().enumerate().skip(shared) {
            let value = if depth + 1 == keys.len() {
                format!(" {value}")
            } else {
                String::new()
            };
            text += &format!("{:indent$}{key}:{value}\n", "", indent = 4 + 2 * depth);
        }
        open = keys;
    }
    text
}
