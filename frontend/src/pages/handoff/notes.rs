//! The outgoing person's notes.

use fusebox_api::{Handoff, Note, Role, links};
use leptos::prelude::*;
use serde_json::{Value, json};

use crate::{
    browser::{live::Live, local_time, session::Visitor, submit::Submit, unsent::Unsent},
    components::{Act, empty, offer_unsigned, part, rows},
    derived::Derived,
    model::plan::Write,
};

pub fn notes(handoff: Derived<Handoff>) -> AnyView {
    let (live, visitor, submit, notes) =
        (Live::here(), Visitor::here(), Submit::new(), part(handoff, |it| it.notes.clone()));
    let (is_open, environment) =
        (handoff.read().accepted.is_none(), StoredValue::new(handoff.read().environment.clone()));
    let path = move || format!("{}/notes", links::handoff(&environment.read_value(), None));
    let note = move |note: Derived<Note>| {
        let Note { id, at, source, text } = note.get();
        let press = move || {
            submit.send(Ok(Write::new("DELETE", format!("{}/{id}", path()), json!({}))), |_: Value| ())
        };
        let remove = (is_open && visitor.is(&source)).then(
            || view! { <Act label="Remove" about="this note" class="screen" needs=Role::Operator press /> },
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
    let typed = Unsent::new(&format!("note/{}", environment.get_value()));
    let press = move || {
        let sent = typed.text.get();
        submit.send(Ok(Write::new("POST", path(), json!({ "text": sent }))), move |_: Value| {
            // More may have been typed, here or in another tab, while the note was on its way.
            let text = typed.text.get_untracked();
            typed.set(text.strip_prefix(&sent).unwrap_or(&text).trim_start().into());
        })
    };
    let form = is_open.then(|| {
        view! {
            <div class="item screen writing">
                <textarea aria-label="Note" rows="3" placeholder="What should the next person know?" prop:value=move || typed.text.get() on:input=move |event| typed.set(event_target_value(&event))></textarea>
                <p class="alarm" role="alert">{submit.error}</p>
                <Act label="Add note" needs=Role::Operator press />
            </div>
        }
    });
    (
        rows(notes, |it| it.id.clone(), note),
        move || notes.read().is_empty().then(|| empty("None was written.")),
        form,
        is_open.then(|| offer_unsigned(typed, "note")),
    )
        .into_any()
}
