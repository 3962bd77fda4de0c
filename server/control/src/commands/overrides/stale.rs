//! Stops a caller from acting on overrides that have changed since the caller saw them.
//!
//! The dashboard sends the versions that it showed. If they are out of date, the error says who
//! changed what, which is read from the audit log.

use fusebox_api::{AuditEntry, Override, Seen, state_in_words};
use fusebox_domain::{Error, Result, audit::Filter, overrides::rules};
use fusebox_shared::{Time, control::Control, time::humanize};
use fusebox_store as store;

use crate::{registry::ServiceHandle, writer::Change};

/// How many of a target's newest audit entries are searched for the last change to its control.
const MAX_AUDIT_ENTRIES: usize = 16;

/// Returns the overrides on a control. Fails if `seen` is given and differs from them.
pub async fn overrides_as_seen(
    change: &mut Change,
    service: &ServiceHandle,
    control: &Control,
    seen: Option<&[Seen]>,
) -> Result<Vec<Override>> {
    let active: Vec<_> = service.current().overrides_on(control).cloned().collect();
    if seen.is_some_and(|seen| !rules::as_seen(&active, seen)) {
        return Err(stale_version_error(change, service, control).await?);
    }
    Ok(active)
}

/// Returns one override. Fails if it has ended, or if `seen_version` is given and out of date.
pub async fn override_as_seen(
    change: &mut Change,
    service: &ServiceHandle,
    id: &str,
    seen_version: Option<u64>,
) -> Result<Override> {
    let current = service.current();
    let Some(active) = current.overrides.iter().find(|active| active.id == id) else {
        return Err(
            match store::audit::ending_of(change.db(), &service.id, id).await? {
                Some(entry) => Error::conflict("stale_version", describe(&entry, change.now)),
                None => Error::not_found(
                    "unknown_override",
                    format!("{} has no such override.", service.id.name),
                ),
            },
        );
    };
    if seen_version.is_some_and(|version| version != active.version) {
        return Err(stale_version_error(change, service, &active.control()).await?);
    }
    Ok(active.clone())
}

async fn stale_version_error(
    change: &mut Change,
    service: &ServiceHandle,
    control: &Control,
) -> Result<Error> {
    let filter = Filter {
        environment: Some(service.id.environment.clone()),
        service: Some(service.id.name.clone()),
        target: Some(control.name.clone()),
        ..Filter::default()
    };
    let recent =
        store::audit::list(change.db(), &filter, false, i64::MAX, MAX_AUDIT_ENTRIES).await?;
    let last_change = recent
        .iter()
        .find(|entry| entry.revision.is_some() && entry.control().as_ref() == Some(control));
    let what_happened = match last_change {
        Some(entry) => describe(entry, change.now),
        None => format!("{control} is not as you saw it."),
    };
    let position = service.view(|view| {
        let overrides = view.current.overrides_on(control);
        state_in_words(
            &overrides
                .map(|active| view.active(active))
                .collect::<Vec<_>>(),
        )
    });
    Ok(Error::conflict(
        "stale_version",
        format!("{what_happened} It is now {position}."),
    ))
}

fn describe(entry: &AuditEntry, now: Time) -> String {
    format!(
        "{} ago, {} {}.",
        humanize(now.since(entry.at)),
        entry.source.name,
        entry.describe()
    )
}
