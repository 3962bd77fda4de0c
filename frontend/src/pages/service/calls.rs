//! These panels show a service's dependencies and inbound requests, with the overrides that act on
//! them.

use fusebox_api as api;
use fusebox_api::{ActiveOverride, ControlView, Dependency, Edge, Reporter, Role, Service};
use fusebox_shared::{
    Name, Time,
    control::{ControlKind, OverrideKind},
};
use leptos::prelude::*;

use crate::{
    browser::{address::Address, live::LiveUpdates, local_time, session::SessionContext},
    components::{ActionButton, Badge, Dialogs, empty, rows, selector, table},
    derived::Derived,
    model::{
        map::is_troubled,
        order::sorted,
        plan::{self, ControlTarget},
    },
    overrides::{self, OverrideLine},
};

const HEADINGS: &[&str] = &[
    "Dependency",
    "Breakers",
    ">Calls/s",
    ">Failed",
    ">Rejected",
    ">Retries",
    ">Fallback",
    ">Override",
];

/// Says what the table's shares are shares of.
pub const SHARES: &str = "Over the last minute. Failed and rejected are shares of all attempts. Retries and fallback are shares of the original calls.";

/// The environment and the service that a button acts on.
#[derive(Clone, Copy)]
struct ServiceContext {
    environment: StoredValue<Name>,
    service: Derived<Service>,
}

/// A dependency's traffic, and its controls. A dependency that is only scraped has no controls.
#[derive(Clone, PartialEq)]
struct Row {
    edge: Edge,
    governed: Option<Dependency>,
}

fn dependencies(service: &Service) -> Vec<Row> {
    let governed = |edge: &Edge| {
        service
            .dependencies
            .iter()
            .find(|dependency| *dependency.name == edge.dependency)
            .cloned()
    };
    let rows = service.calls.iter().map(|edge| Row {
        edge: edge.clone(),
        governed: governed(edge),
    });
    sorted(rows, |row| !is_troubled(&row.edge))
}

#[component]
pub fn Calls(environment: Name, service: Derived<Service>) -> impl IntoView {
    let page = ServiceContext {
        environment: StoredValue::new(environment),
        service,
    };
    let dependencies = selector(service, dependencies);
    view! {
        <Show when=move || dependencies.with(|all| !all.is_empty()) fallback=|| empty("No dependency is declared in the policy, and no call to one is reported.")>
            <section aria-label="Dependencies">
                <div class="heading"><h2>"Dependencies"</h2><p class="dim">{SHARES}</p></div>
                <div class="panel calls">
                    {table(HEADINGS, dependencies, |row| row.edge.dependency.clone(), None, move |row| dependency(page, row))}
                    {override_lines(service, &[ControlKind::Breaker, ControlKind::Retries])}
                </div>
            </section>
        </Show>
    }
}

#[component]
pub fn Inbound(environment: Name, service: Derived<Service>) -> impl IntoView {
    let page = ServiceContext {
        environment: StoredValue::new(environment),
        service,
    };
    let guarded = selector(service, |service| {
        service.inbound.guarded_by > 0
            || service
                .inbound
                .priorities
                .iter()
                .any(|priority| !priority.overrides.is_empty())
    });
    view! { <Show when=move || guarded.get()>{inbound(page)}</Show> }
}

#[component]
pub fn Unenforced(service: Derived<Service>) -> impl IntoView {
    let unenforced = selector(service, |service| service.unenforced.clone());
    view! {
        <Show when=move || unenforced.with(|all| !all.is_empty())>
            <section aria-label="Not enforced">
                <div class="heading"><h2>"In the policy, but not enforced"</h2></div>
                <ul class="panel padded">
                    {move || unenforced.get().into_iter().map(|setting| view! { <li><code>{setting.field}</code>": "{setting.why}"."</li> }).collect_view()}
                </ul>
            </section>
        </Show>
    }
}

fn override_lines(service: Derived<Service>, kinds: &'static [ControlKind]) -> AnyView {
    let active = selector(service, |service| {
        service
            .overrides()
            .filter(|active| kinds.contains(&active.engaged.kind.control_kind()))
            .cloned()
            .collect()
    });
    rows(
        active,
        |active: &ActiveOverride| active.engaged.id.clone(),
        |active| view! { <OverrideLine active named=true /> }.into_any(),
    )
}

fn button(
    page: ServiceContext,
    kind: OverrideKind,
    handle: Derived<ControlView>,
    label: String,
) -> AnyView {
    let dialogs = Dialogs::from_context();
    let auth = SessionContext::from_context();
    let control = handle.get().control;
    let about = if kind == OverrideKind::Shed {
        String::new()
    } else {
        format!("for {}", control.name)
    };
    let press = move || {
        let service = page.service.get();
        let name = control.name.clone();
        let warnings = match service
            .dependencies
            .iter()
            .find(|dependency| dependency.name == name)
        {
            Some(dependency) if kind != OverrideKind::Shed => dependency.warnings(kind),
            _ => service.inbound.warnings(&name),
        };
        let target = ControlTarget {
            environment: page.environment.get_value(),
            service: service.summary.name,
            name,
            kind,
        };
        dialogs.open(move || {
            overrides::engage(
                target.clone(),
                None,
                warnings.clone(),
                service.summary.agents.total,
                "",
            )
        });
    };
    let refusal = Signal::derive(move || {
        let owned = handle
            .read()
            .overrides
            .iter()
            .any(|active| auth.is(&active.engaged.source));
        owned.then(|| "You already hold this. Change or release your override first.".to_owned())
    });
    view! { <ActionButton label about needs=Role::Operator press refusal /> }.into_any()
}

/// Shows the table cells that follow a call's name and its breakers.
pub fn call_figures(calls: Derived<Option<api::Calls>>) -> AnyView {
    type Figure = fn(&api::Calls) -> String;
    let figures: [(_, Figure); 5] = [
        ("Calls/s", api::Calls::per_second),
        ("Failed", api::Calls::failed_share),
        ("Rejected", api::Calls::rejected_share),
        ("Retries", api::Calls::retry_share),
        ("Fallback", api::Calls::fallback_share),
    ];
    let cell = |(label, figure): (&'static str, Figure)| {
        view! { <td class="figure" data-label=label>{move || calls.get().as_ref().map_or("–".into(), figure)}</td> }
    };
    figures.map(cell).into_any()
}

fn overrides(page: ServiceContext, dependency: Derived<Dependency>) -> AnyView {
    let breaker = selector(dependency, |dependency| dependency.breaker.clone());
    let retries = selector(dependency, |dependency| dependency.retries.clone());
    let force = |kind| button(page, kind, breaker, plan::verb(kind).into());
    view! {
        <span class="buttons">
            {force(OverrideKind::ForceOpen)}
            {force(OverrideKind::ForceClosed)}
            {button(page, OverrideKind::StopRetries, retries, "Stop retries".into())}
        </span>
    }
    .into_any()
}

fn dependency(page: ServiceContext, row: Derived<Row>) -> AnyView {
    let live = LiveUpdates::from_context();
    let address = Address::from_context();
    let name = row.get().edge.dependency;
    let note = selector(row, |Row { edge, governed, .. }| {
        let reporter = edge.calls.map(|calls| calls.reported_by);
        match (
            reporter.filter(|reporter| *reporter != Reporter::Agent),
            governed,
        ) {
            (Some(scraped), _) => Some(format!("From {}", scraped.title())),
            (_, Some(dependency)) if !dependency.declared => {
                Some("Undeclared: a 30 s timeout, and no retry".into())
            }
            _ => None,
        }
    });
    // What a breaker has measured does not explain it while it is forced.
    let why = selector(row, |Row { edge, .. }| {
        edge.since
            .zip(edge.why.clone())
            .filter(|_| edge.forced.is_none())
    });
    let because = move |(since, why): (Time, String)| view! { <p class="note">{move || format!("Since {}: {why}.", local_time::second(since, live.now()))}</p> };
    let charts = {
        let name = name.clone();
        move || {
            format!(
                "{}#calls",
                address
                    .query
                    .get()
                    .with("tab", "charts")
                    .with("dependency", &name)
                    .at("")
            )
        }
    };
    let governed = selector(row, |row| Vec::from_iter(row.governed.clone()));
    view! {
        <tr>
            <th scope="row">
                <a href=charts>{name}</a>
                {move || note.get().map(|note| view! { <p class="note">{note}</p> })}
            </th>
            <td class="whole"><Badge look=selector(row, |row| (&row.edge).into()) />{move || why.get().map(because)}</td>
            {call_figures(selector(row, |row| row.edge.calls))}
            <td class="row-actions">{rows(governed, |dependency| dependency.name.to_string(), move |dependency| overrides(page, dependency))}</td>
        </tr>
    }
    .into_any()
}

fn inbound(page: ServiceContext) -> AnyView {
    let priorities = selector(page.service, |service| service.inbound.priorities.clone());
    let facts = move || {
        let all = priorities.read().last().and_then(|from_p0| from_p0.traffic);
        all.map_or("Waiting for agents to report".into(), |traffic| {
            traffic.describe_as("request", "were shed")
        })
    };
    let shed = move |handle: Derived<ControlView>| {
        button(
            page,
            OverrideKind::Shed,
            handle,
            format!("Shed from {}", handle.get().control.name),
        )
    };
    view! {
        <section aria-label="Inbound requests">
            <div class="heading"><h2>"Inbound requests"</h2></div>
            <div class="panel calls">
                <div class="inbound">
                    <p>{facts}</p>
                    <span class="buttons">{rows(priorities, |priority| priority.control.name.to_string(), shed)}</span>
                </div>
                {override_lines(page.service, &[ControlKind::Priority])}
            </div>
        </section>
    }
    .into_any()
}
