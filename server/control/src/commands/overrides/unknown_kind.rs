//! Releases an override whose kind only a newer release of Fusebox knows.
//!
//! This server cannot tell what such an override does. But it may be the only server left, and it
//! can end an override without understanding it.

use std::sync::Arc;

use fusebox_api::{Action, OverrideResult, ReleaseOverride, Subject};
use fusebox_domain::{Error, Result, audit::AuditEvent, model::carried::CarriedOverride};
use fusebox_shared::control::ControlState;
use serde_json::json;

use crate::{registry::ServiceHandle, writer::Change};

pub async fn release(
    change: &mut Change,
    service: &Arc<ServiceHandle>,
    unknown: &CarriedOverride,
    wanted: &ReleaseOverride,
) -> Result<OverrideResult> {
    let CarriedOverride {
        id,
        version,
        kind,
        target,
        owner,
        reason,
        ..
    } = unknown;
    if wanted.version.is_some_and(|seen| seen != *version) {
        return Err(Error::conflict(
            "stale_version",
            format!("The override is now at version {version}."),
        ));
    }
    let next = change.current(service).next(change.now, |next| {
        next.carried.retain(|other| other.id != *id)
    });
    let receipt = change
        .revise(service, next, Action::Release, Subject::Service)
        .await?;
    let before =
        json!({ "id": id, "kind": kind, "target": target, "owner": owner, "reason": reason });
    let event = AuditEvent {
        target: target.parse().ok(),
        ..AuditEvent::new(Action::Release, before, ())
    };
    change.audit(
        event
            .in_service(&service.id, Some(receipt.revision))
            .because(wanted.reason.as_ref()),
    );
    Ok(OverrideResult {
        position: ControlState::NORMAL,
        audience: Default::default(),
        engaged: None,
        replaced: None,
        released: Vec::new(),
        receipt: Some(receipt),
        warnings: Vec::new(),
    })
}
