//! Policy versions, which never change once written.

use fusebox_shared::{
    api::{Version, VersionSummary},
    policy::{Policy, Written},
};
use sqlx::{any::AnyRow, query};

use super::{
    Connection, Result,
    cells::{BindSource, Cells, damaged, to_json},
};
use crate::services::{ServiceId, Stable};

pub async fn add(
    db: &mut Connection,
    id: &ServiceId,
    summary: &VersionSummary,
    written: &Written,
) -> Result<()> {
    query(
        "INSERT INTO policy_versions (environment, service, version, text, document, source_kind, source_id,
                                      source_name, reason, created_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
    )
    .bind(id.environment.as_str())
    .bind(id.name.as_str())
    .bind(summary.version.cast_signed())
    .bind(written.text.as_str())
    .bind(to_json(&written.document)?)
    .bind_source(&summary.source)
    .bind(summary.reason.as_str())
    .bind(summary.created_at.0)
    .execute(db)
    .await
    .map(drop)
}

async fn row(db: &mut Connection, id: &ServiceId, version: u64) -> Result<Option<AnyRow>> {
    query("SELECT * FROM policy_versions WHERE environment = $1 AND service = $2 AND version = $3")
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

pub async fn stable(db: &mut Connection, id: &ServiceId, version: u64) -> Result<Stable> {
    let row = row(db, id, version).await?.ok_or(sqlx::Error::RowNotFound)?;
    let document = row.json("document")?;
    let (policy, _) = Policy::from_document(&document).map_err(|why| damaged("document", why))?;
    Ok(Stable { version, written: Written { policy, document, text: row.parsed("text")? } })
}

/// Up to `most` versions under `below`, newest first.
pub async fn list(
    db: &mut Connection,
    id: &ServiceId,
    below: i64,
    most: usize,
) -> Result<Vec<VersionSummary>> {
    let rows = query(
        "SELECT version, source_kind, source_id, source_name, reason, created_at FROM policy_versions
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
    })
}
