//! Escapes text for Markdown, so that what people typed can never become a link, an image or other
//! markup.

use fusebox_shared::text::plain;

/// Returns one line that renders as `text` in both CommonMark and GitHub's dialect.
pub fn escaped(text: &str) -> String {
    let text = plain(text.trim());
    let first_non_digit = text.find(|c: char| !c.is_ascii_digit());
    let mut line = String::new();
    for (at, c) in text.char_indices() {
        let before = &text[..at];
        let after = &text[at + c.len_utf8()..];
        let begins_a_block = Some(at) == first_non_digit && "-+=.)".contains(c);
        let makes_a_link = (c == ':'
            && (after.starts_with(char::is_alphanumeric) || after.starts_with("//")))
            || (c == '.' && before.to_ascii_lowercase().ends_with("www"));
        if begins_a_block || makes_a_link || "\\`*_[]<>#|~&$@".contains(c) {
            line.push('\\');
        }
        line.push(c);
    }
    line
}

/// Renders `text` as a block quote, keeping its line breaks.
pub fn quote(text: &str, indent: &str) -> String {
    String::from_iter(
        text.lines()
            .map(|line| format!("{indent}> {}  \n", escaped(line))),
    )
}
