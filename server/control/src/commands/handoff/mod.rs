//! Hands a shift over, so that no override is left without an owner who knows about it.
//!
//! The incoming person decides what becomes of each override. One transaction carries out those
//! decisions and stores the report, which never changes afterwards.

mod glass;
mod notes;

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use fusebox_api::{
    Accept, Acceptance, Action, ChangeOverride, Choice, Decision, Handoff, ItemKind, Override,
};
use fusebox_domain::{
    Error, Result,
    access::permissions::Permission,
    audit::AuditEvent,
    handoff::open_items,
    model::service_revision::ServiceRevision,
    overrides::{edit::OverrideEdit, rules},
};
use fusebox_shared::{
    Name, Time,
    text::quoted,
    time::{Lifetime, humanize},
};
use fusebox_store as store;
use serde_json::json;

pub use self::{
    glass::acknowledge_glass,
    notes::{add_note, remove_note},
};
use super::overrides;
use crate::{
    queries::handoff::{Coverage, Report, ReportCache, build_report},
    registry::Registry,
    writer::{Change, WriteRequest},
};

/// An accepted report is kept for good, so its history is worth a longer wait than a page's.
const HISTORY_TIMEOUT: Duration = Duration::from_secs(10);

/// Accepts the handoff. Fails if the report has changed since the caller read it.
pub async fn accept(
    request: &WriteRequest,
    cache: &ReportCache,
    environment: &str,
    wanted: &Accept,
) -> Result<Handoff> {
    let registry = &request.writer.registry;
    let coverage = Coverage::find(registry, environment, wanted.team.as_ref())?;
    request
        .caller
        .require(Permission::Operate, coverage.asset())?;
    let environment = coverage.environment.clone();
    // The report is built before the write lock is taken, so that no kill switch waits for it.
    let Report {
        mut handoff,
        newest_audit_id,
    } = build_report(
        &request.writer.store,
        registry,
        cache,
        &coverage,
        wanted.shift,
        HISTORY_TIMEOUT,
    )
    .await?;
    let mut change = request.begin_large().await?;
    let newest_entry = store::audit::of_environment(change.db(), &environment, handoff.from, 1)
        .await?
        .pop();
    if handoff.mark != wanted.mark || newest_entry.map(|entry| entry.id) != newest_audit_id {
        return Err(Error::conflict(
            "stale_version",
            "This is not the current handoff, so it was not accepted. Read it again: something may have changed.",
        ));
    }

    let edits_by_service = plan_edits(&change, registry, &mut handoff, &wanted.decisions)?;
    let reason = "At the handoff".parse().ok();
    let horizon = handoff.horizon;
    // The decisions change when overrides expire, so the report's expiries are worked out again.
    handoff.ahead.retain(|item| item.matter != ItemKind::Expiry);
    for (name, edits) in edits_by_service {
        let service = registry.service(&environment, &name)?;
        request
            .caller
            .require(Permission::Operate, service.current().asset())?;
        overrides::save_all(&mut change, &service, &edits, reason.as_ref()).await?;
        let next = change.current(&service);
        handoff.ahead.extend(
            open_items::expiries(&next).filter(|item| item.at.is_none_or(|at| at <= horizon)),
        );
    }
    handoff.ahead.sort_by_key(|item| item.at);

    let number = store::handoffs::next_number(change.db(), &environment).await?;
    let acceptance = Acceptance {
        number,
        at: change.now,
        source: change.source.clone(),
    };
    handoff.accepted = Some(acceptance.clone());
    store::handoffs::add(change.db(), &acceptance, &handoff).await?;
    change.audit(
        AuditEvent::new(Action::AcceptHandoff, (), json!({ "number": number }))
            .in_environment(&environment),
    );
    change.commit(handoff).await
}

/// Checks that each override has exactly one decision, and writes its outcome into the report.
/// Returns the edits of every service that has an override, even if it needs none.
fn plan_edits(
    change: &Change,
    registry: &Registry,
    handoff: &mut Handoff,
    decisions: &[Decision],
) -> Result<BTreeMap<Name, Vec<OverrideEdit>>> {
    let mut unused = HashMap::new();
    for decision in decisions {
        if unused.insert(&decision.id, decision).is_some() {
            return Err(Error::invalid(
                "decisions",
                format!("{} is decided twice", quoted(&decision.id)),
            ));
        }
    }
    let mut edits_by_service = BTreeMap::<_, Vec<_>>::new();
    for handed in &mut handoff.overrides {
        let name = handed.item.service.as_deref().unwrap_or_default();
        let current = registry.service(&handoff.environment, name)?.current();
        let Some(active) = current
            .overrides
            .iter()
            .find(|active| active.id == handed.id)
        else {
            return Err(Error::conflict(
                "stale_version",
                "An override has just ended.",
            ));
        };
        let Some(decision) = unused.remove(&handed.id) else {
            let why = format!(
                "say what becomes of {} in {}",
                active.control(),
                active.service
            );
            return Err(Error::invalid("decisions", why));
        };
        let (edit, outcome) = plan_edit(change, &current, active, decision, handoff.horizon)?;
        edits_by_service
            .entry(active.service.clone())
            .or_default()
            .extend(edit);
        handed.outcome = Some(outcome);
    }
    if let Some(id) = unused.keys().next() {
        return Err(Error::invalid(
            "decisions",
            format!("{} is not an override of this handoff", quoted(id)),
        ));
    }
    Ok(edits_by_service)
}

/// Returns the edit that carries out one decision, if it needs one, and a sentence for the report.
fn plan_edit(
    change: &Change,
    current: &ServiceRevision,
    active: &Override,
    decision: &Decision,
    horizon: Time,
) -> Result<(Option<OverrideEdit>, String)> {
    if decision.lasts.is_some() && decision.choice != Choice::Extend {
        return Err(Error::invalid(
            "decisions",
            "only an override that is extended takes a time",
        ));
    }
    let name = change.source.label();
    let take_over = |engaged: Override| {
        let engaged = Override {
            source: change.source.clone(),
            ..engaged
        };
        OverrideEdit::replace(Action::TakeOver, active, Some(engaged))
    };
    match decision.choice {
        Choice::Extend => {
            // An extension lasts for the next shift by default, and never shortens the override.
            let asked = decision
                .lasts
                .map_or(horizon.since(change.now), Lifetime::duration);
            let time_left = asked.max(active.until.since(change.now));
            let extension = ChangeOverride {
                lasts: Some(Lifetime::clamped(time_left)),
                percent: None,
                at_expiry: None,
                reason: None,
                version: None,
            };
            let engaged = rules::change(current, active, &extension, change.now)?;
            let outcome = format!(
                "{name} took it over, and set it to last for another {}.",
                humanize(time_left)
            );
            Ok((Some(take_over(engaged)), outcome))
        }
        Choice::TakeOver if active.source == change.source => {
            Ok((None, format!("{name} kept it.")))
        }
        Choice::TakeOver => {
            let engaged = Override {
                version: active.version + 1,
                revision: current.next_number(),
                ..active.clone()
            };
            Ok((Some(take_over(engaged)), format!("{name} took it over.")))
        }
        Choice::Release => {
            let edit = OverrideEdit::release(active.control(), vec![active.clone()]);
            Ok((Some(edit), format!("{name} released it.")))
        }
    }
}
