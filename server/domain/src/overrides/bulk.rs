//! Chooses the brownouts or the dependencies of a bulk change, and combines its services' receipts into one.

use fusebox_api::{
    Brownout, Bulk, BulkPart, BulkReceipt, BulkStraggler, Override, Receipt, ReceiptState,
    SourceKind,
};
use fusebox_shared::{Name, switch::SwitchKind};

use crate::{model::service_revision::ServiceRevision, views::View};

const MAX_STRAGGLERS: usize = 100;

/// Returns the brownouts that the service's stable policy declares.
pub fn brownouts(current: &ServiceRevision) -> Vec<Brownout> {
    let Some(policy) = current.stable_policy() else {
        return Vec::new();
    };
    let mut brownouts = Vec::new();
    for (name, switch) in &policy.switches {
        if switch.kind == SwitchKind::Brownout {
            brownouts.push(Brownout {
                service: current.id.name.clone(),
                name: name.clone(),
                tier: switch.tier,
                users_lose: switch.users_lose.clone(),
            });
        }
    }
    brownouts
}

/// Returns the dependencies in which a service calls `callee`.
pub fn calls_to(view: &View<'_>, callee: &str) -> Vec<Name> {
    let mut names = view.dependency_names();
    names.retain(|name| callee_of(view.current, name).as_str() == callee);
    names.into_iter().cloned().collect()
}

/// Returns the service that a dependency calls, which by default has the dependency's own name.
pub fn callee_of<'a>(current: &'a ServiceRevision, dependency: &'a Name) -> &'a Name {
    let declared = current
        .stable_policy()
        .and_then(|policy| policy.dependencies.get(dependency));
    declared.map_or(dependency, |settings| &settings.service)
}

/// Whether the bulk change owns the override.
pub fn owns(bulk: &Bulk, active: &Override) -> bool {
    active.source.kind == SourceKind::Bulk && active.source.id == bulk.id
}

/// Describes the overrides that other sources have on the part's switches. They stay in force when
/// the bulk change is undone.
pub fn describe_other_overrides(
    current: &ServiceRevision,
    bulk: &Bulk,
    part: &BulkPart,
) -> Vec<String> {
    let mut sentences = Vec::new();
    for active in &current.overrides {
        let is_on_part = active.kind == bulk.kind() && part.switches.contains(&active.target);
        if is_on_part && !owns(bulk, active) {
            let Override {
                source,
                service,
                target,
                ..
            } = active;
            sentences.push(format!(
                "{} holds {service} / {target} at {}.",
                source.name,
                active.state()
            ));
        }
    }
    sentences
}

/// Combines the services' receipts. The result is in the state of the least advanced service that
/// has agents.
pub fn combine_receipts(
    bulk: Bulk,
    engaged: usize,
    receipts: &[Receipt],
    others: Vec<String>,
) -> BulkReceipt {
    let state = [
        ReceiptState::Delivering,
        ReceiptState::Incomplete,
        ReceiptState::Complete,
    ]
    .into_iter()
    .find(|state| receipts.iter().any(|receipt| receipt.state == *state))
    .unwrap_or(ReceiptState::NoAgents);
    let mut unheard = Vec::new();
    let mut stragglers = Vec::new();
    for receipt in receipts {
        if receipt.agents == 0 {
            unheard.push(receipt.service.clone());
        }
        for straggler in receipt
            .stragglers
            .iter()
            .take(MAX_STRAGGLERS - stragglers.len())
        {
            stragglers.push(BulkStraggler {
                service: receipt.service.clone(),
                straggler: straggler.clone(),
            });
        }
    }
    BulkReceipt {
        change: bulk,
        engaged: engaged as u32,
        others,
        warnings: Vec::new(),
        state,
        agents: receipts.iter().map(|receipt| receipt.agents).sum(),
        applied: receipts.iter().map(|receipt| receipt.applied).sum(),
        unheard,
        stragglers,
    }
}
