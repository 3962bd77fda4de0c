//! This module provides the boxes that divide a page.

use leptos::prelude::*;

/// Shows a panel with a title.
pub fn section(title: &'static str, body: AnyView) -> AnyView {
    view! {
        <section aria-label=title>
            <div class="heading"><h2>{title}</h2></div>
            <div class="panel">{body}</div>
        </section>
    }
    .into_any()
}

pub fn empty(words: impl Into<String>) -> AnyView {
    view! { <p class="empty">{words.into()}</p> }.into_any()
}
