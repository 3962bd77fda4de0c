//! The policy editor: a form and a YAML view of one draft, with lint beside them, and its rehearsal.

mod copy;
mod findings;
mod form;
mod import;
mod naming;
mod notices;
mod rehearse;
mod save;
mod state;
mod waterfall;
mod yaml;

use fusebox_api::{CurrentPolicy, Role, links};
use leptos::{prelude::*, task::spawn_local};
pub use naming::add_service;

use self::state::Bench;
use super::{
    policy::{diff, summary, trail, under_way},
    service_route::of_service,
};
use crate::{
    browser::{
        checker::Checker,
        watch::{Every, watch_all},
    },
    components::{Act, Dialogs, Heading, badge, empty, loaded, part, section},
    model::draft::{Draft, tally},
};

#[component]
pub fn EditorPage() -> impl IntoView {
    of_service(|environment, name| {
        let list = format!("{}/policies", links::environment(&environment));
        let policies = watch_all::<CurrentPolicy>(Every::Change, move || list.clone());
        let (checker, service) = (RwSignal::new_local(None), name.clone());
        spawn_local(async move {
            checker.try_set(Some(Checker::load(&service).await));
        });
        let head = trail(&environment, &name);
        let body = move || {
            match checker.get() {
            None => view! { <p class="loading">"Loading…"</p> }.into_any(),
            Some(None) => {
                view! { <p class="notice tone-failing" role="alert">"The editor did not load. Reload the page. Your draft is kept."</p> }
                    .into_any()
            }
            Some(Some(checker)) => {
                let (names, checker) = ((environment.clone(), name.clone()), StoredValue::new_local(checker));
                loaded(policies, move |all| page(Bench::new(names.clone(), checker, all)))
            }
        }
        };
        (head, body).into_any()
    })
}

fn page(bench: Bench) -> AnyView {
    let (dialogs, (environment, name)) = (Dialogs::here(), bench.names.get_value());
    let shown = part(bench.address.query, |query| {
        ["yaml", "rehearse"].into_iter().find(|it| *it == query.get("view")).unwrap_or("")
    });
    let is_rehearsal = part(shown, |shown| *shown == "rehearse");
    let chip = move |label: &'static str, view: &'static str| {
        let pressed = move || (shown.get() == view).to_string();
        view! { <button type="button" aria-pressed=pressed on:click=move |_| bench.address.set("view", view)>{label}</button> }
    };
    let origin = part(bench.draft, Draft::provenance);
    let (counts, changes) = (
        part(bench.sheet, tally),
        part(bench.sheet, |it| it.mistakes.is_empty().then(|| it.changes.clone())),
    );
    let changes = move || {
        changes.get().map_or_else(|| empty("Not known until the mistakes are mended."), |it| diff(&it))
    };
    let rollout = part(summary(&name), |it| it.as_ref().and_then(|it| it.rollout.clone()));
    let refusal = Signal::derive(move || {
        bench.draft.read().obstacle(&bench.sheet.read(), bench.latest.read().based_on, rollout.get().as_ref())
    });
    let is_changed = part(bench.draft, |it| it.is_changed());
    let columns = move || {
        view! {
            <div class="columns editor">
                <div>{move || if shown.get() == "yaml" { yaml::yaml(bench) } else { form::form(bench) }}</div>
                <aside>
                    {section("Lint", findings::findings(bench))}
                    {section("Changes", changes.into_any())}
                    {waterfall::waterfall(bench)}
                </aside>
            </div>
        }
        .into_any()
    };
    view! {
        <Heading title=format!("Edit {name}")>
            <span class="dim">{move || origin.get()}</span>
            <span class="chips">{[chip("Form", ""), chip("YAML", "yaml"), chip("Rehearse", "rehearse")]}</span>
            <button type="button" class="import" on:click=move |_| dialogs.open(move || import::dialog(bench))>"Import"</button>
        </Heading>
        {under_way(&environment, &name)}
        {notices::notices(bench)}
        {move || if is_rehearsal.get() { untrack(|| rehearse::rehearse(bench)) } else { untrack(columns) }}
        <div class="save-bar">
            <p class="tally" role="status">{move || counts.get().into_iter().map(badge).collect_view()}</p>
            <button type="button" disabled=move || !is_changed.get() on:click=move |_| dialogs.open(move || notices::discard(bench))>"Discard"</button>
            <Act label="Review and save" class="primary" needs=Role::Editor refusal press=move || dialogs.open(move || save::dialog(bench)) />
        </div>
    }
    .into_any()
}
