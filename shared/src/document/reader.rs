//! Walks a document tree field by field, and collects every mistake with its location and path.
//!
//! When a method returns `None` for a value that was present, it has already recorded the reason.
//! Callers can therefore use a default and carry on, so that one run finds all the mistakes.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    str::FromStr,
};

use super::{
    Diagnostic,
    tree::{Entry, Location, Node, Value},
};
use crate::{
    Name,
    name::{nearest, suggestion},
    text::{quoted, truncate},
};

/// Reporting more mistakes than this helps nobody, and finding a suggestion for each takes time.
const MAX_DIAGNOSTICS: usize = 50;

/// What to do about a field that this release does not know.
#[derive(Clone, Copy, PartialEq)]
pub enum Unknown {
    Refuse,
    Ignore,
}

/// The state that all the fields of one document share while it is read.
struct Context<'a> {
    file: &'a str,
    lines_before: u64,
    unknown: Unknown,
    diagnostics: RefCell<Vec<Diagnostic>>,
    ignored: RefCell<Vec<String>>,
}

impl Context<'_> {
    fn is_full(&self) -> bool {
        self.diagnostics.borrow().len() + self.ignored.borrow().len() >= MAX_DIAGNOSTICS
    }
}

/// Runs `reader` on `root`. Returns its value and the paths of the ignored fields, or else every
/// mistake in file order.
pub fn read<T>(
    file: &str,
    lines_before: u64,
    root: &Node,
    unknown: Unknown,
    reader: impl FnOnce(Field<'_>) -> Option<T>,
) -> Result<(T, Vec<String>), Vec<Diagnostic>> {
    let context = Context {
        file,
        lines_before,
        unknown,
        diagnostics: RefCell::default(),
        ignored: RefCell::default(),
    };
    let value = reader(Field {
        context: &context,
        node: root,
        key_location: root.location,
        path: String::new(),
    });
    let mut diagnostics = context.diagnostics.take();
    diagnostics.sort_by_key(|diagnostic| (diagnostic.line, diagnostic.column));
    match value {
        Some(value) if diagnostics.is_empty() => Ok((value, context.ignored.take())),
        _ => Err(diagnostics),
    }
}

/// A value that is being read, with its path in the document.
#[derive(Clone)]
pub struct Field<'a> {
    context: &'a Context<'a>,
    node: &'a Node,
    key_location: Location,
    path: String,
}

impl<'a> Field<'a> {
    pub fn value(&self) -> &'a Value {
        &self.node.value
    }

    /// Returns the line of the field's key, counted from the start of the file.
    pub fn line(&self) -> u64 {
        self.context.lines_before + self.key_location.line
    }

    /// Records a mistake in the value, and returns `None`.
    pub fn refuse<T>(&self, message: impl Into<String>) -> Option<T> {
        let is_inline = !matches!(self.value(), Value::Null | Value::List(_) | Value::Map(_));
        self.refuse_at(
            if is_inline {
                self.node.location
            } else {
                self.key_location
            },
            message.into(),
        );
        None
    }

    /// Records a mistake in the key.
    pub fn refuse_key(&self, message: impl Into<String>) {
        self.refuse_at(self.key_location, message.into());
    }

    fn refuse_at(&self, location: Location, message: String) {
        let mut diagnostics = self.context.diagnostics.borrow_mut();
        if diagnostics.len() < MAX_DIAGNOSTICS {
            diagnostics.push(Diagnostic {
                file: self.context.file.into(),
                line: self.context.lines_before + location.line,
                column: location.column,
                field: self.path.clone(),
                message,
            });
        }
    }

    fn child(&self, entry: &'a Entry) -> Self {
        let key = truncate(&entry.key, 128).escape_debug().to_string();
        let path = if self.path.is_empty() {
            key
        } else {
            format!("{}.{key}", self.path)
        };
        Self {
            context: self.context,
            node: &entry.node,
            key_location: entry.location,
            path,
        }
    }

    /// Reads a single value with `parse`.
    pub fn scalar<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        let parsed = match self.value() {
            Value::Text(text) => parse(text.trim()),
            Value::Number(number) => parse(&number.to_string()),
            Value::Bool(flag) => parse(&flag.to_string()),
            Value::Null => Err("has no value: give one, or remove the line".into()),
            Value::List(_) | Value::Map(_) => {
                Err("takes a single value, not a list or a block".into())
            }
        };
        parsed.map_or_else(|message| self.refuse(message), Some)
    }

    /// Reads one of a set of keywords that a later release may add to. An unknown keyword is
    /// treated like an unknown field.
    pub fn keyword<T>(&self, parse: impl Fn(&str) -> Result<T, String>) -> Option<T> {
        let is_unknown = matches!(self.value(), Value::Text(text) if parse(text.trim()).is_err());
        if is_unknown && self.ignore_if_allowed() {
            None
        } else {
            self.scalar(parse)
        }
    }

    /// Returns whether unknown fields are ignored in this document. If they are, this field is
    /// recorded as ignored.
    pub fn ignore_if_allowed(&self) -> bool {
        let is_ignored = self.context.unknown == Unknown::Ignore;
        if is_ignored && !self.context.is_full() {
            self.context.ignored.borrow_mut().push(self.path.clone());
        }
        is_ignored
    }

    /// Reads a single value through its `FromStr`.
    pub fn parsed<T: FromStr<Err = String>>(&self) -> Option<T> {
        self.scalar(str::parse)
    }

    /// Reads text exactly as it was written. YAML would turn an unquoted `1.10` into `1.1`, so
    /// numbers and booleans are refused.
    pub fn text<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        match self.value() {
            Value::Number(_) | Value::Bool(_) => {
                self.refuse("would not be read as text: put it in quotes")
            }
            _ => self.scalar(parse),
        }
    }

    /// Reads a list. A single value is read as a list of one.
    pub fn list<T>(&self, mut read: impl FnMut(Self) -> Option<T>) -> Option<Vec<T>> {
        match self.value() {
            Value::List(items) => {
                let item = |node: &'a Node| Self {
                    node,
                    key_location: node.location,
                    ..self.clone()
                };
                Some(items.iter().filter_map(|node| read(item(node))).collect())
            }
            Value::Map(_) => self.refuse("takes a list, such as [a, b]"),
            _ => read(self.clone()).map(|item| vec![item]),
        }
    }

    /// Reads a list of blocks. The path of each has its number, counted from 1.
    pub fn numbered<T>(
        &self,
        max_items: usize,
        mut read: impl FnMut(Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        let items = match self.value() {
            Value::Null => return Some(Vec::new()),
            Value::List(items) => items,
            _ => return self.refuse("takes a list: begin each entry with \"- \""),
        };
        if items.len() > max_items {
            return self.refuse(format!(
                "has {} entries and the limit is {max_items}: remove some",
                items.len()
            ));
        }
        let item = |(node, number): (&'a Node, usize)| Self {
            context: self.context,
            node,
            key_location: node.location,
            path: format!("{}.{number}", self.path),
        };
        Some(
            items
                .iter()
                .zip(1..)
                .filter_map(|numbered| read(item(numbered)))
                .collect(),
        )
    }

    /// Returns the keys of a block without checking them, or nothing if this is not a block.
    pub fn keys(&self) -> Vec<&'a str> {
        match self.value() {
            Value::Map(entries) => entries.iter().map(|entry| &*entry.key).collect(),
            _ => Vec::new(),
        }
    }

    /// Returns the entries of a block. An entry whose key repeats an earlier one, after `normalize`
    /// is applied to both, is reported and left out.
    fn entries(&self, normalize: fn(&str) -> String) -> Option<Vec<&'a Entry>> {
        let Value::Map(entries) = self.value() else {
            return self.refuse(match self.value() {
                Value::Null if !self.path.is_empty() => {
                    "is empty: write {} for the defaults, or remove the line"
                }
                _ => "expected a block of \"name: value\" lines, with a space after each colon",
            });
        };
        let mut seen = HashMap::new();
        let mut unique = Vec::new();
        for entry in entries {
            if let Some(earlier) = seen.insert(normalize(&entry.key), entry) {
                let line = self.child(earlier).line();
                self.child(entry)
                    .refuse_key(format!("repeats line {line}: keep one of them"));
            } else {
                unique.push(entry);
            }
        }
        Some(unique)
    }

    /// Reads a block whose keys are names that the user chose. An empty value is read as a block
    /// with no entries.
    pub fn named<T>(
        &self,
        max_entries: usize,
        mut read: impl FnMut(&Name, Self) -> Option<T>,
    ) -> Option<BTreeMap<Name, T>> {
        match self.value() {
            Value::Null => return Some(BTreeMap::new()),
            Value::Map(entries) if entries.len() > max_entries => {
                return self.refuse(format!(
                    "has {} entries and the limit is {max_entries}: remove some",
                    entries.len()
                ));
            }
            _ => {}
        }
        let mut values = BTreeMap::new();
        for entry in self.entries(str::to_owned)? {
            let field = self.child(entry);
            match entry.key.parse::<Name>() {
                Ok(name) => {
                    if let Some(value) = read(&name, field) {
                        values.insert(name, value);
                    }
                }
                Err(message) => field.refuse_key(message),
            }
        }
        Some(values)
    }

    /// Like [`Self::block`], but accepts an empty value. Use it where that is not ambiguous,
    /// because the block has a required field or has no defaults.
    pub fn block_or_empty(&self, known: &[&'static str]) -> Option<Block<'a>> {
        match self.value() {
            Value::Null => Some(Block {
                field: self.clone(),
                fields: Vec::new(),
                suggested: Vec::new(),
            }),
            _ => self.block(known),
        }
    }

    /// Reads a block that may have only the `known` fields, in any letter case.
    pub fn block(&self, known: &[&'static str]) -> Option<Block<'a>> {
        let mut block = Block {
            field: self.clone(),
            fields: Vec::new(),
            suggested: Vec::new(),
        };
        for entry in self.entries(str::to_ascii_lowercase)? {
            match known
                .iter()
                .find(|name| name.eq_ignore_ascii_case(&entry.key))
            {
                Some(name) => block.fields.push((name, self.child(entry))),
                None if self.context.is_full() || self.child(entry).ignore_if_allowed() => {}
                None => {
                    block
                        .suggested
                        .extend(nearest(&entry.key, known.iter().copied()));
                    let remedy = if entry.key.contains(':') {
                        "put a space after the colon".into()
                    } else {
                        suggestion(&entry.key, known)
                    };
                    self.child(entry)
                        .refuse_key(format!("unknown field {}: {remedy}", quoted(&entry.key)));
                }
            }
        }
        Some(block)
    }
}

/// The known fields that a block has.
pub struct Block<'a> {
    field: Field<'a>,
    fields: Vec<(&'static str, Field<'a>)>,
    /// Fields that were suggested in place of a misspelt one. They are not also reported as
    /// missing.
    suggested: Vec<&'static str>,
}

impl<'a> Block<'a> {
    pub fn get(&self, name: &str) -> Option<Field<'a>> {
        self.fields
            .iter()
            .find(|(key, _)| *key == name)
            .map(|(_, field)| field.clone())
    }

    /// Reads the field `name` if it is present.
    pub fn optional<T>(&self, name: &str, read: impl FnOnce(&Field<'a>) -> Option<T>) -> Option<T> {
        read(&self.get(name)?)
    }

    /// Reads the field `name`. If it is missing, the mistake shows `example` as its value.
    pub fn required<T>(
        &self,
        name: &str,
        example: &str,
        read: impl FnOnce(&Field<'a>) -> Option<T>,
    ) -> Option<T> {
        if self.get(name).is_none() && !self.suggested.contains(&name) {
            self.field
                .refuse_key(format!("{name} is required: add \"{name}: {example}\""));
        }
        self.optional(name, read)
    }
}
