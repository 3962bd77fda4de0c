//! Stores accepted handoffs, and the notes that people leave for the next one.

use fusebox_api::{Acceptance, Handoff, Note};
use sqlx::{any::AnyRow, query};

use crate::{
    Connection, Result,
    codec::{BindSource, RowExt, bodies, body, readable, to_json},
};

/// Lists up to `limit` handoffs with numbers under `below`, newest first.
pub async fn list(
    db: &mut Connection,
    environment: &str,
    below: i64,
    limit: usize,
) -> Result<Vec<Acceptance>> {
    let select = query(
        "SELECT number, at, source_kind, source_id, source_name FROM handoffs
         WHERE environment = $1 AND number < $2 ORDER BY number DESC LIMIT $3",
    );
    let accepted = |row: &AnyRow| {
        Ok(Acceptance {
            number: row.number("number")?,
            at: row.time("at")?,
            source: row.source()?,
        })
    };
    let rows = select
        .bind(environment)
        .bind(below)
        .bind(limit as i64)
        .fetch_all(db)
        .await?;
    Ok(readable("handoffs", &rows, accepted))
}

pub async fn find(db: &mut Connection, environment: &str, number: u64) -> Result<Option<Handoff>> {
    let select = query("SELECT body FROM handoffs WHERE environment = $1 AND number = $2");
    body(db, select.bind(environment).bind(number.cast_signed())).await
}

/// Stores an accepted handoff. It includes the pending notes, so those are deleted.
pub async fn add(db: &mut Connection, accepted: &Acceptance, handoff: &Handoff) -> Result<()> {
    let environment = handoff.environment.as_str();
    let insert = query(
        "INSERT INTO handoffs (environment, number, at, source_kind, source_id, source_name, body)
         VALUES ($1, $2, $3, $4, $5, $6, $7)",
    );
    let insert = insert
        .bind(environment)
        .bind(accepted.number.cast_signed())
        .bind(accepted.at.0);
    insert
        .bind_source(&accepted.source)
        .bind(to_json(handoff)?)
        .execute(&mut *db)
        .await?;
    query("DELETE FROM handoff_notes WHERE environment = $1")
        .bind(environment)
        .execute(db)
        .await?;
    Ok(())
}

/// Lists the notes for the next handoff, oldest first.
pub async fn notes(db: &mut Connection, environment: &str) -> Result<Vec<Note>> {
    bodies(
        db,
        query("SELECT body FROM handoff_notes WHERE environment = $1 ORDER BY at, id")
            .bind(environment),
    )
    .await
}

pub async fn add_note(db: &mut Connection, environment: &str, note: &Note) -> Result<()> {
    let insert =
        query("INSERT INTO handoff_notes (id, environment, at, body) VALUES ($1, $2, $3, $4)");
    insert
        .bind(note.id.as_str())
        .bind(environment)
        .bind(note.at.0)
        .bind(to_json(note)?)
        .execute(db)
        .await?;
    Ok(())
}

pub async fn remove_note(db: &mut Connection, id: &str) -> Result<()> {
    query("DELETE FROM handoff_notes WHERE id = $1")
        .bind(id)
        .execute(db)
        .await?;
    Ok(())
}
