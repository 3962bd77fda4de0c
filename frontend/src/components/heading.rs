//! This module shows a page's heading, and also makes it the title of the browser's tab.

use leptos::prelude::*;

#[component]
pub fn Heading(
    #[prop(into)] title: String,
    #[prop(optional)] children: Option<Children>,
) -> impl IntoView {
    document().set_title(&format!("{title} · Fusebox"));
    view! { <div class="heading"><h1>{title}</h1>{children.map(|children| children())}</div> }
}
