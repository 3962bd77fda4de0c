//! Stores the record of each use of a switch, and the stepped releases that are in progress.

use fusebox_api::SwitchUse;
use fusebox_domain::ids::ServiceId;
use sqlx::any::AnyRow;

use crate::{
    Connection, Result,
    codec::{bodies, to_json},
    edit::Edit,
    rows::{Rows, Statements, integer, text},
    service_query,
};

/// Selects, for each given service, the last use of each switch and every use that is not complete,
/// oldest first.
pub(super) async fn uses(db: &mut Connection, given: &Rows) -> Result<Vec<Vec<AnyRow>>> {
    let select = "SELECT ordinal, body FROM (
                      SELECT g.ordinal, u.body, u.complete, u.revision,
                             MAX(u.revision) OVER (PARTITION BY g.ordinal, u.switch) AS last_revision
                      FROM given g CROSS JOIN switch_uses u
                      WHERE u.environment = g.environment AND u.service = g.service
                  ) AS uses WHERE complete = 0 OR revision = last_revision ORDER BY revision";
    given.look_up(db, select).await
}

/// Selects each given service's stepped releases.
pub(super) async fn ramp_downs(db: &mut Connection, given: &Rows) -> Result<Vec<Vec<AnyRow>>> {
    let select = "SELECT g.ordinal, s.body FROM given g CROSS JOIN stepped_releases s
                  WHERE s.environment = g.environment AND s.service = g.service ORDER BY s.switch";
    given.look_up(db, select).await
}

pub async fn use_at(
    db: &mut Connection,
    id: &ServiceId,
    revision: u64,
    switch: &str,
) -> Result<Option<SwitchUse>> {
    let select = "SELECT body FROM switch_uses WHERE environment = $1 AND service = $2 AND revision = $3 AND switch = $4";
    Ok(bodies(
        db,
        service_query(id, select)
            .bind(revision.cast_signed())
            .bind(switch.to_owned()),
    )
    .await?
    .pop())
}

/// Writes the uses and stepped releases that have changed. A use that is dropped from memory stays
/// in the database.
pub(super) fn save(statements: &mut Statements, edits: &[Edit]) -> Result<()> {
    let mut uses = Rows::default();
    let mut ended_ramp_downs = Rows::default();
    let mut ramp_downs = Rows::default();
    for Edit { before, after } in edits {
        for used in after.uses.iter().filter(|used| !before.uses.contains(used)) {
            let cells = [
                integer("revision", used.revision),
                text("switch", used.switch.as_str()),
                integer("complete", u8::from(used.complete)),
                text("body", to_json(used)?),
            ];
            uses.push_for(&after.id, cells);
        }
        for ramp_down in before
            .ramp_downs
            .iter()
            .filter(|ramp_down| !after.ramp_downs.contains(ramp_down))
        {
            ended_ramp_downs.push_for(
                &after.id,
                [text("switch", ramp_down.last_good.target.as_str())],
            );
        }
        for ramp_down in after
            .ramp_downs
            .iter()
            .filter(|ramp_down| !before.ramp_downs.contains(ramp_down))
        {
            let cells = [
                text("switch", ramp_down.last_good.target.as_str()),
                text("body", to_json(ramp_down)?),
            ];
            ramp_downs.push_for(&after.id, cells);
        }
    }
    let replace_use = "ON CONFLICT (environment, service, revision, switch)
                       DO UPDATE SET complete = excluded.complete, body = excluded.body";
    statements.insert(&uses, "switch_uses", replace_use)?;
    let delete = "DELETE FROM stepped_releases
                  WHERE (environment, service, switch) IN (SELECT environment, service, switch FROM given)";
    statements.add(&ended_ramp_downs, delete)?;
    // The row may already exist, holding a stepped release that this server could not read.
    let replace_ramp_down =
        "ON CONFLICT (environment, service, switch) DO UPDATE SET body = excluded.body";
    statements.insert(&ramp_downs, "stepped_releases", replace_ramp_down)
}
