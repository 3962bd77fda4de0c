//! The outgoing person's notes.

use fusebox_shared::api::{Handoff, Note, Role};
use leptos::prelude::*;
use serde_json::{Value, json};

use crate::{
    browser::{live::Live, local_time, preferences, session::Visitor, submit::Submit},
    derived::Derived,
    kit::{Act, empty, part, rows},
    model::{links, plan::Write},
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
    let typed = RwSignal::new(preferences::note(&environment.read_value()));
    Effect::new(move || preferences::set_note(&environment.read_value(), &typed.read()));
    let press = move || {
        submit.send(Ok(Write::new("POST", path(), json!({ "text": typed.get() }))), move |_: Value| {
            typed.set(String::new())
        })
    };
    let form = is_open.then(|| {
        view! {
            <div class="item screen writing">
                <textarea aria-label="Note" rows="3" placeholder="What should the next person know?" bind:value=typed></textarea>
                <p class="alarm" role="alert">{submit.error}</p>
                <Act label="Add note" needs=Role::Operator press />
            </div>
        }
    });
    (
        rows(notes, |it| it.id.clone(), note),
        move || notes.read().is_empty().then(|| empty("None was written.")),
        form,
    )
        .into_any()
}
