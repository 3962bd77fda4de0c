//! Reads answers from a server that is newer than this command line.
//!
//! A newer server may use words that this release has never seen, such as a new kind of override. Failing on them would
//! take the whole command away in an incident, so the list item that holds such a word is left out instead.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::{Path, Segment};

pub enum Unreadable {
    /// It holds this unknown word, outside any list.
    Word(String),
    /// It is not an answer of Fusebox's.
    Foreign,
}

/// An answer, and a description of each item that was left out of it.
pub fn read<T: DeserializeOwned>(body: &[u8]) -> Result<(T, Vec<String>), Unreadable> {
    if let Ok(read) = serde_json::from_slice(body) {
        return Ok((read, Vec::new()));
    }
    let mut answer: Value = serde_json::from_slice(body).map_err(|_| Unreadable::Foreign)?;
    let mut left_out = Vec::new();
    loop {
        let error = match serde_path_to_error::deserialize(&answer) {
            Ok(read) => return Ok((read, left_out)),
            Err(error) => error,
        };
        let word = unknown_word(error.inner()).ok_or(Unreadable::Foreign)?;
        match remove_item(&mut answer, error.path(), &word) {
            Some(item) => left_out.push(describe(&item, &word)),
            None => return Err(Unreadable::Word(word)),
        }
    }
}

/// Serde has no kind of error for this, only its message.
fn unknown_word(error: &serde_json::Error) -> Option<String> {
    let message = error.to_string();
    let (word, _) = message.strip_prefix("unknown variant `")?.split_once('`')?;
    Some(word.into())
}

/// Takes the innermost list item that holds `word` out of its list.
///
/// `path` leads to the word, or to an object above it, because serde does not follow a path into flattened fields.
fn remove_item(answer: &mut Value, path: &Path, word: &str) -> Option<Value> {
    let mut segments = Vec::from_iter(path);
    loop {
        let mut value = &mut *answer;
        for segment in &segments {
            value = match segment {
                Segment::Seq { index } => value.get_mut(index)?,
                Segment::Map { key } | Segment::Enum { variant: key } => value.get_mut(key)?,
                Segment::Unknown => break,
            };
        }
        if let Some(item) = remove_item_within(value, word) {
            return Some(item);
        }
        segments.pop()?;
    }
}

fn remove_item_within(value: &mut Value, word: &str) -> Option<Value> {
    match value {
        Value::Object(fields) => fields.values_mut().find_map(|field| remove_item_within(field, word)),
        Value::Array(items) => {
            let index = items.iter().position(|item| holds(item, word))?;
            Some(remove_item_within(&mut items[index], word).unwrap_or_else(|| items.remove(index)))
        }
        _ => None,
    }
}

fn holds(value: &Value, word: &str) -> bool {
    match value {
        Value::Object(fields) => fields.iter().any(|(name, field)| name == word || holds(field, word)),
        Value::Array(items) => items.iter().any(|item| holds(item, word)),
        other => other == word,
    }
}

fn describe(item: &Value, word: &str) -> String {
    let names = Vec::from_iter(["service", "target", "name"].iter().filter_map(|field| item[field].as_str()));
    let what = if names.is_empty() { "an item".into() } else { names.join(" / ") };
    format!("{what} (\"{word}\")")
}
