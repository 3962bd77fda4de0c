//! This dialog saves a draft. It shows the changes and the warnings, and asks for a reason and for
//! the rollout's settings.

use fusebox_api::{Applied, AppliedPolicy, Level, links};
use fusebox_authoring::editor::EditorView;
use leptos::prelude::*;
use leptos_router::hooks::use_navigate;

use super::{EditorState, copy::overwritten, findings::annotations};
use crate::{
    browser::environment::EnvironmentContext,
    components::{Field, Form, Modal, Select, selector},
    model::draft::{RolloutInput, reach},
    pages::policy::{diff, summary},
};

pub fn dialog(editor: EditorState) -> AnyView {
    let (environment, name) = editor.names.get_value();
    let navigate = use_navigate();
    let draft = editor.draft.get();
    let EditorView {
        changes,
        annotations: mut warnings,
        ..
    } = editor.view.get();
    warnings.retain(|warning| warning.level != Level::NotChecked && !warning.waived);
    let needs_approval = (EnvironmentContext::from_context().environments.value).with(|all| {
        all.iter()
            .flatten()
            .any(|known| known.name == environment && known.needs_approval)
    });
    let can_stage = editor.has_stable.get() && !changes.is_empty();
    let [reason, way, stages, bake, min_calls, deadline] =
        ["", "stages", "1,25%,100%", "5m", "300", ""]
            .map(|initial| RwSignal::new(initial.to_owned()));
    let is_now = move || !can_stage || way.get() == "now";

    let live = selector(summary(&name), |summary| {
        summary
            .as_ref()
            .map_or(0, |summary| summary.agents.total - summary.agents.stale)
    });
    let replaces = withdrawal(editor, &draft.text);
    let saved_text = draft.text.clone();
    let title = format!("Save {name} in {environment}");
    let place = environment.clone();
    let write = move || {
        let [stages, bake, min_calls, deadline] =
            [stages, bake, min_calls, deadline].map(|field| field.get());
        draft.save(
            &place,
            &reason.get(),
            &RolloutInput {
                now: is_now(),
                stages,
                bake,
                min_calls,
                deadline,
            },
        )
    };
    let done = move |applied: Applied| {
        if let Some(saved) = applied.services.first() {
            editor.saved(saved_text.clone(), saved.version);
        }
        let next = match applied.services.first() {
            Some(AppliedPolicy {
                rollout: Some(rollout),
                ..
            }) => links::rollout(&environment, &name, rollout.version),
            _ => links::service(&environment, &name),
        };
        navigate(&next, Default::default());
    };
    let plan = move || {
        if !can_stage {
            view! { <p>"It goes to every instance at once: a rollout would have nothing to compare."</p> }
                .into_any()
        } else if is_now() {
            view! { <p class="notice tone-degraded">"No gate will watch it, or roll it back."</p> }
                .into_any()
        } else {
            view! {
                <div class="inputs">
                    <Field label="Stages" value=stages hint="Instances, or percentages." />
                    <Field label="Bake" value=bake hint="For each stage." />
                    <Field label="Least calls" value=min_calls hint="Through the canaries." />
                    <Field label="Stage deadline" value=deadline hint="Blank: 30m, or 3 bakes." />
                </div>
                <p class="sentence">{move || reach(&stages.get(), live.get())}</p>
            }
            .into_any()
        }
    };
    let ways = [
        ("stages", "In stages, with gates"),
        ("now", "To every instance at once"),
    ]
    .map(|(a, b)| (a.to_owned(), b.to_owned()));
    let act = if needs_approval {
        "Ask for approval"
    } else {
        "Save and send"
    };
    view! {
        <Modal title>
            <Form act write done cancellable=true>
                <div class="panel">{diff(&changes)}</div>
                {replaces}
                {(!warnings.is_empty()).then(|| view! { <div class="panel">{annotations(&warnings, None)}</div> })}
                <Field label="Reason" value=reason first=true />
                {can_stage.then(|| view! { <Select label="Send it" options=ways.to_vec() value=way choose=move |chosen: String| way.set(chosen) /> })}
                {plan}
                {needs_approval.then(|| view! { <p>"Nothing is sent until another editor approves."</p> })}
            </Form>
        </Modal>
    }
    .into_any()
}

/// Lists what is lost when saving withdraws a candidate version. The dialog's diff would not show
/// that, because it compares the draft with the stable version.
fn withdrawal(editor: EditorState, text: &str) -> Option<AnyView> {
    let policy = editor.policy.get()?;
    let candidate = policy.candidate?;
    let stable = policy.stable.map(|stable| stable.text).unwrap_or_default();
    let lost = editor
        .checker
        .read_value()
        .overwritten(text, &stable, &candidate.text);
    let outcome = if lost.is_empty() {
        "Your draft has all its changes."
    } else {
        "Your draft undoes these of its changes:"
    };
    let words = format!(
        "This withdraws version {}, which no instance has. {outcome}",
        candidate.version
    );
    Some(view! { <div class="panel choice"><p class="notice tone-degraded">{words}</p>{overwritten(&lost)}</div> }.into_any())
}
