//! Reads policies: their versions, the difference between two, and what one instance runs.

use std::sync::Arc;

use fusebox_api::{CurrentPolicy, Diff, Effective, Page, PolicyText, Version, VersionSummary};
use fusebox_authoring::text_diff;
use fusebox_domain::{Error, Result, model::service_revision::PolicyVersion, views::View};
use fusebox_shared::{
    Name,
    policy::{self, settings::Setting},
};
use fusebox_store::{self as store, Connection, Store};
use tokio::task::block_in_place;

use crate::{
    paging::Paging,
    registry::{Registry, ServiceHandle},
};

fn unknown_version(service: &ServiceHandle, version: u64) -> Error {
    Error::not_found(
        "unknown_version",
        format!("{} has no version {version}.", service.id.name),
    )
}

/// Returns a version's text and summary.
pub async fn find(db: &mut Connection, service: &ServiceHandle, version: u64) -> Result<Version> {
    store::policies::version(db, &service.id, version)
        .await?
        .ok_or_else(|| unknown_version(service, version))
}

/// Returns a version's parsed policy. The stable version and the candidate come from memory.
pub async fn policy_version(
    db: &mut Connection,
    service: &ServiceHandle,
    version: u64,
) -> Result<Arc<PolicyVersion>> {
    if let Some(in_memory) = service.current().find_version(version) {
        return Ok(in_memory.clone());
    }
    store::policies::policy_version(db, &service.id, version)
        .await?
        .ok_or_else(|| unknown_version(service, version))
}

/// Lists the stable version and the candidate of each service that has a policy, by name.
pub fn list(
    registry: &Registry,
    environment: &str,
    paging: &Paging,
) -> Result<Page<CurrentPolicy>> {
    let services = registry.services(&registry.environment(environment)?);
    let with_policy = services
        .iter()
        .map(|service| service.current())
        .filter(|current| current.latest().is_some() && !current.is_retired());
    let page = paging.of(with_policy, |current| current.id.name.to_string())?;
    let text_of = |policy_version: &Arc<PolicyVersion>| PolicyText {
        version: policy_version.version,
        text: policy_version.written.text.clone(),
    };
    let mut items = Vec::new();
    for current in page.items {
        items.push(CurrentPolicy {
            service: current.id.name.clone(),
            stable: current.policy.as_ref().map(text_of),
            candidate: current
                .rollout
                .as_ref()
                .map(|open| text_of(&open.candidate)),
        });
    }
    Ok(Page {
        items,
        next: page.next,
    })
}

/// Lists a service's versions, newest first.
pub async fn list_versions(
    store: &Store,
    service: &ServiceHandle,
    paging: &Paging,
) -> Result<Page<VersionSummary>> {
    let (below, limit) = paging.descending()?;
    let versions =
        store::policies::list(&mut *store.reader().await?, &service.id, below, limit).await?;
    paging.cut(versions, |summary| summary.version.to_string())
}

pub async fn get_version(store: &Store, service: &ServiceHandle, version: u64) -> Result<Version> {
    find(&mut *store.reader().await?, service, version).await
}

pub async fn diff(store: &Store, service: &ServiceHandle, from: u64, to: u64) -> Result<Diff> {
    let db = &mut *store.reader().await?;
    let before = policy_version(db, service, from).await?;
    let after = policy_version(db, service, to).await?;
    Ok(Diff {
        from,
        to,
        changes: policy::diff(Some(&before.written.policy), &after.written.policy),
        text_diff: block_in_place(|| text_diff::unified(&before.written.text, &after.written.text)),
    })
}

/// Returns the settings that an instance runs, according to its last report.
pub async fn effective(
    store: &Store,
    service: &ServiceHandle,
    instance: Name,
) -> Result<Effective> {
    let mut effective = service.view(|view| effective_overrides(view, instance))?;
    if let Some(version) = effective.version {
        let policy_version = policy_version(&mut *store.reader().await?, service, version).await?;
        effective.settings = policy_version.written.policy.settings();
    }
    Ok(effective)
}

/// Fills in everything but the policy's own settings, which may have to be read from the store.
fn effective_overrides(view: View<'_>, instance: Name) -> Result<Effective> {
    let View {
        current,
        fleet,
        instant,
        ..
    } = view;
    let boots = fleet.agents().iter().filter(|(id, _)| id.name == instance);
    let Some((_, agent)) = boots.max_by_key(|(_, agent)| agent.last_heard()) else {
        let known = fleet.agents().keys().map(|id| id.name.as_str());
        return Err(Error::unknown(
            "instance",
            &instance,
            &current.id.name,
            known,
        ));
    };
    let mut above = Vec::new();
    if let Some(status) = &agent.status {
        for (name, position) in &status.emergency {
            above.push(Setting {
                field: name.to_string(),
                value: format!("{position}, by its emergency file"),
            });
        }
    }
    for active in &current.overrides {
        if agent.obeys(active) {
            let value = format!("{}, by {}", active.state(), active.source.name);
            above.push(Setting {
                field: active.control().to_string(),
                value,
            });
        }
    }
    Ok(Effective {
        state: agent.state(&current.revision, instant),
        version: agent
            .status
            .as_ref()
            .and_then(|status| status.policy_version),
        canary: current.is_canary(&instance),
        above,
        settings: Vec::new(),
        instance,
    })
}
