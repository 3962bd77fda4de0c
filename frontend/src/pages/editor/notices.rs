//! This module handles what can happen to a whole draft: another user saves first, a copy is about
//! to replace it, it needs importing, or it is discarded.

use fusebox_authoring::editor::Conflict;
use leptos::prelude::*;

use super::{EditorState, copy, import};
use crate::{
    components::{Dialogs, Modal, Toast, choice, offer_unclaimed, selector},
    model::draft::Draft,
    pages::policy::diff,
};

pub fn notices(editor: EditorState) -> AnyView {
    let is_behind = selector(editor.draft, move |draft| {
        draft.based_on != editor.latest.read().based_on
    });
    let unkept = || view! { <p class="notice tone-degraded">"This browser is not keeping the draft. A reload would lose it."</p> };
    let is_foreign = selector(editor.view, |view| view.is_resilience4j);
    let dialogs = Dialogs::from_context();
    let foreign = move || {
        let open = |dialog: fn(EditorState) -> AnyView| {
            Callback::new(move |()| dialogs.open(move || dialog(editor)))
        };
        let choices = [
            ("Import them", open(import::dialog)),
            ("Discard my draft", open(discard)),
        ];
        choice(
            "These are Resilience4j's settings, not a policy.".into(),
            ().into_any(),
            choices,
        )
    };
    view! {
        <div class="stack notices">
            {move || is_foreign.get().then(foreign)}
            {move || (!editor.unsent.is_stored.get()).then(unkept)}
            {move || is_behind.get().then(|| conflict(editor))}
            {copy::from_address(editor)}
            {offer_unclaimed(editor.unsent, "draft")}
        </div>
    }
    .into_any()
}

fn conflict(editor: EditorState) -> AnyView {
    let toast = Toast::from_context();
    let dialogs = Dialogs::from_context();
    let draft = editor.draft.read();
    let latest = editor.latest.get();
    let Conflict { theirs, clashes } =
        editor
            .checker
            .read_value()
            .conflict(&draft.text, &draft.base, &latest.text);
    let mut words = format!(
        "The policy has changed since this draft began. It is now version {}, with these differences.",
        latest.based_on
    );
    if !clashes.is_empty() {
        words += &format!(
            " You both changed {}. There, a merge keeps your value.",
            clashes.join(", ")
        );
    }
    let merge = move |()| match editor
        .try_change(&|checker, text| checker.merge(text, &draft.base, &latest.text))
    {
        Ok(text) => editor.keep(Some(Draft {
            text,
            reason: draft.reason.clone(),
            plan: draft.plan.clone(),
            ..latest.clone()
        })),
        Err(why) => toast.show(why),
    };
    let drop = move |()| dialogs.open(move || discard(editor));
    choice(
        words,
        diff(&theirs),
        [
            ("Merge into my draft", Callback::new(merge)),
            ("Discard my draft", Callback::new(drop)),
        ],
    )
}

pub fn discard(editor: EditorState) -> AnyView {
    let dialogs = Dialogs::from_context();
    let discard = move |_| {
        editor.replace(None);
        dialogs.close();
    };
    view! {
        <Modal title="Discard the draft">
            <div class="outcome settling">
                <p class="sentence">"Your changes will be lost. No instance has them."</p>
                <div class="actions">
                    <button type="button" on:click=move |_| dialogs.close()>"Cancel"</button>
                    <button type="button" class="danger" on:click=discard>"Discard draft"</button>
                </div>
            </div>
        </Modal>
    }
    .into_any()
}
