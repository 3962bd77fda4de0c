//! This page shows the audit log. Its filters are the same as the API's, and are kept in the
//! address.

use fusebox_api::{Action, AuditEntry, Page, links};
use fusebox_shared::Time;
use leptos::prelude::*;
use serde_json::Value;

use crate::{
    browser::{
        address::Address,
        environment::EnvironmentContext,
        live::LiveUpdates,
        local_time::{self, date_time},
        screen,
        watch::{Refresh, watch},
    },
    components::{Heading, Select, loaded, options, selector, table},
    derived::Derived,
    model::clock,
};

const FILTERS: [&str; 9] = [
    "environment",
    "service",
    "service_contains",
    "target",
    "source",
    "action",
    "reason",
    "since",
    "until",
];
const HEADINGS: &[&str] = &["When", "Who", "Where", "What", "Why"];

#[component]
pub fn Audit() -> impl IntoView {
    let address = Address::from_context();
    let live = LiveUpdates::from_context();
    // The whole query goes to the server, which refuses a misspelt filter and names the nearest.
    let log = watch::<Page<AuditEntry>>(Refresh::AfterChange, move || {
        address.query.read().at("/audit")
    });
    let filtered = move || {
        FILTERS
            .iter()
            .filter(|key| !address.get(key).is_empty())
            .count()
    };
    let list = move |page: Derived<Page<AuditEntry>>| {
        let turn = move |label: &'static str, cursor: &str| {
            view! { <a class="button" href=address.query.get().with("cursor", cursor).at("/audit")>{label}</a> }
        };
        view! {
            <div class="panel audit">
                {table(HEADINGS, selector(page, |page| page.items.clone()), |entry| entry.id.to_string(), None, row)}
                <Show when=move || page.read().items.is_empty()><p class="empty">"No change matches these filters."</p></Show>
            </div>
            <div class="buttons pager">
                {move || (!address.get("cursor").is_empty()).then(|| turn("Newest", ""))}
                {move || page.read().next.as_deref().map(|cursor| turn("Older", cursor))}
            </div>
        }
        .into_any()
    };
    let zone = clock::zone(local_time::minutes_east(untrack(|| live.now())));

    view! {
        <Heading title="Audit log">
            <p class="dim">{format!("Times are {zone}.")}</p>
            {move || (filtered() > 0 || log.failure.with(Option::is_some)).then(|| view! { <a href="/audit">"Clear filters"</a> })}
        </Heading>
        <details class="filters" open=screen::is_wide()>
            <summary>{move || match filtered() { 0 => "Filters".into(), number => format!("Filters ({number})") }}</summary>
            <Filters address />
        </details>
        {loaded(log, list)}
    }
}

#[component]
fn Filters(address: Address) -> impl IntoView {
    let context = EnvironmentContext::from_context();
    let set = move |key: &str, value: &str| {
        address.change(|query| query.with(key, value.trim()).with("cursor", ""))
    };
    let select = move |label, key: &'static str, choices: Signal<Vec<(String, String)>>| {
        let all =
            Signal::derive(move || [vec![(String::new(), "Any".into())], choices.get()].concat());
        view! { <Select label options=all value=Signal::derive(move || address.get(key)) choose=move |value: String| set(key, &value) /> }
    };
    let text = move |label: &'static str, key: &'static str| {
        let value = Derived::new(move |_| address.get(key));
        view! {
            <label class="field">
                <span>{label}</span>
                <input
                    type="text"
                    name=key
                    autocapitalize="none"
                    prop:value=move || value.get()
                    on:change=move |event| set(key, &event_target_value(&event))
                />
            </label>
        }
    };
    let time = move |label: &'static str, key: &'static str| {
        let value = Derived::new(move |_| {
            address
                .get(key)
                .parse::<Time>()
                .map(|at| date_time(at).input())
                .unwrap_or_default()
        });
        let chosen = move |event| {
            local_time::from_input(&event_target_value(&event)).map(|at| at.to_string())
        };
        view! {
            <label class="field">
                <span>{label}</span>
                <input type="datetime-local" prop:value=move || value.get() on:change=move |event| set(key, &chosen(event).unwrap_or_default()) />
            </label>
        }
    };
    let action = |action: &Action| (action.to_string(), action.title().to_owned());
    view! {
        <div>
            {select("Environment", "environment", Signal::derive(move || options(context.environment_names())))}
            {service_filter(address)}
            {text("Switch or other target", "target")}
            {text("Who", "source")}
            {select("Action", "action", Action::ALL.iter().map(action).collect::<Vec<_>>().into())}
            {text("Reason contains", "reason")}
            {time("From", "since")}
            {time("Until", "until")}
        </div>
    }
}

/// Typed text matches any part of a name. A link from a service's page names that service exactly,
/// which holds until the user changes the field.
fn service_filter(address: Address) -> AnyView {
    let context = EnvironmentContext::from_context();
    let services = Derived::new(move |_| context.service_names());
    let exact = Derived::new(move |_| address.get("service"));
    let is_exact = move || !exact.read().is_empty();
    let value = Derived::new(move |_| {
        if is_exact() {
            exact.get()
        } else {
            address.get("service_contains")
        }
    });
    let change = move |event| {
        let typed = event_target_value(&event);
        address.change(|query| {
            let query = query.with("service", "").with("cursor", "");
            query.with("service_contains", typed.trim())
        });
    };
    view! {
        <label class="field">
            <span>{move || if is_exact() { "Service" } else { "Service contains" }}</span>
            <input type="text" name="service_contains" autocapitalize="none" list="services" data-filter prop:value=move || value.get() on:change=change />
        </label>
        <datalist id="services">
            {move || services.get().iter().map(|name| view! { <option value=name.to_string()></option> }).collect_view()}
        </datalist>
    }
    .into_any()
}

fn row(entry: Derived<AuditEntry>) -> AnyView {
    let live = LiveUpdates::from_context();
    let entry = entry.get();
    let place = match (&entry.environment, &entry.service) {
        (Some(environment), Some(service)) => {
            view! { <a href=links::service(environment, service)>{service.to_string()}</a><span class="dim">{format!(" {environment}")}</span> }
                .into_any()
        }
        (environment, _) => view! { <span class="dim">{environment.as_deref().map(str::to_owned)}</span> }.into_any(),
    };
    let state = |label: &'static str, value: &Value| {
        (!value.is_null())
            .then(|| view! { <p class="dim">{label}</p><pre>{format!("{value:#}")}</pre> })
    };
    let at = entry.at;
    view! {
        <tr>
            <td class="dim"><time datetime=at.to_string()>{move || date_time(at).second(date_time(live.now()))}</time></td>
            <td><strong>{entry.source.label()}</strong></td>
            <td class:blank=entry.environment.is_none()>{place}</td>
            <td class="whole">
                <details>
                    <summary>{entry.describe()}</summary>
                    {links::of(&entry).map(|more| view! { <a href=more>{if entry.revision.is_some() { "Receipt" } else { "Open" }}</a> })}
                    {state("Before", &entry.before)}
                    {state("After", &entry.after)}
                </details>
            </td>
            <td class="whole" class:blank=entry.reason.is_none()>{entry.reason.clone().map(|reason| view! { <q>{reason}</q> })}</td>
        </tr>
    }
    .into_any()
}
