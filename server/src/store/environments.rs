//! Environments.

use std::collections::BTreeMap;

use fusebox_shared::{Name, Time};
use sqlx::query;

use super::{Connection, Result, cells::Cells};

/// Each with the time at which it was created.
pub async fn all(db: &mut Connection) -> Result<BTreeMap<Name, Time>> {
    let rows = query("SELECT * FROM environments").fetch_all(db).await?;
    rows.iter().map(|row| Ok((row.parsed("name")?, row.time("created_at")?))).collect()
}

/// Leaves one that exists as it is.
pub async fn add(db: &mut Connection, name: &Name, now: Time) -> Result<()> {
    let statement =
        query("INSERT INTO environments (name, created_at) VALUES ($1, $2) ON CONFLICT (name) DO NOTHING");
    statement.bind(name.as_str()).bind(now.0).execute(db).await.map(drop)
}

pub async fn remove(db: &mut Connection, name: &Name) -> Result<()> {
    query("DELETE FROM environments WHERE name = $1").bind(name.as_str()).execute(db).await.map(drop)
}
