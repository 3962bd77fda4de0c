//! Reads the audit log: all that a caller may see, or the changes just before a service's trouble.

use std::collections::BTreeSet;

use fusebox_api::{Action, AuditEntry, Page};
use fusebox_domain::{
    Result,
    access::permissions::{Permission, Scope, authorize},
    audit::Filter,
};
use fusebox_host::clock::now;
use fusebox_store::{self as store, Store};
use fusebox_telemetry::MINUTE;

use crate::{
    auth::Caller,
    paging::Paging,
    registry::{Registry, ServiceHandle},
};

/// How far before the start of a service's trouble to look for changes, in milliseconds.
const PRIOR_WINDOW: i64 = 30 * MINUTE;
const MAX_PRIOR_DEPENDENCIES: usize = 20;
const MAX_PRIOR_CHANGES_PER_SERVICE: usize = 200;

/// Lists the entries that match `filter`, newest first. A token that is limited to one environment
/// gets only that environment's, and only admins get those about users and tokens.
pub async fn list(
    store: &Store,
    caller: &Caller,
    mut filter: Filter,
    paging: &Paging,
) -> Result<Page<AuditEntry>> {
    match &filter.environment {
        Some(environment) => authorize(
            caller.principal(),
            Permission::View,
            Scope::Within(environment),
        )?,
        None => filter.environment = caller.environment.clone(),
    }
    let includes_access = caller.principal().has(Permission::ManageAccess);
    let (below, limit) = paging.descending()?;
    let mut db = store.reader().await?;
    let entries = store::audit::list(&mut db, &filter, includes_access, below, limit).await?;
    paging.cut(entries, |entry| entry.id.to_string())
}

/// Lists the changes that reached the service, or its failing dependencies, shortly before its
/// present condition began. The newest is first.
pub async fn list_prior_changes(
    registry: &Registry,
    store: &Store,
    handle: &ServiceHandle,
    paging: &Paging,
) -> Result<Page<AuditEntry>> {
    let service = handle.view(|view| view.service());
    let began = service.summary.health.since.unwrap_or(now()).0;
    let mut failing: BTreeSet<&str> = service.failing_calls().map(|call| &*call.callee).collect();
    failing.remove(handle.id.name.as_str());
    let dependencies = failing
        .into_iter()
        .filter_map(|name| registry.find(&handle.id.environment, name));
    let mut ids: Vec<_> = dependencies
        .take(MAX_PRIOR_DEPENDENCIES)
        .map(|dependency| dependency.id.clone())
        .collect();
    ids.push(handle.id.clone());

    let db = &mut *store.reader().await?;
    let mut changes = Vec::new();
    for id in &ids {
        let window = began - PRIOR_WINDOW..began;
        changes
            .extend(store::audit::of_service(db, id, window, MAX_PRIOR_CHANGES_PER_SERVICE).await?);
    }
    // Only an entry with a revision changed what agents run, but a note may mark a deploy.
    changes.retain(|entry| {
        entry.action == Action::Annotate
            || (entry.revision.is_some() && entry.action != Action::RegisterService)
    });
    paging.of(changes, |entry| format!("{:020}", u64::MAX - entry.id))
}
