//! These lists show how two versions of a policy differ, by setting and by line.

use fusebox_shared::{policy::settings::FieldChange, text::count};
use leptos::prelude::*;

use crate::components::empty;

/// Nobody could read more lines than this, and drawing them would stall the page.
const MAX_LINES: usize = 1000;

/// Counts the changed settings, and lists them with defaults filled in.
pub fn diff(changes: &[FieldChange]) -> AnyView {
    if changes.is_empty() {
        return empty("No setting differs.");
    }
    let change = |change: &FieldChange| {
        let [before, after] =
            [&change.before, &change.after].map(|value| value.clone().unwrap_or("not set".into()));
        view! { <li><code>{change.field.clone()}</code><span><del>{before}</del>" → "<ins>{after}</ins></span></li> }
    };
    view! {
        <p class="list-count">{count(changes.len() as u64, "changed setting")}</p>
        <ul class="diff" tabindex="0">{changes.iter().map(change).collect_view()}</ul>
    }
    .into_any()
}

/// Works like [`diff`], and also shows the lines of the unified diff `text_diff`. They are folded
/// away unless they are all that there is to see, as when only comments have changed.
pub fn diff_with_text(changes: &[FieldChange], text_diff: &str) -> AnyView {
    if text_diff.is_empty() {
        return diff(changes);
    }
    let line = |text: &str| {
        let class = match text.chars().next() {
            Some('+') => "tone-quiet",
            Some('-') => "tone-failing",
            Some('@') => "dim",
            _ => "",
        };
        view! { <span class=class>{format!("{text}\n")}</span> }
    };
    let hidden = text_diff.lines().skip(MAX_LINES).count() as u64;
    let rest = (hidden > 0).then(|| {
        let lines = count(hidden, "more line");
        empty(format!(
            "And {lines}. Export the versions to compare them in full."
        ))
    });
    view! {
        {diff(changes)}
        <details class="text-diff" open=changes.is_empty()>
            <summary>"Changed lines of YAML, with comments"</summary>
            <pre tabindex="0">{text_diff.lines().take(MAX_LINES).map(line).collect_view()}</pre>
            {rest}
        </details>
    }
    .into_any()
}
