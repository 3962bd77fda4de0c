//! Engages every brownout up to a tier, across many services, in one transaction.
//!
//! The bulk change itself is the source of its overrides, so undoing it touches nobody else's. Both
//! commands work on a draft, so that a kill switch does not wait while they are worked out.

use std::{collections::BTreeSet, sync::Arc};

use fusebox_api::{Action, Bulk, BulkPart, BulkReceipt, Engage, EngageBulk, Source, SourceKind};
use fusebox_domain::{
    Error, Result,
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

use super::overrides;
use crate::{
    queries,
    queries::services,
    registry::{Registry, ServiceHandle},
    writer::{Change, WriteRequest, Writer},
};

const MAX_BROWNOUTS: usize = 1000;

/// The brownouts that a request asks for.
#[derive(Default)]
struct Selection {
    /// Each service that has a brownout up to the tier, with the names of those brownouts.
    chosen: Vec<(Arc<ServiceHandle>, Vec<Name>)>,
    /// The services that have none.
    skipped: Vec<Name>,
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
    request
        .draft(|change| try_engage(change, &request.writer.registry, environment, wanted))
        .await
}

async fn try_engage(
    mut change: Change,
    registry: &Registry,
    environment: &str,
    wanted: &EngageBulk,
) -> Result<BulkReceipt> {
    let environment = registry.environment(environment)?;
    let Selection { chosen, skipped } = select(registry, &environment, wanted)?;
    let id = secret::id();
    let owner = Source {
        kind: SourceKind::Bulk,
        id: id.clone(),
        name: format!("{} (bulk)", change.source.name),
    };
    let each = Engage {
        percent: wanted.percent,
        lasts: wanted.lasts,
        at_expiry: None,
        reason: wanted.reason.clone(),
    };

    let mut parts = Vec::new();
    let mut receipts = Vec::new();
    for (service, switches) in chosen {
        let current = service.current();
        let mut edits = Vec::new();
        for switch in &switches {
            let (engaged, _) = rules::engage(
                &current,
                OverrideKind::Brownout,
                switch,
                &owner,
                &each,
                change.now,
            )?;
            edits.push(OverrideEdit::engage(engaged, Vec::new()));
        }
        rules::has_room(&current, edits.len())?;
        let saved =
            overrides::save_all(&mut change, &service, &edits, Some(&wanted.reason)).await?;
        receipts.extend(saved.receipt);
        let revision = change.current(&service).revision.number;
        parts.push(BulkPart {
            service: service.id.name.clone(),
            switches,
            revision,
        });
    }

    let bulk = Bulk {
        id,
        at: change.now,
        source: change.source.clone(),
        reason: wanted.reason.to_string(),
        tier: wanted.tier,
        percent: wanted.percent.unwrap_or(Percent::ALL),
        skipped,
        released_by: None,
        parts,
    };
    save(
        &mut change,
        &environment,
        Action::EngageBulk,
        &bulk,
        Some(&wanted.reason),
    )?;
    let engaged = bulk.parts.iter().map(|part| part.switches.len()).sum();
    change
        .commit(combine_receipts(bulk, engaged, &receipts, Vec::new()))
        .await
}

fn select(registry: &Registry, environment: &Name, wanted: &EngageBulk) -> Result<Selection> {
    let tier = wanted.tier;
    let mut selection = Selection::default();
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
    if total > MAX_BROWNOUTS {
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
        .draft(|change| try_release(change, &request.writer, environment, id, reason))
        .await
}

async fn try_release(
    mut change: Change,
    writer: &Writer,
    environment: &str,
    id: &str,
    reason: Option<&Reason>,
) -> Result<BulkReceipt> {
    let environment = writer.registry.environment(environment)?;
    let mut bulk = queries::bulk::find(change.db(), &environment, id).await?;
    let mut receipts = Vec::new();
    let mut others = Vec::new();
    let mut has_released = false;
    for part in &bulk.parts {
        let service = writer.registry.service(&environment, &part.service)?;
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
    let summary = json!({ "reach": bulk.reach(), "tier": bulk.tier, "percent": bulk.percent });
    let event = AuditEvent::new(action, (), summary)
        .in_environment(environment)
        .because(reason);
    change.audit(AuditEvent {
        target: bulk.id.parse().ok(),
        ..event
    });
    Ok(())
}
