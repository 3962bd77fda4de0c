//! Tells a store from a copy of it.
//!
//! A copy that is put back while no server runs looks like the store itself, although it may lack revocations. But it
//! is usually in another file, or in other PostgreSQL tables. So the store records where it is, and in a copy that
//! record is wrong. A copy that keeps all of this, such as a snapshot of the disk, cannot be told.

use std::time::UNIX_EPOCH;

use sqlx::{query, query_scalar};

use crate::{Connection, Result, Store};

const POSTGRES_PARTS: [&str; 4] = [
    // Another cluster.
    "SELECT CAST(system_identifier AS TEXT) FROM pg_control_system()",
    // Another timeline, after a recovery to a point in time or the promotion of a standby.
    "SELECT LEFT(pg_walfile_name(pg_current_wal_lsn()), 8)",
    // Another database, or tables that were made again from a dump.
    "SELECT CAST(oid AS TEXT) FROM pg_database WHERE datname = current_database()",
    "SELECT CAST(CAST(CAST('meta' AS regclass) AS oid) AS TEXT)",
];

/// Where the store is now.
pub async fn of(store: &Store) -> Result<String> {
    if let Some(file) = store.place.sqlite_file() {
        // Some file systems number their inodes anew at each mount, so only the time of creation counts.
        let created = file.metadata()?.created().unwrap_or(UNIX_EPOCH);
        return Ok(created.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos().to_string());
    }
    let mut db = store.urgent().await?;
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
    let last: Option<String> =
        query_scalar("SELECT identity FROM store_identity").fetch_optional(&mut *db).await?;
    let statement = match &last {
        Some(last) if last == identity => return Ok(false),
        Some(_) => "UPDATE store_identity SET identity = $1",
        None => "INSERT INTO store_identity (identity) VALUES ($1)",
    };
    query(statement).bind(identity).execute(db).await?;
    Ok(last.is_some())
}
