//! Tells a page how much room it has, where style sheets alone cannot decide.

use leptos::prelude::window;

/// Whether the screen is wider than a phone's, on which open filters would hide the results.
pub fn is_wide() -> bool {
    let query = window().match_media("(width >= 50em)");
    query.ok().flatten().is_some_and(|query| query.matches())
}
