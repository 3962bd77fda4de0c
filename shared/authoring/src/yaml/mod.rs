//! Sets one value in a YAML document and leaves the rest as it was written, comments included.
//!
//! Only the lines of the innermost `key:` line's entry are rewritten. The result is read back and compared with what
//! was meant, so text that this does not understand, such as a value that an alias shares, is refused, never damaged.

mod comments;

use std::ops::Range;

use fusebox_shared::document::{Entry, Node, Value, parse, split};

const STEP: usize = 2;

/// One document, and what it says.
#[derive(Clone)]
pub struct Draft {
    pub(super) text: String,
    pub(super) root: Value,
}

/// What to set a field to.
#[derive(Clone)]
pub struct Content(Value);

impl Content {
    /// Text that stays text, even if it looks like a number.
    pub fn text(text: &str) -> Self {
        Self(Value::Text(text.into()))
    }

    /// A number or a flag if it reads as one, and otherwise text.
    pub fn word(word: &str) -> Self {
        match serde_json::from_str(word) {
            Ok(serde_json::Value::Bool(flag)) => Self(Value::Bool(flag)),
            Ok(serde_json::Value::Number(number)) if number.to_string() == word => {
                Self(Value::Number(number))
            }
            _ => Self::text(word),
        }
    }

    pub fn list(items: impl Iterator<Item = Self>) -> Self {
        Self(Value::List(items.map(|Self(value)| Node::without_location(value)).collect()))
    }

    pub fn block<'a>(entries: impl Iterator<Item = (&'a str, Self)>) -> Self {
        Self(Value::Map(entries.map(|(key, Self(value))| Entry::without_location(key, value)).collect()))
    }
}

/// What the editor needs of a parsed value.
trait ValueExt: Sized {
    fn entries(&self) -> &[Entry];
    /// Fields are read in any letter case, and users' names only in their own.
    fn position(&self, key: &str, depth: usize, path: &[&str]) -> Option<usize>;
    fn at(&self, path: &[&str]) -> Option<&Self>;
    fn set(&mut self, path: &[&str], depth: usize, wanted: Option<Self>);
    /// Writes it on one line.
    fn flow(&self, within_brackets: bool) -> String;
}

impl ValueExt for Value {
    fn entries(&self) -> &[Entry] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    fn position(&self, key: &str, depth: usize, path: &[&str]) -> Option<usize> {
        let is_name = depth == 1 && path[0] != "inbound";
        self.entries().iter().position(|it| it.key == key || (!is_name && it.key.eq_ignore_ascii_case(key)))
    }

    fn at(&self, path: &[&str]) -> Option<&Self> {
        path.iter().enumerate().try_fold(self, |value, (depth, key)| {
            Some(&value.entries()[value.position(key, depth, path)?].node.value)
        })
    }

    fn set(&mut self, path: &[&str], depth: usize, wanted: Option<Self>) {
        let position = self.position(path[depth], depth, path);
        if !matches!(self, Self::Map(_)) {
            *self = Self::Map(Vec::new());
        }
        let Self::Map(entries) = self else { return };
        let position = position.unwrap_or_else(|| {
            entries.push(Entry::without_location(path[depth], Self::Null));
            entries.len() - 1
        });
        match wanted {
            _ if depth + 1 < path.len() => entries[position].node.value.set(path, depth + 1, wanted),
            Some(value) => entries[position].node.value = value,
            None => drop(entries.remove(position)),
        }
    }

    fn flow(&self, within_brackets: bool) -> String {
        let pair = |it: &Entry| format!("{}: {}", scalar(&it.key, true), it.node.value.flow(true));
        match self {
            Self::Null => "null".into(),
            Self::Bool(flag) => flag.to_string(),
            Self::Number(number) => number.to_string(),
            Self::Text(text) => scalar(text, within_brackets),
            Self::List(items) => {
                format!("[{}]", Vec::from_iter(items.iter().map(|it| it.value.flow(true))).join(", "))
            }
            Self::Map(entries) if entries.is_empty() => "{}".into(),
            Self::Map(entries) => format!("{{ {} }}", Vec::from_iter(entries.iter().map(pair)).join(", ")),
        }
    }
}

/// In quotes unless it can only be read as this text.
pub fn scalar(text: &str, within_brackets: bool) -> String {
    let marks = if within_brackets { " ._-/%" } else { " ._-/%,;:'()?=&" };
    let lower = text.to_ascii_lowercase();
    let is_plain = text.starts_with(char::is_alphanumeric)
        && text.chars().all(|c| c.is_alphanumeric() || marks.contains(c))
        && !(text.ends_with([' ', ':']) || text.contains(": "))
        && !matches!(&*lower, "true" | "false" | "null")
        && !["0x", "0o", "0b"].iter().any(|radix| lower.starts_with(radix))
        && text.replace('_', "").parse::<f64>().is_err();
    if is_plain { text.into() } else { serde_json::Value::from(text).to_string() }
}

/// A policy's fields, as YAML.
pub fn yaml_of(document: &serde_json::Value) -> String {
    let mut lines = Vec::new();
    Node::from_json(document).value.entries().iter().for_each(|entry| emit(entry, 0, &mut lines));
    lines.join("\n") + "\n"
}

fn emit(entry: &Entry, indent: usize, lines: &mut Vec<String>) {
    let head = format!("{:indent$}{}:", "", scalar(&entry.key, true));
    match entry.node.value.entries() {
        [] => lines.push(format!("{head} {}", entry.node.value.flow(false))),
        entries => {
            lines.push(head);
            entries.iter().for_each(|entry| emit(entry, indent + STEP, lines));
        }
    }
}

pub(super) fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

pub(super) fn has_content(line: &str) -> bool {
    let is_marker = line.starts_with(['%']) || line.starts_with("---") || line.starts_with("...");
    !(is_marker || line.trim().is_empty() || line.trim_start().starts_with('#'))
}

/// The comment that ends a line, with the spaces before it.
pub(super) fn comment_of(line: &str) -> &str {
    let (mut quote, mut last) = (None, ' ');
    for (at, c) in line.char_indices() {
        match quote {
            Some(open) if c == open && (open == '\'' || last != '\\') => quote = None,
            None if matches!(c, '"' | '\'') && " [{,'".contains(last) => quote = Some(c),
            None if c == '#' && last.is_whitespace() => return &line[line[..at].trim_end().len()..],
            _ => {}
        }
        last = c;
    }
    ""
}

/// The lines of each entry of the block that `range` holds, without the comments after it.
fn entries_in(lines: &[String], range: Range<usize>) -> Vec<Range<usize>> {
    let mut entries = Vec::<Range<usize>>::new();
    for number in range.filter(|number| has_content(&lines[*number])) {
        let line = &lines[number];
        let goes_on = |first: &str| {
            indent_of(line) > indent_of(first)
                || ["- ", "}", "]"].iter().any(|it| line.trim().starts_with(it))
        };
        match entries.last_mut().filter(|last| goes_on(&lines[last.start])) {
            Some(last) => last.end = number + 1,
            None => entries.push(number..number + 1),
        }
    }
    entries
}

/// Makes the lines in `range`, which say `old`, say `new`. The two differ only along `path`.
fn rewrite(
    lines: &mut Vec<String>,
    range: Range<usize>,
    old: &Value,
    new: &Value,
    path: &[&str],
    depth: usize,
) {
    let places = entries_in(lines, range);
    let Some(last) = places.last().filter(|_| places.len() == old.entries().len()) else { return };
    let (was, indent) = (old.position(path[depth], depth, path), indent_of(&lines[last.start]));
    let entry = new.position(path[depth], depth, path).map(|position| &new.entries()[position]);
    let (mut replacement, place) = (Vec::new(), was.map_or(last.end..last.end, |was| places[was].clone()));
    if let (Some(was), Some(entry)) = (was, entry) {
        let (before, after) = (&old.entries()[was].node.value, &entry.node.value);
        let (comment, below) = (comment_of(&lines[place.start]), place.start + 1..place.end);
        let head = lines[place.start].strip_suffix(comment).unwrap_or_default().trim_end();
        let opens_block = (head.ends_with(':')
            || head.rsplit(' ').next().is_some_and(|it| it.starts_with('&')))
            && lines[below.clone()]
                .iter()
                .find(|it| has_content(it))
                .is_some_and(|it| !it.trim().starts_with('{'));
        if depth + 1 < path.len()
            && opens_block
            && !before.entries().is_empty()
            && !after.entries().is_empty()
        {
            return rewrite(lines, below, before, after, path, depth + 1);
        }
        match before.entries().is_empty() || opens_block {
            true => emit(entry, indent, &mut replacement),
            false => {
                replacement.push(format!("{:indent$}{}: {}", "", scalar(&entry.key, true), after.flow(false)))
            }
        }
        replacement[0].push_str(comment);
    } else if let Some(entry) = entry {
        emit(entry, indent, &mut replacement);
    }
    lines.splice(place, replacement);
}

impl Draft {
    /// None unless `text` is one document that YAML can read, whatever its fields.
    pub fn new(text: &str) -> Option<Self> {
        let [source] = split(text)[..] else { return None };
        let root = parse("", source).ok()?.value;
        matches!(root, Value::Map(_)).then(|| Self { text: text.into(), root })
    }

    pub fn into_text(self) -> String {
        self.text
    }

    pub fn has(&self, path: &[&str]) -> bool {
        self.root.at(path).is_some()
    }

    pub fn is_block(&self, path: &[&str]) -> bool {
        matches!(self.root.at(path), Some(Value::Map(_)))
    }

    pub fn keys(&self, path: &[&str]) -> Vec<&str> {
        self.root.at(path).iter().flat_map(|it| it.entries()).map(|entry| &*entry.key).collect()
    }

    /// As a field of a form shows it: without quotes or outer brackets.
    pub fn shown(&self, path: &[&str]) -> String {
        match self.root.at(path) {
            None | Some(Value::Null) => String::new(),
            Some(Value::Text(text)) => text.clone(),
            Some(Value::List(items)) if items.is_empty() => "[]".into(),
            Some(value) => value.flow(false).trim_matches(['[', ']', '{', '}', ' ']).into(),
        }
    }

    /// None removes the field. False if this text cannot be changed so, which leaves it as it was.
    #[must_use]
    pub fn set(&mut self, path: &[&str], content: Option<Content>) -> bool {
        if path.is_empty() || (content.is_none() && !self.has(path)) {
            return !path.is_empty();
        }
        let mut meant = self.root.clone();
        meant.set(path, 0, content.map(|Content(value)| value));
        let plain = self.text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let mut lines: Vec<_> = plain.trim_end_matches('\n').split(['\n', '\r']).map(String::from).collect();
        match lines.iter().position(|line| has_content(line)).filter(|at| lines[*at].trim().starts_with('{'))
        {
            Some(json_begins) => {
                lines.truncate(json_begins);
                meant.entries().iter().for_each(|entry| emit(entry, 0, &mut lines));
            }
            None => {
                let all = 0..lines.len();
                rewrite(&mut lines, all, &self.root, &meant, path, 0);
            }
        }
        let edited = Self::new(&(lines.join("\n") + "\n")).filter(|it| it.root.to_json() == meant.to_json());
        edited.map(|edited| *self = edited).is_some()
    }

    /// Takes on what `other` has changed since `base`. Gives the fields that both have changed, differently.
    pub fn merge(&mut self, base: &Self, other: &Self, other_wins: bool) -> Vec<String> {
        let (mut clashes, mut paths) = (Vec::new(), vec![Vec::new()]);
        while let Some(path) = paths.pop() {
            let [own, old, new] = [&*self, base, other].map(|it| it.root.at(&path).map(Value::to_json));
            if old == new || own == new {
                continue;
            }
            if self.is_block(&path) && other.is_block(&path) {
                let gone =
                    base.keys(&path).into_iter().filter(|key| !other.has(&[&path[..], &[key]].concat()));
                let keys = Vec::from_iter(other.keys(&path).into_iter().chain(gone));
                paths.extend(keys.into_iter().rev().map(|key| [&path[..], &[key]].concat()));
                continue;
            }
            let is_taken =
                (own == old || other_wins) && self.set(&path, other.root.at(&path).cloned().map(Content));
            clashes.extend((own != old || !is_taken).then(|| path.join(".")));
        }
        clashes
    }
}
