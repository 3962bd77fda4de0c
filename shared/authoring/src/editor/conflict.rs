//! Helps a user whose draft is out of date because someone else saved first.
//!
//! In each function, `text` is the draft, `base` is the version that the draft began from, and
//! `theirs` is the latest version.

use fusebox_shared::policy;

use super::{Conflict, Overwritten, change::draft, parse_draft};
use crate::yaml::Draft;

/// Merges the changes of both sides, and lists the fields that both changed. For those fields, the
/// draft's value wins.
fn merged(text: &str, base: &str, theirs: &str) -> Result<(Draft, Vec<String>), String> {
    let own = draft(text)?;
    let base = draft(base)?;
    let theirs = draft(theirs)?;
    // The result keeps the layout of the text that it starts from. That is the other person's,
    // unless the draft has changed the comments.
    let starts_from_theirs = own.has_the_comments_of(&base);
    let (mut merged, other) = if starts_from_theirs {
        (theirs.clone(), &own)
    } else {
        (own.clone(), &theirs)
    };
    let mut clashes = merged.merge(&base, other, starts_from_theirs);
    if !merged.merge_comments(&base, &own, &theirs) {
        clashes.push("the comments".into());
    }
    Ok((merged, clashes))
}

/// Returns the draft with the other person's changes merged into it.
pub fn merge(text: &str, base: &str, theirs: &str) -> Result<String, String> {
    merged(text, base, theirs).map(|(draft, _)| draft.into_text())
}

/// Describes what the other person changed, and where that clashes with the draft.
pub fn conflict(text: &str, base: &str, theirs: &str) -> Conflict {
    Conflict {
        theirs: parse_draft(theirs).map_or(Vec::new(), |latest| {
            policy::diff(parse_draft(base).ok().as_ref(), &latest)
        }),
        clashes: merged(text, base, theirs)
            .map(|(_, clashes)| clashes)
            .unwrap_or_default(),
    }
}

/// Returns the changes from `base` to `theirs` that the draft does not keep. If `base` is not a
/// valid policy, all of `theirs` counts as changed.
pub fn overwritten(text: &str, base: &str, theirs: &str) -> Overwritten {
    let mut lost = Overwritten::default();
    if let (Ok(own), Ok(theirs)) = (parse_draft(text), parse_draft(theirs)) {
        lost.changes = policy::diff(Some(&theirs), &own);
        if let Ok(base) = parse_draft(base) {
            let their_changes = policy::diff(Some(&base), &theirs);
            lost.changes.retain(|change| {
                their_changes
                    .iter()
                    .any(|theirs| theirs.field == change.field)
            });
        }
    }
    if let (Some(own), Some(theirs)) = (Draft::new(text), Draft::new(theirs)) {
        lost.comments = theirs.comments_missing_from(&own, Draft::new(base).as_ref());
    }
    lost
}
