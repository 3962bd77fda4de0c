//! This page manages the webhooks that receive the environment's notices.

use fusebox_api::{CreatedDestination, Destination, Role, links};
use leptos::prelude::*;
use serde_json::{Value, json};

use super::{AdminHeading, secret};
use crate::{
    browser::{
        environment::EnvironmentContext,
        live::LiveUpdates,
        submit::Submit,
        watch::{Refresh, watch_all},
    },
    components::{
        ActionButton, Badge, Dialogs, Field, Form, Modal, Select, Toast, confirm, empty, loaded,
        selector, table,
    },
    derived::Derived,
    model::{
        plan::{WriteRequest, optional},
        tone::Tone,
    },
};

const HEADINGS: &[&str] = &["Destination", "State", "Host", "Deliveries", ">Actions"];

fn path(context: EnvironmentContext) -> String {
    format!(
        "{}/destinations",
        links::environment(&context.environment.get())
    )
}

#[component]
pub fn Destinations() -> impl IntoView {
    let context = EnvironmentContext::from_context();
    let list = move |all: Derived<Vec<Destination>>| {
        let words = move || {
            format!(
                "Nobody is told of overrides, coming expiries, rollbacks or SLO alerts in {}. Add a Slack webhook, or one of your own.",
                context.environment.get()
            )
        };
        (
            table(
                HEADINGS,
                all,
                |destination| destination.name.to_string(),
                None,
                row,
            ),
            move || all.read().is_empty().then(|| empty(words())),
        )
            .into_any()
    };
    view! {
        <AdminHeading title="Notices" add="Add destination" dialog=add scoped="notices" />
        <div class="panel">{loaded(watch_all(Refresh::EveryEvent, move || path(context)), list)}</div>
    }
}

fn row(destination: Derived<Destination>) -> AnyView {
    let dialogs = Dialogs::from_context();
    let live = LiveUpdates::from_context();
    let toast = Toast::from_context();
    let submit = Submit::new();
    let first = destination.get();
    let own = StoredValue::new(format!(
        "{}/{}",
        path(EnvironmentContext::from_context()),
        first.name
    ));
    let look = selector(destination, |destination| {
        match (destination.failing_since, destination.delivered_at) {
            (Some(_), _) => Tone::Failing.label("Failing"),
            (None, Some(_)) => Tone::Quiet.label("Delivering"),
            (None, None) => Tone::Unknown.label("Not used yet"),
        }
    });
    let test = move || {
        let write = WriteRequest::new("POST", format!("{}/test", own.get_value()), json!({}));
        submit.send(Ok(write), move |_: Value| {
            toast.show("A test notice is queued.")
        });
    };
    let remove = move || {
        let path = own.get_value();
        let Destination { name, host, .. } = destination.get();
        let words = format!(
            "Stop sending notices to {name}, at {host}. Those that are waiting are dropped."
        );
        dialogs.open(move || confirm("Remove destination", words.clone(), "DELETE", path.clone()));
    };
    view! {
        <tr>
            <th scope="row">{first.name.to_string()}" "<span class="note">{first.team.map(|team| format!("team {team}"))}</span></th>
            <td class="corner"><Badge look /></td>
            <td class="whole">{first.host}" "<span class="dim">{first.form.as_str()}</span></td>
            <td class="whole">{move || destination.read().sentence(live.now())}<p class="alarm">{submit.error}</p></td>
            <td class="row-actions">
                <span class="buttons">
                    <ActionButton label="Test" about=first.name.to_string() needs=Role::Admin press=test />
                    <ActionButton label="Remove" about=first.name.to_string() needs=Role::Admin press=remove />
                </span>
            </td>
        </tr>
    }
    .into_any()
}

fn add() -> AnyView {
    let context = EnvironmentContext::from_context();
    let created = RwSignal::new(None::<CreatedDestination>);
    let [name, url, form, team] =
        ["", "", "slack", ""].map(|initial| RwSignal::new(initial.to_owned()));
    let write = move || {
        Ok(WriteRequest::new(
            "POST",
            path(context),
            json!({ "name": name.get().trim(), "url": url.get(), "form": form.get(), "team": optional(&team.get()) }),
        ))
    };
    let forms = || {
        [("slack", "A Slack message"), ("json", "JSON")]
            .map(|(form, words)| (form.to_owned(), words.to_owned()))
            .to_vec()
    };
    let body = move || {
        match created.get() {
        None => view! {
            <Form act="Add destination" write done=move |answer| created.set(Some(answer)) cancellable=true>
                <Field label="Name" name="name" value=name first=true />
                <Field label="URL" name="url" value=url kind="url" hint="The URL may hold a secret, so only its host is shown afterwards." />
                <Select label="Format" options=forms() value=form choose=move |chosen: String| form.set(chosen) />
                {super::team_select(team, "Every team's notices")}
            </Form>
        }
        .into_any(),
        Some(answer) => secret(
            "Notices are signed with this secret. If the receiver checks them, copy it now.".into(),
            answer.secret,
        ),
    }
    };
    view! { <Modal title=format!("Add a destination in {}", context.environment.get())>{body}</Modal> }
        .into_any()
}
