//! Reads configuration files as Spring does. Whether a file is YAML or `.properties`, it becomes
//! documents of flat properties, so the later steps need not know its format.

use std::borrow::Cow;

use fusebox_shared::{
    document,
    document::{Diagnostic, Value},
    policy::PolicyFile,
    text::truncate,
};

use super::{keys, properties};

const MAX_KEY_LENGTH: usize = 1000;
const ON_PROFILE: &str = "spring.config.activate.on-profile";

/// One key and its value, with where they were written.
#[derive(Clone, Debug)]
pub struct Property {
    /// The key as it was written, with dots between its levels.
    pub key: String,
    /// The value. The items of a list are joined by commas.
    pub value: String,
    pub file: String,
    pub line: u64,
}

pub type Document = Vec<Property>;

impl Property {
    /// Splits the key into its levels. A dot inside brackets does not end a level.
    pub fn levels(&self) -> Vec<&str> {
        let mut levels = Vec::new();
        let mut rest = self.key.as_str();
        while !rest.is_empty() {
            let bracketed = rest
                .strip_prefix('[')
                .and_then(|inner| inner.split_once(']'));
            let (level, after) = bracketed.unwrap_or_else(|| {
                let separator = rest
                    .char_indices()
                    .skip(1)
                    .find(|(_, c)| matches!(c, '.' | '['));
                rest.split_at(separator.map_or(rest.len(), |(index, _)| index))
            });
            levels.push(level);
            rest = after.trim_start_matches('.');
        }
        levels
    }

    /// Returns the name of the property's instance or config, as it was written and as Spring reads
    /// it.
    ///
    /// Outside brackets, Spring keeps only ASCII letters, digits, `_`, and `-` that is not the
    /// first character.
    pub fn instance_name(&self) -> Option<(&str, String)> {
        let written = *self.levels().get(3)?;
        if self.key.contains(&format!("[{written}]")) {
            return Some((written, written.into()));
        }
        let is_kept = |(at, c): &(usize, char)| {
            c.is_ascii_alphanumeric() || *c == '_' || (*c == '-' && *at > 0)
        };
        Some((
            written,
            written
                .char_indices()
                .filter(is_kept)
                .map(|(_, c)| c)
                .collect(),
        ))
    }

    /// Returns the form of the key that Spring compares.
    pub fn canonical(&self) -> String {
        Vec::from_iter(self.levels().into_iter().map(keys::canonical)).join(".")
    }

    pub fn is_resilience4j(&self) -> bool {
        keys::canonical(self.key.split(['.', '[']).next().unwrap_or_default()) == keys::ROOT
    }

    pub fn mistake(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic {
            field: truncate(&self.key, 200),
            ..Diagnostic::of_file(&self.file, self.line, message.into())
        }
    }
}

/// Whether a file is in the `.properties` format. Its extension decides. If it has no known
/// extension, an equals sign after the first key does.
fn is_properties(file: &PolicyFile) -> bool {
    let mut lines =
        document::lines(&file.text).map(|line| line.trim_start_matches('\u{feff}').trim());
    let first = lines
        .find(|line| !line.is_empty() && !line.starts_with(['#', '!']))
        .unwrap_or_default();
    match file.name.to_ascii_lowercase().rsplit('.').next() {
        Some("properties") => true,
        Some("yml" | "yaml" | "json") => false,
        _ => first.split(':').next().is_some_and(|key| key.contains('=')),
    }
}

fn documents(file: &PolicyFile) -> Result<Vec<Document>, Diagnostic> {
    if is_properties(file) {
        return properties::documents(file);
    }
    let read = |source: document::Source<'_>| {
        let mut flat = Vec::new();
        let root = Property {
            key: String::new(),
            value: String::new(),
            file: file.name.clone(),
            line: 0,
        };
        flatten(
            root,
            &document::parse(&file.name, source)?.value,
            source.lines_before,
            &mut flat,
        )?;
        Ok(flat)
    };
    let text = String::from_iter(document::lines(&file.text).map(without_maven));
    document::split(&text).into_iter().map(read).collect()
}

/// Turns a Maven token such as `@project.version@` into a placeholder. Maven fills these in during
/// the build, and YAML cannot parse one.
fn without_maven(line: &str) -> Cow<'_, str> {
    let token = line
        .split_once('@')
        .and_then(|(before, rest)| Some((before, rest.split_once('@')?)));
    match token {
        Some((before, (name, after)))
            if before.trim_end().ends_with([':', '-']) && !name.contains(' ') =>
        {
            format!("{before}${{{name}}}{after}").into()
        }
        _ => line.into(),
    }
}

/// Returns the profile that a file is named for, such as `prod` for `config/application-prod.yml`.
fn profile_of(file: &PolicyFile) -> Option<&str> {
    let (stem, _) = file.name.rsplit(['/', '\\']).next()?.rsplit_once('.')?;
    stem.strip_prefix("application-")
        .or(stem.strip_prefix("bootstrap-"))
        .filter(|profile| !profile.is_empty())
}

/// Returns the documents of all the files, lowest precedence first. If there are several files, one
/// that is named for a profile applies only under that profile, and takes precedence over the
/// others.
pub fn all(files: &[PolicyFile], profiles: &[String]) -> Result<Vec<Document>, Diagnostic> {
    let mut named = Vec::from_iter(
        files
            .iter()
            .map(|file| (file, profile_of(file).filter(|_| files.len() > 1))),
    );
    named.sort_by_key(|(_, profile)| {
        profile.map(|own| profiles.iter().position(|chosen| chosen.trim() == own))
    });
    let mut all = Vec::new();
    for (file, profile) in named {
        let condition = profile.map(|profile| Property {
            key: ON_PROFILE.into(),
            value: profile.into(),
            file: file.name.clone(),
            line: 1,
        });
        all.extend(
            documents(file)?
                .into_iter()
                .map(|own| condition.iter().cloned().chain(own).collect()),
        );
    }
    Ok(all)
}

fn text_of(value: &Value) -> String {
    match value {
        Value::Null | Value::Map(_) => String::new(),
        Value::Bool(flag) => flag.to_string(),
        Value::Number(number) => number.to_string(),
        Value::Text(text) => text.clone(),
        Value::List(items) => {
            Vec::from_iter(items.iter().map(|item| text_of(&item.value))).join(",")
        }
    }
}

fn flatten(
    parent: Property,
    value: &Value,
    lines_before: u64,
    flat: &mut Document,
) -> Result<(), Diagnostic> {
    match value {
        // Every key below this one would repeat it, so a long key could use a great deal of memory.
        _ if parent.key.len() > MAX_KEY_LENGTH => {
            Err(parent.mistake("this key is over the limit of 1,000 characters"))
        }
        Value::Map(entries) if !entries.is_empty() => entries.iter().try_for_each(|entry| {
            let dot = if parent.key.is_empty() || entry.key.starts_with('[') {
                ""
            } else {
                "."
            };
            let (key, line) = (
                format!("{}{dot}{}", parent.key, entry.key),
                lines_before + entry.location.line,
            );
            flatten(
                Property {
                    key,
                    line,
                    ..parent.clone()
                },
                &entry.node.value,
                lines_before,
                flat,
            )
        }),
        _ => {
            flat.push(Property {
                value: text_of(value),
                ..parent
            });
            Ok(())
        }
    }
}
