//! Detects that the database has been replaced by a copy of itself.
//!
//! A copy that is restored while no server runs looks like the original, although it may lack
//! revocations. However, it is usually in another file or in other PostgreSQL tables. The database
//! therefore records its own location, and in a copy that record is wrong. A copy that preserves
//! the location, such as a disk snapshot, cannot be detected.

use std::time::UNIX_EPOCH;

use sqlx::{query, query_scalar};

use crate::{Connection, Result, Store};

const POSTGRES_PARTS: [&str; 4] = [
    // This differs in another cluster.
    "SELECT CAST(system_identifier AS TEXT) FROM pg_control_system()",
    // The timeline changes after a recovery to a point in time, or when a standby is promoted.
    "SELECT LEFT(pg_walfile_name(pg_current_wal_lsn()), 8)",
    // These differ in another database, and in tables that were recreated from a dump.
    "SELECT CAST(oid AS TEXT) FROM pg_database WHERE datname = current_database()",
    "SELECT CAST(CAST(CAST('meta' AS regclass) AS oid) AS TEXT)",
];

/// Returns a string that identifies the database's present location.
pub async fn of(store: &Store) -> Result<String> {
    if let Some(file) = store.place.sqlite_file() {
        // Some file systems number their inodes anew at each mount, so only the time of creation
        // counts.
        let created = file.metadata()?.created().unwrap_or(UNIX_EPOCH);
        return Ok(created
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_nanos()
            .to_string());
    }
    let mut db = store.priority_connection().await?;
    let mut parts = Vec::new();
    for select in POSTGRES_PARTS {
        match query_scalar::<_, String>(select).fetch_one(&mut *db).await {
            Ok(part) => parts.push(part),
            // A hosted PostgreSQL may not offer the function.
            Err(sqlx::Error::Database(_)) => parts.push("unknown".into()),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(parts.join(" "))
}

/// Records where the store is, and tells whether it was last seen somewhere else.
pub async fn record(db: &mut Connection, identity: &str) -> Result<bool> {
    let last: Option<String> = query_scalar("SELECT identity FROM store_identity")
        .fetch_optional(&mut *db)
        .await?;
    let statement = match &last {
        Some(last) if last == identity => return Ok(false),
        Some(_) => "UPDATE store_identity SET identity = $1",
        None => "INSERT INTO store_identity (identity) VALUES ($1)",
    };
    query(statement).bind(identity).execute(db).await?;
    Ok(last.is_some())
}
