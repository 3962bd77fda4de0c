//! Stores the Prometheus endpoints that the server scrapes.

use std::time::Duration;

use fusebox_domain::{ids::ServiceId, model::scrape_target::ScrapeTarget};
use sqlx::query;

use crate::{
    Connection, Result,
    codec::{RowExt, readable},
};

pub async fn all(db: &mut Connection) -> Result<Vec<ScrapeTarget>> {
    let rows = query("SELECT * FROM targets").fetch_all(db).await?;
    let endpoint = |row: &sqlx::any::AnyRow| {
        Ok(ScrapeTarget {
            id: row.parsed("id")?,
            service: ServiceId {
                environment: row.parsed("environment")?,
                name: row.parsed("service")?,
            },
            url: row.parsed("url")?,
            interval: Duration::from_millis(row.number("interval_ms")?),
            credentials: row.text("credentials")?,
        })
    };
    Ok(readable("targets", &rows, endpoint))
}

pub async fn add(db: &mut Connection, endpoint: &ScrapeTarget) -> Result<()> {
    query("INSERT INTO targets (id, environment, service, url, interval_ms, credentials) VALUES ($1, $2, $3, $4, $5, $6)")
        .bind(endpoint.id.as_str())
        .bind(endpoint.service.environment.as_str())
        .bind(endpoint.service.name.as_str())
        .bind(endpoint.url.as_str())
        .bind(endpoint.interval.as_millis() as i64)
        .bind(endpoint.credentials.as_deref())
        .execute(db)
        .await
        ?;
    Ok(())
}

pub async fn remove(db: &mut Connection, id: &str) -> Result<()> {
    query("DELETE FROM targets WHERE id = $1")
        .bind(id)
        .execute(db)
        .await?;
    Ok(())
}
