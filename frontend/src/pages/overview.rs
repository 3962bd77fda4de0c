//! This page leads with an environment's incidents, and then lists its services, worst first. For a
//! member of some teams, it opens on theirs.

use fusebox_api::{Incident, Role, ServiceSummary, links};
use fusebox_shared::Name;
use leptos::prelude::*;

use super::{
    changes::RecentChanges,
    editor::add_service,
    empty_state::AddService,
    incidents::{incident_cards, incidents_of},
    on_demand::{OnDemandPage, demo_panels},
    policy::Drafts,
};
use crate::{
    browser::{
        address::Address, environment::EnvironmentContext, live::LiveUpdates, local_time,
        session::SessionContext,
    },
    components::{
        ActionButton, Badge, Dialogs, Fold, Heading, explained, figure_key, loaded, selector,
        spark, table,
    },
    derived::Derived,
    model::{
        figures::ServiceFigure,
        overview::{self, Row},
        rights::Concerns,
    },
};

const HEADINGS: &[&str] = &[
    "Service",
    "State",
    ">Burn 5m / 1h",
    ">Req/s",
    ">Retries",
    ">Fallback",
    ">Breakers",
    ">15 min",
];

#[component]
pub fn Overview() -> impl IntoView {
    let context = EnvironmentContext::from_context();
    let address = Address::from_context();
    let dialogs = Dialogs::from_context();
    move || {
        let environment = context.environment.get();
        let drafts = view! { <Drafts environment=environment.clone() /> };
        let changes = view! { <RecentChanges environment=environment.clone() /> };
        let demo = demo_panels(&environment, OnDemandPage::DemoGuide);
        let concerns = concerns(context);
        let has_own = selector(concerns, |concerns| !concerns.own.is_empty());
        // A search looks through every team's services.
        let is_narrowed = Derived::new(move |_| {
            has_own.get() && address.get("teams").is_empty() && address.get("q").is_empty()
        });
        let shown = Derived::new(move |_| is_narrowed.get().then(|| concerns.get()));
        let incidents = selector(incidents_of(None), move |all| {
            let shown = shown.read();
            let is_shown = |incident: &&Incident| {
                let is_linked = incident.id == address.get("incident");
                (*shown).as_ref().is_none_or(|own| {
                    is_linked
                        || own.includes(&incident.root)
                        || incident.services.iter().any(|name| own.includes(name))
                })
            };
            all.iter().filter(is_shown).cloned().collect()
        });
        let several = format!("{}/bulk", links::environment(&environment));
        let typed = RwSignal::new(untrack(|| address.get("q")));
        Effect::new(move || typed.set(address.get("q")));
        view! {
            <div class="columns">
                <div>
                    {incident_cards(incidents)}
                    <section>
                        <Heading title="Services">
                            {move || has_own.get().then(|| team_chips(is_narrowed, address))}
                            <input
                                type="search"
                                aria-label="Filter by service, owner or switch"
                                placeholder="Filter  /"
                                autocapitalize="none"
                                data-filter
                                prop:value=typed
                                on:input=move |event| address.set("q", &event_target_value(&event))
                            />
                            <a class="button" href=several>"Degrade several"</a>
                            <ActionButton label="Add service" needs=Role::Editor press=move || dialogs.open(add_service) />
                        </Heading>
                        {loaded(context.services, move |all| services(environment.clone(), all, incidents, shown, address))}
                    </section>
                </div>
                <aside>{drafts}{demo}{changes}</aside>
            </div>
        }
    }
}

fn concerns(context: EnvironmentContext) -> Derived<Concerns> {
    let auth = SessionContext::from_context();
    Derived::new(move |_| {
        let services = context.services.value.read();
        let of = |session| {
            Concerns::of(
                &session,
                &context.environment.read(),
                services.as_deref().unwrap_or_default(),
            )
        };
        auth.session().map(of).unwrap_or_default()
    })
}

fn team_chips(is_narrowed: Derived<bool>, address: Address) -> AnyView {
    let chip = move |(label, value): (&'static str, &'static str)| {
        let pressed = move || (is_narrowed.get() == value.is_empty()).to_string();
        let choose = move |_| address.change(|query| query.with("teams", value).with("q", ""));
        view! { <button type="button" aria-pressed=pressed on:click=choose>{label}</button> }
    };
    view! { <div class="chips" role="group" aria-label="Whose services">{[("My teams", ""), ("All teams", "all")].map(chip)}</div> }.into_any()
}

fn services(
    environment: Name,
    all: Derived<Vec<ServiceSummary>>,
    incidents: Derived<Vec<Incident>>,
    shown: Derived<Option<Concerns>>,
    address: Address,
) -> AnyView {
    let live = LiveUpdates::from_context();
    let clock = move |time| local_time::minute(time, untrack(|| live.now()));
    let found = Derived::new(move |_| {
        let mut rows = overview::rows(&all.read(), &incidents.read(), &address.get("q"), &clock);
        if let Some(concerns) = &*shown.read() {
            overview::keep_concerns(&mut rows, concerns);
        }
        rows
    });
    let empty = selector(all, Vec::is_empty);
    let body = move || {
        let environment = environment.clone();
        if empty.get() {
            return view! { <AddService environment /> }.into_any();
        }
        let open = Signal::derive(move || !address.get("all").is_empty());
        let toggle = Callback::new(move |()| address.set("all", if open.get() { "" } else { "1" }));
        let fold = Fold {
            is_quiet: |row: &Row| row.is_quiet,
            word: "healthy services",
            open,
            toggle,
        };
        view! {
            <div class="panel services">
                {table(HEADINGS, found, |row| row.name.to_string(), Some(fold), move |service| row(&environment, service))}
                <Show when=move || found.with(Vec::is_empty)><p class="empty">"No service matches the filter."</p></Show>
            </div>
            {figure_key(ServiceFigure::OF_OVERVIEW.map(|figure| (figure.title(), figure.definition())).into())}
        }
        .into_any()
    };
    body.into_any()
}

fn row(environment: &Name, row: Derived<Row>) -> AnyView {
    let live = LiveUpdates::from_context();
    let name = row.get().name;
    let age = move || row.read().since.and_then(|_| row.read().age(live.now()));
    let services = EnvironmentContext::from_context().services.value;
    let figure = move |(index, figure): (usize, ServiceFigure)| {
        let text = selector(row, move |row| row.figures[index].clone());
        let explain = Callback::new(move |()| {
            let services = services.read();
            let mut all = services.iter().flatten();
            let own = all.find(|service| service.name == row.read().name);
            own.map_or(figure.definition().into(), |own| figure.explain(own))
        });
        view! { <td class="figure" class:blank=move || *text.read() == "–" data-label=figure.title()>{explained(text, explain)}</td> }
    };
    let ownership = selector(row, |row| match (&row.team, row.is_drifted) {
        (Some(team), true) => Some(format!("Differs from git · {team}")),
        (None, true) => Some("Differs from git".into()),
        (team, false) => team.as_ref().map(Name::to_string),
    });
    let note = selector(row, |row| row.note.clone());
    let line = selector(row, |row| row.sparkline.clone());
    view! {
        <tr>
            <th scope="row">
                <a href=links::service(environment, &name)>{name.to_string()}</a>
                {move || ownership.get().map(|words| view! { " "<span class="ownership" title=words.clone()>{words.clone()}</span> })}
            </th>
            <td class="state">
                <span><Badge look=selector(row, |row| row.state.into()) />" "<span class="dim">{age}</span></span>
                {move || Some(note.get()).filter(|note| !note.is_empty()).map(|note| view! { <p class="note" title=note.clone()>{note.clone()}</p> })}
            </td>
            {ServiceFigure::OF_OVERVIEW.into_iter().enumerate().map(figure).collect_view()}
            <td class="spark">{move || spark(&line.read())}</td>
        </tr>
    }
    .into_any()
}
