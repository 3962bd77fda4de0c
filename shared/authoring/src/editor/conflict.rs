//! A draft, when someone else has saved first. `base` is the text that it began from, and `theirs` the latest.

use fusebox_shared::policy;

use super::{Conflict, Overwritten, change::draft, read};
use crate::yaml::Draft;

/// Both sides' changes, and what both have changed. There the draft wins.
fn merged(text: &str, base: &str, theirs: &str) -> Result<(Draft, Vec<String>), String> {
    let (own, base, theirs) = (draft(text)?, draft(base)?, draft(theirs)?);
    // The text that the other's changes are put into keeps its layout. That is theirs, unless the draft has new comments.
    let starts_from_theirs = own.has_the_comments_of(&base);
    let (mut merged, other) =
        if starts_from_theirs { (theirs.clone(), &own) } else { (own.clone(), &theirs) };
    let mut clashes = merged.merge(&base, other, starts_from_theirs);
    if !merged.merge_comments(&base, &own, &theirs) {
        clashes.push("the comments".into());
    }
    Ok((merged, clashes))
}

pub fn merge(text: &str, base: &str, theirs: &str) -> Result<String, String> {
    merged(text, base, theirs).map(|(draft, _)| draft.into_text())
}

pub fn conflict(text: &str, base: &str, theirs: &str) -> Conflict {
    Conflict {
        theirs: read(theirs).map_or(Vec::new(), |it| policy::diff(read(base).ok().as_ref(), &it)),
        clashes: merged(text, base, theirs).map(|(_, clashes)| clashes).unwrap_or_default(),
    }
}

/// What `theirs` changed in `base` that `text` does not keep. If `base` is no policy, all of `theirs` counts as changed.
pub fn overwritten(text: &str, base: &str, theirs: &str) -> Overwritten {
    let mut lost = Overwritten::default();
    if let (Ok(own), Ok(theirs)) = (read(text), read(theirs)) {
        lost.changes = policy::diff(Some(&theirs), &own);
        if let Ok(base) = read(base) {
            let their_changes = policy::diff(Some(&base), &theirs);
            lost.changes.retain(|change| their_changes.iter().any(|theirs| theirs.field == change.field));
        }
    }
    if let (Some(own), Some(theirs)) = (Draft::new(text), Draft::new(theirs)) {
        lost.comments = theirs.comments_missing_from(&own, Draft::new(base).as_ref());
    }
    lost
}
