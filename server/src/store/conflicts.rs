//! What agents hold from another history, and the revisions that are part of this one.

use sqlx::Row;

use super::{Connection, Result, about, cells::to_json};
use crate::{conflicts::Claim, services::ServiceId};

pub async fn save(db: &mut Connection, id: &ServiceId, claim: Option<&Claim>) -> Result<()> {
    let update = about(id, "UPDATE services SET conflict = $3 WHERE environment = $1 AND name = $2");
    update.bind(claim.map(to_json).transpose()?).execute(db).await.map(drop)
}

pub async fn settle(db: &mut Connection, id: &ServiceId, revision: &str) -> Result<()> {
    let insert =
        "INSERT INTO settled_revisions (environment, service, id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
    about(id, insert).bind(revision.to_owned()).execute(db).await.map(drop)
}

/// The id of every revision from which an agent may go on to the newest.
pub async fn lineage(db: &mut Connection, id: &ServiceId) -> Result<Vec<String>> {
    let select = "SELECT id FROM revisions WHERE environment = $1 AND service = $2
                  UNION ALL SELECT id FROM settled_revisions WHERE environment = $1 AND service = $2";
    about(id, select).fetch_all(db).await?.iter().map(|row| row.try_get(0)).collect()
}
