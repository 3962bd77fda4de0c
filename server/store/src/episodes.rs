//! The times for which burn alerts fired.

use fusebox_domain::{ids::ServiceId, notifications::burn::Episode};
use fusebox_shared::Time;
use sqlx::{any::AnyRow, query};

use crate::{
    Connection, Result, about,
    cells::{Cells, readable},
};

fn episode(row: &AnyRow) -> Result<Episode> {
    Ok(Episode {
        id: row.parsed("id")?,
        service: ServiceId { environment: row.parsed("environment")?, name: row.parsed("service")? },
        slo: row.parsed("slo")?,
        severity: row.parsed("severity")?,
        why: row.parsed("why")?,
        from: row.time("from_at")?,
        until: row.integer("until_at")?.map(Time),
    })
}

/// Those that have not ended, or that ended at `since` or later. A row that is damaged, or that a later release wrote,
/// is passed over and stays as it is.
pub async fn since(db: &mut Connection, since: Time) -> Result<Vec<Episode>> {
    let select = query("SELECT * FROM burn_episodes WHERE until_at IS NULL OR until_at >= $1");
    let rows = select.bind(since.0).fetch_all(db).await?;
    Ok(readable("burn_episodes", &rows, episode))
}

pub async fn save(db: &mut Connection, it: &Episode) -> Result<()> {
    let upsert = "INSERT INTO burn_episodes (environment, service, id, slo, severity, why, from_at, until_at)
                  VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (id) DO UPDATE SET until_at = $8";
    let upsert =
        about(&it.service, upsert).bind(it.id.clone()).bind(it.slo.to_string()).bind(it.severity.as_str());
    upsert.bind(it.why.clone()).bind(it.from.0).bind(it.until.map(|it| it.0)).execute(db).await?;
    Ok(())
}
