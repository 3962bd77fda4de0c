//! Signs in a person whom the identity provider has confirmed, and creates their user if needed.
//!
//! A person is recognised by their issuer and subject, never by their name. So nobody can become
//! another user by choosing the same name.

use std::sync::Arc;

use fusebox_api::{Action, SsoError, User};
use fusebox_domain::{
    Error, Result,
    access::{Account, Directory, people},
    audit::{AuditEvent, system_source},
    secret,
};
use fusebox_shared::Name;
use fusebox_store as store;

use super::sessions::{NewSession, commit_with_session};
use crate::{
    auth::oidc::Identity,
    writer::{Change, Writer},
};

/// How much of the provider's name for a person goes into the name of their user.
const MAX_NAME_CHARS: usize = 64;

pub enum Outcome {
    SignedIn(NewSession),
    Refused(SsoError),
}

pub async fn sign_in(writer: &Arc<Writer>, identity: Identity) -> Result<Outcome> {
    if find_user(&writer.registry.directory(), &identity).is_some_and(|user| user.disabled) {
        return Ok(Outcome::Refused(SsoError::Disabled));
    }
    let save = {
        let writer = writer.clone();
        async move {
            let mut change = writer.begin(system_source()).await?;
            let user = save_user(&mut change, &writer.registry.directory(), identity).await?;
            commit_with_session(change, &user).await
        }
    };
    Ok(Outcome::SignedIn(writer.run_detached(save).await??))
}

fn find_user(directory: &Directory, identity: &Identity) -> Option<User> {
    let account = directory
        .users
        .values()
        .find(|account| account.identity.as_ref() == Some(&identity.id));
    account.map(|account| account.user.clone())
}

/// Creates the person's user, or gives the existing one the role that their groups give now.
async fn save_user(change: &mut Change, directory: &Directory, identity: Identity) -> Result<User> {
    let before = find_user(directory, &identity);
    let role = identity.role.into();
    let user = match before.clone() {
        Some(user) => User { role, ..user },
        None => User {
            name: choose_name(directory, &identity)?,
            role,
            disabled: false,
            single_sign_on: true,
            created_at: change.now,
        },
    };
    let has_same_groups = directory
        .groups
        .get(&user.name)
        .map_or(identity.groups.is_empty(), |known| {
            *known == identity.groups
        });
    if before.as_ref() != Some(&user) {
        let account = Account {
            user: user.clone(),
            password_hash: String::new(),
            identity: Some(identity.id),
        };
        store::access::save_account(change.access(), &account).await?;
        let action = if before.is_some() {
            Action::ChangeUser
        } else {
            Action::CreateUser
        };
        change.audit(AuditEvent {
            reason: Some("By their groups at the identity provider".into()),
            ..AuditEvent::new(action, before, &user).on(&user.name)
        });
    }
    if !has_same_groups {
        store::teams::set_groups(change.access(), &user.name, &identity.groups).await?;
    }
    Ok(user)
}

/// Uses the provider's name for the person, up to any `@`. If that is taken, a short hash of their
/// id is added to it.
fn choose_name(directory: &Directory, identity: &Identity) -> Result<Name> {
    let local_part = identity
        .name
        .split('@')
        .next()
        .unwrap_or_default()
        .to_ascii_lowercase();
    let mut plain = String::new();
    for character in local_part.chars().take(MAX_NAME_CHARS) {
        let is_allowed = character.is_ascii_alphanumeric() || "._".contains(character);
        plain.push(if is_allowed { character } else { '-' });
    }
    let with_hash = format!("{plain}-{}", &secret::hash(&identity.id)[..8]);
    for candidate in [plain, with_hash] {
        if let Ok(name) = candidate.parse::<Name>()
            && !directory.users.contains_key(&name)
            && !people::is_built_in(&name)
        {
            return Ok(name);
        }
    }
    Err(Error::conflict(
        "name_taken",
        "A local user has the name that you would get.",
    ))
}
