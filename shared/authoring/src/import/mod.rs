//! A policy from Spring's configuration of Resilience4j. `docs/resilience4j.md` is the specification.
//!
//! Files become flat properties (`source`), those of the active profiles are chosen (`environment`) and read as
//! Resilience4j's settings (`bind`), each instance is resolved through its bases (`resolve`), and the result is written
//! as a dependency (`convert`). Whatever does not come through unchanged gets a note.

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
    text::{clipped, plain, quoted},
    wire,
};

use self::{bind::Bound, convert::Converted, keys::Module};
use crate::yaml::scalar;

/// The releases of Resilience4j that resolve one file alike.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Release {
    One,
    Two,
    TwoThree,
}

pub struct Options {
    pub service: Name,
    /// If there are none, `spring.profiles.active` chooses.
    pub profiles: Vec<String>,
    /// None takes the newest, and notes where others would differ.
    pub release: Option<Release>,
    /// For placeholders.
    pub values: BTreeMap<String, String>,
}

wire! {
    pub struct Imported {
        /// With each note as a comment.
        pub policy: String,
        pub notes: Vec<String>,
    }
}

impl FromStr for Release {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut numbers = text.trim().trim_start_matches(['v', 'V']).split('.').map(str::parse::<u32>);
        match (numbers.next(), numbers.next()) {
            (Some(Ok(0 | 1)), _) => Ok(Self::One),
            (Some(Ok(2)), Some(Ok(0..=2))) => Ok(Self::Two),
            (Some(Ok(2..)), _) => Ok(Self::TwoThree),
            _ => Err(format!("{} is not a version: write it like 1.7 or 2.2.0", quoted(text))),
        }
    }
}

/// Whether a line of it begins with Resilience4j's key.
pub fn is_resilience4j(text: &str) -> bool {
    let begins =
        |line: &str| line.get(..keys::ROOT.len()).is_some_and(|it| it.eq_ignore_ascii_case(keys::ROOT));
    text.trim_start_matches('\u{feff}').lines().any(begins)
}

/// Later files win over earlier ones.
pub fn resilience4j(files: &[PolicyFile], options: &Options) -> Result<Imported, Vec<Diagnostic>> {
    let refuse =
        |message: &str| vec![Diagnostic::of_file(files.first().map_or("", |it| &it.name), 0, message.into())];
    if files.iter().map(|file| file.text.len()).sum::<usize>() > APPLY_BYTES {
        return Err(refuse("these files together are over the limit of 8 MiB"));
    }
    let documents = source::all(files, &options.profiles).map_err(|it| vec![it])?;
    let (properties, mut general) = environment::active(&documents, options)?;
    let release = options.release.unwrap_or(Release::TwoThree);
    let bound = Bound::new(&properties, release)?;
    let instances = bound.instances();
    if instances.is_empty() {
        let why =
            Vec::from_iter(general.iter().chain(bound.notes(None)).take(3).map(|note| format!(" {note}")));
        let remedy = "such as resilience4j.retry.instances.NAME.maxAttempts";
        return Err(refuse(&format!("there are no Resilience4j settings here, {remedy}.{}", why.concat())));
    } else if instances.len() > DEPENDENCIES {
        return Err(refuse(
            "there are over 500 Resilience4j instances, and a policy has at most that many dependencies",
        ));
    }
    let others = [(Release::Two, "2.0 to 2.2"), (Release::One, "1.x")]
        .into_iter()
        .filter(|_| options.release.is_none());
    let others =
        Vec::from_iter(others.filter_map(|(it, name)| Some((Bound::new(&properties, it).ok()?, name))));

    general.extend(bound.notes(None).cloned());
    general.extend(bound.unused(&instances));
    let (mut body, mut notes, mut names) = (String::new(), Vec::new(), Vec::new());
    for instance in &instances {
        let mut converted = convert::dependency(&bound, instance).map_err(|it| vec![it])?;
        for (other, release) in &others {
            let differences =
                convert::dependency(other, instance).map(|it| it.differences(&converted)).unwrap_or_default();
            if !differences.is_empty() {
                converted
                    .notes
                    .push(format!("Depends on the version: Resilience4j {release} gives {differences}."));
            }
        }
        let name = name_for(instance, &instances, &names);
        if name != *instance {
            converted
                .notes
                .insert(0, format!("Renamed: {} is not a name that a policy can have.", quoted(instance)));
        }
        let own =
            Vec::from_iter(converted.notes.iter().chain(bound.notes(Some(instance))).map(|note| plain(note)));
        body += &written(&name, &own, &converted);
        notes.extend(own.iter().map(|note| format!("{name}: {note}")));
        names.push(name);
    }
    general.push("Assumed: each instance guards calls to one dependency, of the same name. Fallback methods are in the code, and are not imported.".into());
    if instances.iter().any(|instance| bound.has(Module::Breaker, instance)) {
        general.push("Changed: one failed probe reopens a breaker, where Resilience4j goes by the probes' failure rate.".into());
    }
    let general = Vec::from_iter(general.iter().map(|note| plain(note)));
    let head = String::from_iter(general.iter().map(|note| format!("  # {note}\n")));
    let text = format!("service: {}\n\ndependencies:\n{head}{body}", scalar(&options.service, false));
    if text.len() > POLICY_BYTES {
        return Err(refuse(
            "with its notes, the policy would be over the limit of 1 MiB: import fewer settings",
        ));
    }
    policy::parse_files(&[PolicyFile { name: "the imported policy".into(), text: text.clone() }])?;
    let mut notes = [general, notes].concat();
    // The long lists of what a policy has no place for are the least urgent.
    notes.sort_by_key(|note| note.contains("Not imported, since"));
    Ok(Imported { policy: text, notes })
}

fn name_for(instance: &str, instances: &[String], taken: &[String]) -> String {
    if instance.parse::<Name>().is_ok() {
        return instance.into();
    }
    let words = instance.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let stem = clipped(&Vec::from_iter(words).join("-"), NAME_CHARS - 8).replace('…', "");
    let stem = if stem.is_empty() { "dependency".into() } else { stem };
    let mut names = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}-{number}")));
    names.find(|name| !instances.contains(name) && !taken.contains(name)).unwrap_or_default()
}

fn written(name: &str, notes: &[String], converted: &Converted) -> String {
    let mut text = String::from_iter(notes.iter().map(|note| format!("\n  # {note}")));
    text += &format!("\n  {}:\n", scalar(name, true));
    let mut open: Vec<&str> = Vec::new();
    for (path, value) in &converted.fields {
        let keys = Vec::from_iter(path.split('.'));
        let shared = keys.iter().zip(&open).take_while(|(key, open)| key == open).count();
        for (depth, key) in keys.iter().enumerate().skip(shared) {
            let value = if depth + 1 == keys.len() { format!(" {value}") } else { String::new() };
            text += &format!("{:indent$}{key}:{value}\n", "", indent = 4 + 2 * depth);
        }
        open = keys;
    }
    text
}
