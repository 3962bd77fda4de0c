//! Retires, restores and renames services.
//!
//! Nothing is deleted. A retired service keeps its versions, its history and its audit entries, and
//! only leaves the lists and lint. A rename gives the policy to a new service and retires the old one.

use std::sync::Arc;

use fusebox_api::{LifecycleResult, Rename};
use fusebox_authoring::{
    lint::Observations,
    yaml::{Content, Draft},
};
use fusebox_domain::{
    Error, Result,
    access::permissions::Permission,
    ids::ServiceId,
    model::service_revision::{PolicyVersion, ServiceRevision},
};
use fusebox_shared::{
    Name,
    policy::{self, ParsedPolicy, PolicyFile},
    text::{Reason, count, listed},
};
use fusebox_store as store;
use tokio::task::block_in_place;

use super::{ownership, transitions};
use crate::{
    cluster::version::Feature,
    queries::policy_checks,
    registry::{Registry, ServiceHandle},
    writer::{Change, WriteRequest},
};

/// Fails if the service is in use, since nobody would then see what it does.
pub fn require_unused(service: &ServiceHandle) -> Result<()> {
    let current = service.current();
    let overrides = (current.overrides.len() + current.carried.len()) as u64;
    let (what, remedy) = match (
        service.running_agents(),
        overrides,
        service.telemetry.targets().len() as u64,
    ) {
        (0, 0, 0) => return Ok(()),
        (0, 0, targets) => (count(targets, "scrape target"), "Remove"),
        (0, overrides, _) => (count(overrides, "engaged override"), "Release"),
        (agents, ..) => (count(agents, "live agent"), "Stop"),
    };
    let detail = format!(
        "{} cannot be retired while it has {what}. {remedy} that first.",
        service.id.name
    );
    Err(Error::conflict("service_in_use", detail))
}

async fn begin(request: &WriteRequest, service: &ServiceHandle) -> Result<Change> {
    let mut change = request.begin_on(service, Permission::EditPolicies).await?;
    change.require(Feature::Lifecycle).await?;
    Ok(change)
}

pub async fn retire(
    request: &WriteRequest,
    service: &Arc<ServiceHandle>,
    reason: Option<&Reason>,
) -> Result<LifecycleResult> {
    let mut change = begin(request, service).await?;
    let name = &service.id.name;
    if service.current().is_retired() {
        return change
            .commit(LifecycleResult {
                outcome: format!("{name} was already retired."),
            })
            .await;
    }
    require_unused(service)?;
    let mut transition = transitions::begin(&change, service, reason);
    transition.retire(false, None);
    transitions::save(&mut change, service, transition).await?;
    let callers = callers_note(&request.writer.registry, &service.id);
    let outcome = format!("Retired {name}. Its versions, history and audit entries stay.{callers}");
    change.commit(LifecycleResult { outcome }).await
}

pub async fn restore(
    request: &WriteRequest,
    service: &Arc<ServiceHandle>,
    reason: Option<&Reason>,
) -> Result<LifecycleResult> {
    let mut change = begin(request, service).await?;
    let name = &service.id.name;
    let outcome = if service.current().is_retired() {
        format!("Restored {name}, with the policy that it had.")
    } else {
        format!("{name} was not retired.")
    };
    let mut transition = transitions::begin(&change, service, reason);
    transition.restore();
    transitions::save(&mut change, service, transition).await?;
    change.commit(LifecycleResult { outcome }).await
}

pub async fn rename(
    request: &WriteRequest,
    service: &Arc<ServiceHandle>,
    wanted: &Rename,
) -> Result<LifecycleResult> {
    let registry = &request.writer.registry;
    let mut change = begin(request, service).await?;
    let current = service.current();
    let (from, to) = (&service.id.name, &wanted.to);
    let written = renamed_policy(&current, to)?;
    require_unused(service)?;
    if registry.needs_approval(&service.id.environment) {
        let detail = format!(
            "In this environment, a policy for {to} needs approval. Apply it under that name, and then retire {from}."
        );
        return Err(Error::conflict("cannot_rename", detail));
    }

    let id = ServiceId {
        environment: service.id.environment.clone(),
        name: to.clone(),
    };
    registry.refuse_similar_name(&id)?;
    let successor = registry.existing_or_new(id)?;
    if successor.is_listed() {
        return Err(Error::conflict(
            "name_taken",
            format!("There is already a service called {to}."),
        ));
    }
    ownership::require_editor(
        registry,
        &request.caller,
        &successor.current(),
        &written.policy,
    )?;

    let findings = block_in_place(|| {
        policy_checks::findings(
            registry,
            &service.id.environment,
            &[&written.policy],
            &[],
            &Observations::default(),
        )
    });
    policy_checks::refuse_errors(findings, "Nothing was renamed")?;

    let version = store::policies::highest(change.db(), &successor.id).await? + 1;
    let mut transition = transitions::begin(&change, &successor, wanted.reason.as_ref());
    transition.succeed(&current);
    transition.apply(Arc::new(PolicyVersion { version, written }));
    transition.next.team.clone_from(&current.team);
    transitions::save(&mut change, &successor, transition).await?;

    let mut transition = transitions::begin(&change, service, wanted.reason.as_ref());
    transition.retire(false, Some(to.clone()));
    transitions::save(&mut change, service, transition).await?;

    let callers = callers_note(registry, &service.id);
    let outcome = format!(
        "Renamed {from} to {to}. Its earlier history stays under {from}, and so do its tokens, grants and alert rules.{callers}"
    );
    change.commit(LifecycleResult { outcome }).await
}

/// Returns the stable policy with another name in its `service` field, and with its comments.
fn renamed_policy(current: &ServiceRevision, to: &Name) -> Result<ParsedPolicy> {
    let from = &current.id.name;
    let refusal = |why: &str| {
        Error::conflict(
            "cannot_rename",
            format!("{from} cannot be renamed, because {why}."),
        )
    };
    if current.is_retired() {
        return Err(refusal("it is retired"));
    }
    if current.rollout.is_some() {
        return Err(refusal("a new version of its policy is under way"));
    }
    let stable = current
        .policy
        .as_ref()
        .ok_or_else(|| refusal("it has no policy"))?;
    let unreadable = || refusal("this release cannot rewrite its policy");
    let mut draft = Draft::new(&stable.written.text).ok_or_else(unreadable)?;
    if !draft.set(&["service"], Some(Content::text(to))) {
        return Err(unreadable());
    }
    let file = PolicyFile {
        name: to.to_string(),
        text: draft.into_text(),
    };
    policy::parse_files(&[file])
        .map_err(Error::invalid_policy)?
        .pop()
        .ok_or_else(unreadable)
}

/// Returns a sentence, with a space before it, if other policies still call the service.
fn callers_note(registry: &Registry, id: &ServiceId) -> String {
    let mut callers = Vec::new();
    for service in registry.services(&id.environment) {
        let current = service.current();
        let mut dependencies = current
            .stable_policy()
            .into_iter()
            .flat_map(|policy| policy.dependencies.values());
        if !current.is_retired()
            && service.id != *id
            && dependencies.any(|dependency| dependency.service == id.name)
        {
            callers.push(service.id.name.clone());
        }
    }
    if callers.is_empty() {
        return String::new();
    }
    format!(
        " It is still a dependency in the policy of {}.",
        listed(&callers)
    )
}
