//! Decodes responses from a server that may be newer than this command line.
//!
//! A newer server may send an enum variant that this release has never seen, such as a new kind of
//! override. Failing on it would make the whole command useless during an incident. So the list
//! item that contains the variant is left out, and the rest of the response is used.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::{Path, Segment};

pub enum DecodeError {
    /// The response has this unknown variant outside any list, so there is no item to leave out.
    UnknownVariant(String),
    /// The response is not in Fusebox's format at all.
    NotFusebox,
}

/// Returns the decoded value, and a description of each item that was left out of it.
pub fn from_json<T: DeserializeOwned>(body: &[u8]) -> Result<(T, Vec<String>), DecodeError> {
    if let Ok(decoded) = serde_json::from_slice(body) {
        return Ok((decoded, Vec::new()));
    }
    let mut response: Value = serde_json::from_slice(body).map_err(|_| DecodeError::NotFusebox)?;
    let mut left_out = Vec::new();
    loop {
        let error = match serde_path_to_error::deserialize(&response) {
            Ok(decoded) => return Ok((decoded, left_out)),
            Err(error) => error,
        };
        let variant = unknown_variant(error.inner()).ok_or(DecodeError::NotFusebox)?;
        match remove_item(&mut response, error.path(), &variant) {
            Some(item) => left_out.push(describe(&item, &variant)),
            None => return Err(DecodeError::UnknownVariant(variant)),
        }
    }
}

/// Returns the variant that serde did not know. Only the text of its error says which that is.
fn unknown_variant(error: &serde_json::Error) -> Option<String> {
    let message = error.to_string();
    let (variant, _) = message.strip_prefix("unknown variant `")?.split_once('`')?;
    Some(variant.into())
}

/// Takes the innermost list item that contains `variant` out of its list.
///
/// `path` leads either to the variant or to an object above it, because serde does not track the
/// path inside flattened fields.
fn remove_item(response: &mut Value, path: &Path, variant: &str) -> Option<Value> {
    let mut segments = path.iter().collect::<Vec<_>>();
    loop {
        let mut value = &mut *response;
        for segment in &segments {
            value = match segment {
                Segment::Seq { index } => value.get_mut(index)?,
                Segment::Map { key } | Segment::Enum { variant: key } => value.get_mut(key)?,
                Segment::Unknown => break,
            };
        }
        if let Some(item) = remove_item_within(value, variant) {
            return Some(item);
        }
        segments.pop()?;
    }
}

fn remove_item_within(value: &mut Value, variant: &str) -> Option<Value> {
    match value {
        Value::Object(fields) => fields
            .values_mut()
            .find_map(|field| remove_item_within(field, variant)),
        Value::Array(items) => {
            let index = items.iter().position(|item| contains(item, variant))?;
            Some(
                remove_item_within(&mut items[index], variant)
                    .unwrap_or_else(|| items.remove(index)),
            )
        }
        _ => None,
    }
}

fn contains(value: &Value, variant: &str) -> bool {
    match value {
        Value::Object(fields) => fields
            .iter()
            .any(|(name, field)| name == variant || contains(field, variant)),
        Value::Array(items) => items.iter().any(|item| contains(item, variant)),
        other => other == variant,
    }
}

/// Names an item by whichever of its fields identify it.
fn describe(item: &Value, variant: &str) -> String {
    let names: Vec<&str> = ["service", "target", "name"]
        .iter()
        .filter_map(|field| item[field].as_str())
        .collect();
    let what = if names.is_empty() {
        "an item".into()
    } else {
        names.join(" / ")
    };
    format!("{what} (\"{variant}\")")
}
