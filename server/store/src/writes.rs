//! Collects what a change does to services, so that it takes one statement for each table however
//! many services it touches.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::Arc,
};

use fusebox_api::{Bulk, Provenance, Source, VersionStatus};
use fusebox_domain::{
    audit::AuditEvent,
    ids::ServiceId,
    model::{
        ack_tracker::AckTracker,
        glass_break::GlassBreak,
        rollout_record::RolloutRecord,
        service_revision::{PolicyVersion, ServiceRevision},
    },
};
use fusebox_shared::Time;

use crate::{
    Result, audit, bulk, conflicts,
    edit::Edit,
    glass_breaks, overrides, policies, revisions,
    rows::{Rows, Statements},
    services, switches,
    version_status::VersionStatuses,
};

#[derive(Default)]
pub struct Writes {
    edits: BTreeMap<ServiceId, Edit>,
    policies: Rows,
    version_sources: Rows,
    version_statuses: VersionStatuses,
    revisions: Rows,
    bulk_changes: Rows,
    glass_breaks: Rows,
}

impl Writes {
    /// Adds a policy version. The caller must also set its status.
    pub fn add_policy(
        &mut self,
        id: &ServiceId,
        policy_version: &PolicyVersion,
        source: &Source,
        reason: &str,
        now: Time,
    ) -> Result<()> {
        policies::push(&mut self.policies, id, policy_version, source, reason, now)
    }

    pub fn add_provenance(&mut self, id: &ServiceId, version: u64, provenance: &Provenance) {
        policies::push_source(&mut self.version_sources, id, version, provenance);
    }

    /// Sets the status of a version. If no rollout record is given, the stored one is kept.
    pub fn set_fate(
        &mut self,
        at: &ServiceRevision,
        version: u64,
        fate: VersionStatus,
        record: Option<&RolloutRecord>,
    ) -> Result<()> {
        self.version_statuses.set(at, version, fate, record)
    }

    pub fn add_revision(&mut self, id: &ServiceId, tracker: &AckTracker) -> Result<()> {
        revisions::push(&mut self.revisions, id, tracker)
    }

    /// Records a service's next state. If it changes several times, only the overall difference is
    /// written.
    pub fn edit(
        &mut self,
        before: Arc<ServiceRevision>,
        after: Arc<ServiceRevision>,
    ) -> Result<()> {
        if let Some(open) = &after.rollout {
            let is_stored = before
                .rollout
                .as_ref()
                .is_some_and(|stored| Arc::ptr_eq(stored, open));
            if !is_stored {
                self.version_statuses.set(
                    &after,
                    open.candidate.version,
                    open.version_status(),
                    Some(&open.record),
                )?;
            }
        }
        match self.edits.entry(after.id.clone()) {
            Entry::Occupied(mut edit) => edit.get_mut().after = after,
            Entry::Vacant(entry) => {
                entry.insert(Edit { before, after });
            }
        }
        Ok(())
    }

    pub fn save_bulk(&mut self, environment: &str, change: &Bulk) -> Result<()> {
        bulk::push(&mut self.bulk_changes, environment, change)
    }

    pub fn add_glass_break(&mut self, glass: &GlassBreak) {
        glass_breaks::push(&mut self.glass_breaks, glass);
    }

    /// Removes everything that has been collected, and returns it as statements in the order that
    /// the foreign keys require.
    pub fn take(&mut self) -> Result<Statements> {
        let writes = std::mem::take(self);
        let edits: Vec<Edit> = writes.edits.into_values().collect();
        let mut statements = Statements::default();
        services::save(&mut statements, &edits)?;
        statements.insert(&writes.policies, "policy_versions", "")?;
        statements.insert(&writes.version_sources, "version_sources", "")?;
        writes.version_statuses.save(&mut statements)?;
        statements.insert(&writes.revisions, "revisions", "")?;
        overrides::save(&mut statements, &edits)?;
        switches::save(&mut statements, &edits)?;
        conflicts::save(&mut statements, &edits)?;
        statements.insert(&writes.glass_breaks, "glass_breaks", "")?;
        let replace_body = "ON CONFLICT (id) DO UPDATE SET body = excluded.body";
        statements.insert(&writes.bulk_changes, "bulk_changes", replace_body)?;
        Ok(statements)
    }

    /// Like [`Self::take`], but also appends the change's audit entries.
    pub fn take_with_audit(
        &mut self,
        at: Time,
        source: &Source,
        audit_events: &[AuditEvent],
    ) -> Result<Statements> {
        let mut statements = self.take()?;
        audit::add_all(&mut statements, at, source, audit_events)?;
        Ok(statements)
    }
}
