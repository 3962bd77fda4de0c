//! This page lists every switch of an environment, so that an operator can see what there is to
//! flip, what it costs users, and whether it helped last time.

use fusebox_api::{Role, ServiceSwitch, links};
use leptos::prelude::*;

use crate::{
    browser::{
        address::Address,
        environment::EnvironmentContext,
        live::LiveUpdates,
        watch::{Refresh, watch_all},
    },
    components::{ActionButton, Badge, Fold, Heading, empty, loaded, selector, table},
    derived::Derived,
    model::{plan::ControlTarget, switches::matching, tone::StatusLabel},
    overrides::{self, Pace},
};

const HEADINGS: &[&str] = &[
    "Switch",
    "State",
    "Users lose",
    "Last use, and its relief",
    ">Action",
];

#[component]
pub fn SwitchesPage() -> impl IntoView {
    let environment = EnvironmentContext::from_context().environment;
    let address = Address::from_context();
    let all = watch_all::<ServiceSwitch>(Refresh::AfterHistorySave, move || {
        links::switches(&environment.get())
    });
    let typed = RwSignal::new(untrack(|| address.get("q")));
    Effect::new(move || typed.set(address.get("q")));
    view! {
        <Heading title="Switches">
            <p class="dim">"Engaged ones first, and then the least harmful."</p>
            <input
                type="search"
                aria-label="Filter by service, switch or dependency"
                placeholder="Filter  /"
                autocapitalize="none"
                data-filter
                prop:value=typed
                on:input=move |event| address.set("q", &event_target_value(&event))
            />
        </Heading>
        <div class="panel all-switches">{loaded(all, move |all| list(all, address))}</div>
    }
}

fn list(all: Derived<Vec<ServiceSwitch>>, address: Address) -> AnyView {
    let found = selector(all, move |all| matching(all, &address.get("q")));
    let key = |listed: &ServiceSwitch| {
        format!(
            "{} {} {}",
            listed.service, listed.switch.name, listed.switch.kind
        )
    };
    let none = move || {
        if all.read().is_empty() {
            Some(empty(
                "No switches. One appears here when a policy names it or an agent checks it.",
            ))
        } else {
            found
                .read()
                .is_empty()
                .then(|| empty("No switch matches the filter."))
        }
    };
    view! { {table(HEADINGS, found, key, Some(Fold::pages_only()), row)}{none} }.into_any()
}

fn row(listed: Derived<ServiceSwitch>) -> AnyView {
    let live = LiveUpdates::from_context();
    let environment = EnvironmentContext::from_context().environment.get();
    let ServiceSwitch { service, switch } = listed.get();
    let title = format!("{service} / {}", switch.name);
    let page = links::service(&environment, &service);
    let target = ControlTarget::new(environment, service, switch.name, switch.kind.into());
    let target = StoredValue::new(target);
    let switch = selector(listed, |listed| listed.switch.clone());
    let last_use = selector(switch, |switch| switch.last_use.clone());
    let is_engaged = selector(switch, |switch| !switch.overrides.is_empty());
    let about = title.clone();
    let release = move || {
        let press = overrides::release_switch(target, switch, Pace::AtOnce);
        is_engaged.get().then(|| view! { <ActionButton label="Release" about=about.clone() needs=Role::Operator service=target.get_value().service press /> })
    };
    let relieves = move || {
        let names = &switch.read().relieves;
        let names = Vec::from_iter(names.iter().map(|name| name.as_str())).join(", ");
        (!names.is_empty())
            .then(|| view! { <p class="note">{format!("Takes load off {names}.")}</p> })
    };
    view! {
        <tr>
            <th scope="row">
                <a href=page>{title.clone()}</a>
                <p class="note">{move || switch.read().kind_in_words()}</p>
            </th>
            <td class="corner"><Badge look=selector(switch, |switch| StatusLabel::from(switch)) /></td>
            <td class="whole" data-label="Users lose:">
                {move || switch.read().users_lose.clone().unwrap_or("The policy does not say.".into())}
                {relieves}
            </td>
            <td class="whole">
                <p class:dim=move || last_use.read().is_none()>{move || switch.read().history(live.now())}</p>
                {move || last_use.get().map(|usage| overrides::relief(&usage))}
            </td>
            <td class="row-actions">
                <span class="buttons">{release}{overrides::engage_button(target.get_value(), switch, title)}</span>
            </td>
        </tr>
    }
    .into_any()
}
