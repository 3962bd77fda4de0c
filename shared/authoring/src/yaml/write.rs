//! Writes values as YAML, in the plain style that people use for policies. Strings are quoted only
//! where they have to be.

use fusebox_shared::document::{Entry, Node, Value};

use super::value::ValueExt;

const INDENT: usize = 2;

/// Writes a value on one line.
pub(super) fn to_flow_style(value: &Value, within_brackets: bool) -> String {
    let pair = |entry: &Entry| {
        format!(
            "{}: {}",
            scalar(&entry.key, true),
            to_flow_style(&entry.node.value, true)
        )
    };
    match value {
        Value::Null => "null".into(),
        Value::Bool(flag) => flag.to_string(),
        Value::Number(number) => number.to_string(),
        Value::Text(text) => scalar(text, within_brackets),
        Value::List(items) => {
            format!(
                "[{}]",
                Vec::from_iter(items.iter().map(|item| to_flow_style(&item.value, true)))
                    .join(", ")
            )
        }
        Value::Map(entries) if entries.is_empty() => "{}".into(),
        Value::Map(entries) => format!(
            "{{ {} }}",
            Vec::from_iter(entries.iter().map(pair)).join(", ")
        ),
    }
}

/// Writes a string for YAML. It is quoted unless it could not be read as anything else.
pub fn scalar(text: &str, within_brackets: bool) -> String {
    let marks = if within_brackets {
        " ._-/%"
    } else {
        " ._-/%,;:'()?=&"
    };
    let lower = text.to_ascii_lowercase();
    let is_plain = text.starts_with(char::is_alphanumeric)
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || marks.contains(c))
        && !(text.ends_with([' ', ':']) || text.contains(": "))
        && !matches!(&*lower, "true" | "false" | "null")
        && !["0x", "0o", "0b"]
            .iter()
            .any(|radix| lower.starts_with(radix))
        && text.replace('_', "").parse::<f64>().is_err();
    if is_plain {
        text.into()
    } else {
        serde_json::Value::from(text).to_string()
    }
}

/// Writes a policy's JSON document as YAML.
pub fn yaml_of(document: &serde_json::Value) -> String {
    let mut lines = Vec::new();
    for entry in Node::from_json(document).value.entries() {
        emit(entry, 0, &mut lines);
    }
    lines.join("\n") + "\n"
}

/// Writes one item of a list on a line of its own.
pub(super) fn item_line(value: &Value, indent: usize) -> String {
    format!("{:indent$}- {}", "", to_flow_style(value, false))
}

/// Appends the lines of `entry` in block style.
pub(super) fn emit(entry: &Entry, indent: usize, lines: &mut Vec<String>) {
    let head = format!("{:indent$}{}:", "", scalar(&entry.key, true));
    if let Value::List(items) = &entry.node.value
        && items.iter().any(|item| matches!(item.value, Value::Map(_)))
    {
        lines.push(head);
        lines.extend(
            items
                .iter()
                .map(|item| item_line(&item.value, indent + INDENT)),
        );
        return;
    }
    match entry.node.value.entries() {
        [] => lines.push(format!(
            "{head} {}",
            to_flow_style(&entry.node.value, false)
        )),
        entries => {
            lines.push(head);
            for entry in entries {
                emit(entry, indent + INDENT, lines);
            }
        }
    }
}
