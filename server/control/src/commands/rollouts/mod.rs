//! Moves a rollout, in which a candidate version goes to more and more instances while gates
//! compare them with the rest.
//!
//! People pause, resume, promote, approve and withdraw a rollout. Each of those commands names the
//! version, so that it cannot act on a later rollout by mistake. The job `rollouts` calls
//! [`take_due_action`] for everything that happens without a person.

mod rollback;

use std::sync::Arc;

use fusebox_api::{Promote, Rollout, RolloutState};
use fusebox_domain::{
    Error, Result,
    access::permissions::Permission,
    audit::system_source,
    rollouts::{
        decide::{Evaluation, NextAction},
        transition::RolloutTransition,
    },
};
use fusebox_shared::text::Reason;

pub use self::rollback::roll_back;
use super::transitions;
use crate::{
    queries::{
        policy_checks,
        rollouts::{describe, is_own_change},
    },
    registry::ServiceHandle,
    telemetry::{Telemetry, recent},
    writer::{Change, WriteRequest, Writer},
};

/// Holds a running rollout at its present stage.
pub async fn pause(
    request: &WriteRequest,
    service: &Arc<ServiceHandle>,
    version: u64,
    reason: Option<&Reason>,
) -> Result<Rollout> {
    let mut change = request.begin_on(service, Permission::Operate).await?;
    let rollout = describe(change.db(), service, &service.current(), version).await?;
    if rollout.state == RolloutState::Paused {
        return change.commit(rollout).await;
    }
    require_state(service, version, &rollout, &[RolloutState::Running])?;
    let mut transition = transitions::begin(&change, service, reason);
    transition.pause();
    commit(change, service, version, transition).await
}

/// Starts the present stage of a paused rollout again.
pub async fn resume(
    request: &WriteRequest,
    service: &Arc<ServiceHandle>,
    version: u64,
    reason: Option<&Reason>,
) -> Result<Rollout> {
    let registry = &request.writer.registry;
    let lint = policy_checks::lint_candidate(registry, service);
    let mut change = request.begin_on(service, Permission::EditPolicies).await?;
    let rollout = describe(change.db(), service, &service.current(), version).await?;
    if rollout.state == RolloutState::Running {
        return change.commit(rollout).await;
    }
    require_state(service, version, &rollout, &[RolloutState::Paused])?;
    let mut transition = transitions::begin(&change, service, reason);
    policy_checks::still_hold(registry, service, Some(lint))?;
    transition.resume();
    commit(change, service, version, transition).await
}

/// Moves a rollout to its next stage, or to every instance, without waiting for the gates.
pub async fn promote(
    request: &WriteRequest,
    service: &Arc<ServiceHandle>,
    version: u64,
    wanted: &Promote,
) -> Result<Rollout> {
    let registry = &request.writer.registry;
    let lint = policy_checks::lint_candidate(registry, service);
    let mut change = request.begin_on(service, Permission::EditPolicies).await?;
    let rollout = describe(change.db(), service, &service.current(), version).await?;
    if rollout.state == RolloutState::Complete {
        return change.commit(rollout).await;
    }
    require_state(
        service,
        version,
        &rollout,
        &[RolloutState::Running, RolloutState::Paused],
    )?;
    if wanted.passed.is_some_and(|passed| passed != rollout.passed) {
        let detail = format!(
            "The rollout has moved on, to stage {}. Look again.",
            rollout.passed + 1
        );
        return Err(Error::conflict("stale_version", detail));
    }
    let mut transition = transitions::begin(&change, service, wanted.reason.as_ref());
    policy_checks::still_hold(registry, service, Some(lint))?;
    transition.promote(wanted.all);
    commit(change, service, version, transition).await
}

/// Approves a version that someone else wrote, and begins its rollout.
pub async fn approve(
    request: &WriteRequest,
    telemetry: &Telemetry,
    service: &Arc<ServiceHandle>,
    version: u64,
    reason: Option<&Reason>,
) -> Result<Rollout> {
    let registry = &request.writer.registry;
    let lint = policy_checks::lint_candidate(registry, service);
    let baseline = recent::read(telemetry, service).await.baseline;
    let mut change = request.begin_on(service, Permission::EditPolicies).await?;
    rollback::refuse_if_rolled_back_since(&mut change, service, version).await?;
    let rollout = describe(change.db(), service, &service.current(), version).await?;
    require_state(
        service,
        version,
        &rollout,
        &[RolloutState::AwaitingApproval],
    )?;
    if is_own_change(registry, service, &change.source, &rollout.source) {
        return Err(Error::conflict(
            "own_change",
            "You wrote this version, so someone else must approve it. A token counts as the person who made it.",
        ));
    }
    let mut transition = transitions::begin(&change, service, reason);
    policy_checks::still_hold(registry, service, Some(lint))?;
    transition.approve();
    transition.begin(&baseline);
    commit(change, service, version, transition).await
}

/// Drops a version that awaits approval.
pub async fn withdraw(
    request: &WriteRequest,
    service: &Arc<ServiceHandle>,
    version: u64,
    reason: Option<&Reason>,
) -> Result<Rollout> {
    let mut change = request.begin_on(service, Permission::EditPolicies).await?;
    let rollout = describe(change.db(), service, &service.current(), version).await?;
    if rollout.state == RolloutState::Withdrawn {
        return change.commit(rollout).await;
    }
    require_state(
        service,
        version,
        &rollout,
        &[RolloutState::AwaitingApproval],
    )?;
    let mut transition = transitions::begin(&change, service, reason);
    transition.withdraw(None);
    commit(change, service, version, transition).await
}

/// Does whatever the service's rollout is due for, such as going to the next stage or rolling back.
pub async fn take_due_action(writer: &Arc<Writer>, service: &Arc<ServiceHandle>) -> Result<()> {
    let mut change = writer.begin(system_source()).await?;
    let mut lint = None;
    if transitions::begin(&change, service, None)
        .evaluation()
        .and_then(Evaluation::due)
        == Some(NextAction::Advance)
    {
        // Lint can take long, so it runs without the write lock.
        drop(change);
        lint = Some(policy_checks::lint_candidate(&writer.registry, service));
        change = writer.begin(system_source()).await?;
    }
    let mut transition = transitions::begin(&change, service, None);
    // Someone may have changed the rollout while this waited for the write lock.
    let Some(mut action) = transition.evaluation().and_then(Evaluation::due) else {
        return Ok(());
    };
    if action == NextAction::Advance
        && let Err(error) = policy_checks::still_hold(&writer.registry, service, lint)
    {
        action = NextAction::Pause(match error.findings.first() {
            Some(finding) => format!("{error} {finding}"),
            None => error.to_string(),
        });
    }
    transition.take(action);
    transitions::save(&mut change, service, transition).await?;
    change.commit(()).await
}

fn require_state(
    service: &ServiceHandle,
    version: u64,
    rollout: &Rollout,
    allowed: &[RolloutState],
) -> Result<()> {
    if allowed.contains(&rollout.state) {
        return Ok(());
    }
    let state = rollout.state.title().to_lowercase();
    let detail = format!(
        "Version {version} of {} is {state}. {}",
        service.id.name, rollout.why
    );
    Err(Error::conflict("rollout_state", detail))
}

/// Commits the transition, and returns the rollout as it then is.
async fn commit(
    mut change: Change,
    service: &Arc<ServiceHandle>,
    version: u64,
    transition: RolloutTransition,
) -> Result<Rollout> {
    let next = transition.outcome();
    transitions::save(&mut change, service, transition).await?;
    let rollout = describe(change.db(), service, &next, version).await?;
    change.commit(rollout).await
}
