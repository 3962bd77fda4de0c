//! Keeps a log of recent changes, so that each server can tell what it must reload into memory.

use fusebox_domain::{ids::ServiceId, secret};
use fusebox_shared::Time;
use serde::{Deserialize, Serialize};
use sqlx::query;

use crate::{
    Connection, Result,
    codec::{RowExt, to_json},
    records::OwnRecord,
};

const KEPT_CHANGES: i64 = 1000;

/// A position in the log. The random stamp distinguishes two changes that have the same generation
/// because the database was restored between them.
#[derive(Clone, Default, PartialEq)]
pub struct LogPosition {
    pub generation: u64,
    stamp: String,
}

/// The data that other servers must reload after a change.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Invalidations {
    pub everything: bool,
    pub access: bool,
    pub environments: bool,
    pub targets: bool,
    pub services: Vec<ServiceId>,
}

impl OwnRecord for Invalidations {}

/// What the log holds after a known position.
pub enum ChangesSince {
    None,
    Some(LogPosition, Invalidations),
    /// The log does not contain the known position, so the database has been restored or replaced.
    Backwards,
}

impl Invalidations {
    pub fn everything() -> Self {
        Self {
            everything: true,
            ..Self::default()
        }
    }

    fn add(&mut self, other: Self) {
        self.everything |= other.everything;
        self.access |= other.access;
        self.environments |= other.environments;
        self.targets |= other.targets;
        self.services.extend(other.services);
    }
}

/// Increments the generation. On PostgreSQL this also blocks other writers until the transaction
/// ends.
pub async fn next(db: &mut Connection) -> Result<LogPosition> {
    let row = query("UPDATE meta SET generation = generation + 1 RETURNING generation")
        .fetch_one(db)
        .await?;
    Ok(LogPosition {
        generation: row.number("generation")?,
        stamp: secret::id(),
    })
}

/// Blocks other writers as [`next`] does, for a write that no server has to reload.
pub async fn lock_writes(db: &mut Connection) -> Result<()> {
    query("UPDATE meta SET generation = generation")
        .execute(db)
        .await?;
    Ok(())
}

pub async fn add(
    db: &mut Connection,
    position: &LogPosition,
    touched: &Invalidations,
) -> Result<()> {
    let generation = position.generation.cast_signed();
    if generation % 100 == 0 {
        query("DELETE FROM changes WHERE generation < $1")
            .bind(generation - KEPT_CHANGES)
            .execute(&mut *db)
            .await?;
    }
    let insert = query("INSERT INTO changes (generation, stamp, touched) VALUES ($1, $2, $3)");
    insert
        .bind(generation)
        .bind(position.stamp.as_str())
        .bind(to_json(touched)?)
        .execute(db)
        .await?;
    Ok(())
}

/// Reads the changes after `known`. If the log has been trimmed past it, everything must be
/// reloaded.
pub async fn since(db: &mut Connection, known: &LogPosition) -> Result<ChangesSince> {
    let select = query("SELECT * FROM changes WHERE generation >= $1 ORDER BY generation");
    let rows = select
        .bind(known.generation.cast_signed())
        .fetch_all(db)
        .await?;
    let position = |row: &sqlx::any::AnyRow| {
        Result::Ok(LogPosition {
            generation: row.number("generation")?,
            stamp: row.parsed("stamp")?,
        })
    };
    let (Some(first), Some(last)) = (rows.first(), rows.last()) else {
        return Ok(ChangesSince::Backwards);
    };
    let first = position(first)?;
    let last = position(last)?;
    if first.generation > known.generation {
        return Ok(ChangesSince::Some(last, Invalidations::everything()));
    }
    if first != *known {
        return Ok(ChangesSince::Backwards);
    }
    let mut touched = Invalidations::default();
    for row in &rows[1..] {
        // If a newer release has written this in another form, reading everything is sure to cover
        // it.
        touched.add(
            row.json("touched")
                .unwrap_or_else(|_| Invalidations::everything()),
        );
    }
    touched.services.sort();
    touched.services.dedup();
    Ok(if last == *known {
        ChangesSince::None
    } else {
        ChangesSince::Some(last, touched)
    })
}

/// Records that a server has started on this database, unless another has done so at `since` or
/// later. Returns whether it was recorded.
pub async fn open(db: &mut Connection, since: Time, now: Time) -> Result<bool> {
    let update = query("UPDATE meta SET opened_at = $1 WHERE opened_at < $2")
        .bind(now.0)
        .bind(since.0);
    Ok(update.execute(db).await?.rows_affected() == 1)
}
