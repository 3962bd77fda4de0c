//! What must happen only once. It is remembered for 90 days.
//!
//! The two databases share no way to bind a list, so these statements are built with a placeholder for each key.

use std::collections::HashSet;

use fusebox_shared::Time;
use fusebox_telemetry::DAY;
use sqlx::{AssertSqlSafe, query};

use crate::{Connection, Result, cells::Cells};

/// A call takes from one to this many keys.
pub const BATCH: usize = 500;

/// Those of the keys that have not been claimed, in their order.
pub async fn not_done(db: &mut Connection, keys: &[String]) -> Result<Vec<String>> {
    let placeholders: Vec<_> = (1..=keys.len()).map(|number| format!("${number}")).collect();
    let sql = format!("SELECT what FROM done_once WHERE what IN ({})", placeholders.join(", "));
    let mut select = query(AssertSqlSafe(sql));
    for key in keys {
        select = select.bind(key.as_str());
    }
    let mut done = HashSet::new();
    for row in select.fetch_all(db).await? {
        done.insert(row.parsed::<String>("what")?);
    }
    Ok(keys.iter().filter(|key| !done.contains(*key)).cloned().collect())
}

/// True the first time.
pub async fn claim(db: &mut Connection, key: &str, now: Time) -> Result<bool> {
    claim_all(db, &[key.to_owned()], now).await
}

/// True if it is the first time for any of the keys.
pub async fn claim_all(db: &mut Connection, keys: &[String], now: Time) -> Result<bool> {
    query("DELETE FROM done_once WHERE at < $1").bind(now.0 - 90 * DAY).execute(&mut *db).await?;
    let rows: Vec<_> = (2..keys.len() + 2).map(|number| format!("($1, ${number})")).collect();
    let sql =
        format!("INSERT INTO done_once (at, what) VALUES {} ON CONFLICT (what) DO NOTHING", rows.join(", "));
    let mut insert = query(AssertSqlSafe(sql)).bind(now.0);
    for key in keys {
        insert = insert.bind(key.as_str());
    }
    Ok(insert.execute(db).await?.rows_affected() > 0)
}
