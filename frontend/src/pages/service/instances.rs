//! This panel lists a service's instances, as their agents last reported them.

use fusebox_api::{Instance, InstanceState, Role, Service, links};
use fusebox_shared::Name;
use leptos::prelude::*;

use crate::{
    browser::{
        address::Address,
        live::LiveUpdates,
        watch::{Refresh, watch_all},
    },
    components::{ActionButton, Badge, Dialogs, Fold, confirm, loaded, selector, table},
    derived::Derived,
    model::order,
    pages::empty_state::ConnectAgent,
};

const HEADINGS: &[&str] = &[
    "Instance",
    "State",
    ">Last heard",
    ">Revision",
    ">Policy",
    "Agent",
    ">Actions",
];

#[component]
pub fn Instances(environment: Name, service: Derived<Service>) -> impl IntoView {
    let address = Address::from_context();
    let name = service.get_untracked().summary.name;
    let path = StoredValue::new(format!("{}/instances", links::service(&environment, &name)));
    let instances = watch_all::<Instance>(Refresh::EveryEvent, move || path.get_value());
    let show = move |all: Derived<Vec<Instance>>| {
        let environment = environment.clone();
        let name = name.clone();
        let empty = selector(all, Vec::is_empty);
        let sorted = selector(all, |all| {
            order::sorted(all.clone(), |instance| instance.state)
        });
        let body = move || {
            if empty.get() {
                let switch = service
                    .read_untracked()
                    .switches
                    .first()
                    .map(|switch| switch.name.clone());
                return view! { <ConnectAgent environment=environment.clone() service=name.clone() switch /> }.into_any();
            }
            let open = Signal::derive(move || !address.get("all").is_empty());
            let toggle =
                Callback::new(move |()| address.set("all", if open.get() { "" } else { "1" }));
            let is_quiet = |instance: &Instance| {
                instance.state == InstanceState::Current
                    && !instance.canary
                    && instance.notes().is_empty()
            };
            let fold = Fold {
                is_quiet,
                word: "up-to-date instances",
                open,
                toggle,
            };
            table(
                HEADINGS,
                sorted,
                |instance| format!("{} {}", instance.name, instance.boot),
                Some(fold),
                move |instance| row(path, instance),
            )
        };
        body.into_any()
    };
    view! {
        <section aria-label="Instances">
            <div class="heading"><h2>"Instances"</h2></div>
            <div class="panel">{loaded(instances, show)}</div>
        </section>
    }
}

fn row(list: StoredValue<String>, instance: Derived<Instance>) -> AnyView {
    let live = LiveUpdates::from_context();
    let dialogs = Dialogs::from_context();
    let name = instance.get().name;
    let known = move |pick: fn(&Instance) -> Option<String>| {
        move || instance.with(pick).unwrap_or("–".into())
    };
    let notes = selector(instance, Instance::notes);
    let refusal = Signal::derive(move || {
        (instance.read().state != InstanceState::Stale)
            .then(|| "Only a stale instance can be retired.".to_owned())
    });
    let press = move || {
        let list = list.get_value();
        let name = instance.get().name;
        dialogs.open(move || retire(&list, &name));
    };
    view! {
        <tr>
            <th scope="row">
                {name.to_string()}" "<span class="note">{move || instance.read().place()}</span>
                {move || notes.get().into_iter().map(|note| view! { <p class="note">{note}</p> }).collect_view()}
            </th>
            <td class="corner"><Badge look=selector(instance, |instance| instance.state.into()) /></td>
            <td class="figure" data-label="Heard">{move || instance.read().heard(live.now())}</td>
            <td class="figure" data-label="Revision">{known(|instance| instance.revision.map(|number| number.to_string()))}</td>
            <td class="figure" data-label="Policy">{known(|instance| instance.policy_version.map(|number| format!("v{number}{}", if instance.canary { ", canary" } else { "" })))}</td>
            <td class="dim" data-label="Agent">{known(|instance| instance.agent_version.clone())}</td>
            <td class="row-actions"><ActionButton label="Retire" about=name.to_string() needs=Role::Operator press refusal /></td>
        </tr>
    }
    .into_any()
}

fn retire(list: &str, name: &Name) -> AnyView {
    let words = format!(
        "Stop counting {name} among this service's agents. Do this only if you know that it is gone."
    );
    confirm(
        "Retire instance",
        words,
        "POST",
        format!("{list}/{name}/retire"),
    )
}
