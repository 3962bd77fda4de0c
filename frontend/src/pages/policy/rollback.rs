//! This dialog shows what a rollback would change, asks for a reason, and then shows its receipt.

use fusebox_api::{Diff, Role, RolledBack, links};
use leptos::{prelude::*, task::spawn_local};

use super::diff_with_text;
use crate::{
    browser::api,
    components::{ActionButton, Dialogs, Form, Modal, Presets, empty},
    model::rollout::RollbackOffer,
    overrides::ReceiptView,
};

const REASONS: &[&str] = &["It does harm", "To rule it out"];

/// Shows the button that goes beside the version to roll back from.
pub fn roll_back(back: RollbackOffer) -> AnyView {
    button(
        "Roll back".into(),
        format!("{} to version {}", back.service, back.to),
        back,
        None,
    )
}

/// Shows the button that goes beside the version to return to.
pub fn return_to(back: RollbackOffer, was_stable: bool) -> AnyView {
    let refusal = (!was_stable)
        .then(|| "This version was never stable, so you cannot roll back to it.".into());
    button(
        format!("Return to v{}", back.to),
        String::new(),
        back,
        refusal,
    )
}

fn button(label: String, about: String, back: RollbackOffer, refusal: Option<String>) -> AnyView {
    let dialogs = Dialogs::from_context();
    let press = move || {
        let back = back.clone();
        dialogs.open(move || rollback_dialog(back.clone(), ""));
    };
    view! { <ActionButton label about needs=Role::Operator press refusal /> }.into_any()
}

/// Shows what the rollback would change. The box has a fixed height, so the buttons do not move
/// when the answer arrives, and nothing in the dialog waits for that answer.
fn preview(back: &RollbackOffer) -> AnyView {
    let answer = RwSignal::new(None);
    let path = back.diff_path();
    spawn_local(async move {
        answer.try_set(Some(api::get::<Diff>(path).await));
    });
    let body = move || match answer.get() {
        None => empty("Loading what this changes…"),
        Some(Ok(diff)) => diff_with_text(&diff.changes, &diff.text_diff),
        Some(Err(_)) => empty("The changes could not be loaded. You can still roll back."),
    };
    view! { <div class="panel preview" role="group" aria-label="What this changes" tabindex="0">{body}</div> }
        .into_any()
}

/// The reason begins as `suggested_reason`, which may be empty.
pub fn rollback_dialog(back: RollbackOffer, suggested_reason: &str) -> AnyView {
    let dialogs = Dialogs::from_context();
    let title = format!("Roll back {}", back.service);
    let reason = RwSignal::new(suggested_reason.to_owned());
    let answer = RwSignal::new(None::<RolledBack>);
    let body = move || match answer.get() {
        None => {
            let sentence = back.sentence();
            let preview = preview(&back);
            let back = back.clone();
            let write = move || Ok(back.write(&reason.get()));
            view! {
                <Form act="Roll back" class="danger" write done=move |done| answer.set(Some(done)) cancellable=true>
                    <p class="sentence">{sentence}</p>
                    {preview}
                    <Presets label="Reason" name="reason" value=reason presets=REASONS wide=true />
                </Form>
            }
            .into_any()
        }
        Some(RolledBack {
            receipt, outcome, ..
        }) => {
            let receipt = receipt.map(|first| {
                let path = format!(
                    "{}/receipts/{}",
                    links::service(&back.environment, &back.service),
                    first.revision
                );
                view! { <ReceiptView path first /> }
            });
            view! {
                <div class="outcome settling">
                    <p class="sentence">{outcome}</p>
                    {receipt}
                    <div class="actions"><button type="button" class="primary" on:click=move |_| dialogs.close()>"Done"</button></div>
                </div>
            }
            .into_any()
        }
    };
    view! { <Modal title>{body}</Modal> }.into_any()
}
