//! This module provides a notice that asks the user to choose between two actions.

use leptos::prelude::*;

use crate::{browser::unsent::UnsentText, derived::Derived};

/// `detail` is shown between the question and the buttons.
pub fn choice(
    words: String,
    detail: AnyView,
    choices: [(&'static str, Callback<()>); 2],
) -> AnyView {
    let button = |(label, press): (&'static str, Callback<()>)| view! { <button type="button" on:click=move |_| press.run(())>{label}</button> };
    view! {
        <div class="panel choice">
            <p class="notice tone-degraded" role="alert">{words}</p>
            {detail}
            <span class="buttons">{choices.map(button)}</span>
        </div>
    }
    .into_any()
}

/// Offers a stored text whose author is unknown, without showing the text. The offer is hidden
/// while the user has a text of their own.
pub fn offer_unclaimed(unsent: UnsentText, noun: &'static str) -> AnyView {
    let is_offered =
        Derived::new(move |_| unsent.has_unclaimed.get() && unsent.text.with(String::is_empty));
    let offer = move || {
        choice(
            format!(
                "This browser holds a {noun} from before an upgrade. Who wrote it is not known."
            ),
            ().into_any(),
            [
                (
                    "It is mine: open it",
                    Callback::new(move |()| unsent.claim()),
                ),
                (
                    "Delete it",
                    Callback::new(move |()| unsent.discard_unclaimed()),
                ),
            ],
        )
    };
    (move || is_offered.get().then(offer)).into_any()
}
