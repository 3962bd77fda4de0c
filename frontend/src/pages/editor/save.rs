//! This dialog saves a draft. It shows the changes and the warnings, and asks for a reason and for
//! the rollout's settings.

use fusebox_api::{Applied, AppliedPolicy, Level, links};
use fusebox_authoring::editor::EditorView;
use fusebox_shared::{policy::settings::FieldChange, text::count};
use leptos::prelude::*;
use leptos_router::hooks::use_navigate;

use super::{EditorState, copy::overwritten, findings::annotations};
use crate::{
    browser::environment::EnvironmentContext,
    components::{Field, Form, Modal, Select, selector},
    model::draft::{Draft, RolloutInput, reach},
    pages::policy::{diff_with_text, summary},
};

/// About this many changes fit in the dialog's list before it scrolls.
const CHANGES_IN_VIEW: usize = 4;
const HOW_STAGES_WORK: &str = "A few instances, the canaries, get it first. Automatic checks, the \
                               gates, roll it back if they do worse than the other instances.";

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
    let [reason, stages, bake, min_calls, deadline] = [
        &draft.reason,
        &draft.plan.stages,
        &draft.plan.bake,
        &draft.plan.min_calls,
        &draft.plan.deadline,
    ]
    .map(|typed| RwSignal::new(typed.clone()));
    let with_typed = move |draft: Draft| Draft {
        reason: reason.get(),
        plan: RolloutInput {
            stages: stages.get(),
            bake: bake.get(),
            min_calls: min_calls.get(),
            deadline: deadline.get(),
        },
        ..draft
    };
    Effect::watch(
        move || [reason, stages, bake, min_calls, deadline].map(|field| field.get()),
        move |_, _, _| editor.keep(Some(with_typed(editor.draft.get_untracked()))),
        false,
    );
    // Skipping the stages is not kept with the draft, so that it is chosen afresh for each save.
    let way = RwSignal::new("stages".to_owned());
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
    let write = move || with_typed(draft.clone()).save(&place, is_now());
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
            view! { <p>"It goes to every instance at once, because a rollout would have nothing to compare."</p> }
                .into_any()
        } else if is_now() {
            view! { <p class="notice tone-degraded">"Nothing will watch it, or roll it back automatically."</p> }
                .into_any()
        } else {
            view! {
                <p class="dim">{HOW_STAGES_WORK}</p>
                <div class="inputs">
                    <Field label="Stages" name="rollout.stages" value=stages hint="Numbers or percentages of instances, or labels such as region=ap." />
                    <Field label="Bake time" name="rollout.bake" value=bake hint="How long each stage is watched." />
                    <Field label="Minimum calls" name="rollout.min_calls" value=min_calls hint="The canaries must handle this many in each stage." />
                    <Field label="Stage deadline" name="rollout.deadline" value=deadline hint="A slower stage pauses the rollout. If blank, 30m or 3 bake times." />
                </div>
                <p class="sentence">{move || reach(&stages.get(), live.get())}</p>
            }
            .into_any()
        }
    };
    let ways = [
        ("stages", "In stages, with automatic rollback"),
        ("now", "To every instance at once"),
    ]
    .map(|(a, b)| (a.to_owned(), b.to_owned()));
    let act = if needs_approval {
        "Ask for approval"
    } else {
        "Save and send"
    };
    let change_list = change_list(&changes, &editor.text_diff());
    let warnings = (!warnings.is_empty()).then(|| {
        let total = count(warnings.len() as u64, "lint finding");
        view! { <div class="panel"><p class="list-count">{total}</p>{annotations(&warnings, None)}</div> }
    });
    view! {
        <Modal title>
            <Form act write done cancellable=true>
                {change_list}
                {replaces}
                {warnings}
                <Field label="Reason" name="reason" value=reason first=true />
                {can_stage.then(|| view! { <Select label="Send it" options=ways.to_vec() value=way choose=move |chosen: String| way.set(chosen) /> })}
                {plan}
                {needs_approval.then(|| view! { <p>"Nothing is sent until another editor approves."</p> })}
            </Form>
        </Modal>
    }
    .into_any()
}

/// Shows the changes in a box that scrolls, with a button that shows a long list whole.
fn change_list(changes: &[FieldChange], text_diff: &str) -> AnyView {
    let is_whole = RwSignal::new(false);
    let toggle = (changes.len() > CHANGES_IN_VIEW).then(|| {
        let label = format!("Show all {} changes", changes.len());
        view! {
            <button type="button" class="fold" aria-expanded=move || is_whole.get().to_string() on:click=move |_| is_whole.set(!is_whole.get())>
                {move || if is_whole.get() { "Show fewer".to_owned() } else { label.clone() }}
            </button>
        }
    });
    view! { <div class="panel change-list" class:whole=is_whole>{toggle}{diff_with_text(changes, text_diff)}</div> }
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
