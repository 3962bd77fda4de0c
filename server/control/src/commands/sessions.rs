//! Signs people in and out, changes their passwords, and creates the first admin.

use std::{net::IpAddr, sync::Arc, time::Duration};

use fusebox_api::{Action, Done, PasswordChange, Role, Setup, SignIn, SourceKind, User};
use fusebox_domain::{
    Error, ErrorKind, Result,
    access::{Account, UserSession, user_source},
    audit::AuditEvent,
    secret,
};
use fusebox_store as store;
use serde_json::json;

use super::users;
use crate::{
    auth::{Authenticator, Caller, Client, device},
    queries,
    registry::Registry,
    writer::{Change, WriteRequest, Writer},
};

/// This is long, so that an engineer's phone is still signed in when they are paged at night.
const SESSION_LIFETIME: Duration = Duration::from_secs(30 * 86_400);

/// This is shorter, because the identity provider does not tell Fusebox when it removes someone.
const SINGLE_SIGN_ON_LIFETIME: Duration = Duration::from_secs(86_400);

/// A session that has just been saved. The caller's credential is its secret.
pub struct NewSession {
    pub caller: Caller,
    pub lifetime: Duration,
}

/// The result of signing in with a password.
pub struct PasswordSession {
    pub session: NewSession,
    /// See [`device`].
    pub device_token: String,
}

/// Where a sign-in comes from. The throttle uses this to tell clients apart.
pub struct SignInOrigin<'a> {
    pub address: IpAddr,
    /// What proxies say about the client that they forward for.
    pub forwarded_for: Vec<&'a [u8]>,
    pub device_token: Option<String>,
}

/// Creates the first admin and signs them in.
pub async fn set_up(
    writer: &Arc<Writer>,
    auth: &Authenticator,
    setup: Setup,
) -> Result<PasswordSession> {
    refuse_if_set_up(&writer.registry)?;
    if !auth.is_setup_secret(setup.secret.trim()) {
        return Err(Error::forbidden(
            "This link is not valid. Use the one that the server printed when it last started.",
        ));
    }
    let name = setup.name.to_lowercase();
    let password_hash = auth.hash_password(setup.password).await?;
    let device_token = device::issue_token(&password_hash);

    let save = {
        let writer = writer.clone();
        async move {
            let mut change = writer.begin(user_source(&name)).await?;
            refuse_if_set_up(&writer.registry)?;
            users::refuse_if_taken(&writer.registry, &name)?;
            let user = users::add(&mut change, name, Role::Admin, password_hash, None).await?;
            commit_with_session(change, &user).await
        }
    };
    Ok(PasswordSession {
        session: writer.run_detached(save).await??,
        device_token,
    })
}

fn refuse_if_set_up(registry: &Registry) -> Result<()> {
    if registry.directory().has_local_users() {
        return Err(Error::conflict(
            "already_set_up",
            "The first admin already exists. Sign in instead.",
        ));
    }
    Ok(())
}

pub async fn sign_in(
    writer: &Arc<Writer>,
    auth: &Authenticator,
    given: SignIn,
    origin: SignInOrigin<'_>,
) -> Result<PasswordSession> {
    if writer.registry.directory().users.is_empty() {
        // `fusebox reset-admin` may just have written the first user to the database.
        writer.catch_up_briefly().await;
    }
    if writer.registry.directory().users.is_empty() {
        let detail =
            "There are no users yet. Open the setup link that the server printed when it started.";
        return Err(Error::conflict("not_set_up", detail));
    }
    let name = given.name.trim().to_ascii_lowercase();
    let account = enabled_account(&writer.registry, &name);
    let known_device = match (&account, &origin.device_token) {
        (Some(account), Some(token)) => device::recognise(account, token),
        _ => None,
    };
    let client =
        known_device.unwrap_or_else(|| Client::stranger(origin.address, &origin.forwarded_for));
    let hash = account
        .as_ref()
        .map(|account| account.password_hash.clone());
    let is_right = auth
        .check_password(&name, &client, given.password, hash)
        .await?;
    let Some(checked) = account.filter(|_| is_right) else {
        tracing::warn!(address = %origin.address, "a sign-in failed");
        return Err(wrong_name_or_password());
    };
    let device_token = device::issue_token(&checked.password_hash);

    let save = {
        let writer = writer.clone();
        async move {
            let change = writer.begin(user_source(&checked.user.name)).await?;
            // The password may have been reset while it was being checked.
            let latest = enabled_account(&writer.registry, &name)
                .filter(|latest| latest.password_hash == checked.password_hash)
                .ok_or_else(wrong_name_or_password)?;
            commit_with_session(change, &latest.user).await
        }
    };
    Ok(PasswordSession {
        session: writer.run_detached(save).await??,
        device_token,
    })
}

fn enabled_account(registry: &Registry, name: &str) -> Option<Account> {
    registry
        .directory()
        .users
        .get(name)
        .filter(|account| !account.user.disabled)
        .cloned()
}

fn wrong_name_or_password() -> Error {
    Error::new(
        ErrorKind::Unauthenticated,
        "wrong_password",
        "The name or the password is wrong.",
    )
}

/// Signs in a user who has proved who they are in some other way, such as with the demo's link.
pub async fn sign_in_verified(writer: &Arc<Writer>, user: User) -> Result<NewSession> {
    let save = {
        let writer = writer.clone();
        async move { commit_with_session(writer.begin(user_source(&user.name)).await?, &user).await }
    };
    writer.run_detached(save).await?
}

/// Adds a new session for `user` to the change, and commits it.
pub(super) async fn commit_with_session(mut change: Change, user: &User) -> Result<NewSession> {
    let registry = change.writer().registry.clone();
    let secret = secret::generate();
    // This refuses a role that only a newer release knows, before anything is saved.
    let caller = Caller::signed_in(&registry.directory(), user, secret.clone())?;
    let lifetime = if user.single_sign_on {
        SINGLE_SIGN_ON_LIFETIME
    } else {
        SESSION_LIFETIME
    };
    let now = change.now;
    let signed_in = UserSession {
        user: user.name.clone(),
        expires_at: now + lifetime,
    };
    store::access::add_session(change.access(), &caller.credential.hash(), &signed_in, now).await?;
    change.commit(()).await?;
    tracing::info!(user = user.name.as_str(), "signed in");
    // The commit may have changed the user's groups, and so their rights.
    let caller = Caller::signed_in(&registry.directory(), user, secret)?;
    Ok(NewSession { caller, lifetime })
}

pub async fn sign_out(request: &WriteRequest, caller: &Caller) -> Result<Done> {
    require_user(caller)?;
    let mut change = request.begin().await?;
    store::access::end_session(change.access(), &caller.credential.hash()).await?;
    change.commit(Done {}).await
}

/// Changes the caller's own password, and ends their other sessions.
pub async fn change_password(
    request: &WriteRequest,
    auth: &Authenticator,
    caller: &Caller,
    given: PasswordChange,
) -> Result<Done> {
    require_user(caller)?;
    let registry = &request.writer.registry;
    let name = caller.source.id.as_str();
    let this_session = caller.credential.hash();
    let client = Client::Known(this_session.clone());
    let checked_hash = queries::users::find(registry, name)?.password_hash;
    let wrong_password = || Error::invalid("current", "That is not your current password.");
    if !auth
        .check_password(name, &client, given.current, Some(checked_hash.clone()))
        .await?
    {
        return Err(wrong_password());
    }
    let password_hash = auth.hash_password(given.password).await?;

    let mut change = request.begin().await?;
    let latest = queries::users::find(registry, name)?;
    // The password may have been reset while it was being checked.
    if latest.password_hash != checked_hash {
        return Err(wrong_password());
    }
    let account = Account {
        password_hash,
        ..latest
    };
    store::access::save_account(change.access(), &account).await?;
    store::access::end_other_sessions(change.access(), &account.user.name, &this_session).await?;
    change.audit(
        AuditEvent::new(Action::ChangeUser, (), json!({ "password": "changed" }))
            .on(&account.user.name),
    );
    change.commit(Done {}).await
}

fn require_user(caller: &Caller) -> Result<()> {
    if caller.source.kind != SourceKind::User {
        return Err(Error::conflict(
            "not_a_user",
            "A token has no session and no password.",
        ));
    }
    Ok(())
}
