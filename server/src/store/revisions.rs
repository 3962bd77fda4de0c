//! Each service's revisions, with the tally of each one's receipt.

use fusebox_shared::protocol::Revision;
use sqlx::{any::AnyRow, query};

use super::{
    Connection, Result,
    cells::{BindSource, Cells, to_json},
};
use crate::{
    delivery::{RECENT_REVISIONS, Tally},
    services::ServiceId,
};

pub async fn add(db: &mut Connection, id: &ServiceId, tally: &Tally) -> Result<()> {
    query(
        "INSERT INTO revisions (environment, service, number, id, saved_at, source_kind, source_id, source_name,
                                action, subject, applied, seats, awaited)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)",
    )
    .bind(id.environment.as_str())
    .bind(id.name.as_str())
    .bind(tally.revision.number.cast_signed())
    .bind(tally.revision.id.as_str())
    .bind(tally.saved_at.0)
    .bind_source(&tally.source)
    .bind(tally.action.as_str())
    .bind(to_json(&tally.subject)?)
    .bind(i64::from(tally.applied))
    .bind(to_json(&tally.seats)?)
    .bind(i64::from(tally.is_awaited()))
    .execute(db)
    .await
    .map(drop)
}

/// Another replica may already have counted more.
pub async fn save_answers(db: &mut Connection, id: &ServiceId, tally: &Tally) -> Result<()> {
    query(
        "UPDATE revisions SET applied = $1, seats = $2, awaited = $3
         WHERE environment = $4 AND service = $5 AND number = $6 AND id = $7 AND applied <= $1",
    )
    .bind(i64::from(tally.applied))
    .bind(to_json(&tally.seats)?)
    .bind(i64::from(tally.is_awaited()))
    .bind(id.environment.as_str())
    .bind(id.name.as_str())
    .bind(tally.revision.number.cast_signed())
    .bind(tally.revision.id.as_str())
    .execute(db)
    .await
    .map(drop)
}

/// The latest revisions, and all since the first that is still awaited. Oldest first.
pub async fn recent(db: &mut Connection, id: &ServiceId) -> Result<Vec<Tally>> {
    let rows = query(
        "SELECT * FROM revisions WHERE environment = $1 AND service = $2 AND (
             number > (SELECT MAX(number) FROM revisions WHERE environment = $1 AND service = $2) - $3 OR
             number >= (SELECT MIN(number) FROM revisions WHERE environment = $1 AND service = $2 AND awaited = 1))
         ORDER BY number",
    )
    .bind(id.environment.as_str())
    .bind(id.name.as_str())
    .bind(RECENT_REVISIONS as i64);
    rows.fetch_all(db).await?.iter().map(tally).collect()
}

pub async fn find(db: &mut Connection, id: &ServiceId, number: u64) -> Result<Option<Tally>> {
    let row = query("SELECT * FROM revisions WHERE environment = $1 AND service = $2 AND number = $3")
        .bind(id.environment.as_str())
        .bind(id.name.as_str())
        .bind(number.cast_signed());
    row.fetch_optional(db).await?.as_ref().map(tally).transpose()
}

fn tally(row: &AnyRow) -> Result<Tally> {
    Ok(Tally {
        revision: Revision { number: row.number("number")?, id: row.parsed("id")? },
        saved_at: row.time("saved_at")?,
        source: row.source()?,
        action: row.parsed("action")?,
        subject: row.json("subject")?,
        applied: row.number("applied")?,
        seats: row.json("seats")?,
    })
}
