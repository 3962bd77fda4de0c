//! Remembers keys for 90 days, so that an action is taken only once even if its trigger is
//! repeated.
//!
//! The two databases share no way to bind a list, so these statements are built with a placeholder
//! for each key.

use std::collections::HashSet;

use fusebox_shared::Time;
use fusebox_telemetry::DAY;
use sqlx::{AssertSqlSafe, query};

use crate::{Connection, Result, codec::RowExt};

/// The largest number of keys that one call may be given. Each call needs at least one.
pub const BATCH: usize = 500;

/// Returns the keys that have not been claimed, in their original order.
pub async fn not_done(db: &mut Connection, keys: &[String]) -> Result<Vec<String>> {
    let placeholders: Vec<_> = (1..=keys.len())
        .map(|number| format!("${number}"))
        .collect();
    let sql = format!(
        "SELECT what FROM done_once WHERE what IN ({})",
        placeholders.join(", ")
    );
    let mut select = query(AssertSqlSafe(sql));
    for key in keys {
        select = select.bind(key.as_str());
    }
    let mut done = HashSet::new();
    for row in select.fetch_all(db).await? {
        done.insert(row.parsed::<String>("what")?);
    }
    Ok(keys
        .iter()
        .filter(|key| !done.contains(*key))
        .cloned()
        .collect())
}

/// Claims a key, and returns whether it was new.
pub async fn claim(db: &mut Connection, key: &str, now: Time) -> Result<bool> {
    claim_all(db, &[key.to_owned()], now).await
}

/// Claims all the keys, and returns whether any of them was new.
pub async fn claim_all(db: &mut Connection, keys: &[String], now: Time) -> Result<bool> {
    query("DELETE FROM done_once WHERE at < $1")
        .bind(now.0 - 90 * DAY)
        .execute(&mut *db)
        .await?;
    let rows: Vec<_> = (2..keys.len() + 2)
        .map(|number| format!("($1, ${number})"))
        .collect();
    let sql = format!(
        "INSERT INTO done_once (at, what) VALUES {} ON CONFLICT (what) DO NOTHING",
        rows.join(", ")
    );
    let mut insert = query(AssertSqlSafe(sql)).bind(now.0);
    for key in keys {
        insert = insert.bind(key.as_str());
    }
    Ok(insert.execute(db).await?.rows_affected() > 0)
}
