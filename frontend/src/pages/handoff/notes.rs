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
    model::{order::sorted, plan::WriteRequest},
};

fn path(handoff: Derived<Handoff>) -> String {
    format!(
        "{}/notes",
        links::handoff(&handoff.read().environment, None)
    )
}

fn adding(handoff: Derived<Handoff>, text: &str) -> WriteRequest {
    WriteRequest::new(
        "POST",
        path(handoff),
        json!({ "text": text, "team": handoff.read().team }),
    )
}

/// `typed` is the note that the user is writing. An accepted handoff has none.
pub fn notes(handoff: Derived<Handoff>, typed: Option<UnsentText>) -> AnyView {
    // A note that the user removes keeps its place, so that they can put it back.
    let removed = RwSignal::new(Vec::<Note>::new());
    let notes = selector(handoff, move |handoff| {
        let mut notes = removed.get();
        notes.retain(|note| !handoff.notes.contains(note));
        notes.extend_from_slice(&handoff.notes);
        sorted(notes, |note| note.at)
    });
    (
        rows(
            notes,
            |note| note.id.clone(),
            move |note| row(handoff, note, removed),
        ),
        move || {
            notes
                .read()
                .is_empty()
                .then(|| empty("No note was written."))
        },
        typed.map(|typed| form(handoff, typed)),
    )
        .into_any()
}

fn row(handoff: Derived<Handoff>, note: Derived<Note>, removed: RwSignal<Vec<Note>>) -> AnyView {
    let live = LiveUpdates::from_context();
    let submit = Submit::new();
    let Note {
        at, source, text, ..
    } = note.get();
    let is_removable =
        handoff.read().accepted.is_none() && SessionContext::from_context().is(&source);
    let is_removed = selector(handoff, move |handoff| {
        !handoff.notes.contains(&note.read())
    });
    let press = move || {
        let note = note.get();
        if is_removed.get() {
            submit.send(Ok(adding(handoff, &note.text)), move |_: Value| {
                removed.update(|removed| removed.retain(|other| other.id != note.id));
            });
            return;
        }
        let write = WriteRequest::new(
            "DELETE",
            format!("{}/{}", path(handoff), note.id),
            json!({}),
        );
        // The report may lose the note before the answer comes.
        if !removed.read().contains(&note) {
            removed.update(|removed| removed.push(note));
        }
        submit.send(Ok(write), |_: Value| ());
    };
    let button = move || {
        let (label, about) = if is_removed.get() {
            ("Undo", "removing this note")
        } else {
            ("Remove", "this note")
        };
        view! { <ActionButton label about class="screen" needs=Role::Operator press /> }
    };
    let when = move || {
        if is_removed.get() {
            "Removed".into()
        } else {
            local_time::minute(at, live.now())
        }
    };
    view! {
        <article class="item" class:withdrawn=move || is_removed.get()>
            <header><strong>{source.label()}</strong><time class="dim">{when}</time></header>
            <div><p class="typed">{text}</p><p class="alarm" role="alert">{submit.error}</p></div>
            {is_removable.then_some(button)}
        </article>
    }
    .into_any()
}

fn form(handoff: Derived<Handoff>, typed: UnsentText) -> AnyView {
    let submit = Submit::new();
    let press = move || {
        let sent = typed.text.get();
        submit.send(Ok(adding(handoff, &sent)), move |_: Value| {
            // More may have been typed, here or in another tab, while the note was on its way.
            let text = typed.text.get_untracked();
            let rest = text.strip_prefix(&sent).unwrap_or(&text);
            typed.set(rest.trim_start().into());
        })
    };
    view! {
        <div class="item screen writing">
            <textarea name="text" data-field="Note" aria-label="Note" rows="3" placeholder="What should the next person know?" prop:value=move || typed.text.get() on:input=move |event| typed.set(event_target_value(&event))></textarea>
            <p class="alarm" role="alert">{submit.error}</p>
            <ActionButton label="Add note" needs=Role::Operator press />
        </div>
        {offer_unclaimed(typed, "note")}
    }
    .into_any()
}
