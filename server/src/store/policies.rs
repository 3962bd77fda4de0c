//! Policy versions, which never change once written.

use std::sync::Arc;

use fusebox_shared::{
    Time,
    api::{Source, Version, VersionSummary},
    policy::{Policy, Written},
};
use sqlx::{any::AnyRow, query};

use super::{
    Connection, Result,
    cells::{BindSource, Cells, damaged, to_json},
};
use crate::services::{Edition, ServiceId};

/// Its fate must be set in the same transaction.
pub async fn add(
    db: &mut Connection,
    id: &ServiceId,
    Edition { version, written }: &Edition,
    source: &Source,
    reason: &str,
    now: Time,
) -> Result<()> {
    query(
        "INSERT INTO policy_versions (environment, service, version, text, document, source_kind, source_id,
                                      source_name, reason, created_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
    )
    .bind(id.environment.as_str())
    .bind(id.name.as_str())
    .bind(version.cast_signed())
    .bind(written.text.as_str())
    .bind(to_json(&written.document)?)
    .bind_source(source)
    .bind(reason)
    .bind(now.0)
    .execute(db)
    .await
    .map(drop)
}

/// 0 if there is none.
pub async fn highest(db: &mut Connection, id: &ServiceId) -> Result<u64> {
    Ok(list(db, id, i64::MAX, 1).await?.first().map_or(0, |summary| summary.version))
}

async fn row(db: &mut Connection, id: &ServiceId, version: u64) -> Result<Option<AnyRow>> {
    query(
        "SELECT v.*, fate, stable_at, CAST(CASE WHEN course IS NULL THEN 0 ELSE 1 END AS BIGINT) AS has_course
         FROM policy_versions v JOIN fates USING (environment, service, version)
         WHERE environment = $1 AND service = $2 AND version = $3",
    )
    .bind(id.environment.as_str())
    .bind(id.name.as_str())
    .bind(version.cast_signed())
    .fetch_optional(db)
    .await
}

pub async fn version(db: &mut Connection, id: &ServiceId, version: u64) -> Result<Option<Version>> {
    let row = row(db, id, version).await?;
    row.map(|row| Ok(Version { summary: summary(&row)?, text: row.parsed("text")? })).transpose()
}

pub async fn edition(db: &mut Connection, id: &ServiceId, version: u64) -> Result<Option<Arc<Edition>>> {
    let Some(row) = row(db, id, version).await? else { return Ok(None) };
    let document = row.json("document")?;
    let (policy, _) = Policy::from_document(&document).map_err(|why| damaged("document", why))?;
    Ok(Some(Arc::new(Edition { version, written: Written { policy, document, text: row.parsed("text")? } })))
}

/// Up to `most` versions under `below`, newest first.
pub async fn list(
    db: &mut Connection,
    id: &ServiceId,
    below: i64,
    most: usize,
) -> Result<Vec<VersionSummary>> {
    let rows = query(
        "SELECT version, source_kind, source_id, source_name, reason, created_at, fate, stable_at,
                CAST(CASE WHEN course IS NULL THEN 0 ELSE 1 END AS BIGINT) AS has_course
         FROM policy_versions JOIN fates USING (environment, service, version)
         WHERE environment = $1 AND service = $2 AND version < $3 ORDER BY version DESC LIMIT $4",
    )
    .bind(id.environment.as_str())
    .bind(id.name.as_str())
    .bind(below)
    .bind(most as i64);
    rows.fetch_all(db).await?.iter().map(summary).collect()
}

fn summary(row: &AnyRow) -> Result<VersionSummary> {
    Ok(VersionSummary {
        version: row.number("version")?,
        source: row.source()?,
        reason: row.parsed("reason")?,
        created_at: row.time("created_at")?,
        fate: row.parsed("fate")?,
        was_stable: row.integer("stable_at")?.is_some(),
        has_rollout: row.flag("has_course")?,
    })
}
