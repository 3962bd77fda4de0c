//! Carries comments through a merge.
//!
//! The YAML parser drops comments, so merging two people's fields would keep only one person's
//! comments. This module ties each comment to the field that it is above or beside, so that it can
//! be put at that field in another text.

use std::collections::BTreeMap;

use fusebox_shared::document::{Value, lines};

use super::{
    Draft,
    rewrite::{comment_of, has_content, indent_of},
};

/// The keys that lead to a field.
type Path = Vec<String>;

#[derive(Clone)]
struct Comment {
    /// The text of the comment, starting with its `#`.
    text: String,
    /// The field that the comment belongs to. It is empty if no field follows the comment.
    field: Path,
    /// Whether it ends a line that has content.
    is_beside: bool,
    /// The text of the comment on the line below, which keeps the lines of a paragraph in order.
    below: Option<String>,
    line: usize,
}

struct Line {
    text: String,
    /// The outermost field that begins on this line.
    field: Option<Path>,
}

fn find_fields(value: &Value, path: &[String], fields: &mut BTreeMap<u64, Path>) {
    let Value::Map(entries) = value else { return };
    for entry in entries {
        let mut path = path.to_vec();
        path.push(entry.key.clone());
        fields
            .entry(entry.location.line)
            .or_insert_with(|| path.clone());
        find_fields(&entry.node.value, &path, fields);
    }
}

fn lines_of(draft: &Draft) -> Vec<Line> {
    let mut fields = BTreeMap::new();
    find_fields(&draft.root, &[], &mut fields);
    let texts = lines(draft.text.trim_start_matches('\u{feff}'));
    (1..)
        .zip(texts)
        .map(|(number, text)| Line {
            text: text.trim_end_matches(['\r', '\n']).into(),
            field: fields.remove(&number),
        })
        .collect()
}

/// Whether a line ends as `description: |` does. In the lines under it, `#` is part of the text.
fn opens_text_block(line: &str) -> bool {
    let content = line
        .strip_suffix(comment_of(line))
        .unwrap_or(line)
        .trim_end();
    let content = content.trim_end_matches(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-'));
    content
        .strip_suffix(['|', '>'])
        .is_some_and(|rest| rest.trim_end().ends_with([':', '-']))
}

fn comments_in(lines: &[Line]) -> Vec<Comment> {
    let mut comments: Vec<Comment> = Vec::new();
    let mut text_block_indent = None;
    for (number, line) in lines.iter().enumerate() {
        if line.text.trim().is_empty()
            || text_block_indent.is_some_and(|key| indent_of(&line.text) > key)
        {
            continue;
        }
        text_block_indent = opens_text_block(&line.text).then(|| indent_of(&line.text));
        let text = comment_of(&line.text).trim();
        if text.is_empty() {
            continue;
        }
        let is_beside = has_content(&line.text);
        let field = if is_beside {
            lines[..=number]
                .iter()
                .rev()
                .find_map(|line| line.field.clone())
        } else {
            lines[number..].iter().find_map(|line| line.field.clone())
        };
        if let Some(above) = comments
            .last_mut()
            .filter(|above| above.line + 1 == number && !is_beside)
        {
            above.below = Some(text.into());
        }
        let field = field.unwrap_or_default();
        comments.push(Comment {
            text: text.into(),
            field,
            is_beside,
            below: None,
            line: number,
        });
    }
    comments
}

/// Returns `comments` without one match for each of `others`. A match is a comment with the same
/// text, preferably at the same field.
fn without(comments: &[Comment], others: &[Comment]) -> Vec<Comment> {
    let mut rest = comments.to_vec();
    let mut moved = Vec::new();
    for other in others {
        match rest
            .iter()
            .position(|comment| comment.text == other.text && comment.field == other.field)
        {
            Some(position) => {
                rest.remove(position);
            }
            None => moved.push(other),
        }
    }
    for other in moved {
        if let Some(position) = rest.iter().position(|comment| comment.text == other.text) {
            rest.remove(position);
        }
    }
    rest
}

/// Inserts a comment at its field. If the field is gone, the comment goes above the nearest block
/// that held it, or else at the end.
fn insert(lines: &mut Vec<Line>, comment: &Comment) {
    let holds_field = |line: &Line| {
        line.field
            .as_ref()
            .is_some_and(|field| comment.field.starts_with(field))
    };
    let Some(mut position) = lines.iter().rposition(holds_field) else {
        lines.push(Line {
            text: comment.text.clone(),
            field: None,
        });
        return;
    };
    let line = &mut lines[position];
    if comment.is_beside
        && line.field.as_ref() == Some(&comment.field)
        && comment_of(&line.text).is_empty()
    {
        line.text = format!("{} {}", line.text.trim_end(), comment.text);
        return;
    }
    let text = format!("{}{}", " ".repeat(indent_of(&line.text)), comment.text);
    let paragraph = (0..position)
        .rev()
        .take_while(|number| !has_content(&lines[*number].text));
    for number in paragraph {
        if comment.below.as_deref() == Some(lines[number].text.trim()) {
            position = number;
            break;
        }
    }
    lines.insert(position, Line { text, field: None });
}

impl Draft {
    /// Returns the comments that this draft has, and that neither `base` nor `other` has.
    pub fn comments_missing_from(&self, other: &Self, base: Option<&Self>) -> Vec<String> {
        let mut missing = without(&self.placed_comments(), &other.placed_comments());
        if let Some(base) = base {
            missing = without(
                &missing,
                &without(&base.placed_comments(), &other.placed_comments()),
            );
        }
        missing.into_iter().map(|comment| comment.text).collect()
    }

    pub fn has_the_comments_of(&self, other: &Self) -> bool {
        let texts = |draft: &Self| {
            Vec::from_iter(
                draft
                    .placed_comments()
                    .into_iter()
                    .map(|comment| comment.text),
            )
        };
        texts(self) == texts(other)
    }

    fn placed_comments(&self) -> Vec<Comment> {
        comments_in(&lines_of(self))
    }

    /// Gives this draft the comments that `one` or `other` added to `base`, and removes those that
    /// either of them removed. If that would change the draft's values, it returns false and leaves
    /// the draft as it was.
    #[must_use]
    pub fn merge_comments(&mut self, base: &Self, one: &Self, other: &Self) -> bool {
        let [base, one, other] = [base, one, other].map(Self::placed_comments);
        let removed_by_other = without(&without(&base, &other), &without(&base, &one));
        let added_by_one = without(&one, &base);
        let mut wanted = without(&one, &removed_by_other);
        for comment in without(&other, &base) {
            if !added_by_one
                .iter()
                .any(|added| added.text == comment.text && added.field == comment.field)
            {
                wanted.push(comment);
            }
        }

        let mut lines = lines_of(self);
        let present = comments_in(&lines);
        let unwanted = without(&present, &wanted);
        let missing = without(&wanted, &present);
        if unwanted.is_empty() && missing.is_empty() {
            return true;
        }
        for comment in unwanted.iter().rev() {
            let text = &mut lines[comment.line].text;
            text.truncate(text.len() - comment_of(text).len());
            if text.is_empty() {
                lines.remove(comment.line);
            }
        }
        // Comments are inserted last first, so that the line below each one is already there. Those
        // at the end of the text are appended in order.
        let (at_end, at_fields): (Vec<_>, Vec<_>) =
            missing.iter().partition(|comment| comment.field.is_empty());
        for comment in at_fields.into_iter().rev().chain(at_end) {
            insert(&mut lines, comment);
        }

        let text: String = lines.into_iter().map(|line| line.text + "\n").collect();
        let Some(merged) =
            Self::new(&text).filter(|merged| merged.root.to_json() == self.root.to_json())
        else {
            return false;
        };
        *self = merged;
        true
    }
}
