//! Adds edits of a service's overrides to a change, as one revision with its audit events.

use std::{cmp::Reverse, sync::Arc};

use fusebox_api::{Action, Override, OverrideResult, Receipt, RolloutState, override_wording};
use fusebox_domain::{
    Result,
    audit::AuditEvent,
    model::{
        glass_break::GlassBreak, rollout_record::ActiveRollout, service_revision::ServiceRevision,
    },
    overrides::{
        edit,
        edit::{Edited, OverrideEdit, audience_of},
        guards,
    },
    rollouts::decide::NextAction,
    secret,
};
use fusebox_shared::text::Reason;
use serde_json::json;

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
    let audience = audience_of(std::slice::from_ref(&edit));
    let position = next.position_for(control, &audience);

    // After a release, any override that stays is worth a warning. After an engagement, only one
    // that outranks it is.
    let is_notable = |other: &&Override| {
        edit.engaged.as_ref().is_none_or(|engaged| {
            other.position() > engaged.position() && other.audience.and(&audience).is_some()
        })
    };
    if let Some(other) = next
        .overrides_on(control)
        .filter(is_notable)
        .min_by_key(|other| Reverse(other.position()))
    {
        warnings.insert(
            0,
            format!(
                "{} still holds {control} at {}.",
                other.source.name,
                other.state()
            ),
        );
    }
    Ok(OverrideResult {
        position,
        audience,
        replaced: edit.replaced().cloned(),
        released: edit.released().to_vec(),
        engaged: edit.engaged,
        receipt,
        warnings,
    })
}

/// Saves any number of edits to one service, unless a guard of its policy refuses one. Engaging an override also pauses its rollout.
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
    let exceptions = check_exceptions(
        change,
        &change.current(service),
        &next,
        edits,
        &mut warnings,
    )?;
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
        let subject = next.subject(&last.control, audience_of(edits));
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
    for event in exceptions {
        change.audit(event.in_service(&service.id, None).because(reason));
    }
    for event in stopped_ramp_downs.into_iter().chain(pause_event) {
        change.audit(event.in_service(&service.id, None));
    }
    Ok(Saved { receipt, warnings })
}

/// Refuses an edit that breaks a guard, unless it may pass it. Returns an audit event for each guard
/// that is passed and for each breaking of glass, which it also records for the owners.
fn check_exceptions(
    change: &mut Change,
    current: &ServiceRevision,
    next: &ServiceRevision,
    edits: &[OverrideEdit],
    warnings: &mut Vec<String>,
) -> Result<Vec<AuditEvent>> {
    let mut events = Vec::new();
    for edit in edits {
        let Some(engaged) = &edit.engaged else {
            continue;
        };
        if let Some(breach) = guards::breach(current, next, engaged) {
            if !edit.waivers.passes_guards {
                return Err(breach.refusal(&engaged.service));
            }
            warnings.push(format!(
                "This was forced past a guard. {}",
                breach.sentence(&engaged.service)
            ));
            let details = json!({ "guard": breach.limit(), "because": breach.guard.because });
            events.push(AuditEvent::new(Action::PassGuard, (), details).on(&engaged.target));
        }
        if edit.waivers.breaks_glass {
            let glass = GlassBreak {
                id: secret::id(),
                service: current.id.clone(),
                at: change.now,
                by: change.source.name.clone(),
                what: override_wording::engaging(engaged),
                reason: engaged.reason.clone(),
            };
            change.writes().add_glass_break(&glass);
            warnings.push(format!("You broke glass. It stays in the handoff of {}'s owners until they acknowledge it.", engaged.service));
            events.push(AuditEvent::new(Action::BreakGlass, (), engaged).on(&engaged.target));
        }
    }
    Ok(events)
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
        engaged.state()
    );
    transition.take(NextAction::Pause(why));
    transition.open.zip(transition.audit_events.pop())
}
