//! Finds the lines that hold one entry of a YAML text, and replaces only those. It works from
//! indentation, because the parser keeps neither comments nor the end of a value.

use std::ops::Range;

use fusebox_shared::document::Value;

use super::{
    value::ValueExt,
    write::{emit, scalar, to_flow_style},
};

pub(super) fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

pub(super) fn has_content(line: &str) -> bool {
    let is_marker = line.starts_with(['%']) || line.starts_with("---") || line.starts_with("...");
    !(is_marker || line.trim().is_empty() || line.trim_start().starts_with('#'))
}

/// Returns the comment that ends a line, with the spaces before it.
pub(super) fn comment_of(line: &str) -> &str {
    let mut quote = None;
    let mut last = ' ';
    for (at, c) in line.char_indices() {
        match quote {
            Some(open) if c == open && (open == '\'' || last != '\\') => quote = None,
            None if matches!(c, '"' | '\'') && " [{,'".contains(last) => quote = Some(c),
            None if c == '#' && last.is_whitespace() => {
                return &line[line[..at].trim_end().len()..];
            }
            _ => {}
        }
        last = c;
    }
    ""
}

/// Returns the range of lines of each entry in the block at `range`, without the comments that
/// follow the entry.
fn entries_in(lines: &[String], range: Range<usize>) -> Vec<Range<usize>> {
    let mut entries = Vec::<Range<usize>>::new();
    for number in range.filter(|number| has_content(&lines[*number])) {
        let line = &lines[number];
        let continues_entry = |first: &str| {
            indent_of(line) > indent_of(first)
                || ["- ", "}", "]"]
                    .iter()
                    .any(|prefix| line.trim().starts_with(prefix))
        };
        match entries
            .last_mut()
            .filter(|last| continues_entry(&lines[last.start]))
        {
            Some(last) => last.end = number + 1,
            None => entries.push(number..number + 1),
        }
    }
    entries
}

/// Rewrites the lines in `range`, which hold the value `old`, so that they hold `new`. The two
/// values differ only along `path`. If the lines are not understood they are left alone, and the
/// caller finds that out by parsing them.
pub(super) fn rewrite(
    lines: &mut Vec<String>,
    range: Range<usize>,
    old: &Value,
    new: &Value,
    path: &[&str],
    depth: usize,
) {
    let entry_ranges = entries_in(lines, range);
    let Some(last) = entry_ranges.last() else {
        return;
    };
    if entry_ranges.len() != old.entries().len() {
        return;
    }
    let indent = indent_of(&lines[last.start]);
    let old_index = old.position(path[depth], depth, path);
    let new_entry = new
        .position(path[depth], depth, path)
        .map(|index| &new.entries()[index]);
    let replaced = old_index.map_or(last.end..last.end, |index| entry_ranges[index].clone());
    let mut replacement = Vec::new();
    if let (Some(old_index), Some(entry)) = (old_index, new_entry) {
        let before = &old.entries()[old_index].node.value;
        let after = &entry.node.value;
        let comment = comment_of(&lines[replaced.start]);
        let head = lines[replaced.start]
            .strip_suffix(comment)
            .unwrap_or_default()
            .trim_end();
        let below = replaced.start + 1..replaced.end;
        let is_block_style = opens_block(head, &lines[below.clone()]);
        if depth + 1 < path.len()
            && is_block_style
            && !before.entries().is_empty()
            && !after.entries().is_empty()
        {
            return rewrite(lines, below, before, after, path, depth + 1);
        }
        if before.entries().is_empty() || is_block_style {
            emit(entry, indent, &mut replacement);
        } else {
            replacement.push(format!(
                "{:indent$}{}: {}",
                "",
                scalar(&entry.key, true),
                to_flow_style(after, false)
            ));
        }
        replacement[0].push_str(comment);
    } else if let Some(entry) = new_entry {
        emit(entry, indent, &mut replacement);
    }
    lines.splice(replaced, replacement);
}

/// Whether an entry whose first line is `head` has its value in block style on the lines `below`.
fn opens_block(head: &str, below: &[String]) -> bool {
    let ends_with_anchor = head
        .rsplit(' ')
        .next()
        .is_some_and(|word| word.starts_with('&'));
    let first_below = below.iter().find(|line| has_content(line));
    (head.ends_with(':') || ends_with_anchor)
        && first_below.is_some_and(|line| !line.trim().starts_with('{'))
}
