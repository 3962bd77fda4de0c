//! Sets one value in a YAML document and leaves the rest as it was written, including its comments.
//!
//! Only the lines of the innermost entry are rewritten. The result is then parsed again and
//! compared with the intended value. An edit to text that this module does not understand, such as
//! a value that an alias shares, is therefore refused and never damages the document.

mod comments;
mod rewrite;
mod value;
mod write;

use fusebox_shared::document::{Entry, Node, Value, parse, split};

pub use self::write::{scalar, yaml_of};
use self::{
    rewrite::{has_content, rewrite},
    value::ValueExt,
    write::{emit, to_flow_style},
};

/// The text of one YAML document, and the value that it parses to.
#[derive(Clone)]
pub struct Draft {
    text: String,
    root: Value,
}

/// A value to set a field to.
#[derive(Clone)]
pub struct Content(Value);

impl Content {
    /// Makes a string, which stays a string even if it looks like a number.
    pub fn text(text: &str) -> Self {
        Self(Value::Text(text.into()))
    }

    /// Makes a number or a boolean if `word` reads as one, and otherwise a string.
    pub fn word(word: &str) -> Self {
        match serde_json::from_str(word) {
            Ok(serde_json::Value::Bool(flag)) => Self(Value::Bool(flag)),
            Ok(serde_json::Value::Number(number)) if number.to_string() == word => {
                Self(Value::Number(number))
            }
            _ => Self::text(word),
        }
    }

    /// Makes a list or a block if `text` is one in JSON, and otherwise a string.
    pub fn text_or_json(text: &str) -> Self {
        match serde_json::from_str(text) {
            Ok(json @ (serde_json::Value::Array(_) | serde_json::Value::Object(_))) => {
                Self(Node::from_json(&json).value)
            }
            _ => Self::text(text),
        }
    }

    pub fn list(items: impl Iterator<Item = Self>) -> Self {
        Self(Value::List(
            items
                .map(|Self(value)| Node::without_location(value))
                .collect(),
        ))
    }

    pub fn block<'a>(entries: impl Iterator<Item = (&'a str, Self)>) -> Self {
        Self(Value::Map(
            entries
                .map(|(key, Self(value))| Entry::without_location(key, value))
                .collect(),
        ))
    }
}

impl Draft {
    /// Returns `None` unless `text` is one YAML document that holds a map. It need not be a valid
    /// policy.
    pub fn new(text: &str) -> Option<Self> {
        let [source] = split(text)[..] else {
            return None;
        };
        let root = parse("", source).ok()?.value;
        matches!(root, Value::Map(_)).then(|| Self {
            text: text.into(),
            root,
        })
    }

    pub fn into_text(self) -> String {
        self.text
    }

    pub fn has(&self, path: &[&str]) -> bool {
        self.root.get_path(path).is_some()
    }

    pub fn is_block(&self, path: &[&str]) -> bool {
        matches!(self.root.get_path(path), Some(Value::Map(_)))
    }

    /// Returns the number of items in the list at `path`.
    pub fn count(&self, path: &[&str]) -> usize {
        match self.root.get_path(path) {
            Some(Value::List(items)) => items.len(),
            _ => 0,
        }
    }

    /// Like [`shown`](Self::shown), but with a list or a block as JSON.
    pub fn shown_as_json(&self, path: &[&str]) -> String {
        match self.root.get_path(path) {
            Some(value @ (Value::List(_) | Value::Map(_))) => value.to_json().to_string(),
            _ => self.shown(path),
        }
    }

    pub fn keys(&self, path: &[&str]) -> Vec<&str> {
        self.root
            .get_path(path)
            .iter()
            .flat_map(|value| value.entries())
            .map(|entry| &*entry.key)
            .collect()
    }

    /// Returns the value at `path` as a form shows it, without quotes or outer brackets.
    pub fn shown(&self, path: &[&str]) -> String {
        match self.root.get_path(path) {
            None | Some(Value::Null) => String::new(),
            Some(Value::Text(text)) => text.clone(),
            Some(Value::List(items)) if items.is_empty() => "[]".into(),
            Some(value) => to_flow_style(value, false)
                .trim_matches(['[', ']', '{', '}', ' '])
                .into(),
        }
    }

    /// Sets the field at `path`, or removes it if `content` is `None`. If the text cannot be
    /// changed in that way, this returns false and leaves the draft as it was.
    #[must_use]
    pub fn set(&mut self, path: &[&str], content: Option<Content>) -> bool {
        if path.is_empty() || (content.is_none() && !self.has(path)) {
            return !path.is_empty();
        }
        let mut intended = self.root.clone();
        intended.set(path, 0, content.map(|Content(value)| value));
        let plain = self
            .text
            .trim_start_matches('\u{feff}')
            .replace("\r\n", "\n");
        let mut lines: Vec<_> = plain
            .trim_end_matches('\n')
            .split(['\n', '\r'])
            .map(String::from)
            .collect();
        match lines
            .iter()
            .position(|line| has_content(line))
            .filter(|number| lines[*number].trim().starts_with('{'))
        {
            Some(json_begins) => {
                lines.truncate(json_begins);
                for entry in intended.entries() {
                    emit(entry, 0, &mut lines);
                }
            }
            None => {
                let all = 0..lines.len();
                rewrite(&mut lines, all, &self.root, &intended, path, 0);
            }
        }
        match Self::new(&(lines.join("\n") + "\n")) {
            Some(edited) if edited.root.to_json() == intended.to_json() => {
                *self = edited;
                true
            }
            _ => false,
        }
    }

    /// Applies the changes that `other` has made since `base`. Returns the fields that both drafts
    /// changed to different values, or that could not be set.
    pub fn merge(&mut self, base: &Self, other: &Self, other_wins: bool) -> Vec<String> {
        let mut clashes = Vec::new();
        let mut paths = vec![Vec::new()];
        while let Some(path) = paths.pop() {
            let [own, old, new] =
                [&*self, base, other].map(|draft| draft.root.get_path(&path).map(Value::to_json));
            if old == new || own == new {
                continue;
            }
            if self.is_block(&path) && other.is_block(&path) {
                let gone = base
                    .keys(&path)
                    .into_iter()
                    .filter(|key| !other.has(&[&path[..], &[key]].concat()));
                let keys = Vec::from_iter(other.keys(&path).into_iter().chain(gone));
                paths.extend(
                    keys.into_iter()
                        .rev()
                        .map(|key| [&path[..], &[key]].concat()),
                );
                continue;
            }
            let is_taken = (own == old || other_wins)
                && self.set(&path, other.root.get_path(&path).cloned().map(Content));
            if own != old || !is_taken {
                clashes.push(path.join("."));
            }
        }
        clashes
    }
}
