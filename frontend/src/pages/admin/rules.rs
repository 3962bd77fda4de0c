//! This page manages the rules by which Alertmanager's alerts engage brownouts.

use fusebox_api::{AlertRule, Role, label, links};
use leptos::prelude::*;
use serde_json::{Map, json};

use super::{AdminHeading, when};
use crate::{
    browser::{
        api::PREFIX,
        environment::EnvironmentContext,
        watch::{Refresh, watch_all},
    },
    components::{
        ActionButton, Copyable, Dialogs, Field, FormDialog, Presets, confirm, empty, loaded, table,
    },
    derived::Derived,
    model::plan::WriteRequest,
};

const HEADINGS: &[&str] = &["Rule", "Labels", "Degrades", "Last matched", ">Actions"];

fn path(context: EnvironmentContext) -> String {
    format!(
        "{}/alert-rules",
        links::environment(&context.environment.get())
    )
}

#[component]
pub fn Rules() -> impl IntoView {
    let context = EnvironmentContext::from_context();
    let list = move |all: Derived<Vec<AlertRule>>| {
        let none = move || {
            all.read().is_empty().then(|| {
                empty(format!(
                    "No alert engages anything in {}.",
                    context.environment.get()
                ))
            })
        };
        (
            table(HEADINGS, all, |rule| rule.id.clone(), None, row),
            none,
        )
            .into_any()
    };
    let receiver = move || {
        let url = format!(
            "{}{PREFIX}{}/alerts",
            window().location().origin().unwrap_or_default(),
            links::environment(&context.environment.get())
        );
        let text = format!(
            "receivers:\n  - name: fusebox\n    webhook_configs:\n      - url: {url}\n        http_config: {{ authorization: {{ credentials_file: /etc/fusebox-token }} }}"
        );
        view! { <Copyable text /> }
    };
    view! {
        <AdminHeading title="Alert rules" add="Add rule" dialog=add />
        <div class="stack">
            <div class="panel">{loaded(watch_all(Refresh::AfterChange, move || path(context)), list)}</div>
            <div class="teach panel padded">
                <p>"Give Alertmanager "<a href="/admin/tokens">"an alerter token"</a>" and this receiver:"</p>
                {receiver}
            </div>
        </div>
    }
}

fn row(rule: Derived<AlertRule>) -> AnyView {
    let dialogs = Dialogs::from_context();
    let context = EnvironmentContext::from_context();
    let first = rule.get();
    let press = move || {
        let path = format!("{}/{}", path(context), rule.get().name);
        let words = "No alert will set it off again. An override that it has engaged stays until its time is up.";
        dialogs.open(move || confirm("Remove rule", words.into(), "DELETE", path.clone()));
    };
    view! {
        <tr>
            <th scope="row">{first.name.to_string()}</th>
            <td class="whole"><code>{first.matcher()}</code></td>
            <td class="whole">{first.effect()}<p class="alarm">{move || rule.get().problem}</p></td>
            <td class="dim" data-label="Last matched">{move || rule.read().matched_at.map_or("never".into_any(), |at| when(at).into_any())}</td>
            <td class="row-actions"><ActionButton label="Remove" about=first.name.to_string() needs=Role::Admin press /></td>
        </tr>
    }
    .into_any()
}

fn add() -> AnyView {
    let context = EnvironmentContext::from_context();
    let [name, labels, service, switch, share, lasts] =
        ["", "", "", "", "100%", "1h"].map(|initial| RwSignal::new(initial.to_owned()));
    let write = move || {
        let mut wanted = Map::new();
        for typed in labels
            .get()
            .trim()
            .trim_matches(['{', '}'])
            .split(',')
            .filter(|pair| !pair.trim().is_empty())
        {
            let (name, value) = label(typed).map_err(|why| format!("Check the labels: {why}."))?;
            if wanted.insert(name, value.into()).is_some() {
                return Err("A label is given twice. Make a rule for each of its values.".into());
            }
        }
        let percent: fusebox_shared::switch::Percent = share
            .get()
            .parse()
            .map_err(|why| format!("Check the share: {why}."))?;
        let [name, service, switch] =
            [name, service, switch].map(|field| field.get().trim().to_owned());
        let body = json!({ "name": name, "labels": wanted, "service": service, "switch": switch, "percent": percent, "for": lasts.get() });
        Ok(WriteRequest::new("POST", path(context), body))
    };
    view! {
        <FormDialog title=format!("Add a rule in {}", context.environment.get()) act="Add rule" write>
            <Field label="Name" value=name first=true />
            <Field label="Labels" value=labels hint="An alert must have them all, such as alertname=HighBurn, service=checkout." />
            <Field label="Service" value=service />
            <Field label="Brownout" value=switch />
            <Presets label="Share" value=share presets=&["10%", "25%", "50%", "100%"] />
            <Presets label="For" value=lasts presets=&["15m", "1h", "4h", "24h"] />
        </FormDialog>
    }
    .into_any()
}
