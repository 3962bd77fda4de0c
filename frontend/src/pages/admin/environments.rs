//! This page manages environments. Each has its own services, policies and overrides.

use fusebox_api::{Environment, Role, links};
use fusebox_shared::{Name, text::grouped};
use leptos::prelude::*;
use serde_json::json;

use super::{AdminHeading, when};
use crate::{
    browser::environment::EnvironmentContext,
    components::{ActionButton, Dialogs, Field, FormDialog, loaded, table},
    derived::Derived,
    model::plan::{WriteRequest, optional},
};

const HEADINGS: &[&str] = &[
    "Environment",
    ">Services",
    "Policy changes",
    "Created",
    ">Actions",
];

#[component]
pub fn Environments() -> impl IntoView {
    let list = |all| {
        table(
            HEADINGS,
            all,
            |environment: &Environment| environment.name.to_string(),
            None,
            row,
        )
    };
    view! {
        <AdminHeading title="Environments" add="Add environment" dialog=add />
        <div class="panel">{loaded(EnvironmentContext::from_context().environments, list)}</div>
    }
}

fn row(environment: Derived<Environment>) -> AnyView {
    let dialogs = Dialogs::from_context();
    let Environment {
        name, created_at, ..
    } = environment.get();
    let refusal = Signal::derive(move || {
        let environment = environment.read();
        if environment.name == Name::production() {
            return Some("Production is the default, and always exists.".to_owned());
        }
        (environment.services > 0)
            .then(|| "Only an environment with no services can be deleted.".to_owned())
    });
    let press = move || {
        let name = environment.get().name;
        dialogs.open(move || delete(&name));
    };
    let approval = move || {
        let Environment {
            name,
            needs_approval,
            ..
        } = environment.get();
        dialogs.open(move || set_approval(&name, !needs_approval));
    };
    view! {
        <tr>
            <th scope="row"><a href=links::environment(&name)>{name.to_string()}</a></th>
            <td class="figure" data-label="Services">{move || grouped(environment.read().services.into())}</td>
            <td data-label="Policy changes">{move || if environment.read().needs_approval { "need approval" } else { "need no approval" }}</td>
            <td class="dim" data-label="Created">{when(created_at)}</td>
            <td class="row-actions">
                <span class="buttons">
                    <ActionButton label="Approval" about=format!("in {name}") needs=Role::Admin press=approval />
                    <ActionButton label="Delete" about=name.to_string() needs=Role::Admin press refusal />
                </span>
            </td>
        </tr>
    }
    .into_any()
}

fn add() -> AnyView {
    let [name, reason] = [(); 2].map(|()| RwSignal::new(String::new()));
    let write = move || {
        Ok(WriteRequest::new(
            "POST",
            "/envs",
            json!({ "name": name.get(), "reason": optional(&reason.get()) }),
        ))
    };
    view! {
        <FormDialog title="Add an environment" act="Add environment" write>
            <Field label="Name" name="name" value=name first=true hint="Such as staging or eu-west." />
            <Field label="Reason (optional)" name="reason" value=reason />
        </FormDialog>
    }
    .into_any()
}

fn set_approval(name: &Name, needed: bool) -> AnyView {
    let path = links::environment(name);
    let reason = RwSignal::new(String::new());
    let write = move || {
        let body = json!({ "needs_approval": needed, "reason": optional(&reason.get()) });
        Ok(WriteRequest::new("PATCH", path.clone(), body))
    };
    let (act, words) = if needed {
        (
            "Require approval",
            "Each policy change will wait for a second editor. Overrides and rollbacks never wait.",
        )
    } else {
        (
            "Stop requiring approval",
            "Policy changes will no longer wait for a second editor.",
        )
    };
    view! {
        <FormDialog title=format!("Approval in {name}") act write>
            <p class="sentence">{words}</p>
            <Field label="Reason (optional)" name="reason" value=reason first=true />
        </FormDialog>
    }
    .into_any()
}

fn delete(name: &Name) -> AnyView {
    let path = links::environment(name);
    let reason = RwSignal::new(String::new());
    let write = move || {
        Ok(WriteRequest::new(
            "DELETE",
            path.clone(),
            json!({ "reason": optional(&reason.get()) }),
        ))
    };
    view! {
        <FormDialog title=format!("Delete {name}") act="Delete environment" class="danger" write>
            <p class="sentence">"It has no services. Its entries in the audit log stay."</p>
            <Field label="Reason (optional)" name="reason" value=reason first=true />
        </FormDialog>
    }
    .into_any()
}
