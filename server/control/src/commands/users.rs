//! Adds and changes users.
//!
//! A user can be disabled but never deleted, so a name in the audit log always means one person.

use fusebox_api::{Action, NewUser, Role, User, UserChange};
use fusebox_domain::{
    Error, Result,
    access::{Account, Directory, people, permissions::require_user_role},
    audit::AuditEvent,
};
use fusebox_shared::{Name, text::Reason};
use fusebox_store as store;

use crate::{
    auth::{Authenticator, Caller},
    queries,
    registry::Registry,
    writer::{Change, WriteRequest},
};

pub async fn create(request: &WriteRequest, auth: &Authenticator, new: NewUser) -> Result<User> {
    let name = new.name.to_lowercase();
    let password_hash = auth.hash_password(new.password).await?;
    let mut change = request.begin().await?;
    refuse_if_taken(&request.writer.registry, &name)?;
    let user = add(
        &mut change,
        name,
        new.role,
        password_hash,
        new.reason.as_ref(),
    )
    .await?;
    change.commit(user).await
}

pub(super) fn refuse_if_taken(registry: &Registry, name: &Name) -> Result<()> {
    if registry.directory().users.contains_key(name) {
        return Err(Error::conflict(
            "name_taken",
            format!("There is already a user called {name}."),
        ));
    }
    people::refuse_if_built_in(name)
}

/// Adds a local user as part of `change`. The name must be free.
pub async fn add(
    change: &mut Change,
    name: Name,
    role: Role,
    password_hash: String,
    reason: Option<&Reason>,
) -> Result<User> {
    let role = require_user_role(role)?.into();
    let user = User {
        name,
        role,
        disabled: false,
        single_sign_on: false,
        created_at: change.now,
    };
    let account = Account {
        user: user.clone(),
        password_hash,
        identity: None,
    };
    store::access::save_account(change.access(), &account).await?;
    change.audit(
        AuditEvent::new(Action::CreateUser, (), &user)
            .on(&user.name)
            .because(reason),
    );
    Ok(user)
}

/// Changes a user's role or password, or disables or enables them.
pub async fn update(
    request: &WriteRequest,
    auth: &Authenticator,
    caller: &Caller,
    name: &str,
    wanted: UserChange,
) -> Result<User> {
    let registry = &request.writer.registry;
    let new_hash = match wanted.password {
        Some(password) => Some(auth.hash_password(password).await?),
        None => None,
    };
    let mut change = request.begin().await?;
    let Account {
        user: before,
        password_hash,
        identity,
    } = queries::users::find(registry, name)?;
    let changes_role = wanted.role.is_some() && wanted.role != before.role.known();
    if before.single_sign_on && (new_hash.is_some() || changes_role) {
        let detail = format!(
            "{} uses single sign-on, so they have no password, and their groups decide their role.",
            before.name
        );
        return Err(Error::conflict("single_sign_on", detail));
    }
    let role = match wanted.role {
        Some(role) => require_user_role(role)?.into(),
        None => before.role.clone(),
    };
    let user = User {
        role,
        disabled: wanted.disabled.unwrap_or(before.disabled),
        ..before.clone()
    };
    if user == before && new_hash.is_none() {
        return change.commit(user).await;
    }
    refuse_to_lose_last_admin(&registry.directory(), &before, &user)?;

    let mut event = AuditEvent::new(Action::ChangeUser, &before, &user)
        .on(&user.name)
        .because(wanted.reason.as_ref());
    if new_hash.is_some() {
        event.after["password"] = "changed".into();
    }
    if user.disabled || new_hash.is_some() {
        // An admin who sets their own password stays signed in. A disabled user keeps no session.
        let kept_session = if user.disabled {
            String::new()
        } else {
            caller.credential.hash()
        };
        store::access::end_other_sessions(change.access(), &user.name, &kept_session).await?;
    }
    let account = Account {
        user,
        password_hash: new_hash.unwrap_or(password_hash),
        identity,
    };
    store::access::save_account(change.access(), &account).await?;
    change.audit(event);
    change.commit(account.user).await
}

/// One admin must always be able to sign in without the identity provider.
fn refuse_to_lose_last_admin(directory: &Directory, before: &User, after: &User) -> Result<()> {
    let is_local_admin = |user: &User| {
        user.role.known() == Some(Role::Admin) && !user.disabled && !user.single_sign_on
    };
    let admins = directory
        .users
        .values()
        .filter(|account| is_local_admin(&account.user))
        .count();
    if admins == 1 && is_local_admin(before) && !is_local_admin(after) {
        let detail = format!(
            "{} is the only admin with a password. Make another first.",
            after.name
        );
        return Err(Error::conflict("last_admin", detail));
    }
    Ok(())
}
