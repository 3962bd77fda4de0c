//! Rolling back: one action, which no lint, approval or override holds up.

use std::{sync::Arc, time::Duration};

use fusebox_api::{Action, AuditEntry, RollBack, RolledBack, SourceKind};
use fusebox_domain::{Error, Result, audit::Filter, model::current::Edition};
use fusebox_shared::time::spoken;
use fusebox_store as store;

use crate::{
    http::{Json, Writer},
    policies::versions,
    registry::Live,
    services::InService,
    writer::Change,
};

/// Whoever rolls back this soon after a gate did most likely means the same version.
const SAME_INTENT: Duration = Duration::from_secs(300);

/// Returns every instance to an earlier version. Overrides stay in force, and a version that awaits
/// approval is withdrawn.
#[utoipa::path(post, path = "/api/v1/envs/{env}/services/{service}/rollback", responses((status = 200, body = RolledBack)))]
pub async fn roll_back(
    writer: Writer,
    InService(live): InService,
    Json(wanted): Json<RollBack>,
) -> Result<Json<RolledBack>> {
    let mut change = writer.begin().await?;
    let (current, service) = (live.current(), live.id.name.clone());
    let no_policy = || Error::conflict("no_earlier_version", format!("{service} has no policy."));
    let stable = current.policy.clone().ok_or_else(no_policy)?;
    let candidate = current.rollout.as_ref().filter(|it| !it.is_proposal()).map(|it| it.candidate.version);

    let (version, receipt, outcome) = match target(&mut change, &live, &stable, candidate, &wanted).await? {
        Err(why_not) => (stable.version, None, why_not),
        Ok(to) => {
            let (version, left) = (to.version, candidate.unwrap_or(stable.version));
            let mut steps = crate::commands::transitions::steps_within(&change, &live, Some(&wanted.reason));
            steps.roll_back(to);
            let receipt = crate::commands::transitions::save_steps(steps, &mut change, &live).await?;
            let mut outcome = format!("{service} went from version {left} to version {version}.");
            if let Some(proposal) = current.rollout.as_ref().filter(|open| open.is_proposal()) {
                let waiting = proposal.candidate.version;
                outcome += &format!(
                    " Version {waiting} was written on top of version {left}, so it goes back to its author \
                     and can no longer be approved."
                );
            }
            (version, receipt, outcome)
        }
    };
    change.commit(RolledBack { service, version, receipt, outcome }).await.map(Json)
}

/// The version to go to, or why there is nothing to do.
async fn target(
    change: &mut Change,
    live: &Live,
    stable: &Arc<Edition>,
    candidate: Option<u64>,
    wanted: &RollBack,
) -> Result<std::result::Result<Arc<Edition>, String>> {
    let (service, now) = (&live.id.name, stable.version);
    if let Some(from) = wanted.from.filter(|from| *from != now && Some(*from) != candidate) {
        return Ok(Err(format!("Version {from} is not running. {service} is at version {now}.")));
    }
    let to = match wanted.to {
        Some(to) if to == now && candidate.is_none() => {
            return Ok(Err(format!("{service} is already at version {now}.")));
        }
        Some(to) if versions::find(change.db(), live, to).await?.summary.was_stable => to,
        Some(to) => {
            let detail = format!("Version {to} has never been stable. To try it again, apply it.");
            return Err(Error::conflict("never_stable", detail));
        }
        None if candidate.is_some() && wanted.from != Some(now) => now,
        None => {
            if let Some(done) = done_by_a_gate(change, live).await?.filter(|_| wanted.from.is_none()) {
                return Ok(Err(format!("{done} To go further back, name the version.")));
            }
            let none = || {
                Error::conflict(
                    "no_earlier_version",
                    format!("{service} has no version before {now} to go back to."),
                )
            };
            store::fates::last_replaced(change.db(), &live.id).await?.ok_or_else(none)?
        }
    };
    versions::edition(change.db(), live, to).await.map(Ok)
}

async fn last_rollback(change: &mut Change, live: &Live) -> Result<Option<AuditEntry>> {
    let (environment, service) = (Some(live.id.environment.clone()), Some(live.id.name.clone()));
    let filter = Filter { environment, service, action: Some(Action::RollBack), ..Filter::default() };
    Ok(store::audit::list(change.db(), &filter, false, i64::MAX, 1).await?.pop())
}

/// Refuses to approve a version that was written before the last rollback. A rollback withdraws such a version, but
/// one that an earlier release made has left it waiting.
pub async fn refuse_if_overtaken(change: &mut Change, live: &Live, version: u64) -> Result<()> {
    let current = live.current();
    if !current.rollout.as_ref().is_some_and(|open| open.is_proposal() && open.candidate.version == version) {
        return Ok(());
    }
    let written_at = versions::find(change.db(), live, version).await?.summary.created_at;
    let Some(rollback) = last_rollback(change, live).await?.filter(|entry| entry.at > written_at) else {
        return Ok(());
    };
    let detail = format!(
        "After version {version} was written, {} {}. Approving it could undo that. Withdraw it, and apply it again.",
        rollback.source.name,
        rollback.deed()
    );
    Err(Error::conflict("rollout_state", detail))
}

async fn done_by_a_gate(change: &mut Change, live: &Live) -> Result<Option<String>> {
    let last = last_rollback(change, live).await?.filter(|it| {
        it.source.kind == SourceKind::System
            && change.now.since(it.at) < SAME_INTENT
            && it.after["version"].as_u64() == live.current().policy_version()
    });
    Ok(last.map(|it| format!("{} ago, Fusebox {}.", spoken(change.now.since(it.at)), it.deed())))
}
