//! Stores the status of each policy version, and the record of its rollout.

use std::collections::BTreeMap;

use fusebox_api::{RolloutState, VersionStatus};
use fusebox_domain::{
    ids::ServiceId,
    model::{rollout_record::RolloutRecord, service_revision::ServiceRevision},
};
use serde::Deserialize;
use serde_json::json;
use sqlx::{any::AnyRow, query};

use crate::{
    Connection, Result,
    codec::{RowExt, decode_error, readable_part, to_json},
    records::{Storable, rollout::StoredRollout},
    rows::{Rows, Statements, integer, text},
};

/// The statuses that a change sets, by service and version. They are merged because one statement
/// may not write a row twice.
#[derive(Default)]
pub(super) struct VersionStatuses(BTreeMap<(ServiceId, u64), NewFate>);

/// An update to one row. A field that is `None` keeps its stored value.
struct NewFate {
    fate: VersionStatus,
    stable_at: Option<u64>,
    record: Option<String>,
}

impl VersionStatuses {
    pub fn set(
        &mut self,
        at: &ServiceRevision,
        version: u64,
        fate: VersionStatus,
        rollout_record: Option<&RolloutRecord>,
    ) -> Result<()> {
        let key = (at.id.clone(), version);
        let new = self.0.entry(key).or_insert(NewFate {
            fate,
            stable_at: None,
            record: None,
        });
        new.fate = fate;
        if fate == VersionStatus::Stable {
            new.stable_at = Some(at.revision.number);
        }
        if let Some(rollout_record) = rollout_record {
            new.record = Some(to_json(rollout_record)?);
        }
        Ok(())
    }

    pub fn save(self, statements: &mut Statements) -> Result<()> {
        let mut rows = Rows::default();
        for ((id, version), new) in self.0 {
            let cells = [
                integer("version", version),
                text("fate", new.fate.as_str()),
                integer("stable_at", new.stable_at),
                text("course", new.record),
            ];
            rows.push_for(&id, cells);
        }
        let on_conflict = "ON CONFLICT (environment, service, version) DO UPDATE
                           SET fate = excluded.fate, stable_at = COALESCE(excluded.stable_at, fates.stable_at),
                               course = COALESCE(excluded.course, fates.course)";
        statements.insert(&rows, "fates", on_conflict)
    }
}

pub async fn rollout_record(
    db: &mut Connection,
    id: &ServiceId,
    version: u64,
) -> Result<Option<RolloutRecord>> {
    let row = query(
        "SELECT course FROM fates WHERE environment = $1 AND service = $2 AND version = $3 AND course IS NOT NULL",
    )
    .bind(id.environment.as_str())
    .bind(id.name.as_str())
    .bind(version.cast_signed());
    row.fetch_optional(db)
        .await?
        .map(|row| row.json("course"))
        .transpose()
}

/// Selects, for each given service, the version that awaits approval or is being rolled out.
pub(super) async fn open(db: &mut Connection, given: &Rows) -> Result<Vec<Vec<AnyRow>>> {
    let select = "SELECT g.ordinal, f.version, f.fate, f.course FROM given g CROSS JOIN fates f
                  WHERE f.environment = g.environment AND f.service = g.service
                    AND f.fate IN ('awaiting_approval', 'rolling_out')
                  ORDER BY f.version DESC";
    given.look_up(db, select).await
}

/// Decodes the rollout in a row from [`open`]. If this release can read only part of it, the
/// canaries keep their candidate and the rollout counts as paused, so that this server does not
/// advance it.
pub(super) fn open_record(row: &AnyRow, stable: Option<u64>) -> Result<RolloutRecord> {
    if let Ok(rollout_record) = row.json("course") {
        return Ok(rollout_record);
    }
    let stored = row.raw_json("course").unwrap_or_default();
    let empty = json!(RolloutRecord::new(stable, None).to_record());
    let known = readable_part(empty, &stored, |part| {
        StoredRollout::deserialize(part).is_ok()
    });
    let known = StoredRollout::deserialize(&known).map_err(|why| decode_error("course", why))?;
    let mut rollout_record = RolloutRecord::from_record(known);
    if row.parsed::<VersionStatus>("fate")? == VersionStatus::RollingOut {
        rollout_record.state = RolloutState::Paused;
        rollout_record.why =
            "This release of Fusebox can read only part of this rollout. Use a newer server."
                .into();
    }
    Ok(rollout_record)
}

/// Returns the most recent stable version that was replaced and not rolled back.
pub async fn last_replaced(db: &mut Connection, id: &ServiceId) -> Result<Option<u64>> {
    let row = query(
        "SELECT version FROM fates WHERE environment = $1 AND service = $2 AND fate = $3
         ORDER BY stable_at DESC LIMIT 1",
    )
    .bind(id.environment.as_str())
    .bind(id.name.as_str())
    .bind(VersionStatus::Replaced.as_str());
    row.fetch_optional(db)
        .await?
        .map(|row| row.number("version"))
        .transpose()
}
