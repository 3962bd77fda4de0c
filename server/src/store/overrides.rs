//! The overrides in force.

use fusebox_shared::{Time, api::Override};
use sqlx::{any::AnyRow, query};

use super::{
    Connection, Result,
    cells::{BindSource, Cells},
};
use crate::services::ServiceId;

/// Oldest first.
pub async fn of(db: &mut Connection, id: &ServiceId) -> Result<Vec<Override>> {
    let statement =
        query("SELECT * FROM overrides WHERE environment = $1 AND service = $2 ORDER BY engaged_at, id");
    let rows = statement.bind(id.environment.as_str()).bind(id.name.as_str()).fetch_all(db).await?;
    rows.iter().map(held).collect()
}

/// Makes the stored overrides, which are `before`, equal to `after`.
pub async fn replace(db: &mut Connection, before: &[Override], after: &[Override]) -> Result<()> {
    for gone in before.iter().filter(|held| !after.contains(held)) {
        query("DELETE FROM overrides WHERE id = $1").bind(gone.id.as_str()).execute(&mut *db).await?;
    }
    for new in after.iter().filter(|held| !before.contains(held)) {
        query(
            "INSERT INTO overrides (id, version, environment, service, kind, target, percent, source_kind, source_id,
                                    source_name, reason, engaged_at, until_at, at_expiry, overdue, release_at, revision)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)",
        )
        .bind(new.id.as_str())
        .bind(new.version.cast_signed())
        .bind(new.environment.as_str())
        .bind(new.service.as_str())
        .bind(new.kind.as_str())
        .bind(new.target.as_str())
        .bind(i64::from(new.percent.get()))
        .bind_source(&new.source)
        .bind(new.reason.as_str())
        .bind(new.engaged_at.0)
        .bind(new.until.0)
        .bind(new.at_expiry.as_str())
        .bind(i64::from(new.overdue))
        .bind(new.release_at.map(|time| time.0))
        .bind(new.revision.cast_signed())
        .execute(&mut *db)
        .await?;
    }
    Ok(())
}

fn held(row: &AnyRow) -> Result<Override> {
    Ok(Override {
        id: row.parsed("id")?,
        version: row.number("version")?,
        environment: row.parsed("environment")?,
        service: row.parsed("service")?,
        kind: row.parsed("kind")?,
        target: row.parsed("target")?,
        percent: row.number("percent")?,
        source: row.source()?,
        reason: row.parsed("reason")?,
        engaged_at: row.time("engaged_at")?,
        until: row.time("until_at")?,
        at_expiry: row.parsed("at_expiry")?,
        overdue: row.flag("overdue")?,
        release_at: row.integer("release_at")?.map(Time),
        revision: row.number("revision")?,
    })
}
