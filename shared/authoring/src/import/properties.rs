//! Parses Java's `.properties` format, with two extensions from Spring: `#---` between documents,
//! and `key[0]` for the items of a list.

use fusebox_shared::{document, document::Diagnostic, policy::PolicyFile};

use super::source::{Document, Property};

pub fn documents(file: &PolicyFile) -> Result<Vec<Document>, Diagnostic> {
    let mut documents = Vec::new();
    let mut document = Document::new();
    let mut lines =
        (1..).zip(document::lines(file.text.trim_start_matches('\u{feff}')).map(str::trim));
    while let Some((line, first)) = lines.next() {
        if matches!(first, "#---" | "!---") {
            documents.push(std::mem::take(&mut document));
        }
        if first.is_empty() || first.starts_with(['#', '!']) {
            continue;
        }
        // A line that ends with an odd number of backslashes continues on the next.
        let mut whole = first.to_owned();
        let mut last = first;
        while (last.len() - last.trim_end_matches('\\').len()) % 2 == 1 {
            whole.pop();
            last = lines.next().map_or("", |(_, next)| next);
            whole += last;
        }
        let (key, value) = split(&whole);
        let Some((key, value)) = unescaped(key).zip(unescaped(value)) else {
            return Err(Diagnostic::of_file(
                &file.name,
                line,
                "\\u needs four hexadecimal digits".into(),
            ));
        };
        let item = key.strip_suffix(']').and_then(|key| key.rsplit_once('['));
        let list = item
            .filter(|(_, index)| index.parse::<u32>().is_ok())
            .map(|(list, _)| list.to_owned());
        match document
            .last_mut()
            .filter(|last| Some(&last.key) == list.as_ref())
        {
            Some(last) => last.value += &format!(",{value}"),
            None => document.push(Property {
                key: list.unwrap_or(key),
                value,
                file: file.name.clone(),
                line,
            }),
        }
    }
    documents.push(document);
    Ok(documents)
}

/// Splits a line into its key and value, at the first `=`, `:` or space that is not escaped.
fn split(line: &str) -> (&str, &str) {
    let mut is_escaped = false;
    let ends_key = |c: char| {
        let was_escaped = std::mem::replace(&mut is_escaped, false);
        is_escaped = c == '\\' && !was_escaped;
        !was_escaped && (c.is_whitespace() || "=:".contains(c))
    };
    let (key, rest) = line.split_at(line.find(ends_key).unwrap_or(line.len()));
    (
        key,
        rest.trim_start()
            .strip_prefix(['=', ':'])
            .unwrap_or(rest)
            .trim_start(),
    )
}

fn unescaped(text: &str) -> Option<String> {
    let mut plain = String::new();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        let escaped = if c == '\\' { chars.next() } else { None };
        plain.push(match escaped {
            None => c,
            Some('t') => '\t',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('f') => '\u{c}',
            Some('u') => {
                let code =
                    u32::from_str_radix(&String::from_iter(chars.by_ref().take(4)), 16).ok()?;
                char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)
            }
            Some(other) => other,
        });
    }
    Some(plain)
}
