//! Where the environment's notices go.

use fusebox_api::{CreatedDestination, Destination, Role, links};
use leptos::prelude::*;
use serde_json::{Value, json};

use super::{AdminHeading, secret};
use crate::{
    browser::{
        environment::Fleet,
        live::Live,
        submit::Submit,
        watch::{Every, watch_all},
    },
    components::{
        Act, Badge, Dialogs, Field, Form, Modal, Select, Toast, confirm, empty, loaded, part, table,
    },
    derived::Derived,
    model::{plan::Write, tone::Tone},
};

const HEADINGS: &[&str] = &["Destination", "State", "Host", "Deliveries", ">Actions"];

fn path(fleet: Fleet) -> String {
    format!("{}/destinations", links::environment(&fleet.environment.get()))
}

#[component]
pub fn Destinations() -> impl IntoView {
    let fleet = Fleet::here();
    let list = move |all: Derived<Vec<Destination>>| {
        let words = move || {
            format!(
                "Nobody is told of overrides, coming expiries, rollbacks or burn alerts in {}. Add a webhook of Slack's, or your own.",
                fleet.environment.get()
            )
        };
        (table(HEADINGS, all, |it| it.name.to_string(), None, row), move || {
            all.read().is_empty().then(|| empty(words()))
        })
            .into_any()
    };
    view! {
        <AdminHeading title="Notices" add="Add destination" dialog=add />
        <div class="panel">{loaded(watch_all(Every::Pulse, move || path(fleet)), list)}</div>
    }
}

fn row(destination: Derived<Destination>) -> AnyView {
    let (dialogs, live, toast, submit, first) =
        (Dialogs::here(), Live::here(), Toast::here(), Submit::new(), destination.get());
    let own = StoredValue::new(format!("{}/{}", path(Fleet::here()), first.name));
    let look = part(destination, |it| match (it.failing_since, it.delivered_at) {
        (Some(_), _) => Tone::Failing.saying("Failing"),
        (None, Some(_)) => Tone::Quiet.saying("Delivering"),
        (None, None) => Tone::Unknown.saying("Untried"),
    });
    let test = move || {
        let write = Write::new("POST", format!("{}/test", own.get_value()), json!({}));
        submit.send(Ok(write), move |_: Value| toast.say("A test notice is queued."));
    };
    let words = "It gets no more notices, and those that wait for it are dropped.";
    let remove = move || {
        let path = own.get_value();
        dialogs.open(move || confirm("Remove destination", words.into(), "DELETE", path.clone()));
    };
    view! {
        <tr>
            <th scope="row">{first.name.to_string()}</th>
            <td class="corner"><Badge look /></td>
            <td class="whole">{first.host}" "<span class="dim">{first.form.as_str()}</span></td>
            <td class="whole">{move || destination.read().sentence(live.now())}<p class="alarm">{submit.error}</p></td>
            <td class="row-actions">
                <span class="buttons">
                    <Act label="Test" about=first.name.to_string() needs=Role::Admin press=test />
                    <Act label="Remove" about=first.name.to_string() needs=Role::Admin press=remove />
                </span>
            </td>
        </tr>
    }
    .into_any()
}

fn add() -> AnyView {
    let (fleet, created) = (Fleet::here(), RwSignal::new(None::<CreatedDestination>));
    let [name, url, form] = ["", "", "slack"].map(|it| RwSignal::new(it.to_owned()));
    let write = move || {
        Ok(Write::new(
            "POST",
            path(fleet),
            json!({ "name": name.get().trim(), "url": url.get(), "form": form.get() }),
        ))
    };
    let forms = || {
        [("slack", "A Slack message"), ("json", "JSON")]
            .map(|(form, words)| (form.to_owned(), words.to_owned()))
            .to_vec()
    };
    let body = move || match created.get() {
        None => view! {
            <Form act="Add destination" write done=move |it| created.set(Some(it)) cancellable=true>
                <Field label="Name" value=name first=true />
                <Field label="URL" value=url kind="url" hint="Only its host is shown again." />
                <Select label="Send" options=forms() value=form choose=move |it: String| form.set(it) />
            </Form>
        }
        .into_any(),
        Some(it) => secret(
            "Notices are signed with this secret. If the receiver checks them, copy it now.".into(),
            it.secret,
        ),
    };
    view! { <Modal title=format!("Add a destination in {}", fleet.environment.get())>{body}</Modal> }
        .into_any()
}
