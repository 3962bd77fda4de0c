//! This page manages the people who may sign in.

use fusebox_api::{Role, User};
use fusebox_shared::limits::PASSWORD_MIN_CHARS;
use leptos::prelude::*;
use serde_json::json;

use super::{AdminHeading, RoleSelect, when};
use crate::{
    browser::watch::{Refresh, watch_all},
    components::{ActionButton, Badge, Dialogs, Field, FormDialog, loaded, selector, table},
    derived::Derived,
    model::{
        plan::{WriteRequest, optional},
        tone::Tone,
    },
};

const HEADINGS: &[&str] = &["User", "State", "Role", "Added", ">Actions"];

#[component]
pub fn Users() -> impl IntoView {
    let users = watch_all::<User>(Refresh::AfterChange, || "/users".into());
    view! {
        <AdminHeading title="Users" add="Add user" dialog=add />
        <div class="panel">{loaded(users, |users| table(HEADINGS, users, |user| user.name.to_string(), None, row))}</div>
    }
}

fn row(user: Derived<User>) -> AnyView {
    let dialogs = Dialogs::from_context();
    let User {
        name,
        created_at,
        single_sign_on,
        ..
    } = user.get();
    let open = move |dialog: fn(User) -> AnyView| {
        move || {
            let user = user.get();
            dialogs.open(move || dialog(user.clone()));
        }
    };
    let disabled = selector(user, |user| user.disabled);
    let look = selector(disabled, |disabled| {
        if *disabled {
            Tone::Unknown.label("Disabled")
        } else {
            Tone::Quiet.label("Active")
        }
    });
    let about = name.to_string();
    let refusal = Signal::stored(
        single_sign_on
            .then(|| "Their groups decide their role, and they have no password.".to_owned()),
    );
    view! {
        <tr>
            <th scope="row">{name.to_string()}</th>
            <td class="corner"><Badge look /></td>
            <td data-label="Role">{move || user.read().role.0.clone()}<span class="dim">{single_sign_on.then_some(", by single sign-on")}</span></td>
            <td class="dim" data-label="Added">{when(created_at)}</td>
            <td class="row-actions">
                <span class="buttons">
                    <ActionButton label="Edit" about=name.to_string() needs=Role::Admin press=open(edit) refusal />
                    {move || {
                        let label = if disabled.get() { "Enable" } else { "Disable" };
                        view! { <ActionButton label about=about.clone() needs=Role::Admin press=open(toggle) /> }
                    }}
                </span>
            </td>
        </tr>
    }
    .into_any()
}

fn add() -> AnyView {
    let [name, password, reason] = [(); 3].map(|()| RwSignal::new(String::new()));
    let role = RwSignal::new(Role::Operator);
    let write = move || {
        let body = json!({ "name": name.get(), "role": role.get(), "password": password.get(), "reason": optional(&reason.get()) });
        Ok(WriteRequest::new("POST", "/users", body))
    };
    let hint =
        format!("At least {PASSWORD_MIN_CHARS} characters. They can change it under Account.");
    view! {
        <FormDialog title="Add a user" act="Add user" write>
            <Field label="Name" name="name" value=name first=true />
            <RoleSelect role />
            <Field label="Password" name="password" value=password kind="password" autocomplete="new-password" hint />
            <Field label="Reason (optional)" name="reason" value=reason />
        </FormDialog>
    }
    .into_any()
}

fn edit(user: User) -> AnyView {
    let [password, reason] = [(); 2].map(|()| RwSignal::new(String::new()));
    let role = RwSignal::new(user.role.known().unwrap_or(Role::Viewer));
    let title = format!("Edit {}", user.name);
    let write = move || {
        let role = Some(role.get()).filter(|role| Some(*role) != user.role.known());
        let password = Some(password.get()).filter(|password| !password.is_empty());
        if role.is_none() && password.is_none() {
            return Err("Nothing is changed yet.".into());
        }
        let body = json!({ "role": role, "password": password, "reason": optional(&reason.get()) });
        Ok(WriteRequest::new(
            "PATCH",
            format!("/users/{}", user.name),
            body,
        ))
    };
    view! {
        <FormDialog title act="Save user" write>
            <RoleSelect role />
            <Field label="New password (optional)" name="password" value=password kind="password" autocomplete="new-password" hint="Setting a password signs the user out." />
            <Field label="Reason (optional)" name="reason" value=reason />
        </FormDialog>
    }
    .into_any()
}

fn toggle(User { name, disabled, .. }: User) -> AnyView {
    let reason = RwSignal::new(String::new());
    let (act, class, words) = if disabled {
        (
            format!("Enable {name}"),
            "primary",
            format!("Let {name} sign in again."),
        )
    } else {
        (
            format!("Disable {name}"),
            "danger",
            format!("Sign {name} out and keep them out. Their overrides and tokens stay."),
        )
    };
    let write = move || {
        Ok(WriteRequest::new(
            "PATCH",
            format!("/users/{name}"),
            json!({ "disabled": !disabled, "reason": optional(&reason.get()) }),
        ))
    };
    view! {
        <FormDialog title=act.clone() act class write>
            <p class="sentence">{words}</p>
            <Field label="Reason (optional)" name="reason" value=reason first=true />
        </FormDialog>
    }
    .into_any()
}
