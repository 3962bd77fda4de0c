//! Adds edits of a service's overrides to a change, as one revision with its audit events.

use std::sync::Arc;

use fusebox_api::{Action, Override, OverrideResult, Receipt, RolloutState};
use fusebox_domain::{
    Result,
    audit::AuditEvent,
    model::rollout_record::ActiveRollout,
    overrides::{
        edit,
        edit::{Edited, OverrideEdit},
    },
    rollouts::decide::NextAction,
};
use fusebox_shared::text::Reason;

use crate::{commands::transitions, registry::ServiceHandle, writer::Change};

pub struct Saved {
    /// The receipt, whose subject is the control of the last edit. There is none if no override was
    /// engaged or ended.
    pub receipt: Option<Receipt>,
    /// What else the edits did, such as pausing a rollout.
    pub warnings: Vec<String>,
}

/// Saves one edit, and describes the result for whoever asked for it.
pub async fn save(
    change: &mut Change,
    service: &Arc<ServiceHandle>,
    edit: OverrideEdit,
    reason: Option<&Reason>,
) -> Result<OverrideResult> {
    let Saved {
        receipt,
        mut warnings,
    } = save_all(change, service, std::slice::from_ref(&edit), reason).await?;

    let next = change.current(service);
    let control = &edit.control;
    let position = next.position(control);
    let is_outranked = edit
        .engaged
        .as_ref()
        .is_none_or(|engaged| position > engaged.position());
    if is_outranked
        && let Some(strongest) = next
            .overrides_on(control)
            .find(|other| other.position() == position)
    {
        warnings.insert(
            0,
            format!(
                "{} still holds {control} at {position}.",
                strongest.source.name
            ),
        );
    }
    Ok(OverrideResult {
        position,
        replaced: edit.replaced().cloned(),
        released: edit.released().to_vec(),
        engaged: edit.engaged,
        receipt,
        warnings,
    })
}

/// Saves any number of edits to one service. Engaging an override also pauses its rollout.
pub async fn save_all(
    change: &mut Change,
    service: &Arc<ServiceHandle>,
    edits: &[OverrideEdit],
    reason: Option<&Reason>,
) -> Result<Saved> {
    let Edited {
        mut next,
        stopped_ramp_downs,
    } = edit::apply(&change.current(service), edits, &change.source, change.now);

    let mut warnings = Vec::new();
    let mut pause_event = None;
    let mut engagements = edits.iter().filter(|edit| edit.action == Action::Engage);
    if let Some(engaged) = engagements.find_map(|edit| edit.engaged.as_ref())
        && let Some((rollout, event)) = pause_rollout(change, service, engaged)
    {
        warnings.push(format!(
            "This paused the rollout of version {}.",
            rollout.candidate.version
        ));
        next.rollout = Some(Arc::new(rollout));
        pause_event = Some(event);
    }
    if !stopped_ramp_downs.is_empty() {
        warnings.push("This ended the stepped release.".into());
    }

    let receipt = if let Some(last) = edits.iter().rfind(|edit| !edit.is_empty()) {
        let subject = next.subject(&last.control);
        let next = next.next(change.now, |_| {});
        Some(change.revise(service, next, last.action, subject).await?)
    } else {
        change.update_without_revision(service, next).await?;
        None
    };

    let revision = receipt.as_ref().map(|receipt| receipt.revision);
    for event in edits.iter().flat_map(OverrideEdit::audit_events) {
        change.audit(event.in_service(&service.id, revision).because(reason));
    }
    for event in stopped_ramp_downs.into_iter().chain(pause_event) {
        change.audit(event.in_service(&service.id, None));
    }
    Ok(Saved { receipt, warnings })
}

/// Returns the service's rollout in the paused state, with the audit event, if it is running.
///
/// An override changes what the rollout's gates would measure, and it means that someone is
/// handling an incident.
fn pause_rollout(
    change: &Change,
    service: &ServiceHandle,
    engaged: &Override,
) -> Option<(ActiveRollout, AuditEvent)> {
    let current = change.current(service);
    if current.rollout.as_ref()?.record.state != RolloutState::Running {
        return None;
    }
    let mut transition = transitions::begin(change, service, None);
    let why = format!(
        "{} set {} to {}.",
        engaged.source.name,
        engaged.control(),
        engaged.position()
    );
    transition.take(NextAction::Pause(why));
    transition.open.zip(transition.audit_events.pop())
}
