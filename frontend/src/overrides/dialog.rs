//! Every change to an override goes through this dialog. It asks for confirmation, and then shows
//! the receipt with a button to undo the change.

use fusebox_api::{OverrideResult, links};
use leptos::prelude::*;

use super::ReceiptView;
use crate::{
    browser::{live::LiveUpdates, submit::Submit},
    components::{Dialogs, Form, Modal, error_of},
    model::plan::{self, WriteRequest},
};

#[derive(Clone)]
enum DialogState {
    Confirming,
    Saved(OverrideResult),
    Undone(OverrideResult),
}

#[component]
pub fn OverrideDialog(
    title: String,
    act: String,
    #[prop(default = "primary")] class: &'static str,
    #[prop(into)] write: Callback<(), Result<WriteRequest, String>>,
    children: ChildrenFn,
) -> impl IntoView {
    let state = RwSignal::new(DialogState::Confirming);
    let body = move || match state.get() {
        DialogState::Confirming => {
            let act = act.clone();
            let children = children.clone();
            let done = move |flip| state.set(DialogState::Saved(flip));
            view! { <Form act class write done cancellable=true>{children()}</Form> }.into_any()
        }
        DialogState::Saved(flip) => view! { <Outcome flip state undone=false /> }.into_any(),
        DialogState::Undone(flip) => view! { <Outcome flip state undone=true /> }.into_any(),
    };
    view! { <Modal title>{body}</Modal> }
}

/// Shows the receipt. The Done button appears where the confirming button was, so that a double tap
/// cannot undo the change.
#[component]
fn Outcome(flip: OverrideResult, state: RwSignal<DialogState>, undone: bool) -> impl IntoView {
    let dialogs = Dialogs::from_context();
    let live = LiveUpdates::from_context();
    let submit = Submit::new();
    let receipt = match flip.receipt.clone() {
        Some(first) => {
            let path = format!(
                "{}/receipts/{}",
                links::service(&first.environment, &first.service),
                first.revision
            );
            view! { <ReceiptView path first /> }.into_any()
        }
        None => view! { <p>{format!("Nothing changed: it was already {}.", flip.position)}</p> }
            .into_any(),
    };
    let warnings = flip
        .warnings
        .iter()
        .map(|words| view! { <p class="notice tone-degraded">{words.clone()}</p> });
    let warnings = warnings.collect_view();
    let has_changed = !undone && flip.receipt.is_some();
    let obstacle = plan::undo(&flip, untrack(|| live.now())).err();
    let undo = (has_changed && obstacle.is_none()).then(|| {
        // The write is computed once, so that trying again sends the same one.
        let write = StoredValue::new(None);
        let undo = move |_| {
            let planned = write.write_value().get_or_insert_with(|| plan::undo(&flip, live.now())).clone();
            submit.send(planned, move |flip| state.set(DialogState::Undone(flip)));
        };
        view! { <button type="button" aria-busy=move || submit.busy.get().to_string() on:click=undo>"Undo"</button> }
    });
    let obstacle = obstacle.filter(|_| has_changed);
    let done = NodeRef::<leptos::html::Button>::new();
    Effect::new(move |_| done.get().map(|button| button.focus()));
    view! {
        <div class="outcome settling">
            <div class="fields">
                {undone.then(|| view! { <p class="sentence">"Undone. This is the receipt for going back."</p> })}
                {receipt}
                {warnings}
                {obstacle.map(|words| view! { <p class="dim">{words}</p> })}
            </div>
            <div class="actions">
                {undo}
                <button type="button" class="primary" node_ref=done on:click=move |_| dialogs.close()>"Done"</button>
                {error_of(submit)}
            </div>
        </div>
    }
}
