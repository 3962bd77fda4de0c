//! This page manages the Prometheus endpoints that the server scrapes for the environment.

use std::time::Duration;

use fusebox_api::{Role, Target, UnreadableLine, links};
use fusebox_shared::time::humanize;
use leptos::prelude::*;
use serde_json::json;

use super::AdminHeading;
use crate::{
    browser::{
        environment::EnvironmentContext,
        watch::{Refresh, watch_all},
    },
    components::{
        ActionButton, Badge, Dialogs, Field, FormDialog, Presets, loaded, selector, table,
    },
    derived::Derived,
    model::plan::{WriteRequest, optional},
};

const HEADINGS: &[&str] = &[
    "Service",
    "State",
    "URL",
    "Last scrape",
    ">Every",
    ">Actions",
];

fn path(context: EnvironmentContext) -> String {
    format!("{}/targets", links::environment(&context.environment.get()))
}

#[component]
pub fn Targets() -> impl IntoView {
    let context = EnvironmentContext::from_context();
    let targets = watch_all::<Target>(Refresh::EveryEvent, move || path(context));
    let list = move |targets: Derived<Vec<Target>>| {
        view! {
            {table(HEADINGS, targets, |target| target.id.clone(), None, row)}
            <Show when=move || targets.with(Vec::is_empty)>
                <p class="empty">
                    {format!("Nothing is scraped in {}. ", context.environment.get())}
                    "Fusebox can show a service that runs Resilience4j, MicroProfile, Envoy, Istio or Spring, with no change to its code. Add the Prometheus address of each instance."
                </p>
            </Show>
        }
        .into_any()
    };
    view! {
        <AdminHeading title="Scrape targets" add="Add target" dialog=add scoped="targets" />
        <div class="panel targets">{loaded(targets, list)}</div>
    }
}

fn row(target: Derived<Target>) -> AnyView {
    let dialogs = Dialogs::from_context();
    let first = target.get();
    let lines = selector(target, |target| {
        let line = |UnreadableLine { number, text }: &UnreadableLine| format!("{number}: {text}\n");
        target.unreadable_lines.iter().map(line).collect::<String>()
    });
    let press = move || {
        let target = target.get();
        dialogs.open(move || remove(&target));
    };
    view! {
        <tr>
            <th scope="row"><a href=links::service(&first.environment, &first.service)>{first.service.to_string()}</a></th>
            <td class="corner"><Badge look=selector(target, |target| target.health.state.into()) /></td>
            <td class="whole">{first.url.clone()}{first.has_credentials.then(|| view! { <span class="dim">" with credentials"</span> })}</td>
            <td class="whole">
                {move || target.read().health.sentence()}
                <Show when=move || !lines.with(String::is_empty)>
                    <details><summary>"Unreadable lines"</summary><pre>{move || lines.get()}</pre></details>
                </Show>
            </td>
            <td class="figure" data-label="Every">{humanize(Duration::from_millis(first.interval_ms))}</td>
            <td class="row-actions"><ActionButton label="Remove" about=first.url needs=Role::Admin press /></td>
        </tr>
    }
    .into_any()
}

fn add() -> AnyView {
    let context = EnvironmentContext::from_context();
    let interval = RwSignal::new("15s".to_owned());
    let [service, url, username, secret] = [(); 4].map(|()| RwSignal::new(String::new()));
    let write = move || {
        let body = json!({
            "service": service.get().trim(), "url": url.get(), "interval": optional(&interval.get()),
            "username": optional(&username.get()), "secret": secret.get(),
        });
        Ok(WriteRequest::new("POST", path(context), body))
    };
    view! {
        <FormDialog title=format!("Add a target in {}", context.environment.get()) act="Add target" write>
            <Field label="Service" name="service" value=service first=true hint="Fusebox adds the service if it is new." />
            <Field label="URL" name="url" value=url kind="url" hint="The metrics address of one instance, such as http://10.0.0.7:8080/actuator/prometheus." />
            <Presets label="Scrape every" name="interval" value=interval presets=&["5s", "15s", "30s", "1m"] />
            <Field label="Username (optional)" name="username" value=username />
            <Field label="Password or bearer token (optional)" name="secret" value=secret kind="password" autocomplete="new-password" hint="It is never shown again." />
        </FormDialog>
    }
    .into_any()
}

fn remove(target: &Target) -> AnyView {
    let path = format!(
        "{}/targets/{}",
        links::environment(&target.environment),
        target.id
    );
    let reason = RwSignal::new(String::new());
    let write = move || {
        Ok(WriteRequest::new(
            "DELETE",
            path.clone(),
            json!({ "reason": optional(&reason.get()) }),
        ))
    };
    let words = format!(
        "Stop scraping {} for {}. Its history is kept.",
        target.url, target.service
    );
    view! {
        <FormDialog title="Remove a target" act="Remove target" class="danger" write>
            <p class="sentence">{words}</p>
            <Field label="Reason (optional)" name="reason" value=reason first=true />
        </FormDialog>
    }
    .into_any()
}
