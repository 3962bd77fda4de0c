//! Engages overrides across many services in one transaction: every brownout up to a tier, or one
//! override in every caller of a service.
//!
//! The bulk change itself is the source of its overrides, so undoing it touches nobody else's. The
//! commands work on a draft, so that a kill switch does not wait while they are worked out.

use std::{collections::BTreeSet, sync::Arc};

use fusebox_api::{
    Action, Bulk, BulkPart, BulkReceipt, CallersOf, Engage, EngageBulk, Source, SourceKind,
};
use fusebox_domain::{
    Error, Result,
    access::permissions::Permission,
    audit::AuditEvent,
    model::service_revision::ServiceRevision,
    overrides::{
        bulk::{brownouts, combine_receipts, describe_other_overrides, owns},
        edit::OverrideEdit,
        rules,
    },
    secret,
};
use fusebox_shared::{Name, control::OverrideKind, switch::Percent, text::Reason};
use serde_json::json;

use super::{overrides, overrides::clearance};
use crate::{
    auth::Caller,
    cluster::version::Feature,
    queries,
    queries::services,
    registry::{Registry, ServiceHandle},
    writer::{Change, WriteRequest},
};

const MAX_OVERRIDES: usize = 1000;

/// The controls that a request asks for.
#[derive(Default)]
struct Selection {
    /// Each service that is to change, with the names of its brownouts or its dependencies.
    chosen: Vec<(Arc<ServiceHandle>, Vec<Name>)>,
    /// The services that were asked for, and have no brownout up to the tier.
    skipped: Vec<Name>,
    tier: u32,
    callers_of: Option<CallersOf>,
}

/// Engages all the chosen brownouts, or none of them.
pub async fn engage(
    request: &WriteRequest,
    environment: &str,
    wanted: &EngageBulk,
) -> Result<BulkReceipt> {
    if wanted.services.is_empty() {
        return Err(Error::invalid(
            "services",
            "choose at least one: an empty list never stands for all",
        ));
    }
    if !(1..=3).contains(&wanted.tier) {
        return Err(Error::invalid("tier", "a tier is 1, 2 or 3"));
    }
    let each = &Engage {
        percent: wanted.percent,
        selector: wanted.selector.clone(),
        force: wanted.force,
        break_glass: wanted.break_glass,
        ..Engage::new(wanted.lasts, wanted.reason.clone())
    };
    let registry = &request.writer.registry;
    request
        .draft(|change| async move {
            let environment = registry.environment(environment)?;
            let selection = select(registry, &environment, wanted)?;
            try_engage(change, &request.caller, &environment, selection, each).await
        })
        .await
}

/// Engages an override of `kind` on every dependency that calls `callee`, or on none of them.
pub async fn engage_callers(
    request: &WriteRequest,
    environment: &str,
    callee: &str,
    kind: OverrideKind,
    wanted: &Engage,
) -> Result<BulkReceipt> {
    let registry = &request.writer.registry;
    request
        .draft(|mut change| async move {
            change.require(Feature::Labels).await?;
            let environment = registry.environment(environment)?;
            let chosen = queries::bulk::callers(registry, &environment, callee)?;
            if chosen.iter().map(|(_, names)| names.len()).sum::<usize>() > MAX_OVERRIDES {
                let detail = format!(
                    "One change engages at most 1,000 overrides, and {callee} has more callers."
                );
                return Err(Error::conflict("too_many_overrides", detail));
            }
            let callers_of = Some(CallersOf {
                service: callee.parse().map_err(Error::internal)?,
                kind,
            });
            let selection = Selection {
                chosen,
                callers_of,
                ..Selection::default()
            };
            try_engage(change, &request.caller, &environment, selection, wanted).await
        })
        .await
}

async fn try_engage(
    mut change: Change,
    caller: &Caller,
    environment: &Name,
    selection: Selection,
    wanted: &Engage,
) -> Result<BulkReceipt> {
    let mut bulk = Bulk {
        id: secret::id(),
        at: change.now,
        source: change.source.clone(),
        reason: wanted.reason.to_string(),
        tier: selection.tier,
        percent: wanted.percent.unwrap_or(Percent::ALL),
        callers_of: selection.callers_of,
        selector: wanted.selector.clone(),
        skipped: selection.skipped,
        released_by: None,
        parts: Vec::new(),
    };
    let owner = Source {
        kind: SourceKind::Bulk,
        id: bulk.id.clone(),
        name: format!("{} (bulk)", change.source.name),
    };

    let mut receipts = Vec::new();
    let mut warnings = Vec::new();
    let mut services = Vec::new();
    for (service, targets) in selection.chosen {
        let current = service.current();
        let waivers = clearance::to_engage(caller, &current, bulk.kind(), wanted)?;
        let mut edits = Vec::new();
        for target in &targets {
            let (engaged, _) =
                rules::engage(&current, bulk.kind(), target, &owner, wanted, change.now)?;
            edits.push(OverrideEdit {
                waivers,
                ..OverrideEdit::engage(engaged, Vec::new())
            });
        }
        rules::has_room(&current, edits.len())?;
        let saved =
            overrides::save_all(&mut change, &service, &edits, Some(&wanted.reason)).await?;
        receipts.extend(saved.receipt);
        warnings.extend(
            saved
                .warnings
                .iter()
                .map(|warning| format!("{}: {warning}", service.id.name)),
        );
        let revision = change.current(&service).revision.number;
        bulk.parts.push(BulkPart {
            service: service.id.name.clone(),
            switches: targets,
            revision,
        });
        services.push(service);
    }
    warnings
        .extend(clearance::check_audience(&mut change, &services, "these services", wanted).await?);

    save(
        &mut change,
        environment,
        Action::EngageBulk,
        &bulk,
        Some(&wanted.reason),
    )?;
    let engaged = bulk.parts.iter().map(|part| part.switches.len()).sum();
    change
        .commit(BulkReceipt {
            warnings,
            ..combine_receipts(bulk, engaged, &receipts, Vec::new())
        })
        .await
}

fn select(registry: &Registry, environment: &Name, wanted: &EngageBulk) -> Result<Selection> {
    let tier = wanted.tier;
    let mut selection = Selection {
        tier,
        ..Selection::default()
    };
    let mut total = 0;
    for name in wanted.services.iter().collect::<BTreeSet<_>>() {
        let service = registry.service(environment, name)?;
        let switches: Vec<_> = brownouts(&service.current())
            .into_iter()
            .filter(|brownout| brownout.tier <= tier)
            .map(|brownout| brownout.name)
            .collect();
        total += switches.len();
        if switches.is_empty() {
            selection.skipped.push(name.clone());
        } else {
            selection.chosen.push((service, switches));
        }
    }
    if total == 0 {
        return Err(Error::invalid(
            "tier",
            format!("these services have no brownout up to tier {tier}"),
        ));
    }
    if total > MAX_OVERRIDES {
        return Err(Error::invalid(
            "services",
            "one change engages at most 1,000 brownouts: choose fewer",
        ));
    }
    Ok(selection)
}

/// Ends those overrides of a bulk change that are still in force.
pub async fn release(
    request: &WriteRequest,
    environment: &str,
    id: &str,
    reason: Option<&Reason>,
) -> Result<BulkReceipt> {
    request
        .draft(|change| try_release(change, request, environment, id, reason))
        .await
}

async fn try_release(
    mut change: Change,
    request: &WriteRequest,
    environment: &str,
    id: &str,
    reason: Option<&Reason>,
) -> Result<BulkReceipt> {
    let WriteRequest { writer, caller, .. } = request;
    let environment = writer.registry.environment(environment)?;
    let mut bulk = queries::bulk::find(change.db(), &environment, id).await?;
    let mut receipts = Vec::new();
    let mut others = Vec::new();
    let mut has_released = false;
    for part in &bulk.parts {
        let service = writer.registry.service(&environment, &part.service)?;
        // Someone who broke glass may undo their own change.
        if !(caller.is_person && bulk.source.is(&caller.source)) {
            caller.require(Permission::Operate, service.current().asset())?;
        }
        let edits = release_edits(&service.current(), &bulk);
        has_released |= !edits.is_empty();
        let saved = overrides::save_all(&mut change, &service, &edits, reason).await?;
        others.extend(describe_other_overrides(
            &change.current(&service),
            &bulk,
            part,
        ));
        receipts.push(match saved.receipt {
            Some(receipt) => receipt,
            None => services::receipt(&writer.store, &service, part.revision).await?,
        });
    }
    for (part, receipt) in bulk.parts.iter_mut().zip(&receipts) {
        part.revision = receipt.revision;
    }
    if has_released {
        bulk.released_by = Some(change.source.clone());
        save(
            &mut change,
            &environment,
            Action::ReleaseBulk,
            &bulk,
            reason,
        )?;
    }
    change
        .commit(combine_receipts(bulk, 0, &receipts, others))
        .await
}

/// Returns the edits that undo the bulk change in one service.
fn release_edits(current: &ServiceRevision, bulk: &Bulk) -> Vec<OverrideEdit> {
    let mut edits = Vec::new();
    // A stepped release that has reached 0% has no override, but it could still go back and engage
    // one. A release of no overrides ends it.
    for ramp_down in &current.ramp_downs {
        if owns(bulk, &ramp_down.last_good) {
            edits.push(OverrideEdit::release(
                ramp_down.last_good.control(),
                Vec::new(),
            ));
        }
    }
    for active in &current.overrides {
        if owns(bulk, active) {
            edits.push(OverrideEdit::release(
                active.control(),
                vec![active.clone()],
            ));
        }
    }
    edits
}

/// Adds the record of the bulk change, and its audit event, to the change.
fn save(
    change: &mut Change,
    environment: &Name,
    action: Action,
    bulk: &Bulk,
    reason: Option<&Reason>,
) -> Result<()> {
    change.writes().save_bulk(environment, bulk)?;
    let tier = bulk.callers_of.is_none().then_some(bulk.tier);
    let summary = json!({ "reach": bulk.reach(), "tier": tier, "percent": bulk.percent });
    let event = AuditEvent::new(action, (), summary)
        .in_environment(environment)
        .because(reason);
    change.audit(AuditEvent {
        target: bulk.id.parse().ok(),
        ..event
    });
    Ok(())
}
