//! Stores the response to each request that has an `Idempotency-Key`, so that a retry gets the same
//! response and repeats no change.

use std::time::Duration;

use fusebox_shared::Time;
use sqlx::query;

use crate::{Connection, Result, codec::RowExt};

const KEPT_FOR: Duration = Duration::from_secs(86_400);

pub struct StoredResponse {
    pub request_hash: String,
    pub sealed: String,
}

pub async fn find(db: &mut Connection, key_hash: &str) -> Result<Option<StoredResponse>> {
    let row = query("SELECT * FROM answers WHERE key_hash = $1")
        .bind(key_hash)
        .fetch_optional(db)
        .await?;
    row.map(|row| {
        Ok(StoredResponse {
            request_hash: row.parsed("request_hash")?,
            sealed: row.parsed("sealed")?,
        })
    })
    .transpose()
}

/// Stores a response, and deletes those that are over a day old.
pub async fn add(
    db: &mut Connection,
    key_hash: &str,
    answer: &StoredResponse,
    now: Time,
) -> Result<()> {
    let oldest = now.0 - KEPT_FOR.as_millis() as i64;
    query("DELETE FROM answers WHERE created_at < $1")
        .bind(oldest)
        .execute(&mut *db)
        .await?;
    query(
        "INSERT INTO answers (key_hash, request_hash, sealed, created_at) VALUES ($1, $2, $3, $4)",
    )
    .bind(key_hash)
    .bind(answer.request_hash.as_str())
    .bind(answer.sealed.as_str())
    .bind(now.0)
    .execute(db)
    .await?;
    Ok(())
}
