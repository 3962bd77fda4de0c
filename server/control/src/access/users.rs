//! Managing users. They are disabled, never deleted, so a name in the audit log means one person.

use std::sync::Arc;

use axum::extract::State;
use fusebox_api::{Action, NewUser, Page, Role, User, UserChange};
use fusebox_domain::{
    Error, Result,
    access::{Account, people},
    audit::Deed,
    secret,
};
use fusebox_shared::{Name, text::Reason};
use fusebox_store as store;

use crate::{
    app::App,
    http::{Json, Query, Segments, Writer},
    paging::Paging,
    writer::change::Change,
};

pub fn find(app: &App, name: &str) -> Result<Account> {
    let users = &app.registry.directory().users;
    let unknown = || Error::unknown("user", name, "Fusebox", users.keys().map(Name::as_str));
    users.get(name.to_ascii_lowercase().as_str()).cloned().ok_or_else(unknown)
}

pub fn refuse_if_taken(app: &App, name: &Name) -> Result<()> {
    if app.registry.directory().users.contains_key(name) {
        return Err(Error::conflict("name_taken", format!("There is already a user called {name}.")));
    }
    people::refuse_if_built_in(name)
}

pub async fn add(
    change: &mut Change,
    name: Name,
    role: Role,
    password_hash: String,
    why: Option<&Reason>,
) -> Result<User> {
    let user = User {
        name,
        role: for_a_person(role)?.into(),
        disabled: false,
        single_sign_on: false,
        created_at: change.now,
    };
    store::access::save_account(
        change.access(),
        &Account { user: user.clone(), password_hash, identity: None },
    )
    .await?;
    change.audit(Deed::new(Action::CreateUser, (), &user).on(&user.name).because(why));
    Ok(user)
}

pub fn for_a_person(role: Role) -> Result<Role> {
    match role {
        _ if role.is_narrow() => {
            Err(Error::invalid("role", format!("only a token can have the role {role}")))
        }
        role => Ok(role),
    }
}

/// Users, by name.
#[utoipa::path(get, path = "/api/v1/users", params(Paging), responses((status = 200, body = Page<User>)))]
pub async fn list_users(
    State(app): State<Arc<App>>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<User>>> {
    paging
        .of(app.registry.directory().users.values().map(|account| account.user.clone()), |user| {
            user.name.to_string()
        })
        .map(Json)
}

/// Adds a user. The name is stored in lower case.
#[utoipa::path(post, path = "/api/v1/users", responses((status = 200, body = User)))]
pub async fn create_user(writer: Writer, Json(new): Json<NewUser>) -> Result<Json<User>> {
    let (name, password_hash) = (new.name.to_lowercase(), writer.app.auth.hash(new.password).await?);
    let mut change = writer.begin().await?;
    refuse_if_taken(&writer.app, &name)?;
    let user = add(&mut change, name, new.role, password_hash, new.reason.as_ref()).await?;
    change.commit(user).await.map(Json)
}

/// Changes a user's role or password, or disables or enables them.
#[utoipa::path(patch, path = "/api/v1/users/{user}", responses((status = 200, body = User)))]
pub async fn change_user(
    writer: Writer,
    path: Segments,
    Json(wanted): Json<UserChange>,
) -> Result<Json<User>> {
    let new_hash = match wanted.password {
        Some(password) => Some(writer.app.auth.hash(password).await?),
        None => None,
    };
    let mut change = writer.begin().await?;
    let Account { user: before, password_hash, identity } = find(&writer.app, path.get("user"))?;
    let changes_role = wanted.role.is_some() && wanted.role != before.role.known();
    if before.single_sign_on && (new_hash.is_some() || changes_role) {
        let detail = format!(
            "{} uses single sign-on, so they have no password, and their groups decide their role.",
            before.name
        );
        return Err(Error::conflict("single_sign_on", detail));
    }
    let role = match wanted.role {
        Some(role) => for_a_person(role)?.into(),
        None => before.role.clone(),
    };
    let user = User { role, disabled: wanted.disabled.unwrap_or(before.disabled), ..before.clone() };
    if user == before && new_hash.is_none() {
        return change.commit(user).await.map(Json);
    }
    let is_admin =
        |user: &User| user.role.known() == Some(Role::Admin) && !user.disabled && !user.single_sign_on;
    let admins =
        writer.app.registry.directory().users.values().filter(|account| is_admin(&account.user)).count();
    if admins == 1 && is_admin(&before) && !is_admin(&user) {
        return Err(Error::conflict(
            "last_admin",
            format!("{} is the only admin with a password. Make another first.", user.name),
        ));
    }

    let mut deed =
        Deed::new(Action::ChangeUser, &before, &user).on(&user.name).because(wanted.reason.as_ref());
    if new_hash.is_some() {
        deed.after["password"] = "changed".into();
    }
    if user.disabled || new_hash.is_some() {
        let own_session =
            if user.disabled { String::new() } else { secret::hash(writer.caller.credential.secret()) };
        store::access::end_other_sessions(change.access(), &user.name, &own_session).await?;
    }
    let account = Account { user, password_hash: new_hash.unwrap_or(password_hash), identity };
    store::access::save_account(change.access(), &account).await?;
    change.audit(deed);
    change.commit(account.user).await.map(Json)
}
