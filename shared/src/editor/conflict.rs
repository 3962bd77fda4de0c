//! A draft, when someone else has saved first. `base` is the text that it began from, and `theirs` the latest.

use super::{Conflict, change::draft, read};
use crate::{document::Draft, policy};

/// Both sides' changes, and what both have changed. There the draft wins.
fn merged(text: &str, base: &str, theirs: &str) -> Result<(Draft, Vec<String>), String> {
    let (mut own, base, mut theirs) = (draft(text)?, draft(base)?, draft(theirs)?);
    // Only fields can be carried over, so they go to the text that has new comments.
    if own.comments() == base.comments() {
        let clashes = theirs.merge(&base, &own, true);
        return Ok((theirs, clashes));
    }
    let loses_comments = theirs.comments() != base.comments() && theirs.comments() != own.comments();
    let mut clashes = own.merge(&base, &theirs, false);
    clashes.extend(loses_comments.then(|| "the comments".into()));
    Ok((own, clashes))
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
