//! What must happen only once. It is remembered for 90 days.

use fusebox_history::DAY;
use fusebox_shared::Time;
use sqlx::query;

use super::{Connection, Result};

pub async fn is_done(db: &mut Connection, what: &str) -> Result<bool> {
    Ok(query("SELECT at FROM done_once WHERE what = $1").bind(what).fetch_optional(db).await?.is_some())
}

/// True the first time.
pub async fn claim(db: &mut Connection, what: &str, now: Time) -> Result<bool> {
    query("DELETE FROM done_once WHERE at < $1").bind(now.0 - 90 * DAY).execute(&mut *db).await?;
    let insert = query("INSERT INTO done_once (what, at) VALUES ($1, $2) ON CONFLICT (what) DO NOTHING");
    Ok(insert.bind(what).bind(now.0).execute(db).await?.rows_affected() == 1)
}
