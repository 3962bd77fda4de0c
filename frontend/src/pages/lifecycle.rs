//! These pages retire, restore and rename a service, and list the retired ones.

use fusebox_api::{LifecycleResult, RetiredService, Role, Service, links};
use fusebox_shared::Name;
use leptos::prelude::*;
use leptos_router::hooks::use_navigate;
use serde_json::json;

use super::{policy::service_tabs, service_route::service_route};
use crate::{
    browser::{
        environment::EnvironmentContext,
        live::LiveUpdates,
        local_time,
        watch::{Refresh, watch, watch_all},
    },
    components::{
        ActionButton, Dialogs, Field, Fold, Form, Heading, Modal, confirm, empty, loaded, selector,
        table,
    },
    derived::Derived,
    model::plan::{WriteRequest, optional},
};

const HEADINGS: &[&str] = &["Service", "Retired", "How", ">Actions"];

pub fn manage_page() -> AnyView {
    service_route(|environment, name| {
        let all_retired = links::retired(&environment);
        let path = links::service(&environment, &name);
        let service = watch::<Service>(Refresh::AfterChange, move || path.clone());
        let head = view! {
            {service_tabs(&environment, &name)}
            <Heading title=format!("Retire or rename {name}")>
                <a href=all_retired>"All retired services"</a>
            </Heading>
        };
        let body = loaded(service, move |service| {
            let names = (environment.clone(), name.clone());
            let retired = selector(service, |service| service.summary.retired.clone());
            let choices = move || {
                let (environment, name) = names.clone();
                match retired.get() {
                    Some(how) => choice(
                        format!("{name} is retired. {how}"),
                        restore_button(&environment, &name),
                    ),
                    None => (
                        retire_choice(&environment, &name),
                        rename_choice(environment, name),
                    )
                        .into_any(),
                }
            };
            view! { <div class="panel">{choices}</div> }.into_any()
        });
        (head, body).into_any()
    })
}

fn choice(words: String, button: AnyView) -> AnyView {
    view! { <div class="callee"><p>{words}</p>{button}</div> }.into_any()
}

fn retire_choice(environment: &Name, name: &Name) -> AnyView {
    let dialogs = Dialogs::from_context();
    let path = format!("{}/retire", links::service(environment, name));
    let sentence = format!("Retire {name} in {environment}. You can restore it later.");
    let press = move || {
        let (sentence, path) = (sentence.clone(), path.clone());
        dialogs.open(move || confirm("Retire the service", sentence.clone(), "POST", path.clone()));
    };
    let words = "Retiring takes a service out of the lists and out of lint. Its versions, history and audit entries stay. It must have no live agents, overrides or scrape targets.";
    choice(
        words.into(),
        view! { <ActionButton label="Retire" needs=Role::Editor press /> }.into_any(),
    )
}

fn restore_button(environment: &Name, name: &Name) -> AnyView {
    let dialogs = Dialogs::from_context();
    let path = format!("{}/restore", links::service(environment, name));
    let sentence = format!("Bring {name} back in {environment}, with the policy that it had.");
    let press = move || {
        let (sentence, path) = (sentence.clone(), path.clone());
        dialogs.open(move || {
            confirm(
                "Restore the service",
                sentence.clone(),
                "POST",
                path.clone(),
            )
        });
    };
    view! { <ActionButton label="Restore" about=name.to_string() needs=Role::Editor press /> }
        .into_any()
}

fn rename_choice(environment: Name, name: Name) -> AnyView {
    let dialogs = Dialogs::from_context();
    let press = move || {
        let (environment, name) = (environment.clone(), name.clone());
        dialogs.open(move || rename(environment.clone(), &name));
    };
    let words = "Renaming gives the policy to a new name and retires the old one, on the same conditions. The new page links to the earlier history.";
    choice(
        words.into(),
        view! { <ActionButton label="Rename" needs=Role::Editor press /> }.into_any(),
    )
}

fn rename(environment: Name, name: &Name) -> AnyView {
    let navigate = use_navigate();
    let [to, reason] = [(); 2].map(|()| RwSignal::new(String::new()));
    let path = format!("{}/rename", links::service(&environment, name));
    let write = move || {
        Ok(WriteRequest::new(
            "POST",
            &path,
            json!({ "to": to.get().trim(), "reason": optional(&reason.get()) }),
        ))
    };
    let done = move |_: LifecycleResult| {
        if let Ok(name) = to.get_untracked().trim().parse() {
            navigate(&links::service(&environment, &name), Default::default());
        }
    };
    view! {
        <Modal title=format!("Rename {name}")>
            <Form act="Rename the service" write done cancellable=true>
                <Field label="New name" name="to" value=to first=true hint="Tokens, grants, alert rules and other policies keep the old name." />
                <Field label="Reason (optional)" name="reason" value=reason />
            </Form>
        </Modal>
    }
    .into_any()
}

pub fn retired_page() -> AnyView {
    let environment = EnvironmentContext::from_context().environment;
    let all = watch_all(Refresh::AfterChange, move || {
        links::retired(&environment.get())
    });
    let list = move |all: Derived<Vec<RetiredService>>| {
        let none = move || {
            all.read()
                .is_empty()
                .then(|| empty("No service has been retired."))
        };
        let rows = table(
            HEADINGS,
            all,
            |retired| retired.name.to_string(),
            Some(Fold::pages_only()),
            move |retired| row(&environment.get_untracked(), retired.get()),
        );
        (rows, none).into_any()
    };
    view! {
        <Heading title="Retired services"><p class="dim">"Their versions, history and audit entries are kept."</p></Heading>
        <div class="panel">{loaded(all, list)}</div>
    }
    .into_any()
}

fn row(environment: &Name, retired: RetiredService) -> AnyView {
    let live = LiveUpdates::from_context();
    let RetiredService {
        name, sentence, at, ..
    } = retired;
    view! {
        <tr>
            <th scope="row"><a href=links::service(environment, &name)>{name.to_string()}</a></th>
            <td class="dim" data-label="Retired">{move || local_time::minute(at, live.now())}</td>
            <td class="whole">{sentence}</td>
            <td class="row-actions">{restore_button(environment, &name)}</td>
        </tr>
    }
    .into_any()
}
