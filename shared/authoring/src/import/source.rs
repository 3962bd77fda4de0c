//! A file as Spring sees it: documents of flat properties.

use std::borrow::Cow;

use fusebox_shared::{
    document,
    document::{Diagnostic, Value},
    policy::PolicyFile,
    text::clipped,
};

use super::{keys, properties};

const LONGEST_KEY: usize = 1000;
const ON_PROFILE: &str = "spring.config.activate.on-profile";

#[derive(Clone, Debug)]
pub struct Property {
    /// As it was written, with dots between its levels.
    pub key: String,
    /// A list has commas between its items.
    pub value: String,
    pub file: String,
    pub line: u64,
}

pub type Document = Vec<Property>;

impl Property {
    /// Brackets keep dots within one level.
    pub fn levels(&self) -> Vec<&str> {
        let (mut levels, mut rest) = (Vec::new(), &*self.key);
        while !rest.is_empty() {
            let bracketed = rest.strip_prefix('[').and_then(|inner| inner.split_once(']'));
            let plain = || {
                rest.split_at(
                    rest.char_indices()
                        .skip(1)
                        .find(|(_, c)| ".[".contains(*c))
                        .map_or(rest.len(), |it| it.0),
                )
            };
            let (level, after) = bracketed.unwrap_or_else(plain);
            levels.push(level);
            rest = after.trim_start_matches('.');
        }
        levels
    }

    /// The name of the instance or config that it belongs to, as it was written and as Spring reads it.
    ///
    /// Outside brackets, Spring keeps only ASCII letters, digits, `_`, and `-` that is not the first character.
    pub fn instance_name(&self) -> Option<(&str, String)> {
        let written = *self.levels().get(3)?;
        if self.key.contains(&format!("[{written}]")) {
            return Some((written, written.into()));
        }
        let is_kept =
            |(at, c): &(usize, char)| c.is_ascii_alphanumeric() || *c == '_' || (*c == '-' && *at > 0);
        Some((written, written.char_indices().filter(is_kept).map(|(_, c)| c).collect()))
    }

    /// What Spring compares keys by.
    pub fn canonical(&self) -> String {
        Vec::from_iter(self.levels().into_iter().map(keys::canonical)).join(".")
    }

    pub fn is_resilience4j(&self) -> bool {
        keys::canonical(self.key.split(['.', '[']).next().unwrap_or_default()) == keys::ROOT
    }

    pub fn mistake(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic {
            field: clipped(&self.key, 200),
            ..Diagnostic::of_file(&self.file, self.line, message.into())
        }
    }
}

/// Its name says which format it is. Without one, an equals sign after the first key does.
fn is_properties(file: &PolicyFile) -> bool {
    let mut lines = document::lines(&file.text).map(|line| line.trim_start_matches('\u{feff}').trim());
    let first = lines.find(|line| !line.is_empty() && !line.starts_with(['#', '!'])).unwrap_or_default();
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
        let root = Property { key: String::new(), value: String::new(), file: file.name.clone(), line: 0 };
        flatten(root, &document::parse(&file.name, source)?.value, source.lines_before, &mut flat)?;
        Ok(flat)
    };
    let text = String::from_iter(document::lines(&file.text).map(without_maven));
    document::split(&text).into_iter().map(read).collect()
}

/// Maven fills a value such as `@project.version@` in the build. YAML cannot read one, so it becomes a placeholder.
fn without_maven(line: &str) -> Cow<'_, str> {
    let token = line.split_once('@').and_then(|(before, rest)| Some((before, rest.split_once('@')?)));
    match token {
        Some((before, (name, after))) if before.trim_end().ends_with([':', '-']) && !name.contains(' ') => {
            format!("{before}${{{name}}}{after}").into()
        }
        _ => line.into(),
    }
}

/// `prod`, of `config/application-prod.yml`.
fn profile_of(file: &PolicyFile) -> Option<&str> {
    let (stem, _) = file.name.rsplit(['/', '\\']).next()?.rsplit_once('.')?;
    stem.strip_prefix("application-").or(stem.strip_prefix("bootstrap-")).filter(|it| !it.is_empty())
}

/// Earliest first. Among several files, one that is named for a profile holds only under it, and wins over the plain ones.
pub fn all(files: &[PolicyFile], profiles: &[String]) -> Result<Vec<Document>, Diagnostic> {
    let mut named =
        Vec::from_iter(files.iter().map(|file| (file, profile_of(file).filter(|_| files.len() > 1))));
    named.sort_by_key(|(_, profile)| profile.map(|own| profiles.iter().position(|it| it.trim() == own)));
    let mut all = Vec::new();
    for (file, profile) in named {
        let condition = profile.map(|it| Property {
            key: ON_PROFILE.into(),
            value: it.into(),
            file: file.name.clone(),
            line: 1,
        });
        all.extend(documents(file)?.into_iter().map(|own| condition.iter().cloned().chain(own).collect()));
    }
    Ok(all)
}

fn text_of(value: &Value) -> String {
    match value {
        Value::Null | Value::Map(_) => String::new(),
        Value::Bool(flag) => flag.to_string(),
        Value::Number(number) => number.to_string(),
        Value::Text(text) => text.clone(),
        Value::List(items) => Vec::from_iter(items.iter().map(|item| text_of(&item.value))).join(","),
    }
}

fn flatten(at: Property, value: &Value, lines_before: u64, flat: &mut Document) -> Result<(), Diagnostic> {
    match value {
        // Each key below would repeat it.
        _ if at.key.len() > LONGEST_KEY => Err(at.mistake("this key is over the limit of 1,000 characters")),
        Value::Map(entries) if !entries.is_empty() => entries.iter().try_for_each(|entry| {
            let dot = if at.key.is_empty() || entry.key.starts_with('[') { "" } else { "." };
            let (key, line) = (format!("{}{dot}{}", at.key, entry.key), lines_before + entry.location.line);
            flatten(Property { key, line, ..at.clone() }, &entry.node.value, lines_before, flat)
        }),
        _ => {
            flat.push(Property { value: text_of(value), ..at });
            Ok(())
        }
    }
}
