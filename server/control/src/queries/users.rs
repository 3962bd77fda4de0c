//! Reads users, and describes a caller's own session.

use fusebox_api::{Page, Session, SourceKind, User};
use fusebox_domain::{
    Error, Result,
    access::{
        Account,
        permissions::{Permission, Scope, authorize},
    },
};
use fusebox_shared::Name;

use crate::{auth::Caller, paging::Paging, registry::Registry};

/// Finds a user by name, ignoring letter case.
pub fn find(registry: &Registry, name: &str) -> Result<Account> {
    let users = &registry.directory().users;
    let unknown = || Error::unknown("user", name, "Fusebox", users.keys().map(Name::as_str));
    users
        .get(name.to_ascii_lowercase().as_str())
        .cloned()
        .ok_or_else(unknown)
}

pub fn list(registry: &Registry, paging: &Paging) -> Result<Page<User>> {
    let directory = registry.directory();
    let users = directory.users.values().map(|account| account.user.clone());
    paging.of(users, |user| user.name.to_string())
}

/// Describes the caller. Only someone who could finish an access review is asked for one.
pub fn describe_session(registry: &Registry, caller: Caller, is_demo: bool) -> Session {
    let has_password = caller.source.kind == SourceKind::User
        && find(registry, &caller.source.id).is_ok_and(|account| account.identity.is_none());
    let can_review = authorize(caller.principal(), Permission::ManageAccess, Scope::Server).is_ok();
    let access_review = if can_review {
        registry.directory().review_request()
    } else {
        None
    };
    Session {
        rights: caller.rights(),
        is_person: caller.is_person,
        source: caller.source,
        role: caller.role,
        has_password,
        demo: is_demo,
        access_review,
    }
}
