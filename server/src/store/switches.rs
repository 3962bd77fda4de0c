//! What is kept of a service's switches beside their overrides: each use, and stepped releases.

use fusebox_shared::api::SwitchUse;

use super::{
    Connection, Result, about,
    cells::{bodies, to_json},
};
use crate::{
    overrides::Descent,
    services::{Current, ServiceId},
};

/// Each switch's last use with those that are not complete, and the stepped releases.
pub async fn of(db: &mut Connection, id: &ServiceId) -> Result<(Vec<SwitchUse>, Vec<Descent>)> {
    let uses = "SELECT body FROM switch_uses WHERE environment = $1 AND service = $2 AND (complete = 0 OR (switch, revision) IN (
                    SELECT switch, MAX(revision) FROM switch_uses WHERE environment = $1 AND service = $2 GROUP BY switch))
                ORDER BY revision";
    let descents =
        "SELECT body FROM stepped_releases WHERE environment = $1 AND service = $2 ORDER BY switch";
    Ok((bodies(db, about(id, uses)).await?, bodies(db, about(id, descents)).await?))
}

pub async fn use_at(
    db: &mut Connection,
    id: &ServiceId,
    revision: u64,
    switch: &str,
) -> Result<Option<SwitchUse>> {
    let select = "SELECT body FROM switch_uses WHERE environment = $1 AND service = $2 AND revision = $3 AND switch = $4";
    Ok(bodies(db, about(id, select).bind(revision.cast_signed()).bind(switch.to_owned())).await?.pop())
}

/// Stores what `after` has that `before` does not. A use that memory lets go of stays stored.
pub async fn replace(db: &mut Connection, before: &Current, after: &Current) -> Result<()> {
    for it in after.uses.iter().filter(|it| !before.uses.contains(it)) {
        let upsert = "INSERT INTO switch_uses (environment, service, revision, switch, complete, body)
                      VALUES ($1, $2, $3, $4, $5, $6)
                      ON CONFLICT (environment, service, revision, switch) DO UPDATE SET complete = $5, body = $6";
        let upsert = about(&after.id, upsert).bind(it.revision.cast_signed()).bind(it.switch.to_string());
        upsert.bind(i64::from(it.complete)).bind(to_json(it)?).execute(&mut *db).await?;
    }
    for it in before.descents.iter().filter(|it| !after.descents.contains(it)) {
        let delete = "DELETE FROM stepped_releases WHERE environment = $1 AND service = $2 AND switch = $3";
        about(&after.id, delete).bind(it.held.target.to_string()).execute(&mut *db).await?;
    }
    for it in after.descents.iter().filter(|it| !before.descents.contains(it)) {
        let insert =
            "INSERT INTO stepped_releases (environment, service, switch, body) VALUES ($1, $2, $3, $4)";
        about(&after.id, insert)
            .bind(it.held.target.to_string())
            .bind(to_json(it)?)
            .execute(&mut *db)
            .await?;
    }
    Ok(())
}
