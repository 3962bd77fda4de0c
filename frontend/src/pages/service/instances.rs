//! A service's instances, as their agents last reported.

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

const HEADINGS: &[&str] = &["Instance", "State", ">Last heard", ">Revision", ">Policy", "Agent", ">Actions"];

#[component]
pub fn Instances(environment: Name, service: Derived<Service>) -> impl IntoView {
    let (address, name) = (Address::from_context(), service.get_untracked().summary.name);
    let path = StoredValue::new(format!("{}/instances", links::service(&environment, &name)));
    let instances = watch_all::<Instance>(Refresh::OnEveryEvent, move || path.get_value());
    let show = move |all: Derived<Vec<Instance>>| {
        let (environment, name, empty) = (environment.clone(), name.clone(), selector(all, Vec::is_empty));
        let sorted = selector(all, |all| order::sorted(all.clone(), |instance| instance.state));
        let body = move || {
            if empty.get() {
                let switch = service.read_untracked().switches.first().map(|switch| switch.name.clone());
                return view! { <ConnectAgent environment=environment.clone() service=name.clone() switch /> }.into_any();
            }
            let open = Signal::derive(move || !address.get("all").is_empty());
            let toggle = Callback::new(move |()| address.set("all", if open.get() { "" } else { "1" }));
            let is_quiet =
                |it: &Instance| it.state == InstanceState::Current && !it.canary && it.notes().is_empty();
            let fold = Fold { is_quiet, word: "current", open, toggle };
            table(
                HEADINGS,
                sorted,
                |it| format!("{} {}", it.name, it.boot),
                Some(fold),
                move |it| row(path, it),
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
    let (live, dialogs, name) = (LiveUpdates::from_context(), Dialogs::from_context(), instance.get().name);
    let known =
        move |pick: fn(&Instance) -> Option<String>| move || instance.with(pick).unwrap_or("–".into());
    let notes = selector(instance, Instance::notes);
    let refusal = Signal::derive(move || {
        (instance.read().state != InstanceState::Stale)
            .then(|| "Only a stale instance can be retired.".to_owned())
    });
    let press = move || {
        let (list, name) = (list.get_value(), instance.get().name);
        dialogs.open(move || retire(&list, &name));
    };
    view! {
        <tr>
            <th scope="row">
                {name.to_string()}
                {move || notes.get().into_iter().map(|note| view! { <p class="note">{note}</p> }).collect_view()}
            </th>
            <td class="corner"><Badge look=selector(instance, |instance| instance.state.into()) /></td>
            <td class="figure" data-label="Heard">{move || instance.read().heard(live.now())}</td>
            <td class="figure" data-label="Revision">{known(|it| it.revision.map(|number| number.to_string()))}</td>
            <td class="figure" data-label="Policy">{known(|it| it.policy_version.map(|number| format!("v{number}{}", if it.canary { ", canary" } else { "" })))}</td>
            <td class="dim" data-label="Agent">{known(|it| it.agent_version.clone())}</td>
            <td class="row-actions"><ActionButton label="Retire" about=name.to_string() needs=Role::Operator press refusal /></td>
        </tr>
    }
    .into_any()
}

fn retire(list: &str, name: &Name) -> AnyView {
    let words = format!(
        "Stop counting {name} among this service's agents. Do this only if you know that it is gone."
    );
    confirm("Retire instance", words, "POST", format!("{list}/{name}/retire"))
}
