//! Releases overrides whose time is up, or marks them as overdue.
//!
//! An override must not end at a time when nobody could have extended it. So the job tracks how
//! long this server has been able to save changes without a break, and an override that expired
//! before that gets a period of notice first. Every replica keeps that time, so that any of them
//! can take over. Only the leader changes overrides.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use fusebox_api::{Action, AtExpiry};
use fusebox_domain::{
    Result,
    audit::{AuditEvent, system_source},
    overrides::{edit::OverrideEdit, hold, rules},
};
use fusebox_host::clock::now;
use fusebox_shared::{Time, labels::Labels};

use super::{Context, Job, Runtime, watchdog::Watchdog};
use crate::{
    commands::overrides,
    registry::ServiceHandle,
    writer::{Change, Writer},
};

/// A longer gap between two successful rounds counts as an outage, during which nobody could have
/// extended an override.
const MAX_GAP: Duration = Duration::from_secs(5);
/// Once a round has handled this many overrides, the remaining services wait for the next round, so
/// that no operator waits long for the write lock.
const MAX_OVERRIDES_PER_ROUND: usize = 500;

pub struct Expiry {
    writer: Arc<Writer>,
    watchdog: Watchdog,
    /// When the job started, or when the last outage ended.
    available_since: Time,
    last_success: Time,
}

impl Job for Expiry {
    const NAME: &'static str = "expiry";
    const INTERVAL: Duration = Duration::from_secs(1);
    const RUNTIME: Runtime = Runtime::Writes;
    const RUNS_AT_START: bool = true;

    fn new(context: &Context) -> Self {
        let writer = context.writer.clone();
        let watchdog = Watchdog::new(Self::NAME, writer.readiness.clone());
        Self {
            writer,
            watchdog,
            available_since: now(),
            last_success: now(),
        }
    }

    async fn run(&mut self) -> Result<()> {
        if now().since(self.last_success) > MAX_GAP {
            self.available_since = now();
        }
        let round = async {
            // This proves that the store can be reached even when nothing is due. It is also how an
            // idle server with no replicas notices that its database has been put back.
            self.writer.catch_up().await?;
            if self.writer.cluster.leads() {
                expire_all(&self.writer, self.available_since).await?;
            }
            Ok(())
        };
        if self.watchdog.run(round).await {
            self.last_success = now();
        }
        Ok(())
    }
}

/// Handles the overrides that are due, in one transaction.
async fn expire_all(writer: &Arc<Writer>, available_since: Time) -> Result<()> {
    let mut due_services = Vec::new();
    for service in writer.registry.all() {
        let is_due = async { !due_edits(&service, available_since, now()).is_empty() };
        if writer
            .readiness
            .jobs
            .for_service(Expiry::NAME, &service.id, is_due)
            .await
            == Some(true)
        {
            due_services.push(service);
        }
    }
    if due_services.is_empty() {
        return Ok(());
    }
    let mut change = Change::begin_large(writer, system_source(), None).await?;
    let mut handled = 0;
    for service in &due_services {
        // Someone may have extended an override while this waited for the write lock.
        let edits = due_edits(service, available_since, change.now);
        handled += edits.len();
        let (expired, overdue): (Vec<_>, Vec<_>) = edits
            .into_iter()
            .partition(|edit| edit.action == Action::Expire);
        overrides::save_all(&mut change, service, &expired, None).await?;
        mark_overdue(&mut change, service, &overdue).await?;
        if handled >= MAX_OVERRIDES_PER_ROUND {
            break;
        }
    }
    change.commit(()).await
}

/// Returns an edit for each of the service's overrides that should end or become overdue now.
fn due_edits(service: &ServiceHandle, available_since: Time, now: Time) -> Vec<OverrideEdit> {
    let current = service.current();
    let mut verdicts = BTreeMap::new();
    let mut edits = Vec::new();
    for active in &current.overrides {
        let selector = &active.audience.selector;
        let may_end = active.at_expiry == AtExpiry::Release && now >= active.until;
        let mut pages_for_another_cause = false;
        if may_end && !active.kind.is_permissive() {
            let verdict = verdicts
                .entry(selector)
                .or_insert_with(|| pages_among(service, selector));
            // A later round will know.
            let Some(pages) = *verdict else { continue };
            pages_for_another_cause = pages;
        }
        // An alert that has lost its data has not cleared, so an override that is held stays held.
        let is_held = active.overdue && active.release_at.is_none();
        let is_paging = pages_for_another_cause
            || (is_held && hold::has_lost_its_data(&service.history_of(selector).1.assessment()));
        if let Some((action, remaining)) = rules::expiry(active, available_since, is_paging, now) {
            edits.push(OverrideEdit::replace(action, active, remaining));
        }
    }
    edits
}

/// Whether the instances that match `selector` page for a cause other than their overrides. One
/// region that pages is enough to hold an override that is for all of them. Returns `None` if an
/// alert has only just begun, so that its cause is not known yet.
fn pages_among(service: &ServiceHandle, selector: &Labels) -> Option<bool> {
    let watched = if selector.is_empty() {
        service.histories()
    } else {
        vec![service.history_of(selector)]
    };
    let current = service.current();
    let mut verdict = Some(false);
    for (_, figures) in &watched {
        // Figures may settle between the two questions, so this one has to come first.
        if hold::is_too_early_to_judge(figures, &current) {
            verdict = None;
        }
        if hold::judge(figures, &current) {
            return Some(true);
        }
    }
    verdict
}

/// Saves the overrides that stay in force past their time. Nothing changes for the agents, so the
/// service keeps its revision.
async fn mark_overdue(
    change: &mut Change,
    service: &Arc<ServiceHandle>,
    edits: &[OverrideEdit],
) -> Result<()> {
    let mut next = (*change.current(service)).clone();
    for edit in edits {
        if let Some(overdue) = &edit.engaged
            && let Some(active) = next
                .overrides
                .iter_mut()
                .find(|active| active.id == overdue.id)
        {
            let before = std::mem::replace(active, overdue.clone());
            change.audit(
                AuditEvent::new(edit.action, before, overdue)
                    .in_service(&service.id, None)
                    .on(&overdue.target),
            );
        }
    }
    change.update_without_revision(service, next).await
}
