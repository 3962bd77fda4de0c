//! This page manages the rules by which Alertmanager's alerts engage brownouts.

use fusebox_api::{AlertRule, Role, label, links};
use fusebox_shared::labels::Labels;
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
    model::plan::{WriteRequest, refused_field},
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
                    "No alert engages a brownout in {}. Add a rule to relieve load before a person arrives.",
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
        <AdminHeading title="Alert rules" add="Add rule" dialog=add scoped="alerts" />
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
        let name = rule.get().name;
        let path = format!("{}/{name}", path(context));
        let words = format!(
            "Remove the rule {name}. A brownout that it has engaged stays until its time is up."
        );
        dialogs.open(move || confirm("Remove rule", words.clone(), "DELETE", path.clone()));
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
    let [name, labels, service, switch, share, lasts, place] =
        ["", "", "", "", "100%", "1h", ""].map(|initial| RwSignal::new(initial.to_owned()));
    let write = move || {
        let mut wanted = Map::new();
        for typed in labels
            .get()
            .trim()
            .trim_matches(['{', '}'])
            .split(',')
            .filter(|pair| !pair.trim().is_empty())
        {
            let (name, value) =
                label(typed).map_err(|why| refused_field("labels", Some("Labels".into()), &why))?;
            if wanted.insert(name, value.into()).is_some() {
                return Err("A label is given twice. Make a rule for each of its values.".into());
            }
        }
        let percent: fusebox_shared::switch::Percent =
            share.get().parse().map_err(|why: String| {
                refused_field("percent", Some("Share of traffic".into()), &why)
            })?;
        let [name, service, switch] =
            [name, service, switch].map(|field| field.get().trim().to_owned());
        let selector: Labels = place
            .get()
            .parse()
            .map_err(|why: String| refused_field("where", Some("Where".into()), &why))?;
        let body = json!({ "name": name, "labels": wanted, "service": service, "switch": switch, "percent": percent, "for": lasts.get(), "where": selector });
        Ok(WriteRequest::new("POST", path(context), body))
    };
    view! {
        <FormDialog title=format!("Add a rule in {}", context.environment.get()) act="Add rule" write>
            <Field label="Name" name="name" value=name first=true />
            <Field label="Labels" name="labels" value=labels hint="An alert must have them all, such as alertname=HighBurn, service=checkout." />
            <Field label="Service" name="service" value=service />
            <Field label="Brownout" name="switch" value=switch />
            <Field label="Where (optional)" name="where" value=place hint="The labels of the instances to degrade, such as region=eu." />
            <Presets label="Share of traffic" name="percent" value=share presets=&["10%", "25%", "50%", "100%"] />
            <Presets label="Duration" name="for" value=lasts presets=&["15m", "1h", "4h", "24h"] />
        </FormDialog>
    }
    .into_any()
}
