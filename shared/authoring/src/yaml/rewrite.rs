//! Finds the lines that hold one entry of a YAML text, and replaces only those. It works from
//! indentation, because the parser keeps neither comments nor the end of a value.

use std::ops::Range;

use fusebox_shared::document::{Node, Value};

use super::{
    value::{ValueExt, item_index},
    write::{emit, item_line, scalar, to_flow_style},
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
        let first_line = lines[replaced.start].clone();
        let comment = comment_of(&first_line);
        let head = first_line
            .strip_suffix(comment)
            .unwrap_or_default()
            .trim_end();
        let below = replaced.start + 1..replaced.end;
        let is_block_style = opens_block(head, &lines[below.clone()]);
        if let (Value::List(before), Value::List(after)) = (before, after)
            && depth + 1 < path.len()
            && is_block_style
            && rewrite_item(lines, below.clone(), (before, after), path, depth + 1).is_some()
        {
            return;
        }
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

/// Rewrites the one item that `path` names in the list at `range`, whose items each begin with a
/// dash. Returns `None`, and changes nothing, if the list is not written like that.
fn rewrite_item(
    lines: &mut Vec<String>,
    range: Range<usize>,
    (old, new): (&[Node], &[Node]),
    path: &[&str],
    depth: usize,
) -> Option<()> {
    let content: Vec<_> = range
        .filter(|number| has_content(&lines[*number]))
        .collect();
    let indent = indent_of(&lines[*content.first()?]);
    let continues_item = |_: &usize, number: &usize| {
        indent_of(&lines[*number]) > indent || !lines[*number].trim_start().starts_with('-')
    };
    let items: Vec<_> = content
        .chunk_by(continues_item)
        .map(|item| item[0]..item[item.len() - 1] + 1)
        .collect();
    let index = item_index(path[depth])?;
    if items.len() != old.len() || !lines[content[0]].trim_start().starts_with('-') {
        return None;
    }
    let Some(item) = items.get(index).cloned() else {
        lines.insert(items.last()?.end, item_line(&new.last()?.value, indent));
        return Some(());
    };
    if new.len() < old.len() {
        lines.drain(item);
        return Some(());
    }
    let after = &new[index].value;
    let first = &lines[item.start];
    let is_block_style = !first[indent + 1..].trim_start().starts_with('{');
    if !is_block_style || after.entries().is_empty() || depth + 1 == path.len() {
        let line = item_line(after, indent) + comment_of(first);
        lines.splice(item, [line]);
        return Some(());
    }
    // Without its dash, the item is an ordinary block.
    let mut block: Vec<_> = lines[item.clone()].to_vec();
    block[0].replace_range(indent..=indent, " ");
    let whole = 0..block.len();
    rewrite(&mut block, whole, &old[index].value, after, path, depth + 1);
    block
        .iter_mut()
        .find(|line| has_content(line))?
        .replace_range(indent..=indent, "-");
    lines.splice(item, block);
    Some(())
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
