//! This module shows text with a button that copies it.

use leptos::{prelude::*, task::spawn_local};
use wasm_bindgen_futures::JsFuture;

#[component]
pub fn Copyable(#[prop(into)] text: String) -> impl IntoView {
    let label = RwSignal::new("Copy");
    let copied = text.clone();
    let copy = move |_| {
        let writing = JsFuture::from(window().navigator().clipboard().write_text(&copied));
        spawn_local(async move {
            label.try_set(if writing.await.is_ok() {
                "Copied"
            } else {
                "Not allowed"
            });
        });
    };
    // Browsers offer no clipboard to a page served over plain HTTP. There, a click selects the
    // text.
    let button = window()
        .is_secure_context()
        .then(|| view! { <button type="button" on:click=copy>{label}</button> });
    view! { <div class="copyable"><pre>{text}</pre>{button}</div> }
}
