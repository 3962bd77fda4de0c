//! A service's dependencies and inbound requests, with the overrides that act on them.

use fusebox_shared::{
    Name,
    api::{ActiveOverride, Dependency, Handle, Role, Service, Traffic},
    call::BreakerState,
    lever::{Lever, OverrideKind},
};
use leptos::prelude::*;

use crate::{
    browser::session::Visitor,
    flip::{self, HeldLine},
    kit::{Act, Badge, Dialogs, part, rows, table},
    model::{
        plan::{self, Target},
        tone::{Look, Tone},
    },
};

const HEADINGS: &[&str] = &["Dependency", "Breakers", ">Failed", ">Refused", ">Retries", ">Override"];

/// What a button needs to know of the page that it is on.
#[derive(Clone, Copy)]
struct Place {
    environment: StoredValue<Name>,
    service: Memo<Service>,
}

#[component]
pub fn Calls(environment: Name, service: Memo<Service>) -> impl IntoView {
    let place = Place { environment: StoredValue::new(environment), service };
    let dependencies = part(service, |service| service.dependencies.clone());
    let guarded = part(service, |service| {
        service.inbound.guarded_by > 0 || service.inbound.priorities.iter().any(|it| !it.overrides.is_empty())
    });
    let unenforced = part(service, |service| service.unenforced.clone());
    view! {
        <Show when=move || dependencies.with(|all| !all.is_empty())>
            <section aria-label="Dependencies">
                <div class="heading"><h2>"Dependencies"</h2><p class="dim">"Shares of about the last 10 s."</p></div>
                <div class="panel calls">
                    {table(HEADINGS, dependencies, |it| it.name.to_string(), None, move |it| dependency(place, it))}
                    {held(service, &[Lever::Breaker, Lever::Retries])}
                </div>
            </section>
        </Show>
        <Show when=move || guarded.get()>{inbound(place)}</Show>
        <Show when=move || unenforced.with(|all| !all.is_empty())>
            <section aria-label="Not enforced">
                <div class="heading"><h2>"In the policy, but not enforced"</h2></div>
                <ul class="panel padded">
                    {move || unenforced.get().into_iter().map(|it| view! { <li><code>{it.field}</code>": "{it.why}"."</li> }).collect_view()}
                </ul>
            </section>
        </Show>
    }
}

fn held(service: Memo<Service>, levers: &'static [Lever]) -> AnyView {
    let active = part(service, |service| {
        service.overrides().filter(|active| levers.contains(&active.held.kind.lever())).cloned().collect()
    });
    rows(
        active,
        |active: &ActiveOverride| active.held.id.clone(),
        |active| view! { <HeldLine active named=true /> }.into_any(),
    )
}

fn button(place: Place, kind: OverrideKind, handle: Memo<Handle>, label: String) -> AnyView {
    let (dialogs, visitor, control) = (Dialogs::here(), Visitor::here(), handle.get().control);
    let about = if kind == OverrideKind::Shed { String::new() } else { format!("for {}", control.name) };
    let press = move || {
        let (service, name) = (place.service.get(), control.name.clone());
        let warnings = match service.dependencies.iter().find(|it| it.name == name) {
            Some(dependency) if kind != OverrideKind::Shed => dependency.warnings(kind),
            _ => service.inbound.warnings(&name),
        };
        let target =
            Target { environment: place.environment.get_value(), service: service.summary.name, name, kind };
        dialogs
            .open(move || flip::engage(target.clone(), None, warnings.clone(), service.summary.agents.total));
    };
    let refusal = Signal::derive(move || {
        let owned = handle.read().overrides.iter().any(|active| visitor.is(&active.held.source));
        owned.then(|| "You already hold this. Change or release your override first.".to_owned())
    });
    view! { <Act label about needs=Role::Operator press refusal /> }.into_any()
}

/// An override on the breaker outranks what it has measured.
fn breakers(dependency: &Dependency) -> Look {
    let tone = match dependency.breakers.keys().next() {
        _ if !dependency.breaker.overrides.is_empty() => return dependency.breaker.position.into(),
        Some(BreakerState::Open) => Tone::Failing,
        Some(BreakerState::HalfOpen) => Tone::Progress,
        Some(BreakerState::Closed) => Tone::Quiet,
        None => Tone::Unknown,
    };
    tone.saying(dependency.breakers_sentence())
}

fn dependency(place: Place, it: Memo<Dependency>) -> AnyView {
    let (breaker, retries) = (part(it, |it| it.breaker.clone()), part(it, |it| it.retries.clone()));
    let undeclared = part(it, |it| !it.declared);
    let why = part(it, |it| it.why.clone());
    let share = move |label: &'static str, pick: fn(&Dependency) -> Option<Traffic>, noun, did| {
        let title = move || it.with(pick).map(|traffic| traffic.saying(noun, did));
        view! { <td class="figure" data-label=label title=title>{move || Traffic::share(it.with(pick))}</td> }
    };
    let force = |kind| button(place, kind, breaker, plan::verb(kind).into());
    view! {
        <tr>
            <th scope="row">
                {it.get().name.to_string()}
                {move || undeclared.get().then(|| view! { <p class="note">"Undeclared: a 30 s timeout, and no retry"</p> })}
            </th>
            <td class="whole">
                <Badge look=part(it, breakers) />
                {move || why.get().map(|why| view! { <p class="note">{format!("Because {why}.")}</p> })}
            </td>
            {share("Failed", |it| it.failures, "attempt", "failed")}
            {share("Refused", |it| it.breaker.traffic, "call", "were refused by the breaker")}
            {share("Retries", |it| it.retries.traffic, "attempt", "were retries or hedges")}
            <td class="row-actions">
                <span class="buttons">
                    {force(OverrideKind::ForceOpen)}
                    {force(OverrideKind::ForceClosed)}
                    {button(place, OverrideKind::StopRetries, retries, "Stop retries".into())}
                </span>
            </td>
        </tr>
    }
    .into_any()
}

fn inbound(place: Place) -> AnyView {
    let priorities = part(place.service, |service| service.inbound.priorities.clone());
    let facts = move || {
        let inbound = place.service.get().inbound;
        let said = |traffic: Option<Traffic>, did| {
            traffic.map_or("Waiting for agents to report".into(), |it| it.saying("request", did))
        };
        let all = inbound.priorities.last().and_then(|from_p0| from_p0.traffic);
        let slos = inbound.slos.into_iter().map(|slo| view! { <p><span class="dim">{format!("SLO {}: ", slo.name)}</span>{said(slo.traffic, "were bad")}</p> });
        view! { <p>{said(all, "were shed")}</p>{slos.collect_view()} }
    };
    let shed = move |handle: Memo<Handle>| {
        button(place, OverrideKind::Shed, handle, format!("Shed from {}", handle.get().control.name))
    };
    view! {
        <section aria-label="Inbound requests">
            <div class="heading"><h2>"Inbound requests"</h2></div>
            <div class="panel calls">
                <div class="inbound">
                    <div>{facts}</div>
                    <span class="buttons">{rows(priorities, |it| it.control.name.to_string(), shed)}</span>
                </div>
                {held(place.service, &[Lever::Priority])}
            </div>
        </section>
    }
    .into_any()
}
