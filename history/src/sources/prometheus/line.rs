//! Parses one sample line with `prometheus-parse`, and works around that crate's faults.
//!
//! That crate silently drops a sample with `}` in a label, with empty braces or with a colon in its
//! name. It cuts label values at `,`, loses those that hold `=`, and does not unescape. So this
//! module encodes those characters before the crate sees the line, and decodes the result. The
//! crate never sees a `# TYPE` line, which would make it merge and rename a histogram's samples.

use std::iter;

use prometheus_parse::{Scrape, Value};

use super::series::Series;

/// This character stands for `:` in a name. The parser takes it for a letter, and no real name has
/// it, because names are ASCII.
const COLON: &str = "\u{2d0}";

/// In an encoded label value, each of these characters is written as a backslash and the letter
/// beside it.
const ESCAPES: [(char, char); 6] = [
    ('\\', 's'),
    ('\n', 'n'),
    ('"', 'q'),
    (',', 'c'),
    ('=', 'e'),
    ('}', 'b'),
];

/// A line with the shape of a sample.
pub struct Line<'a> {
    pub name: &'a str,
    /// What follows the opening brace, if there is one.
    labels: Option<&'a str>,
    value: &'a str,
}

impl<'a> Line<'a> {
    /// Finds the parts of `name{label="value",…} value [timestamp] [# exemplar]` without
    /// allocating.
    pub fn split(text: &'a str) -> Option<Self> {
        let (name, after_name) = identifier(text)?;
        let labels = after_name.trim_ascii_start().strip_prefix('{');
        let rest = match labels {
            Some(labels) => each_label(labels, |_, _| ())?,
            None => after_name.strip_prefix([' ', '\t'])?,
        };

        let is_number = |word: &str| word.parse::<f64>().is_ok();
        let mut words = rest
            .split_ascii_whitespace()
            .take_while(|word| !word.starts_with('#'));
        let value = words.next().filter(|value| is_number(value))?;
        let ends_well = words.next().is_none_or(is_number) && words.next().is_none();
        ends_well.then_some(Self {
            name,
            labels,
            value,
        })
    }

    /// Compares a label's value as it is written, without parsing the line.
    pub fn has_label(&self, wanted_name: &str, wanted_value: &str) -> bool {
        let mut is_found = false;
        if let Some(labels) = self.labels {
            each_label(labels, |name, value| {
                is_found |= name == wanted_name && value == wanted_value
            });
        }
        is_found
    }

    /// Parses the line. Returns `None` if the parser lost the sample or any of its labels.
    pub fn parse(&self) -> Option<(Series, f64)> {
        let mut encoded = self.name.replace(':', COLON);
        let mut label_count = 0;
        if let Some(labels) = self.labels {
            each_label(labels, |name, value| {
                encoded.extend([if label_count == 0 { "{" } else { "," }, name, "=\""]);
                encode(value, &mut encoded);
                encoded.push('"');
                label_count += 1;
            })?;
        }
        encoded.extend([if label_count == 0 { " " } else { "} " }, self.value]);

        let sample = Scrape::parse(iter::once(Ok(encoded))).ok()?.samples.pop()?;
        let Value::Untyped(value) = sample.value else {
            return None;
        };
        let labels: Vec<_> = sample
            .labels
            .iter()
            .map(|(name, value)| (name.as_str(), decode(value)))
            .collect();
        (labels.len() == label_count).then(|| {
            (
                Series::new(&sample.metric.replace(COLON, ":"), labels),
                value,
            )
        })
    }
}

/// Splits the name of a metric or a label from what follows it.
fn identifier(text: &str) -> Option<(&str, &str)> {
    let length = text
        .bytes()
        .take_while(|byte| byte.is_ascii_alphanumeric() || b"_:".contains(byte))
        .count();
    (length > 0 && !text.starts_with(|first: char| first.is_ascii_digit()))
        .then(|| text.split_at(length))
}

/// Visits each label's name and its value as written, and returns what follows the closing brace.
fn each_label<'a>(mut text: &'a str, mut visit: impl FnMut(&'a str, &'a str)) -> Option<&'a str> {
    loop {
        text = text.trim_ascii_start();
        if let Some(rest) = text.strip_prefix('}') {
            return Some(rest);
        }
        let (name, rest) = identifier(text)?;
        let (value, rest) = quoted(
            rest.trim_ascii_start()
                .strip_prefix('=')?
                .trim_ascii_start(),
        )?;
        visit(name, value);
        let rest = rest.trim_ascii_start();
        text = if rest.starts_with('}') {
            rest
        } else {
            rest.strip_prefix(',')?
        };
    }
}

/// Splits what is inside the quotes from what follows them.
fn quoted(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix('"')?;
    let mut escaped = false;
    let end = text.bytes().position(|byte| {
        let closes = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        closes
    })?;
    Some((&text[..end], &text[end + 1..]))
}

/// Replaces Prometheus's escapes with those of [`ESCAPES`]. As in Prometheus, a backslash that
/// escapes nothing stands for itself.
fn encode(written: &str, encoded: &mut String) {
    let mut chars = written.chars().peekable();
    while let Some(first) = chars.next() {
        let meant = match chars.next_if(|next| first == '\\' && matches!(next, '\\' | '"' | 'n')) {
            Some('n') => '\n',
            escaped => escaped.unwrap_or(first),
        };
        match ESCAPES.iter().find(|(awkward, _)| *awkward == meant) {
            Some(&(_, letter)) => encoded.extend(['\\', letter]),
            None => encoded.push(meant),
        }
    }
}

fn decode(encoded: &str) -> String {
    let mut decoded = String::with_capacity(encoded.len());
    let mut chars = encoded.chars();
    while let Some(first) = chars.next() {
        if first == '\\' {
            let next = chars.next();
            decoded.extend(
                ESCAPES
                    .iter()
                    .find(|(_, letter)| Some(*letter) == next)
                    .map(|(meant, _)| meant),
            );
        } else {
            decoded.push(first);
        }
    }
    decoded
}
