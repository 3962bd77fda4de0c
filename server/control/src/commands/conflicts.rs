//! Handles agents that hold a revision which the store does not have, as after a restore.
//!
//! A store that has gone backwards must neither release a kill switch nor bring back an old one. So
//! such an agent keeps what it has, and reports it. A person then adopts or discards what the
//! agents hold. Either choice makes a revision with a higher number than any agent has, and adds
//! the agents' revisions to those that the service knows.

use std::sync::Arc;

use fusebox_api::{Action, Receipt, Settle};
use fusebox_authoring::yaml::yaml_of;
use fusebox_domain::{
    Error, Result,
    access::permissions::Permission,
    audit::{AuditEvent, system_source},
    model::{
        diverged_state::DivergedState,
        known_revisions::RevisionHash,
        service_revision::{PolicyVersion, ServiceRevision},
    },
};
use fusebox_shared::{policy::ParsedPolicy, protocol::Snapshot, text::Reason};
use fusebox_store as store;

use super::transitions;
use crate::{
    registry::ServiceHandle,
    writer::{Change, WriteRequest, Writer, recovery},
};

/// Records the snapshot that an agent in conflict holds, unless it adds nothing to what is known.
pub async fn report(
    writer: &Arc<Writer>,
    service: Arc<ServiceHandle>,
    snapshot: Snapshot,
) -> Result<()> {
    let reported = DivergedState::of(snapshot, &service.current())?;
    if merge_if_new(&service.current(), &reported).is_none() {
        return Ok(());
    }
    writer
        .run_detached(record(writer.clone(), service, reported))
        .await?
}

/// Makes the store hold the policy and the overrides that the agents run.
pub async fn adopt(
    request: &WriteRequest,
    service: &Arc<ServiceHandle>,
    wanted: &Settle,
) -> Result<Receipt> {
    settle(request, service, Action::AdoptConflict, wanted).await
}

/// Makes the agents run what the store holds.
pub async fn discard(
    request: &WriteRequest,
    service: &Arc<ServiceHandle>,
    wanted: &Settle,
) -> Result<Receipt> {
    settle(request, service, Action::DiscardConflict, wanted).await
}

/// Merges a report into the service's conflict. Returns `None` if that changes nothing, or if the
/// reported revision has become known.
fn merge_if_new(current: &ServiceRevision, reported: &DivergedState) -> Option<DivergedState> {
    let merged = match &current.conflict {
        Some(known) => known.with(reported.clone()),
        None => reported.clone(),
    };
    let is_unchanged = current.conflict.as_deref() == Some(&merged);
    if is_unchanged
        || current
            .known_revisions
            .has(RevisionHash::of(&reported.revision.id))
    {
        return None;
    }
    Some(merged)
}

async fn record(
    writer: Arc<Writer>,
    service: Arc<ServiceHandle>,
    reported: DivergedState,
) -> Result<()> {
    // A whole fleet reports the same thing at once. Its reports queue here, and most of them then
    // find that they need no write lock.
    let _agents_lock = writer.capacity.agent_change_lock.lock().await;
    if merge_if_new(&service.current(), &reported).is_none() {
        return Ok(());
    }
    let mut change = writer.begin(system_source()).await?;
    let mut current = service.current();
    if current.revision.number == 0 {
        return Ok(());
    }
    let Some(diverged) = merge_if_new(&current, &reported) else {
        return Ok(());
    };

    if current.conflict.is_none() {
        recovery::after_conflict(&mut change, diverged.issued_at).await?;
        // Each restart since the store went backwards has moved the recovery baseline forward, past
        // overrides that agents in conflict should accept. This moves it back.
        let baseline = store::conflicts::last_old_revision(
            change.db(),
            &service.id,
            diverged.revision.number,
            diverged.issued_at,
        )
        .await?;
        current = Arc::new(current.with_recovery_baseline(baseline.min(current.recovery_baseline)));

        if diverged.is_harmless(&current) {
            let reason = "The store has the same policy, and nothing is engaged"
                .parse()
                .ok();
            save_settlement(
                &mut change,
                &service,
                &diverged,
                Action::DiscardConflict,
                reason.as_ref(),
            )
            .await?;
            return change.commit(()).await;
        }
        let event = AuditEvent::new(Action::FindConflict, (), diverged.to_conflict(&current, 1));
        change.audit(event.in_service(&service.id, None));
    }
    let next = current.without_new_revision(|next| next.conflict = Some(Arc::new(diverged)));
    change.update_without_revision(&service, next).await?;
    change.commit(()).await
}

async fn settle(
    request: &WriteRequest,
    service: &Arc<ServiceHandle>,
    action: Action,
    wanted: &Settle,
) -> Result<Receipt> {
    let mut change = request.begin_on(service, Permission::Operate).await?;
    let Some(diverged) = service.current().conflict.clone() else {
        let detail = format!(
            "{} has no conflict. Someone may have settled it.",
            service.id.name
        );
        return Err(Error::conflict("no_conflict", detail));
    };
    if wanted
        .seen
        .as_ref()
        .is_some_and(|seen| *seen != diverged.revision.id)
    {
        return Err(Error::conflict(
            "stale_version",
            "An agent has since reported a newer revision.",
        ));
    }
    let receipt = save_settlement(
        &mut change,
        service,
        &diverged,
        action,
        wanted.reason.as_ref(),
    )
    .await?;
    change.commit(receipt).await
}

/// Saves the revision that ends the conflict.
async fn save_settlement(
    change: &mut Change,
    service: &Arc<ServiceHandle>,
    diverged: &DivergedState,
    action: Action,
    reason: Option<&Reason>,
) -> Result<Receipt> {
    let current = service.current();
    let mut transition = transitions::begin(change, service, reason);
    transition.next.revision.number = diverged.highest.max(current.revision.number);
    transition.next.conflict = None;
    transition.next.known_revisions.extend(&diverged.revisions);
    for revision in &diverged.revisions {
        store::conflicts::settle(change.db(), &service.id, revision).await?;
    }
    if action == Action::AdoptConflict {
        let revision = transition.next.next_number();
        transition.next.overrides =
            diverged.adopted(&current, &change.source, revision, change.now);
        transition.next.ramp_downs.clear();
        transition.withdraw(None);
        if let Some(policy) = diverged.other_policy(&current)
            && let Some(reported) = diverged.policy.clone()
        {
            let text = format!(
                "# Adopted from the agents, which knew it as version {}.\n{}",
                reported.version,
                yaml_of(&reported.document)
            );
            let version = store::policies::highest(change.db(), &service.id).await? + 1;
            let written = ParsedPolicy {
                policy,
                document: reported.document,
                text,
            };
            transition.apply(Arc::new(PolicyVersion { version, written }));
            // Adopting needs no right in another team, so it must not move the service to one.
            transition.next.team.clone_from(&current.team);
        }
    }
    transition
        .revise(AuditEvent::new(action, diverged.to_conflict(&current, 0), ()).because(reason));
    let receipt = transitions::save(change, service, transition).await?;
    receipt.ok_or_else(|| Error::internal("a conflict was settled without a revision"))
}
