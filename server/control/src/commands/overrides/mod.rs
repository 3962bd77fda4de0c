//! Engages, changes and releases overrides.
//!
//! Every command here takes the same four steps:
//!
//! 1. It begins a [`Change`], which takes the write lock and opens a transaction, and then checks the
//!    caller's [`clearance`].
//! 2. It asks the domain's [`rules`] what should happen, and describes that as an [`OverrideEdit`].
//! 3. It calls [`save`], which adds a revision, a receipt and audit events to the change.
//! 4. It commits. The writer then publishes the revision, and the agents' streams send it.
//!
//! A command sets a state and never toggles one. A control can have overrides from several sources
//! at once, and the strongest of them wins.

pub mod clearance;
pub mod save;
mod stale;
mod unknown_kind;

use std::sync::Arc;

use fusebox_api::{
    Action, ChangeOverride, Engage, Override, OverrideResult, ReleaseAll, ReleaseOverride,
};
use fusebox_domain::{
    Error, Result,
    access::permissions::Permission,
    overrides::{edit::OverrideEdit, rules},
};
use fusebox_shared::{
    audience::Audience,
    control::{Control, ControlKind, OverrideKind},
};

pub use self::{
    save::{save, save_all},
    stale::overrides_as_seen,
};
use crate::{
    auth::Caller,
    queries::overrides::find_control,
    registry::ServiceHandle,
    writer::{Change, WriteRequest},
};

/// Engages a switch. The switch itself says whether it is a brownout or a kill switch.
pub async fn engage_switch(
    request: &WriteRequest,
    service: &Arc<ServiceHandle>,
    target: &str,
    wanted: &Engage,
) -> Result<OverrideResult> {
    let mut change = request.begin().await?;
    let control = find_control(service, ControlKind::Switch, target)?;
    let switch = service.view(|view| view.switch(&control.name));
    let mut result = save_engagement(
        &mut change,
        &request.caller,
        service,
        switch.kind.into(),
        &control,
        wanted,
    )
    .await?;
    result.warnings.extend(switch.warnings());
    if !wanted.keys.is_empty() {
        result.warnings.extend(switch.key_warning());
    }
    change.commit(result).await
}

/// Engages an override of the given kind on a dependency or a priority.
pub async fn engage(
    request: &WriteRequest,
    service: &Arc<ServiceHandle>,
    kind: OverrideKind,
    target: &str,
    wanted: &Engage,
) -> Result<OverrideResult> {
    let mut change = request.begin().await?;
    let control = find_control(service, kind.control_kind(), target)?;
    let warnings = service.view(|view| match control.lever {
        ControlKind::Switch => view.switch(&control.name).warnings(),
        ControlKind::Breaker | ControlKind::Retries => {
            view.dependency(&control.name).warnings(kind)
        }
        ControlKind::Priority => view.inbound().warnings(&control.name),
    });
    let mut result = save_engagement(
        &mut change,
        &request.caller,
        service,
        kind,
        &control,
        wanted,
    )
    .await?;
    result.warnings.extend(warnings);
    change.commit(result).await
}

/// Saves a new override in place of those that its source already has on the control, for the same
/// labels and keys.
async fn save_engagement(
    change: &mut Change,
    caller: &Caller,
    service: &Arc<ServiceHandle>,
    kind: OverrideKind,
    control: &Control,
    wanted: &Engage,
) -> Result<OverrideResult> {
    let current = service.current();
    let waivers = clearance::to_engage(caller, &current, kind, wanted)?;
    let (engaged, replaced) = rules::engage(
        &current,
        kind,
        &control.name,
        &change.source,
        wanted,
        change.now,
    )?;

    // A person who took overrides over at a handoff can own several on one control.
    let is_superseded = |active: &&Override| {
        active.source == change.source
            && active.audience == engaged.audience
            && active.id != engaged.id
    };
    let mut ended: Vec<_> = current
        .overrides_on(control)
        .filter(is_superseded)
        .cloned()
        .collect();
    ended.extend(replaced);
    let edit = OverrideEdit {
        waivers,
        ..OverrideEdit::engage(engaged, ended)
    };
    let mut result = save(change, service, edit, Some(&wanted.reason)).await?;
    // Forcing passes a guard too, so a guard must be the refusal that a person reads first.
    let warning = clearance::check_audience(
        change,
        std::slice::from_ref(service),
        &service.id.name,
        wanted,
    )
    .await?;
    result.warnings.extend(warning);
    Ok(result)
}

/// Ends every override on a control, whoever owns it, or only those within some labels and keys.
pub async fn release_all(
    request: &WriteRequest,
    service: &Arc<ServiceHandle>,
    lever: ControlKind,
    target: &str,
    wanted: &ReleaseAll,
) -> Result<OverrideResult> {
    let mut change = request.begin().await?;
    let control = find_control(service, lever, target)?;
    let current = service.current();
    let audience = Audience {
        selector: wanted.selector.clone(),
        keys: wanted.keys.clone(),
    };
    let mut ended =
        overrides_as_seen(&mut change, service, &control, wanted.seen.as_deref()).await?;
    ended.retain(|active| audience.covers(&active.audience));
    clearance::to_alter(&request.caller, &current, &ended)?;
    if let Some(other) = current
        .overrides_on(&control)
        .next()
        .filter(|_| ended.is_empty())
    {
        let detail = format!(
            "Nothing was released, because no override on {control} is only{}. It is {}{}, and an override is released whole.",
            audience.with_keys_named(),
            other.position(),
            other.audience.with_keys_named(),
        );
        return Err(Error::conflict("no_matching_override", detail));
    }
    let edit = OverrideEdit::release(control, ended);
    let mut result = save(&mut change, service, edit, wanted.reason.as_ref()).await?;

    // This server cannot tell whether an override of an unknown kind acts on this control. It
    // leaves such an override in force, and warns of it.
    for unknown in current.unknown_overrides() {
        if unknown.target == target {
            result.warnings.push(unknown.sentence);
        }
    }
    change.commit(result).await
}

/// Changes the percentage of one override, its time, or what happens when it expires.
pub async fn change(
    request: &WriteRequest,
    service: &Arc<ServiceHandle>,
    id: &str,
    wanted: &ChangeOverride,
) -> Result<OverrideResult> {
    let mut change = request.begin().await?;
    let active = stale::override_as_seen(&mut change, service, id, wanted.version).await?;
    clearance::to_alter(
        &request.caller,
        &service.current(),
        std::slice::from_ref(&active),
    )?;
    let engaged = rules::change(&service.current(), &active, wanted, change.now)?;
    let edit = OverrideEdit::replace(Action::Change, &active, Some(engaged));
    let result = save(&mut change, service, edit, wanted.reason.as_ref()).await?;
    change.commit(result).await
}

/// Ends one override, and leaves any others on its control in force.
pub async fn release(
    request: &WriteRequest,
    service: &Arc<ServiceHandle>,
    id: &str,
    wanted: &ReleaseOverride,
) -> Result<OverrideResult> {
    let mut change = request.begin().await?;
    let current = service.current();
    let result = if let Some(unknown) = current.carried.iter().find(|unknown| unknown.id == id) {
        request
            .caller
            .require(Permission::Operate, current.asset())?;
        unknown_kind::release(&mut change, service, unknown, wanted).await?
    } else {
        let active = stale::override_as_seen(&mut change, service, id, wanted.version).await?;
        clearance::to_alter(
            &request.caller,
            &service.current(),
            std::slice::from_ref(&active),
        )?;
        let edit = OverrideEdit::release(active.control(), vec![active]);
        save(&mut change, service, edit, wanted.reason.as_ref()).await?
    };
    change.commit(result).await
}
