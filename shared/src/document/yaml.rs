//! Parses YAML into the document tree, within limits on size and depth. This is the only module
//! that uses the YAML library. JSON is parsed here too, since JSON is valid YAML.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{DuplicateKeyPolicy, MessageFormatter, Spanned, UserMessageFormatter};

use super::{
    Diagnostic,
    tree::{Entry, Location, Node, Value},
};
use crate::{limits::POLICY_BYTES, text::truncate};

/// The text of one document in a file.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub text: &'a str,
    /// The number of lines in the file above this document.
    pub lines_before: u64,
}

/// Splits `text` into lines, each with its line ending. In YAML that is LF, CRLF or CR.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let end = match rest.find(['\r', '\n']) {
            Some(at) if rest[at..].starts_with("\r\n") => at + 2,
            Some(at) => at + 1,
            None => rest.len(),
        };
        let (line, after) = rest.split_at(end);
        rest = after;
        (end > 0).then_some(line)
    })
}

/// Cuts a file into its documents. YAML reserves `---` and `...` at the start of a line, even
/// inside a block of text, so no parser is needed. Comments before a document's content stay with
/// it.
pub fn split(text: &str) -> Vec<Source<'_>> {
    let is_marker = |line: &str, marker: &str| {
        line.strip_prefix(marker)
            .is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace))
    };
    let mut documents = Vec::new();
    let mut start = 0;
    let mut lines_before = 0;
    let mut has_content = false;
    let mut offset = 0;
    for (number, whole_line) in (0..).zip(lines(text)) {
        let line = whole_line.trim_start_matches('\u{feff}');
        let marked = is_marker(line, "---") || is_marker(line, "...");
        if marked && has_content {
            documents.push(Source {
                text: &text[start..offset],
                lines_before,
            });
            start = offset;
            lines_before = number;
            has_content = false;
        }
        let rest = if marked { &line[3..] } else { line }.trim();
        has_content |= !(rest.is_empty() || rest.starts_with('#') || line.starts_with('%'));
        offset += whole_line.len();
    }
    if has_content {
        documents.push(Source {
            text: &text[start..],
            lines_before,
        });
    }
    documents
}

/// Parses one document. Locations in the tree count from the document's first line, and those in an
/// error count from the file's.
pub fn parse(file: &str, source: Source<'_>) -> Result<Node, Diagnostic> {
    let refuse =
        |line, message: &str| Diagnostic::of_file(file, source.lines_before + line, message.into());
    if source.text.len() > POLICY_BYTES {
        return Err(refuse(
            1,
            "this document is over the limit of 1 MiB: shorten it",
        ));
    }
    for (number, line) in (1..).zip(lines(source.text)) {
        if line.contains('\0') {
            return Err(refuse(
                number,
                "this line holds a NUL character: save the file as UTF-8 text",
            ));
        }
        // A no-break space is a mistake only where YAML needs a space: in the indent, or after a
        // key.
        let line = line.trim_start_matches([' ', '-']);
        let after_key = line
            .trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "._-".contains(c))
            .strip_prefix(':');
        if line.starts_with('\u{a0}') || after_key.is_some_and(|rest| rest.starts_with('\u{a0}')) {
            return Err(refuse(
                number,
                "this line holds a no-break space, as pasted text can: type a plain space instead",
            ));
        }
    }
    let options = serde_saphyr::options! {
        // The reader reports a repeated key itself, and names both lines.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
        // Aliases may not expand a document past what could have been written out.
        budget: serde_saphyr::budget! {
            max_depth: 16,
            max_nodes: 200_000,
            max_total_scalar_bytes: POLICY_BYTES,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 200_000 },
    };
    let documents =
        serde_saphyr::from_multiple_with_options::<Spanned<Value>>(source.text, options);
    match documents {
        // Markers with nothing between them are empty documents, so the content is in the last.
        Ok(mut documents) => Ok(documents.pop().map_or(
            Node {
                location: Location::default(),
                value: Value::Null,
            },
            node,
        )),
        Err(error) => {
            let at = error
                .location()
                .map(location)
                .unwrap_or(Location { line: 1, column: 1 });
            let cause = truncate(&UserMessageFormatter.format_message(&error), 200);
            let remedy = match error.original_error() {
                serde_saphyr::Error::Budget { .. }
                | serde_saphyr::Error::AliasReplayLimitExceeded { .. } => {
                    "use fewer aliases and less nesting"
                }
                _ => {
                    "check indentation (spaces, not tabs), colons, quotes and brackets here and just above"
                }
            };
            Err(Diagnostic {
                column: at.column,
                ..refuse(at.line, &format!("not valid YAML ({cause}): {remedy}"))
            })
        }
    }
}

fn location(parsed: serde_saphyr::Location) -> Location {
    Location {
        line: parsed.line(),
        column: parsed.column(),
    }
}

fn node(spanned: Spanned<Value>) -> Node {
    Node {
        location: location(spanned.defined),
        value: spanned.value,
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a number of ordinary size, a list or a block")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(Value::Bool(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(Value::Number(number.into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(Value::Number(number.into()))
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Value, E> {
        serde_json::Number::from_f64(number)
            .map(Value::Number)
            .ok_or_else(|| E::custom("not a finite number"))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Text(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            items.push(node(item));
        }
        Ok(Value::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = map.next_entry::<Spanned<String>, _>()? {
            entries.push(Entry {
                key: key.value,
                location: location(key.defined),
                node: node(value),
            });
        }
        Ok(Value::Map(entries))
    }
}
