//! A page's heading, which is also its tab's title.

use leptos::prelude::*;

#[component]
pub fn Heading(#[prop(into)] title: String, #[prop(optional)] children: Option<Children>) -> impl IntoView {
    document().set_title(&format!("{title} · Fusebox"));
    view! { <div class="heading"><h1>{title}</h1>{children.map(|children| children())}</div> }
}
