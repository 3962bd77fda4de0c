//! This module provides the button for every action that needs a role.

use fusebox_api::Role;
use leptos::prelude::*;

use super::Toast;
use crate::{
    browser::{live::LiveUpdates, session::SessionContext},
    derived::Derived,
};

/// A button that checks the user's role. When the action is not allowed, the button stays in place,
/// and pressing it shows the reason. A tooltip would not do, because a phone has no hover.
#[component]
pub fn ActionButton(
    #[prop(into)] label: String,
    /// Names what the button acts on, for a screen reader that reads the button apart from its row.
    #[prop(optional, into)]
    about: String,
    needs: Role,
    #[prop(into)] press: Callback<()>,
    #[prop(optional)] class: &'static str,
    #[prop(optional, into)] refusal: Signal<Option<String>>,
) -> impl IntoView {
    let auth = SessionContext::from_context();
    let live = LiveUpdates::from_context();
    let toast = Toast::from_context();
    let refusal = Derived::new(move |_| {
        let outage = || {
            live.store_is_down()
                .then(|| "Nothing can be changed until the database is back.".into())
        };
        auth.missing_role(needs)
            .or_else(|| refusal.get())
            .or_else(outage)
    });
    view! {
        <button
            type="button"
            class=class
            aria-label=(!about.is_empty()).then(|| format!("{label} {about}"))
            aria-disabled=move || refusal.with(Option::is_some).then_some("true")
            title=move || refusal.get()
            on:click=move |click| match refusal.get() {
                Some(why) => toast.answer(&click, why),
                None => press.run(()),
            }
        >
            {label.clone()}
        </button>
    }
}
