//! These panels show a service's dependencies and inbound requests, with the overrides that act on
//! them.

use fusebox_api as api;
use fusebox_api::{ActiveOverride, ControlView, Dependency, Edge, Reporter, Role, Service};
use fusebox_shared::{
    Name, Time,
    control::{ControlKind, OverrideKind},
    text::share,
};
use leptos::prelude::*;

use crate::{
    browser::{address::Address, live::LiveUpdates, local_time, session::SessionContext},
    components::{
        ActionButton, Badge, Dialogs, empty, explained, figure_key, rows, selector, table,
    },
    derived::Derived,
    model::{
        figures::{CallFigure, ServiceFigure},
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

/// If a dependency has more routes and partitions than this, its healthy partitions are left out.
const MAX_QUIET_SLICES: usize = 8;

/// Says what the table's shares are shares of.
pub const SHARES: &str = "The figures are for the last minute. Failed and rejected are shares of all attempts. Retries and fallback are shares of the original calls.";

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
    is_slice: bool,
}

fn dependencies(service: &Service) -> Vec<Row> {
    let row = |edge: &Edge, is_slice| Row {
        edge: edge.clone(),
        governed: service.dependency(&edge.dependency).cloned(),
        is_slice,
    };
    let mut rows = Vec::new();
    for edge in sorted(service.calls.iter(), |edge| !is_troubled(edge)) {
        rows.push(row(edge, false));
        let mut slices = Vec::new();
        for slice in service.slices_of(edge) {
            let mut slice = row(slice, true);
            if slice
                .governed
                .as_ref()
                .is_some_and(|route| route.shares_breaker)
            {
                slice.edge.breakers = edge.breakers.clone();
            }
            slices.push(slice);
        }
        let is_short = slices.len() <= MAX_QUIET_SLICES;
        rows.extend(
            slices
                .into_iter()
                .filter(|slice| is_short || slice.governed.is_some() || is_troubled(&slice.edge)),
        );
    }
    rows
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
                {call_figure_key()}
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
        let warnings = match service.dependency(&name) {
            Some(dependency) if kind != OverrideKind::Shed => dependency.warnings(kind),
            _ => service.inbound.warnings(&name),
        };
        let target = ControlTarget::new(
            page.environment.get_value(),
            service.summary.name,
            name,
            kind,
        );
        dialogs.open(move || overrides::engage(target.clone(), None, warnings.clone(), ""));
    };
    let refusal = Signal::derive(move || {
        let owned =
            handle.read().overrides.iter().any(|active| {
                auth.is(&active.engaged.source) && active.engaged.audience.is_everyone()
            });
        owned.then(|| {
            "You have already engaged this. Change or release your override instead.".to_owned()
        })
    });
    view! { <ActionButton label about needs=Role::Operator behind_glass=!kind.is_permissive() press refusal /> }.into_any()
}

/// Shows the table cells that follow a call's name and its breakers.
pub fn call_figures(calls: Derived<Option<api::Calls>>) -> AnyView {
    let cell = |figure: CallFigure| {
        let value = selector(calls, move |calls| figure.value(calls.as_ref()));
        let explain = Callback::new(move |()| figure.explain(calls.get().as_ref()));
        view! { <td class="figure" data-label=figure.title()>{explained(value, explain)}</td> }
    };
    CallFigure::ALL.map(cell).into_any()
}

/// Shows the key to [`call_figures`].
pub fn call_figure_key() -> AnyView {
    let breakers = ServiceFigure::Breakers;
    let mut figures = vec![(breakers.title(), breakers.definition())];
    figures.extend(CallFigure::ALL.map(|figure| (figure.title(), figure.definition())));
    figure_key(figures)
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
    let note = selector(
        row,
        |Row {
             edge,
             governed,
             is_slice,
         }| {
            let reporter = edge.calls.map(|calls| calls.reported_by);
            match (
                reporter.filter(|reporter| *reporter != Reporter::Agent),
                governed,
            ) {
                (Some(scraped), _) => Some(format!("From {}", scraped.title())),
                (_, Some(route)) if route.shares_breaker => Some("Route, shared breaker".into()),
                (_, Some(_)) if *is_slice => Some("Route".into()),
                (_, None) if edge.dependency.ends_with(']') => Some("Partition".into()),
                (_, Some(dependency)) if !dependency.declared => {
                    Some("Not in the policy, so it has a 30 s timeout and no retry".into())
                }
                _ => None,
            }
        },
    );
    let why = selector(row, |Row { edge, .. }| {
        let (since, why) = edge.measured_cause()?;
        Some((since, why.to_owned()))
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
        <tr class:slice=row.get().is_slice>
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

/// Returns the label of the button that sheds `priority` and the less important ones.
fn shed_label(priority: &str) -> String {
    match priority {
        "p3" => "Refuse p3".into(),
        "p0" => "Refuse all".into(),
        _ => format!("Refuse {priority} to p3"),
    }
}

fn inbound(page: ServiceContext) -> AnyView {
    let priorities = selector(page.service, |service| service.inbound.priorities.clone());
    let priority = move |view: Derived<ControlView>| {
        let name = view.get().control.name;
        let requests = move || {
            let inbound = &page.service.read().inbound;
            let position = inbound
                .priorities
                .iter()
                .position(|own| own.control == view.read().control);
            match position.zip(inbound.requests_by_priority()) {
                Some((position, (own, all))) if own[position] > 0 => {
                    format!("{} of requests", share(own[position], all))
                }
                Some(_) => "no requests".into(),
                None => "not reported yet".to_owned(),
            }
        };
        view! {
            <li>
                <p><strong>{name.to_string()}</strong>" "<span class="dim">{requests}</span></p>
                {button(page, OverrideKind::Shed, view, shed_label(&name))}
            </li>
        }
        .into_any()
    };
    let refused = move || {
        let all = priorities.read();
        let from_p0 = all.last()?;
        let traffic = from_p0.traffic.filter(|traffic| traffic.affected > 0)?;
        let words = traffic.sentence(&from_p0.control, from_p0.position.state);
        Some(view! { <p class="refused">{words}"."</p> })
    };
    view! {
        <section aria-label="Inbound requests">
            <div class="heading">
                <h2>"Inbound requests"</h2>
                <p class="dim">"Each has a priority, from p3, the least important, to p0."</p>
            </div>
            <div class="panel calls">
                <ul class="inbound">{rows(priorities, |view| view.control.name.to_string(), priority)}</ul>
                {refused}
                {override_lines(page.service, &[ControlKind::Priority])}
            </div>
        </section>
    }
    .into_any()
}
