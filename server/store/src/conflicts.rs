//! Stores what is needed to recover when agents hold revisions that the database has lost, as
//! happens after a restore.
//!
//! # The recovery baseline
//!
//! An agent in conflict accepts only the overrides that were written after the service's recovery
//! baseline, which is the revision in the column `recovery_baseline`. Any start may be the first on
//! a database that was restored unnoticed, so each start moves the baseline to the newest revision.
//! If it was only a restart, the first agent to report the conflict reveals that, and the baseline
//! moves back.

use fusebox_domain::ids::ServiceId;
use fusebox_shared::Time;
use sqlx::{Executor, any::AnyRow, query};

use crate::{
    Connection, Result,
    codec::{RowExt, to_json},
    edit::Edit,
    rows::{Rows, Statements, integer, text},
    service_query,
};

pub(super) fn save(statements: &mut Statements, edits: &[Edit]) -> Result<()> {
    let mut rows = Rows::default();
    for Edit { before, after } in edits {
        if before.conflict != after.conflict {
            let claim = after.conflict.as_deref().map(to_json).transpose()?;
            rows.push_for(
                &after.id,
                [
                    text("claim", claim),
                    integer("opened_on", after.recovery_baseline),
                ],
            );
        }
    }
    let update = "UPDATE services SET conflict = g.claim, opened_on = g.opened_on FROM given g
                  WHERE services.environment = g.environment AND services.name = g.service";
    statements.add(&rows, update)
}

/// Moves each service's recovery baseline to its newest revision. Services in conflict are skipped,
/// so that agents still accept the overrides that were engaged during the conflict.
pub async fn set_recovery_baseline_at_start(db: &mut Connection) -> Result<()> {
    let update = "UPDATE services SET opened_on = (
                      SELECT COALESCE(MAX(number), 0) FROM revisions r
                      WHERE r.environment = services.environment AND r.service = services.name)
                  WHERE conflict IS NULL";
    query(update).execute(db).await?;
    Ok(())
}

/// Moves every recovery baseline to the newest revision, and records that it must never move back.
/// Call this when the database is known to have been restored or replaced.
pub async fn set_recovery_baseline_at_restore(db: &mut Connection) -> Result<()> {
    let statements = "
        UPDATE services SET opened_on = (
            SELECT COALESCE(MAX(number), 0) FROM revisions r
            WHERE r.environment = services.environment AND r.service = services.name);
        DELETE FROM restored_revisions;
        INSERT INTO restored_revisions (environment, service, number)
        SELECT environment, name, opened_on FROM services";
    db.execute(statements).await?;
    Ok(())
}

/// Given a revision that the database has lost, returns the last revision that may date from before
/// the loss.
pub async fn last_old_revision(
    db: &mut Connection,
    id: &ServiceId,
    lost_number: u64,
    lost_issued_at: Time,
) -> Result<u64> {
    let select = "SELECT number FROM restored_revisions WHERE environment = $1 AND service = $2";
    let row = service_query(id, select).fetch_optional(&mut *db).await?;
    let restored: Option<u64> = row.map(|row| row.number("number")).transpose()?;
    // Until an agent has followed the restored store, a conflict comes from that restore, whatever
    // any clock says.
    if let Some(restored) = restored {
        let select = "SELECT number FROM revisions
                      WHERE environment = $1 AND service = $2 AND number > $3 AND applied > 0 LIMIT 1";
        if service_query(id, select)
            .bind(restored.cast_signed())
            .fetch_optional(&mut *db)
            .await?
            .is_none()
        {
            return Ok(restored);
        }
    }
    // The revisions that the two histories share came before the lost one, both in number and in
    // time.
    let select = "SELECT COALESCE(MAX(number), 0) AS number FROM revisions
                  WHERE environment = $1 AND service = $2 AND number < $3 AND saved_at <= $4";
    let select = service_query(id, select)
        .bind(lost_number.cast_signed())
        .bind(lost_issued_at.0);
    let last_shared: u64 = select.fetch_one(db).await?.number("number")?;
    Ok(last_shared.max(restored.unwrap_or(0)))
}

/// Records that a revision from a lost history has been resolved, so that agents which hold it may
/// move on.
pub async fn settle(db: &mut Connection, id: &ServiceId, revision: &str) -> Result<()> {
    let insert = "INSERT INTO settled_revisions (environment, service, id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
    service_query(id, insert)
        .bind(revision.to_owned())
        .execute(db)
        .await?;
    Ok(())
}

/// Selects, for each given service, the revisions after its `known_revision` from which an agent
/// may update to the newest. Resolved revisions of a lost history have the number 0.
pub(super) async fn known_revisions(db: &mut Connection, given: &Rows) -> Result<Vec<Vec<AnyRow>>> {
    let select = "SELECT g.ordinal, r.id, r.number, r.awaited FROM given g CROSS JOIN revisions r
                  WHERE r.environment = g.environment AND r.service = g.service AND r.number > g.known_revision
                  UNION ALL
                  SELECT g.ordinal, s.id, 0, 0 FROM given g CROSS JOIN settled_revisions s
                  WHERE s.environment = g.environment AND s.service = g.service";
    given.look_up(db, select).await
}
