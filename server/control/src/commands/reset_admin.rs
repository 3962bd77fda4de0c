//! Gives an admin a new password when nobody can sign in.
//!
//! This opens the database itself and needs no server. It asks for no credential, because whoever
//! can write to the database already has full control.

use anyhow::ensure;
use fusebox_api::{Action, Role, User};
use fusebox_domain::{
    access::{Account, people},
    audit::{AuditEvent, system_source},
    secret,
};
use fusebox_host::clock::now;
use fusebox_shared::Name;
use fusebox_store as store;
use fusebox_store::{DatabaseUrl, Store, changes::Invalidations};

use crate::auth::Authenticator;

/// Makes `name` an admin who is enabled and signed out everywhere. Returns their new password.
pub async fn reset_admin(database: DatabaseUrl, name: Name) -> anyhow::Result<String> {
    ensure!(
        !database.is_missing(),
        "there is no database at {database}: pass the server's --database"
    );
    let store = Store::open(database).await?;
    let password = secret::generate();
    let password_hash = Authenticator::new(None, None)?
        .hash_password(password.clone())
        .await?;

    let mut db = store.begin().await?;
    let position = store::changes::next(&mut db).await?;
    let before = store::access::directory(&mut db)
        .await?
        .users
        .remove(&name)
        .map(|account| account.user);
    match &before {
        Some(user) => ensure!(
            !user.single_sign_on,
            "{name} uses single sign-on: choose another name"
        ),
        None => people::refuse_if_built_in(&name)?,
    }

    let created_at = before.as_ref().map_or(now(), |user| user.created_at);
    let user = User {
        name,
        role: Role::Admin.into(),
        disabled: false,
        single_sign_on: false,
        created_at,
    };
    let action = if before.is_some() {
        Action::ChangeUser
    } else {
        Action::CreateUser
    };
    let event = AuditEvent {
        reason: Some("Reset from the server's shell".into()),
        ..AuditEvent::new(action, before, &user).on(&user.name)
    };
    store::access::end_other_sessions(&mut db, &user.name, "").await?;
    store::access::save_account(
        &mut db,
        &Account {
            user,
            password_hash,
            identity: None,
        },
    )
    .await?;
    store::audit::add(&mut db, now(), &system_source(), &event).await?;
    // This entry makes any running server read its users again.
    store::changes::add(
        &mut db,
        &position,
        &Invalidations {
            access: true,
            ..Invalidations::default()
        },
    )
    .await?;
    db.commit().await?;
    store.close().await;
    Ok(password)
}
