//! What has become of each policy version, with the course of its rollout.

use std::sync::Arc;

use fusebox_shared::api::Fate;
use sqlx::query;

use super::{
    Connection, Result,
    cells::{Cells, to_json},
    policies,
};
use crate::{
    rollouts::{Course, Open},
    services::{Current, ServiceId},
};

/// A course that is not given stays as it is.
pub async fn set(
    db: &mut Connection,
    at: &Current,
    version: u64,
    fate: Fate,
    course: Option<&Course>,
) -> Result<()> {
    query(
        "INSERT INTO fates (environment, service, version, fate, stable_at, course) VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT (environment, service, version) DO UPDATE
         SET fate = $4, stable_at = COALESCE($5, fates.stable_at), course = COALESCE($6, fates.course)",
    )
    .bind(at.id.environment.as_str())
    .bind(at.id.name.as_str())
    .bind(version.cast_signed())
    .bind(fate.as_str())
    .bind((fate == Fate::Stable).then_some(at.revision.number.cast_signed()))
    .bind(course.map(to_json).transpose()?)
    .execute(db)
    .await
    .map(drop)
}

pub async fn course(db: &mut Connection, id: &ServiceId, version: u64) -> Result<Option<Course>> {
    let row = query(
        "SELECT course FROM fates WHERE environment = $1 AND service = $2 AND version = $3 AND course IS NOT NULL",
    )
    .bind(id.environment.as_str())
    .bind(id.name.as_str())
    .bind(version.cast_signed());
    row.fetch_optional(db).await?.map(|row| row.json("course")).transpose()
}

pub async fn open(db: &mut Connection, id: &ServiceId) -> Result<Option<Arc<Open>>> {
    let row = query(
        "SELECT version, course FROM fates WHERE environment = $1 AND service = $2 AND fate IN ($3, $4)",
    )
    .bind(id.environment.as_str())
    .bind(id.name.as_str())
    .bind(Fate::AwaitingApproval.as_str())
    .bind(Fate::RollingOut.as_str());
    let Some(row) = row.fetch_optional(&mut *db).await? else { return Ok(None) };
    let candidate =
        policies::edition(db, id, row.number("version")?).await?.ok_or(sqlx::Error::RowNotFound)?;
    Ok(Some(Arc::new(Open { candidate, course: row.json("course")? })))
}

/// The last version to be stable that was not rolled back.
pub async fn last_replaced(db: &mut Connection, id: &ServiceId) -> Result<Option<u64>> {
    let row = query(
        "SELECT version FROM fates WHERE environment = $1 AND service = $2 AND fate = $3
         ORDER BY stable_at DESC LIMIT 1",
    )
    .bind(id.environment.as_str())
    .bind(id.name.as_str())
    .bind(Fate::Replaced.as_str());
    row.fetch_optional(db).await?.map(|row| row.number("version")).transpose()
}
