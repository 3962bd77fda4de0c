//! Stores the environments and their settings.

use std::collections::BTreeMap;

use fusebox_shared::{Name, Time};
use sqlx::query;

use crate::{
    Connection, Result,
    codec::{RowExt, readable},
};

#[derive(Clone, Copy)]
pub struct Settings {
    pub created_at: Time,
    pub needs_approval: bool,
}

pub async fn all(db: &mut Connection) -> Result<BTreeMap<Name, Settings>> {
    let rows = query("SELECT * FROM environments").fetch_all(db).await?;
    let environments = readable("environments", &rows, |row| {
        let settings = Settings {
            created_at: row.time("created_at")?,
            needs_approval: row.flag("needs_approval")?,
        };
        Ok((row.parsed::<Name>("name")?, settings))
    });
    Ok(environments.into_iter().collect())
}

pub async fn set_needs_approval(
    db: &mut Connection,
    name: &Name,
    needs_approval: bool,
) -> Result<()> {
    let statement = query("UPDATE environments SET needs_approval = $1 WHERE name = $2");
    statement
        .bind(i64::from(needs_approval))
        .bind(name.as_str())
        .execute(db)
        .await?;
    Ok(())
}

/// Adds an environment, unless it already exists.
pub async fn add(db: &mut Connection, name: &Name, now: Time) -> Result<()> {
    let statement = query(
        "INSERT INTO environments (name, created_at) VALUES ($1, $2) ON CONFLICT (name) DO NOTHING",
    );
    statement
        .bind(name.as_str())
        .bind(now.0)
        .execute(db)
        .await?;
    Ok(())
}

pub async fn remove(db: &mut Connection, name: &Name) -> Result<()> {
    query("DELETE FROM environments WHERE name = $1")
        .bind(name.as_str())
        .execute(db)
        .await?;
    Ok(())
}
