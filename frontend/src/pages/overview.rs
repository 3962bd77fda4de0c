//! An environment's services, worst first.

use fusebox_shared::{
    Name,
    api::{ServiceState, ServiceSummary},
};
use leptos::prelude::*;

use super::{changes::RecentChanges, faults::Faults, teach::AddService};
use crate::{
    browser::{address::Address, fleet::Fleet},
    kit::{Badge, Fold, Heading, loaded, part, table},
    model::links,
};

const HEADINGS: &[&str] = &["Service", "State", "Engaged", "Agents", ">Policy", "Owner"];

#[component]
pub fn Overview() -> impl IntoView {
    let (fleet, address) = (Fleet::here(), Address::here());
    move || {
        let environment = fleet.environment.get();
        let side = view! { <RecentChanges environment=environment.clone() /> };
        let demo = (environment == Name::production()).then(|| view! { <Faults /> });
        let typed = RwSignal::new(untrack(|| address.get("q")));
        Effect::new(move || typed.set(address.get("q")));
        view! {
            <div class="columns">
                <div>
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
                        </Heading>
                        {loaded(fleet.services, move |all| services(environment.clone(), all, address))}
                    </section>
                    {demo}
                </div>
                <aside>{side}</aside>
            </div>
        }
    }
}

fn matches(service: &ServiceSummary, typed: &str) -> bool {
    let mut texts = service
        .engaged
        .iter()
        .map(|it| &it.control.name)
        .chain([&service.name])
        .map(Name::as_str)
        .chain(service.owner.as_deref());
    texts.any(|text| text.to_lowercase().contains(typed))
}

fn services(environment: Name, all: Memo<Vec<ServiceSummary>>, address: Address) -> AnyView {
    let found = Memo::new(move |_| {
        let typed = address.get("q").trim().to_lowercase();
        let mut found: Vec<_> = all.get().into_iter().filter(|service| matches(service, &typed)).collect();
        found.sort_by(|a, b| (a.state, &a.name).cmp(&(b.state, &b.name)));
        found
    });
    let empty = part(all, Vec::is_empty);
    let body = move || {
        let environment = environment.clone();
        if empty.get() {
            return view! { <AddService environment /> }.into_any();
        }
        let open = Signal::derive(move || !address.get("all").is_empty());
        let toggle = Callback::new(move |()| address.set("all", if open.get() { "" } else { "1" }));
        let fold = Fold {
            is_quiet: |it: &ServiceSummary| it.state == ServiceState::Normal,
            word: "normal",
            open,
            toggle,
        };
        view! {
            <div class="panel services">
                {table(HEADINGS, found, |it| it.name.to_string(), Some(fold), move |service| row(&environment, service))}
                <Show when=move || found.with(Vec::is_empty)><p class="empty">"No service matches the filter."</p></Show>
            </div>
        }
        .into_any()
    };
    body.into_any()
}

fn row(environment: &Name, service: Memo<ServiceSummary>) -> AnyView {
    let name = service.get().name;
    let engaged = move || {
        let engaged = service.get().engaged.into_iter();
        engaged.map(|it| format!("{} {}", it.control, it.position)).collect::<Vec<_>>().join(", ")
    };
    let policy = move || service.read().policy_version.map_or("none".into(), |version| format!("v{version}"));
    view! {
        <tr>
            <th scope="row"><a href=links::service(environment, &name)>{name.to_string()}</a></th>
            <td class="corner"><Badge look=part(service, |service| service.state.into()) /></td>
            <td class="whole" class:blank=move || service.read().engaged.is_empty()>{engaged}</td>
            <td data-label="Agents">{move || service.read().agents.sentence()}</td>
            <td class="figure" data-label="Policy">{policy}</td>
            <td class="dim" class:blank=move || service.read().owner.is_none()>{move || service.read().owner.clone()}</td>
        </tr>
    }
    .into_any()
}
