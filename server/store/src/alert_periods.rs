//! Stores the periods during which burn alerts fired, so that they survive a restart.

use fusebox_domain::{ids::ServiceId, notifications::burn::AlertPeriod};
use fusebox_shared::Time;
use sqlx::{any::AnyRow, query};

use crate::{
    Connection, Result,
    codec::{RowExt, readable},
    service_query,
};

fn decode(row: &AnyRow) -> Result<AlertPeriod> {
    Ok(AlertPeriod {
        id: row.parsed("id")?,
        service: ServiceId {
            environment: row.parsed("environment")?,
            name: row.parsed("service")?,
        },
        slo: row.parsed("slo")?,
        severity: row.parsed("severity")?,
        why: row.parsed("why")?,
        from: row.time("from_at")?,
        until: row.integer("until_at")?.map(Time),
    })
}

/// Lists the periods that are still open, or that ended at `since` or later. A row that cannot be
/// decoded is skipped and left unchanged.
pub async fn since(db: &mut Connection, since: Time) -> Result<Vec<AlertPeriod>> {
    let select = query("SELECT * FROM burn_episodes WHERE until_at IS NULL OR until_at >= $1");
    let rows = select.bind(since.0).fetch_all(db).await?;
    Ok(readable("burn_episodes", &rows, decode))
}

pub async fn save(db: &mut Connection, period: &AlertPeriod) -> Result<()> {
    let upsert = "INSERT INTO burn_episodes (environment, service, id, slo, severity, why, from_at, until_at)
                  VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (id) DO UPDATE SET until_at = $8";
    let upsert = service_query(&period.service, upsert)
        .bind(period.id.clone())
        .bind(period.slo.to_string())
        .bind(period.severity.as_str());
    upsert
        .bind(period.why.clone())
        .bind(period.from.0)
        .bind(period.until.map(|time| time.0))
        .execute(db)
        .await?;
    Ok(())
}
