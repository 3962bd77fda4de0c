//! Stores each service's revisions, with the acknowledgements from which their receipts are made.

use fusebox_api::{Action, Subject};
use fusebox_domain::{
    fleet::{RECENT_REVISIONS, merge_acks},
    ids::ServiceId,
    model::ack_tracker::{AckTracker, PendingAcks},
};
use fusebox_shared::{Name, protocol::Revision};
use serde::Deserialize;
use serde_json::{Value, json};
use sqlx::{any::AnyRow, query};

use crate::{
    Connection, Result,
    codec::{RowExt, decode_error, to_json},
    rows::{Rows, integer, text},
};

/// Adds a row of the `revisions` table to `rows`.
pub(super) fn push(rows: &mut Rows, id: &ServiceId, tracker: &AckTracker) -> Result<()> {
    rows.push_for(
        id,
        [
            integer("number", tracker.revision.number),
            text("id", tracker.revision.id.as_str()),
            integer("saved_at", tracker.saved_at.0),
            text("source_kind", tracker.source.kind.as_str()),
            text("source_id", tracker.source.id.as_str()),
            text("source_name", tracker.source.name.as_str()),
            text("action", tracker.action.as_str()),
            text("subject", to_json(&tracker.subject)?),
            integer("applied", tracker.applied),
            text("seats", to_json(&tracker.pending)?),
            integer("awaited", u8::from(tracker.is_awaited())),
        ],
    );
    Ok(())
}

/// Updates the receipts of these revisions, unless another replica has already counted more.
pub(super) async fn save_answers(
    db: &mut Connection,
    trackers: &[(&ServiceId, &AckTracker)],
) -> Result<()> {
    let mut wanted = Rows::default();
    for (id, tracker) in trackers {
        wanted.push_for(id, [integer("number", tracker.revision.number)]);
    }
    let select = "SELECT g.ordinal, r.seats FROM given g CROSS JOIN revisions r
                  WHERE r.environment = g.environment AND r.service = g.service AND r.number = g.number";
    let stored = wanted.look_up(db, select).await?;

    let mut revisions = Rows::default();
    for ((id, tracker), rows) in trackers.iter().zip(stored) {
        let Some(row) = rows.first() else { continue };
        let pending = merge_acks::merge(&tracker.pending, &row.parsed::<String>("seats")?);
        revisions.push_for(
            id,
            [
                integer("number", tracker.revision.number),
                text("id", tracker.revision.id.as_str()),
                integer("applied", tracker.applied),
                text("seats", pending.map_err(|why| decode_error("seats", why))?),
                integer("awaited", u8::from(tracker.is_awaited())),
            ],
        );
    }
    let update = "UPDATE revisions SET applied = g.applied, seats = g.seats, awaited = g.awaited FROM given g
                  WHERE revisions.environment = g.environment AND revisions.service = g.service
                    AND revisions.number = g.number AND revisions.id = g.id AND revisions.applied <= g.applied";
    revisions.execute(db, update).await
}

/// Returns the oldest revision that memory must keep. It keeps the recent revisions, and every
/// revision since the first that still awaits an acknowledgement.
pub(super) fn first_to_keep(known_revisions: &[AnyRow]) -> u64 {
    let mut newest: u64 = 0;
    let mut first_awaited = u64::MAX;
    for row in known_revisions {
        let Ok(number) = row.number::<u64>("number") else {
            continue;
        };
        newest = newest.max(number);
        if row.flag("awaited").unwrap_or(false) {
            first_awaited = first_awaited.min(number);
        }
    }
    first_awaited.min((newest + 1).saturating_sub(RECENT_REVISIONS as u64))
}

/// Selects each given service's revisions from its `first_revision` on, oldest first.
pub(super) async fn from_first(db: &mut Connection, given: &Rows) -> Result<Vec<Vec<AnyRow>>> {
    let select = "SELECT g.ordinal, r.* FROM given g CROSS JOIN revisions r
                  WHERE r.environment = g.environment AND r.service = g.service AND r.number >= g.first_revision
                  ORDER BY r.number";
    given.look_up(db, select).await
}

pub async fn find(db: &mut Connection, id: &ServiceId, number: u64) -> Result<Option<AckTracker>> {
    let row =
        query("SELECT * FROM revisions WHERE environment = $1 AND service = $2 AND number = $3")
            .bind(id.environment.as_str())
            .bind(id.name.as_str())
            .bind(number.cast_signed());
    row.fetch_optional(db)
        .await?
        .as_ref()
        .map(tracker)
        .transpose()
}

/// Decodes a revision. Agents need only its number and id. The other columns describe it, so an
/// unknown value in them is not an error.
pub(super) fn tracker(row: &AnyRow) -> Result<AckTracker> {
    Ok(AckTracker {
        revision: Revision {
            number: row.number("number")?,
            id: row.parsed("id")?,
        },
        saved_at: row.time("saved_at")?,
        source: row.source()?,
        action: row.parsed("action").unwrap_or(Action::Unknown),
        subject: row.json("subject").unwrap_or(Subject::Service),
        applied: row.number("applied").unwrap_or(0),
        pending: row
            .json("seats")
            .or_else(|_| partly_readable_pending_acks(row))?,
    })
}

/// An agent whose answer cannot be read counts as one that never confirmed, so that the receipt is
/// not called complete.
fn partly_readable_pending_acks(row: &AnyRow) -> Result<PendingAcks> {
    let mut pairs = match row.raw_json("seats") {
        Ok(Value::Array(pairs)) => pairs,
        _ => vec![Value::Null],
    };
    for (index, pair) in pairs.iter_mut().enumerate() {
        if PendingAcks::deserialize(&json!([pair])).is_err() {
            let name = Name::deserialize(&pair[0]["name"])
                .map_or("unknown".to_owned(), |name| name.to_string());
            let boot = Name::deserialize(&pair[0]["boot"])
                .map_or(index.to_string(), |boot| boot.to_string());
            let agent = json!({ "name": name, "boot": boot });
            *pair = json!([agent, { "stale_before": false, "answer": "never_came" }]);
        }
    }
    serde_json::from_value(Value::Array(pairs)).map_err(|why| decode_error("seats", why))
}
