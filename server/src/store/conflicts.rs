//! What agents hold from another history, and the revisions that are part of this one.

use sqlx::any::AnyRow;

use super::{
    Connection, Result, about,
    cells::to_json,
    rows::{Rows, Statements, text},
    writes::Edit,
};
use crate::services::ServiceId;

pub(super) fn save(statements: &mut Statements, edits: &[Edit]) -> Result<()> {
    let mut rows = Rows::default();
    for Edit { before, after } in edits {
        if before.conflict != after.conflict {
            let claim = after.conflict.as_deref().map(to_json).transpose()?;
            rows.push_for(&after.id, [text("claim", claim)]);
        }
    }
    let update = "UPDATE services SET conflict = g.claim FROM given g
                  WHERE services.environment = g.environment AND services.name = g.service";
    statements.add(&rows, update)
}

pub async fn settle(db: &mut Connection, id: &ServiceId, revision: &str) -> Result<()> {
    let insert =
        "INSERT INTO settled_revisions (environment, service, id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
    about(id, insert).bind(revision.to_owned()).execute(db).await.map(drop)
}

/// For each given service, the revisions after its `known_revision` from which an agent may go on to the newest.
/// Those of another history have the number 0.
pub(super) async fn lineage(db: &mut Connection, given: &Rows) -> Result<Vec<Vec<AnyRow>>> {
    let select = "SELECT g.ordinal, r.id, r.number, r.awaited FROM given g CROSS JOIN revisions r
                  WHERE r.environment = g.environment AND r.service = g.service AND r.number > g.known_revision
                  UNION ALL
                  SELECT g.ordinal, s.id, 0, 0 FROM given g CROSS JOIN settled_revisions s
                  WHERE s.environment = g.environment AND s.service = g.service";
    given.look_up(db, select).await
}
