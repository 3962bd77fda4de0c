//! This panel lists a service's switches, least harmful first.

use fusebox_api::{Role, Service, Switch};
use fusebox_shared::{Name, switch::SwitchKind};
use leptos::prelude::*;

use super::runbook;
use crate::{
    browser::live::LiveUpdates,
    components::{ActionButton, Badge, empty, rows, selector},
    derived::Derived,
    model::{
        plan::{self, ControlTarget},
        tone::StatusLabel,
    },
    overrides::{self, OverrideLine, Pace},
};

#[component]
pub fn Switches(environment: Name, service: Derived<Service>) -> impl IntoView {
    let switches = selector(service, |service| service.switches.clone());
    let none = selector(service, |service| service.switches.is_empty());
    view! {
        <section class="leading" aria-label="Switches">
            <div class="heading"><h2>"Switches"</h2><p class="dim">"Least harmful first."</p></div>
            <div class="panel switches">
                {cards(environment, service, switches)}
                {move || none.get().then(|| empty("No switches. One appears here when the policy names it or an agent checks it."))}
            </div>
        </section>
    }
}

fn cards(environment: Name, service: Derived<Service>, switches: Derived<Vec<Switch>>) -> AnyView {
    rows(
        switches,
        |switch| format!("{} {}", switch.name, switch.kind),
        move |switch| card(environment.clone(), service, switch),
    )
}

fn card(environment: Name, service: Derived<Service>, switch: Derived<Switch>) -> AnyView {
    let Switch { name, kind, .. } = switch.get();
    let target = ControlTarget::new(
        environment,
        service.get().summary.name,
        name.clone(),
        kind.into(),
    );
    let target = StoredValue::new(target);
    let release_all = overrides::release_switch(target, switch, Pace::AtOnce);
    let try_again = overrides::release_switch(target, switch, Pace::InSteps);
    let overrides = selector(switch, |switch| switch.overrides.clone());
    let live = LiveUpdates::from_context();
    let last_use = selector(switch, |switch| switch.last_use.clone());
    let disputed = selector(service, move |service| {
        let mut differences = service
            .conflict
            .iter()
            .flat_map(|conflict| &conflict.differences);
        let own = differences.find(|difference| {
            difference.what == *target.read_value().name && difference.agents != difference.store
        })?;
        Some(format!(
            "That is what the database holds. On the agents in conflict it is {}.",
            own.agents
        ))
    });
    let several = selector(overrides, |all| all.len() > 1);
    let described = selector(switch, |switch| Switch {
        overrides: Vec::new(),
        traffic: None,
        ..switch.clone()
    });
    let kind_name = match kind {
        SwitchKind::Kill => "Kill switch ",
        SwitchKind::Brownout => "Brownout ",
    };
    view! {
        <article class="switch" aria-label=name.to_string()>
            <div class="subject"><h3><span class="dim">{kind_name}</span>{name.to_string()}</h3><Badge look=selector(switch, |switch| StatusLabel::from(switch)) /></div>
            <span class="buttons">
                {move || several.get().then(|| view! {
                    <ActionButton label="Release all" about=format!("overrides on {}", target.read_value().name) needs=Role::Operator press=release_all />
                })}
                {overrides::engage_button(target.get_value(), switch, name.to_string())}
            </span>
            <div class="about">
                {move || disputed.get().map(|words| view! { <p class="notice tone-failing">{words}</p> })}
                {move || description(described.get())}
                <p class="dim">{move || format!("{}. {}", switch.read().activity().trim_end_matches('.'), switch.read().history(live.now()))}</p>
                {move || last_use.get().map(|usage| overrides::relief(&usage))}
            </div>
            {rows(overrides, |active| active.engaged.id.clone(), |active| view! { <OverrideLine active /> }.into_any())}
            {overrides::stepping(target, selector(switch, |switch| switch.stepping.clone()), try_again)}
        </article>
    }
    .into_any()
}

fn description(switch: Switch) -> AnyView {
    let fact = |label: &'static str, text: Option<String>| {
        text.map(|text| view! { <span><span class="dim">{label}" "</span>{text}</span> })
    };
    let relieves = switch
        .relieves
        .iter()
        .map(Name::as_str)
        .collect::<Vec<_>>()
        .join(", ");
    let pinned = switch.warnings().pop().filter(|_| switch.pinned_on > 0);
    view! {
        <p class="facts">
            {fact("Users lose:", switch.users_lose)}
            {fact("Keeps:", switch.keeps)}
            {fact("Relieves:", plan::optional(&relieves))}
            {fact("Tier", switch.tier.map(|tier| tier.to_string()))}
            {(!switch.declared).then(|| view! { <span>"Not in the policy, so what users lose is unknown"</span> })}
            {runbook(switch.runbook)}
        </p>
        {pinned.map(|words| view! { <p class="notice tone-human">{words}</p> })}
    }
    .into_any()
}
