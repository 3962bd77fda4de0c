//! Walks a tree field by field, collecting every mistake with its place and path.
//!
//! A method that returns `None` for a value that was present has already said why.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    str::FromStr,
};

use super::{
    Diagnostic,
    tree::{Entry, Node, Place, Value},
};
use crate::{
    Name,
    name::{nearest, suggestion},
    text::{clipped, quoted},
};

/// More mistakes than this help nobody, and cost time to find remedies for.
const MOST_DIAGNOSTICS: usize = 50;

/// What to do about a field that this release does not know.
#[derive(Clone, Copy, PartialEq)]
pub enum Unknown {
    Refuse,
    Ignore,
}

struct Log<'a> {
    file: &'a str,
    lines_before: u64,
    unknown: Unknown,
    diagnostics: RefCell<Vec<Diagnostic>>,
    ignored: RefCell<Vec<String>>,
}

impl Log<'_> {
    fn is_full(&self) -> bool {
        self.diagnostics.borrow().len() + self.ignored.borrow().len() >= MOST_DIAGNOSTICS
    }
}

/// Runs `reader` on `root`. Gives its value and the paths of ignored fields, or every mistake in file order.
pub fn read<T>(
    file: &str,
    lines_before: u64,
    root: &Node,
    unknown: Unknown,
    reader: impl FnOnce(Field<'_>) -> Option<T>,
) -> Result<(T, Vec<String>), Vec<Diagnostic>> {
    let log =
        Log { file, lines_before, unknown, diagnostics: RefCell::default(), ignored: RefCell::default() };
    let value = reader(Field { log: &log, node: root, key_place: root.place, path: String::new() });
    let mut diagnostics = log.diagnostics.take();
    diagnostics.sort_by_key(|diagnostic| (diagnostic.line, diagnostic.column));
    value.filter(|_| diagnostics.is_empty()).map(|value| (value, log.ignored.take())).ok_or(diagnostics)
}

/// One value and the path to it.
#[derive(Clone)]
pub struct Field<'a> {
    log: &'a Log<'a>,
    node: &'a Node,
    key_place: Place,
    path: String,
}

impl<'a> Field<'a> {
    pub fn value(&self) -> &'a Value {
        &self.node.value
    }

    pub fn line(&self) -> u64 {
        self.log.lines_before + self.key_place.line
    }

    /// Records a mistake in the value.
    pub fn refuse<T>(&self, message: impl Into<String>) -> Option<T> {
        let is_inline = !matches!(self.value(), Value::Null | Value::List(_) | Value::Map(_));
        self.refuse_at(if is_inline { self.node.place } else { self.key_place }, message.into());
        None
    }

    /// Records a mistake in the key.
    pub fn refuse_key(&self, message: impl Into<String>) {
        self.refuse_at(self.key_place, message.into());
    }

    fn refuse_at(&self, place: Place, message: String) {
        let mut diagnostics = self.log.diagnostics.borrow_mut();
        if diagnostics.len() < MOST_DIAGNOSTICS {
            let (file, line) = (self.log.file.into(), self.log.lines_before + place.line);
            diagnostics.push(Diagnostic {
                file,
                line,
                column: place.column,
                field: self.path.clone(),
                message,
            });
        }
    }

    fn child(&self, entry: &'a Entry) -> Self {
        let key = clipped(&entry.key, 128).escape_debug().to_string();
        let path = if self.path.is_empty() { key } else { format!("{}.{key}", self.path) };
        Self { log: self.log, node: &entry.node, key_place: entry.place, path }
    }

    /// A single value, read by `parse`.
    pub fn scalar<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        let parsed = match self.value() {
            Value::Text(text) => parse(text.trim()),
            Value::Number(number) => parse(&number.to_string()),
            Value::Bool(flag) => parse(&flag.to_string()),
            Value::Null => Err("has no value: give one, or remove the line".into()),
            Value::List(_) | Value::Map(_) => Err("takes a single value, not a list or a block".into()),
        };
        parsed.map_or_else(|message| self.refuse(message), Some)
    }

    /// One of a set of words that a later release may add to. An unknown word is treated as an unknown field is.
    pub fn word<T>(&self, parse: impl Fn(&str) -> Result<T, String>) -> Option<T> {
        let is_unknown = matches!(self.value(), Value::Text(text) if parse(text.trim()).is_err());
        if is_unknown && self.pass_over() { None } else { self.scalar(parse) }
    }

    /// Records that this field is ignored, if unknown fields are. Tells whether they are.
    pub fn pass_over(&self) -> bool {
        let is_ignored = self.log.unknown == Unknown::Ignore;
        if is_ignored && !self.log.is_full() {
            self.log.ignored.borrow_mut().push(self.path.clone());
        }
        is_ignored
    }

    pub fn parsed<T: FromStr<Err = String>>(&self) -> Option<T> {
        self.scalar(str::parse)
    }

    /// Text as it was written. YAML would turn an unquoted `1.10` into `1.1`, so numbers are refused.
    pub fn text<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        match self.value() {
            Value::Number(_) | Value::Bool(_) => self.refuse("would not be read as text: put it in quotes"),
            _ => self.scalar(parse),
        }
    }

    /// A list. A single value stands for a list of one.
    pub fn list<T>(&self, mut read: impl FnMut(Self) -> Option<T>) -> Option<Vec<T>> {
        match self.value() {
            Value::List(items) => {
                let item = |node: &'a Node| Self { node, key_place: node.place, ..self.clone() };
                Some(items.iter().filter_map(|node| read(item(node))).collect())
            }
            Value::Map(_) => self.refuse("takes a list, such as [a, b]"),
            _ => read(self.clone()).map(|item| vec![item]),
        }
    }

    /// The entries of a block, without those whose key repeats an earlier one once `fold` is applied.
    fn entries(&self, fold: fn(&str) -> String) -> Option<Vec<&'a Entry>> {
        let Value::Map(entries) = self.value() else {
            return self.refuse(match self.value() {
                Value::Null if !self.path.is_empty() => {
                    "is empty: write {} for the defaults, or remove the line"
                }
                _ => "expected a block of \"name: value\" lines, with a space after each colon",
            });
        };
        let mut seen = HashMap::new();
        let mut is_first = |entry: &&'a Entry| match seen.insert(fold(&entry.key), *entry) {
            Some(earlier) => {
                let line = self.child(earlier).line();
                self.child(entry).refuse_key(format!("repeats line {line}: keep one of them"));
                false
            }
            None => true,
        };
        Some(entries.iter().filter(&mut is_first).collect())
    }

    /// A block whose keys are names of the user's choosing, `most` at most. Empty means none.
    pub fn named<T>(
        &self,
        most: usize,
        mut read: impl FnMut(&Name, Self) -> Option<T>,
    ) -> Option<BTreeMap<Name, T>> {
        match self.value() {
            Value::Null => return Some(BTreeMap::new()),
            Value::Map(entries) if entries.len() > most => {
                return self
                    .refuse(format!("has {} entries and the limit is {most}: remove some", entries.len()));
            }
            _ => {}
        }
        let read_entry = |entry: &'a Entry| {
            let field = self.child(entry);
            let name = entry.key.parse().map_err(|message| field.refuse_key(message)).ok()?;
            read(&name, field).map(|value| (name, value))
        };
        Some(self.entries(str::to_owned)?.into_iter().filter_map(read_entry).collect())
    }

    /// As [`Self::block`], where an empty value is not ambiguous: the block has a required field, or no defaults.
    pub fn block_or_empty(&self, known: &[&'static str]) -> Option<Block<'a>> {
        match self.value() {
            Value::Null => Some(Block { field: self.clone(), fields: Vec::new(), misspelt: Vec::new() }),
            _ => self.block(known),
        }
    }

    /// A block with these fields and no others, in any letter case.
    pub fn block(&self, known: &[&'static str]) -> Option<Block<'a>> {
        let mut block = Block { field: self.clone(), fields: Vec::new(), misspelt: Vec::new() };
        for entry in self.entries(str::to_ascii_lowercase)? {
            match known.iter().find(|name| name.eq_ignore_ascii_case(&entry.key)) {
                Some(name) => block.fields.push((name, self.child(entry))),
                None if self.log.is_full() || self.child(entry).pass_over() => {}
                None => {
                    block.misspelt.extend(nearest(&entry.key, known.iter().copied()));
                    let remedy = match entry.key.contains(':') {
                        true => "put a space after the colon".into(),
                        false => suggestion(&entry.key, known),
                    };
                    self.child(entry).refuse_key(format!("unknown field {}: {remedy}", quoted(&entry.key)));
                }
            }
        }
        Some(block)
    }
}

pub struct Block<'a> {
    field: Field<'a>,
    fields: Vec<(&'static str, Field<'a>)>,
    /// Fields already suggested in place of an unknown one, which need not be reported as missing too.
    misspelt: Vec<&'static str>,
}

impl<'a> Block<'a> {
    pub fn get(&self, name: &str) -> Option<Field<'a>> {
        self.fields.iter().find(|(key, _)| *key == name).map(|(_, field)| field.clone())
    }

    pub fn optional<T>(&self, name: &str, read: impl FnOnce(&Field<'a>) -> Option<T>) -> Option<T> {
        read(&self.get(name)?)
    }

    pub fn required<T>(
        &self,
        name: &str,
        example: &str,
        read: impl FnOnce(&Field<'a>) -> Option<T>,
    ) -> Option<T> {
        if self.get(name).is_none() && !self.misspelt.contains(&name) {
            self.field.refuse_key(format!("{name} is required: add \"{name}: {example}\""));
        }
        self.optional(name, read)
    }
}
