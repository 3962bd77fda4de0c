//! This page leads with an environment's incidents, and then lists its services, worst first.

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
    browser::{address::Address, environment::EnvironmentContext, live::LiveUpdates, local_time},
    components::{
        ActionButton, Badge, Dialogs, Fold, Heading, explained, figure_key, loaded, selector,
        spark, table,
    },
    derived::Derived,
    model::{
        figures::ServiceFigure,
        overview::{self, Row},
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
        let incidents = incidents_of(None);
        let several = format!("{}/bulk", links::environment(&environment));
        let typed = RwSignal::new(untrack(|| address.get("q")));
        Effect::new(move || typed.set(address.get("q")));
        view! {
            <div class="columns">
                <div>
                    {incident_cards(incidents)}
                    <section>
                        <Heading title="Services">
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
                        {loaded(context.services, move |all| services(environment.clone(), all, incidents, address))}
                    </section>
                </div>
                <aside>{drafts}{demo}{changes}</aside>
            </div>
        }
    }
}

fn services(
    environment: Name,
    all: Derived<Vec<ServiceSummary>>,
    incidents: Derived<Vec<Incident>>,
    address: Address,
) -> AnyView {
    let live = LiveUpdates::from_context();
    let clock = move |time| local_time::minute(time, untrack(|| live.now()));
    let found = Derived::new(move |_| {
        overview::rows(&all.read(), &incidents.read(), &address.get("q"), &clock)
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
    let note = selector(row, |row| row.note.clone());
    let line = selector(row, |row| row.sparkline.clone());
    view! {
        <tr>
            <th scope="row">
                <a href=links::service(environment, &name)>{name.to_string()}</a>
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
