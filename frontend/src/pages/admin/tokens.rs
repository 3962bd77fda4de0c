//! This page manages the tokens that agents, scripts and the command line use.

use fusebox_api::{CreatedToken, Role, Token};
use leptos::prelude::*;
use serde_json::json;

use super::{AdminHeading, RoleSelect, secret, when};
use crate::{
    browser::{
        environment::EnvironmentContext,
        watch::{Refresh, watch_all},
    },
    components::{
        ActionButton, Badge, Dialogs, Field, Form, Modal, Select, confirm, loaded, options,
        selector, table,
    },
    derived::Derived,
    model::{
        plan::{WriteRequest, optional},
        tone::Tone,
    },
};

const HEADINGS: &[&str] = &["Token", "State", "Role", "Scope", "Created", ">Actions"];

#[component]
pub fn Tokens() -> impl IntoView {
    let tokens = watch_all::<Token>(Refresh::AfterChange, || "/tokens".into());
    let list = |tokens: Derived<Vec<Token>>| {
        view! {
            {table(HEADINGS, tokens, |token| token.id.clone(), None, row)}
            <Show when=move || tokens.with(Vec::is_empty)>
                <p class="empty">"No tokens yet. Each agent needs one, and so does the command line."</p>
            </Show>
        }
        .into_any()
    };
    view! {
        <AdminHeading title="Tokens" add="Create token" dialog=create />
        <div class="panel">{loaded(tokens, list)}</div>
    }
}

fn row(token: Derived<Token>) -> AnyView {
    let dialogs = Dialogs::from_context();
    let first = token.get();
    let look = selector(token, |token| match token.revoked_at {
        Some(_) => Tone::Unknown.label("Revoked"),
        None => Tone::Quiet.label("Active"),
    });
    let refusal = Signal::derive(move || {
        token
            .read()
            .revoked_at
            .map(|_| "It is already revoked.".to_owned())
    });
    let press = move || {
        let token = token.get();
        dialogs.open(move || revoke(&token));
    };
    view! {
        <tr>
            <th scope="row">{first.name.to_string()}</th>
            <td class="corner"><Badge look /></td>
            <td data-label="Role">{first.role.0.clone()}</td>
            <td data-label="Scope">{first.scope()}</td>
            <td class="dim" data-label="Created">{when(first.created_at)}{format!(" by {}", first.created_by)}</td>
            <td class="row-actions"><ActionButton label="Revoke" about=first.name.to_string() needs=Role::Admin press refusal /></td>
        </tr>
    }
    .into_any()
}

fn create() -> AnyView {
    let context = EnvironmentContext::from_context();
    let [name, team, service, lost, reason] = [(); 5].map(|()| RwSignal::new(String::new()));
    let role = RwSignal::new(Role::Agent);
    let environment = RwSignal::new(context.environment.get().to_string());
    let created = RwSignal::new(None::<CreatedToken>);

    // An empty name stands for every environment.
    let environments = move || {
        let mut choices = options(context.environment_names());
        if !role.get().is_token_only() {
            choices.push((String::new(), "Every environment".into()));
        }
        choices
    };
    let write = move || {
        let body = json!({
            "name": optional(&name.get()), "role": role.get(), "environment": optional(&environment.get()),
            "service": optional(&service.get()),
            "teams": Vec::from_iter(optional(&team.get())), "secret": optional(&lost.get()), "reason": optional(&reason.get()),
        });
        Ok(WriteRequest::new("POST", "/tokens", body))
    };
    let body = move || {
        match created.get() {
        None => view! {
            <Form act="Create token" write done=move |token| created.set(Some(token)) cancellable=true>
                <Field label="Name (optional)" name="name" value=name first=true hint="The name is shown beside every change that the token makes." />
                <RoleSelect role for_token=true />
                <Select
                    label="Environment"
                    options=Signal::derive(environments)
                    value=environment
                    choose=move |chosen| environment.set(chosen)
                />
                {super::team_select(team, "Not limited to a team")}
                <Field label="Service (optional)" name="service" value=service hint="With neither a team nor a service, the token has its role for every service." />
                <Field label="Lost token (optional)" name="secret" value=lost kind="password" hint="Paste a token that a restored or empty database does not know, to register it again." />
                <Field label="Reason (optional)" name="reason" value=reason />
            </Form>
        }
        .into_any(),
        Some(answer) => secret(format!("Copy the secret of {} now.", answer.token.name), answer.secret),
    }
    };
    view! { <Modal title="Create a token">{body}</Modal> }.into_any()
}

fn revoke(token: &Token) -> AnyView {
    let words = match token.role.known() {
        Some(Role::Agent) => {
            "Agents that use it are disconnected at once. They keep their policy and overrides, and get no more changes."
        }
        _ => "Whatever uses it is refused from now on. Its overrides stay.",
    };
    confirm(
        "Revoke token",
        format!("Revoke {}. {words}", token.name),
        "POST",
        format!("/tokens/{}/revoke", token.id),
    )
}
