//! The way back in for a lost admin. Whoever can write to the database needs no password.

use anyhow::ensure;
use fusebox_api::{Action, Role, User};
use fusebox_domain::{
    access::{Account, people},
    audit::{Deed, fusebox},
    secret,
};
use fusebox_host::clock::now;
use fusebox_shared::Name;
use fusebox_store as store;
use fusebox_store::{Place, Store, changes::Touched};

use crate::auth::gate::Gate;

/// Makes `name` an admin who is enabled and signed out everywhere, and gives their new password.
pub async fn reset_admin(place: Place, name: Name) -> anyhow::Result<String> {
    ensure!(!place.is_missing(), "there is no database at {place}: pass the server's --database");
    let (store, password) = (Store::open(place).await?, secret::generate());
    let password_hash = Gate::new(None, None)?.hash(password.clone()).await?;
    let mut db = store.begin().await?;
    let mark = store::changes::next(&mut db).await?;
    let before = store::access::directory(&mut db).await?.users.remove(&name).map(|account| account.user);
    ensure!(
        !before.as_ref().is_some_and(|it| it.single_sign_on),
        "{name} uses single sign-on: choose another name"
    );
    if before.is_none() {
        people::refuse_if_built_in(&name)?;
    }

    let created_at = before.as_ref().map_or(now(), |it| it.created_at);
    let user = User { name, role: Role::Admin.into(), disabled: false, single_sign_on: false, created_at };
    let action = if before.is_some() { Action::ChangeUser } else { Action::CreateUser };
    let deed = Deed {
        reason: Some("Reset from the server's shell".into()),
        ..Deed::new(action, before, &user).on(&user.name)
    };
    store::access::end_other_sessions(&mut db, &user.name, "").await?;
    store::access::save_account(&mut db, &Account { user, password_hash, identity: None }).await?;
    store::audit::add(&mut db, now(), &fusebox(), &deed).await?;
    store::changes::add(&mut db, &mark, &Touched { access: true, ..Touched::default() }).await?;
    db.commit().await?;
    store.close().await;
    Ok(password)
}
