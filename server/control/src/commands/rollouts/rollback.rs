//! Returns a service to an earlier policy version.
//!
//! A rollback is for emergencies, so no lint, approval or override holds it up. Several people, or
//! a person and a gate, may roll back at once. Only the first should have any effect.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use fusebox_api::{Action, AuditEntry, RollBack, RolledBack, SourceKind};
use fusebox_domain::{
    Error, Result, access::permissions::Permission, audit::Filter,
    model::service_revision::ServiceRevision,
};
use fusebox_shared::{Name, control::ControlKind, policy::Policy, text::listed, time::humanize};
use fusebox_store as store;

use crate::{
    commands::transitions,
    queries::{policies, policy_checks::stops_enforcing},
    registry::ServiceHandle,
    writer::{Change, WriteRequest},
};

/// A person who rolls back this soon after a gate did most likely wants what the gate has done.
const RECENT_ROLLBACK: Duration = Duration::from_secs(300);

enum Target {
    Version(u64),
    /// There is nothing to do, for the reason given.
    Unchanged(String),
}

pub async fn roll_back(
    request: &WriteRequest,
    service: &Arc<ServiceHandle>,
    wanted: &RollBack,
) -> Result<RolledBack> {
    let mut change = request.begin_on(service, Permission::Operate).await?;
    let current = service.current();
    let name = service.id.name.clone();
    let Some(stable) = current.policy_version() else {
        return Err(Error::conflict(
            "no_earlier_version",
            format!("{name} has no policy."),
        ));
    };
    let rollout = current.rollout.as_ref();
    let candidate = rollout
        .filter(|rollout| !rollout.is_proposal())
        .map(|rollout| rollout.candidate.version);

    let version = match choose_target(&mut change, service, stable, candidate, wanted).await? {
        Target::Version(version) => version,
        Target::Unchanged(outcome) => {
            return change
                .commit(RolledBack {
                    service: name,
                    version: stable,
                    receipt: None,
                    outcome,
                })
                .await;
        }
    };
    let policy = policies::policy_version(change.db(), service, version).await?;
    let lost_routes = overridden_routes_missing_from(&policy.written.policy, &current);
    let mut lost_switches = BTreeSet::new();
    for active in &current.overrides {
        if active.kind.control_kind() == ControlKind::Switch
            && stops_enforcing(&current, &policy.written.policy, &active.target)
        {
            lost_switches.insert(&active.target);
        }
    }
    let warnings = safeguard_warnings(&current, &policy.written.policy, version);
    let mut transition = transitions::begin(&change, service, Some(&wanted.reason));
    transition.roll_back(policy);
    let receipt = transitions::save(&mut change, service, transition).await?;

    let abandoned = candidate.unwrap_or(stable);
    let mut outcome = format!("{name} went from version {abandoned} to version {version}.");
    outcome += &warnings;
    for route in lost_routes {
        outcome += &format!(
            " Version {version} has no route {route}, so the override on it no longer stops anything."
        );
    }
    for switch in lost_switches {
        outcome += &format!(
            " In version {version}, no route or dependency obeys {switch}, so only a check in the service's code still does."
        );
    }
    if let Some(proposal) = rollout.filter(|rollout| rollout.is_proposal()) {
        let waiting = proposal.candidate.version;
        outcome += &format!(
            " Version {waiting} was written on top of version {abandoned}, so it goes back to its author \
             and can no longer be approved."
        );
    }
    change
        .commit(RolledBack {
            service: name,
            version,
            receipt,
            outcome,
        })
        .await
}

/// Returns a sentence for each guard that the rollback drops, and one if the policy that it returns
/// to names another team. Each has a space before it.
fn safeguard_warnings(current: &ServiceRevision, target: &Policy, version: u64) -> String {
    let mut text = String::new();
    for guard in current
        .stable_policy()
        .iter()
        .flat_map(|policy| &policy.guards)
    {
        if !target
            .guards
            .iter()
            .any(|kept| (kept.at_most, &kept.of) == (guard.at_most, &guard.of))
        {
            text += &format!(
                " Version {version} lacks the guard on {}.",
                listed(&guard.of)
            );
        }
    }
    if let Some(team) = current
        .team
        .as_ref()
        .filter(|_| target.team != current.team)
    {
        text += &format!(
            " It still belongs to team {team}, which version {version} does not say. Put \"team: {team}\" in its next version."
        );
    }
    text
}

/// Nothing may block a rollback, so it can take away a route that an override names.
fn overridden_routes_missing_from<'a>(
    target: &Policy,
    current: &'a ServiceRevision,
) -> BTreeSet<&'a Name> {
    let mut routes = current.route_names();
    routes.retain(|route| {
        let is_overridden = current
            .overrides
            .iter()
            .any(|active| active.target == **route);
        is_overridden && target.route(route).is_none()
    });
    routes
}

async fn choose_target(
    change: &mut Change,
    service: &ServiceHandle,
    stable: u64,
    candidate: Option<u64>,
    wanted: &RollBack,
) -> Result<Target> {
    let name = &service.id.name;
    if let Some(from) = wanted.from
        && from != stable
        && Some(from) != candidate
    {
        return Ok(Target::Unchanged(format!(
            "Version {from} is not running. {name} is at version {stable}."
        )));
    }

    if let Some(to) = wanted.to {
        if to == stable && candidate.is_none() {
            return Ok(Target::Unchanged(format!(
                "{name} is already at version {stable}."
            )));
        }
        if !policies::find(change.db(), service, to)
            .await?
            .summary
            .was_stable
        {
            let detail = format!("Version {to} has never been stable. To try it again, apply it.");
            return Err(Error::conflict("never_stable", detail));
        }
        return Ok(Target::Version(to));
    }

    // During a rollout, a rollback abandons the candidate, unless it names the stable version.
    if candidate.is_some() && wanted.from != Some(stable) {
        return Ok(Target::Version(stable));
    }
    if let Some(done) = describe_recent_automatic_rollback(change, service).await?
        && wanted.from.is_none()
    {
        return Ok(Target::Unchanged(format!(
            "{done} To go further back, name the version."
        )));
    }
    match store::version_status::last_replaced(change.db(), &service.id).await? {
        Some(previous) => Ok(Target::Version(previous)),
        None => {
            let detail = format!("{name} has no version before {stable} to go back to.");
            Err(Error::conflict("no_earlier_version", detail))
        }
    }
}

/// Refuses to approve a version that was written before the last rollback.
///
/// A rollback withdraws such a version. But an earlier release of Fusebox did not, so the store may
/// still hold one.
pub(super) async fn refuse_if_rolled_back_since(
    change: &mut Change,
    service: &ServiceHandle,
    version: u64,
) -> Result<()> {
    let current = service.current();
    let awaits_approval = current
        .rollout
        .as_ref()
        .is_some_and(|rollout| rollout.is_proposal() && rollout.candidate.version == version);
    if !awaits_approval {
        return Ok(());
    }
    let written_at = policies::find(change.db(), service, version)
        .await?
        .summary
        .created_at;
    let Some(rollback) = last_rollback(change, service)
        .await?
        .filter(|entry| entry.at > written_at)
    else {
        return Ok(());
    };
    let detail = format!(
        "After version {version} was written, {} {}. Approving it could undo that. Withdraw it, and apply it again.",
        rollback.source.name,
        rollback.describe()
    );
    Err(Error::conflict("rollout_state", detail))
}

/// Describes the last rollback, if a gate made it recently and it is still in effect.
async fn describe_recent_automatic_rollback(
    change: &mut Change,
    service: &ServiceHandle,
) -> Result<Option<String>> {
    let Some(entry) = last_rollback(change, service).await? else {
        return Ok(None);
    };
    let age = change.now.since(entry.at);
    let is_in_effect = entry.after["version"].as_u64() == service.current().policy_version();
    if entry.source.kind == SourceKind::System && age < RECENT_ROLLBACK && is_in_effect {
        return Ok(Some(format!(
            "{} ago, Fusebox {}.",
            humanize(age),
            entry.describe()
        )));
    }
    Ok(None)
}

async fn last_rollback(change: &mut Change, service: &ServiceHandle) -> Result<Option<AuditEntry>> {
    let filter = Filter {
        environment: Some(service.id.environment.clone()),
        service: Some(service.id.name.clone()),
        action: Some(Action::RollBack),
        ..Filter::default()
    };
    Ok(store::audit::list(change.db(), &filter, false, i64::MAX, 1)
        .await?
        .pop())
}
