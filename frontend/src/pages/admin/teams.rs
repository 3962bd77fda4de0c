//! This page manages teams, and the roles that users and groups hold for a team, a service or an
//! environment.

use fusebox_api::{Grant, HolderKind, Role, Team};
use leptos::prelude::*;
use serde_json::json;

use super::{AdminHeading, RoleSelect, team_select, when};
use crate::{
    browser::{
        environment::EnvironmentContext,
        watch::{Refresh, watch_all},
    },
    components::{
        ActionButton, Dialogs, Field, Fold, FormDialog, Select, confirm, empty, loaded, options,
        table,
    },
    derived::Derived,
    model::plan::{WriteRequest, optional},
};

const TEAM_HEADINGS: &[&str] = &["Team", ">Services", "Created", ">Actions"];
const GRANT_HEADINGS: &[&str] = &["Holder", "Role", "For", "Given", ">Actions"];

#[component]
pub fn Teams() -> impl IntoView {
    let dialogs = Dialogs::from_context();
    let teams = |all: Derived<Vec<Team>>| {
        let none = move || {
            all.read().is_empty().then(|| empty("No teams yet. Until a role is given for a team, each role is for every service."))
        };
        (
            table(
                TEAM_HEADINGS,
                all,
                |team| team.name.to_string(),
                Some(Fold::pages_only()),
                team_row,
            ),
            none,
        )
            .into_any()
    };
    let grants = |all: Derived<Vec<Grant>>| {
        let none = move || {
            all.read().is_empty().then(|| {
                empty("Nobody has been given a role for a team, a service or an environment.")
            })
        };
        (
            table(
                GRANT_HEADINGS,
                all,
                |grant| grant.id.clone(),
                Some(Fold::pages_only()),
                grant_row,
            ),
            none,
        )
            .into_any()
    };
    view! {
        <AdminHeading title="Teams" add="Create team" dialog=create />
        <div class="stack">
            <div class="panel">{loaded(watch_all(Refresh::AfterChange, || "/teams".into()), teams)}</div>
            <section aria-label="Members">
                <div class="heading">
                    <h2>"Members"</h2>
                    <p class="dim">"They hold these roles in addition to their own, which is for every service."</p>
                    <ActionButton label="Give a role" needs=Role::Admin press=move || dialogs.open(|| give(String::new())) />
                </div>
                <div class="panel">{loaded(watch_all(Refresh::AfterChange, || "/grants".into()), grants)}</div>
            </section>
        </div>
    }
}

fn team_row(team: Derived<Team>) -> AnyView {
    let dialogs = Dialogs::from_context();
    let Team {
        name, created_at, ..
    } = team.get();
    let add = move || {
        let name = team.get().name;
        dialogs.open(move || give(name.to_string()));
    };
    let delete = move || {
        let name = team.get().name;
        let words =
            format!("Delete team {name}. Its members lose the roles that they hold for it.");
        dialogs.open(move || {
            confirm(
                "Delete team",
                words.clone(),
                "DELETE",
                format!("/teams/{name}"),
            )
        });
    };
    let refusal = Signal::derive(move || {
        (team.read().services > 0).then(|| "Move its services to another team first.".to_owned())
    });
    view! {
        <tr>
            <th scope="row">{name.to_string()}</th>
            <td class="figure" data-label="Services">{move || team.read().services}</td>
            <td class="dim" data-label="Created">{when(created_at)}</td>
            <td class="row-actions">
                <span class="buttons">
                    <ActionButton label="Add member" about=format!("to {name}") needs=Role::Admin press=add />
                    <ActionButton label="Delete" about=name.to_string() needs=Role::Admin press=delete refusal />
                </span>
            </td>
        </tr>
    }
    .into_any()
}

fn grant_row(grant: Derived<Grant>) -> AnyView {
    let dialogs = Dialogs::from_context();
    let first = grant.get();
    let press = move || {
        let grant = grant.get();
        let words = format!(
            "Take {} from {}, at once.",
            grant.right_in_words(),
            grant.holder_in_words()
        );
        dialogs.open(move || {
            confirm(
                "Remove role",
                words.clone(),
                "DELETE",
                format!("/grants/{}", grant.id),
            )
        });
    };
    view! {
        <tr>
            <th scope="row">{first.holder_in_words()}</th>
            <td data-label="Role">{first.right.role.as_str()}</td>
            <td data-label="For">{first.right.scope()}</td>
            <td class="dim" data-label="Given">{when(first.created_at)}</td>
            <td class="row-actions"><ActionButton label="Remove" about=format!("{} from {}", first.holder, first.right.scope()) needs=Role::Admin press /></td>
        </tr>
    }
    .into_any()
}

fn create() -> AnyView {
    let name = RwSignal::new(String::new());
    let write = move || {
        Ok(WriteRequest::new(
            "POST",
            "/teams",
            json!({ "name": name.get().trim() }),
        ))
    };
    view! {
        <FormDialog title="Create a team" act="Create team" write>
            <Field label="Name" name="name" value=name first=true hint="A service joins the team when its policy says team: NAME." />
        </FormDialog>
    }
    .into_any()
}

/// The dialog begins with `team` chosen, which may be empty.
fn give(team: String) -> AnyView {
    let context = EnvironmentContext::from_context();
    let team = RwSignal::new(team);
    let [holder, service, environment] = [(); 3].map(|()| RwSignal::new(String::new()));
    let kind = RwSignal::new(HolderKind::User.to_string());
    let role = RwSignal::new(Role::Operator);
    let kinds = [
        (HolderKind::User, "A user"),
        (HolderKind::Group, "A group at the identity provider"),
    ];
    let kinds = Vec::from(kinds.map(|(kind, words)| (kind.to_string(), words.to_owned())));
    let mut environments = vec![(String::new(), "Every environment".to_owned())];
    environments.extend(options(context.environment_names()));
    let write = move || {
        let team = optional(&team.get());
        let service = optional(&service.get()).filter(|_| team.is_none());
        let body = json!({
            "holder_kind": kind.get(),
            "holder": holder.get(),
            "role": role.get(),
            "team": team,
            "service": service,
            "environment": optional(&environment.get()),
        });
        Ok(WriteRequest::new("POST", "/grants", body))
    };
    view! {
        <FormDialog title="Give a role" act="Give the role" write>
            <Select label="To" options=kinds value=kind choose=move |chosen| kind.set(chosen) />
            <Field label="Name" name="holder" value=holder first=true />
            <RoleSelect role />
            {team_select(team, "No team")}
            {move || team.read().is_empty().then(|| view! { <Field label="Service (optional)" name="service" value=service /> })}
            <Select label="Environment" options=environments value=environment choose=move |chosen| environment.set(chosen) />
        </FormDialog>
    }
    .into_any()
}
