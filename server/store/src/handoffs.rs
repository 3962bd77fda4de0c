//! Stores accepted handoffs, and the notes that people leave for the next one.

use fusebox_api::{Acceptance, Handoff, Note};
use fusebox_shared::Name;
use sqlx::{any::AnyRow, query};

use crate::{
    Connection, Result,
    codec::{BindSource, RowExt, bodies, body, readable, to_json},
};

/// Lists up to `limit` handoffs with numbers under `below`, newest first. They are those of `team`, or
/// those of the whole environment.
pub async fn list(
    db: &mut Connection,
    environment: &str,
    team: Option<&str>,
    below: i64,
    limit: usize,
) -> Result<Vec<Acceptance>> {
    let select = query(
        "SELECT number, at, source_kind, source_id, source_name FROM handoffs LEFT JOIN handoff_teams USING (environment, number)
         WHERE environment = $1 AND number < $2 AND COALESCE(team, '') = $4 ORDER BY number DESC LIMIT $3",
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
        .bind(team.unwrap_or_default())
        .fetch_all(db)
        .await?;
    Ok(readable("handoffs", &rows, accepted))
}

/// Returns the number that the environment's next handoff gets, whichever team it is for.
pub async fn next_number(db: &mut Connection, environment: &str) -> Result<u64> {
    let select =
        query("SELECT COALESCE(MAX(number), 0) + 1 AS next FROM handoffs WHERE environment = $1");
    select.bind(environment).fetch_one(db).await?.number("next")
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
    if let Some(team) = &handoff.team {
        let insert =
            query("INSERT INTO handoff_teams (environment, number, team) VALUES ($1, $2, $3)");
        insert
            .bind(environment)
            .bind(accepted.number.cast_signed())
            .bind(team.as_str())
            .execute(&mut *db)
            .await?;
    }
    let delete = query(
        "DELETE FROM handoff_notes WHERE environment = $1
        AND COALESCE((SELECT team FROM note_teams WHERE note = id), '') = $2",
    );
    delete
        .bind(environment)
        .bind(handoff.team.as_deref().unwrap_or_default())
        .execute(db)
        .await?;
    Ok(())
}

/// Lists the notes for the next handoff of `team`, or of the whole environment, oldest first.
pub async fn notes(
    db: &mut Connection,
    environment: &str,
    team: Option<&str>,
) -> Result<Vec<Note>> {
    let select = query(
        "SELECT body FROM handoff_notes LEFT JOIN note_teams ON note = id
        WHERE environment = $1 AND COALESCE(team, '') = $2 ORDER BY at, id",
    );
    bodies(db, select.bind(environment).bind(team.unwrap_or_default())).await
}

/// Returns the team whose handoff a note is for, if it is for a team's.
pub async fn team_of_note(db: &mut Connection, id: &str) -> Result<Option<Name>> {
    let row = query("SELECT team FROM note_teams WHERE note = $1")
        .bind(id)
        .fetch_optional(db)
        .await?;
    row.map(|row| row.parsed("team")).transpose()
}

pub async fn add_note(
    db: &mut Connection,
    environment: &str,
    team: Option<&str>,
    note: &Note,
) -> Result<()> {
    let insert =
        query("INSERT INTO handoff_notes (id, environment, at, body) VALUES ($1, $2, $3, $4)");
    insert
        .bind(note.id.as_str())
        .bind(environment)
        .bind(note.at.0)
        .bind(to_json(note)?)
        .execute(&mut *db)
        .await?;
    if let Some(team) = team {
        let insert = query("INSERT INTO note_teams (note, team) VALUES ($1, $2)");
        insert.bind(note.id.as_str()).bind(team).execute(db).await?;
    }
    Ok(())
}

pub async fn remove_note(db: &mut Connection, id: &str) -> Result<()> {
    query("DELETE FROM handoff_notes WHERE id = $1")
        .bind(id)
        .execute(db)
        .await?;
    Ok(())
}
