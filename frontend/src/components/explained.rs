//! A figure is of little use to someone who does not know what it is a share of. These components
//! say that when a figure is tapped, and in a key below its table.

use leptos::prelude::*;

use super::Toast;
use crate::derived::Derived;

/// Shows a figure that explains itself when it is tapped. The Tab key passes it by, because a table
/// has hundreds. [`figure_key`] gives the keyboard the same definitions.
pub fn explained(figure: Derived<String>, explain: Callback<(), String>) -> AnyView {
    let toast = Toast::from_context();
    view! {
        <button type="button" class="explained" class:none=move || *figure.read() == "–" tabindex="-1" on:click=move |click| toast.answer(&click, explain.run(()))>
            {move || figure.get()}
        </button>
    }
    .into_any()
}

/// Lists each figure's title and definition, folded.
pub fn figure_key(figures: Vec<(&'static str, &'static str)>) -> AnyView {
    let entry = |(title, definition)| view! { <div><dt>{title}</dt><dd>{definition}</dd></div> };
    view! {
        <details class="figure-key">
            <summary>"What the figures mean"</summary>
            <dl>{figures.into_iter().map(entry).collect_view()}</dl>
        </details>
    }
    .into_any()
}
