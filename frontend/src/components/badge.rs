//! A badge shows a state as a word, a colour and a shape, so that it can be read without telling
//! colours apart.

use leptos::prelude::*;

use crate::{derived::Derived, model::tone::StatusLabel};

pub fn badge(look: impl Into<StatusLabel>) -> AnyView {
    let StatusLabel { tone, words } = look.into();
    view! { <span class=format!("badge {}", tone.class())>{words}</span> }.into_any()
}

#[component]
pub fn Badge(#[prop(into)] look: Signal<StatusLabel>) -> impl IntoView {
    let look = Derived::new(move |_| look.get());
    move || badge(look.get())
}
