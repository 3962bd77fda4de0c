//! The person who ends a shift leaves notes for the next one in this panel.

use fusebox_api::{Handoff, Note, Role, links};
use leptos::prelude::*;
use serde_json::{Value, json};

use crate::{
    browser::{
        live::LiveUpdates, local_time, session::SessionContext, submit::Submit, unsent::UnsentText,
    },
    components::{ActionButton, empty, offer_unclaimed, rows, selector},
    derived::Derived,
    model::plan::WriteRequest,
};

pub fn notes(handoff: Derived<Handoff>) -> AnyView {
    let live = LiveUpdates::from_context();
    let auth = SessionContext::from_context();
    let submit = Submit::new();
    let notes = selector(handoff, |handoff| handoff.notes.clone());
    let is_open = handoff.read().accepted.is_none();
    let environment = StoredValue::new(handoff.read().environment.clone());
    let path = move || format!("{}/notes", links::handoff(&environment.read_value(), None));
    let note = move |note: Derived<Note>| {
        let Note {
            id,
            at,
            source,
            text,
        } = note.get();
        let press = move || {
            submit.send(
                Ok(WriteRequest::new(
                    "DELETE",
                    format!("{}/{id}", path()),
                    json!({}),
                )),
                |_: Value| (),
            )
        };
        let remove = (is_open && auth.is(&source)).then(
            || view! { <ActionButton label="Remove" about="this note" class="screen" needs=Role::Operator press /> },
        );
        view! {
            <article class="item">
                <header><strong>{source.name}</strong><time class="dim">{move || local_time::minute(at, live.now())}</time></header>
                <p class="typed">{text}</p>
                {remove}
            </article>
        }
        .into_any()
    };
    let typed = UnsentText::new(&format!("note/{}", environment.get_value()));
    let press = move || {
        let sent = typed.text.get();
        submit.send(
            Ok(WriteRequest::new("POST", path(), json!({ "text": sent }))),
            move |_: Value| {
                // More may have been typed, here or in another tab, while the note was on its way.
                let text = typed.text.get_untracked();
                typed.set(
                    text.strip_prefix(&sent)
                        .unwrap_or(&text)
                        .trim_start()
                        .into(),
                );
            },
        )
    };
    let form = is_open.then(|| {
        view! {
            <div class="item screen writing">
                <textarea aria-label="Note" rows="3" placeholder="What should the next person know?" prop:value=move || typed.text.get() on:input=move |event| typed.set(event_target_value(&event))></textarea>
                <p class="alarm" role="alert">{submit.error}</p>
                <ActionButton label="Add note" needs=Role::Operator press />
            </div>
        }
    });
    (
        rows(notes, |note| note.id.clone(), note),
        move || notes.read().is_empty().then(|| empty("None was written.")),
        form,
        is_open.then(|| offer_unclaimed(typed, "note")),
    )
        .into_any()
}
