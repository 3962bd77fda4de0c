//! The policy editor shows one draft as a form or as YAML, with lint findings beside it. It can
//! also rehearse the draft.

mod copy;
mod findings;
mod form;
mod import;
mod naming;
mod notices;
mod rehearse;
mod save;
mod state;
mod undo;
mod waterfall;
mod yaml;

use fusebox_api::{CurrentPolicy, Role, links};
use leptos::{prelude::*, task::spawn_local};
pub use naming::add_service;

use self::state::EditorState;
use super::{
    policy::{diff_with_text, rollout_banner, service_tabs, summary},
    service_route::service_route,
};
use crate::{
    browser::{
        checker::Checker,
        watch::{Refresh, watch_all},
    },
    components::{ActionButton, Dialogs, Heading, badge, empty, loaded, section, selector},
    model::draft::{Draft, count_labels},
};

#[component]
pub fn EditorPage() -> impl IntoView {
    service_route(|environment, name| {
        let list = format!("{}/policies", links::environment(&environment));
        let policies = watch_all::<CurrentPolicy>(Refresh::AfterChange, move || list.clone());
        let checker = RwSignal::new_local(None);
        let service = name.clone();
        spawn_local(async move {
            checker.try_set(Some(Checker::load(&service).await));
        });
        let head = service_tabs(&environment, &name);
        let body = move || {
            match checker.get() {
            None => view! { <p class="loading">"Loading…"</p> }.into_any(),
            Some(None) => {
                view! { <p class="notice tone-failing" role="alert">"The editor did not load. Reload the page. Your draft is kept."</p> }
                    .into_any()
            }
            Some(Some(checker)) => {
                let names = (environment.clone(), name.clone());
                let checker = StoredValue::new_local(checker);
                loaded(policies, move |all| page(EditorState::new(names.clone(), checker, all)))
            }
        }
        };
        (head, body).into_any()
    })
}

fn page(editor: EditorState) -> AnyView {
    let dialogs = Dialogs::from_context();
    let (environment, name) = editor.names.get_value();
    let shown = selector(editor.address.query, |query| {
        ["yaml", "rehearse"]
            .into_iter()
            .find(|view| *view == query.get("view"))
            .unwrap_or("")
    });
    let is_rehearsal = selector(shown, |shown| *shown == "rehearse");
    let chip = move |label: &'static str, view: &'static str| {
        let pressed = move || (shown.get() == view).to_string();
        view! { <button type="button" aria-pressed=pressed on:click=move |_| editor.address.set("view", view)>{label}</button> }
    };
    let origin = selector(editor.draft, Draft::provenance);
    let counts = selector(editor.view, count_labels);
    let changes = selector(editor.view, move |view| {
        if !view.mistakes.is_empty() {
            return None;
        }
        // The lines are compared at each keystroke only while no setting differs.
        let text_diff = view.changes.is_empty().then(|| editor.text_diff());
        Some((view.changes.clone(), text_diff.unwrap_or_default()))
    });
    let changes = move || match &*changes.read() {
        Some((changes, text_diff)) => diff_with_text(changes, text_diff),
        None => empty("Fix the mistakes to see the changes."),
    };
    let rollout = selector(summary(&name), |summary| {
        summary.as_ref().and_then(|summary| summary.rollout.clone())
    });
    let refusal = Signal::derive(move || {
        editor.draft.read().why_not_savable(
            &editor.view.read(),
            editor.latest.read().based_on,
            rollout.get().as_ref(),
        )
    });
    let is_changed = selector(editor.draft, |draft| draft.is_changed());
    let columns = move || {
        view! {
            <div class="columns editor">
                <div>{move || if shown.get() == "yaml" { yaml::yaml(editor) } else { form::form(editor) }}</div>
                <aside>
                    {section("Lint", findings::findings(editor))}
                    {section("Changes", changes.into_any())}
                    {waterfall::waterfall(editor)}
                </aside>
            </div>
        }
        .into_any()
    };
    view! {
        <Heading title=format!("Edit {name}")>
            <span class="dim">{move || origin.get()}</span>
            <span class="chips">{[chip("Form", ""), chip("YAML", "yaml"), chip("Rehearse", "rehearse")]}</span>
            <button type="button" class="import" on:click=move |_| dialogs.open(move || import::dialog(editor))>"Import"</button>
        </Heading>
        {rollout_banner(&environment, &name)}
        {notices::notices(editor)}
        {move || if is_rehearsal.get() { untrack(|| rehearse::rehearse(editor)) } else { untrack(columns) }}
        <div class="save-bar">
            {undo::offer(editor)}
            <p class="tally" role="status">{move || counts.get().into_iter().map(badge).collect_view()}</p>
            <button type="button" disabled=move || !is_changed.get() on:click=move |_| dialogs.open(move || notices::discard(editor))>"Discard"</button>
            <ActionButton label="Review and save" class="primary" needs=Role::Editor refusal press=move || dialogs.open(move || save::dialog(editor)) />
        </div>
    }
    .into_any()
}
