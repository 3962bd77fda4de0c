//! Lets the replicas that share a PostgreSQL database find and notify each other. All times come
//! from the database, so the replicas' clocks need not agree.

use std::time::Duration;

use futures_util::future::BoxFuture;
use sqlx::{Executor, Row, postgres::PgListener, query, query_as, query_scalar};

use crate::{Connection, Result, Store, within};

pub const LEASE: Duration = Duration::from_secs(5);
const LISTEN_TIMEOUT: Duration = Duration::from_secs(10);

/// The kind of new data that another replica has announced.
#[derive(Clone, Copy)]
pub enum Signal {
    Change,
    Gossip,
}

pub struct Listener {
    connection: PgListener,
    /// This completes when the store discards its connections, as it does after a failover.
    reconnected: BoxFuture<'static, ()>,
}

/// Creates or renews a replica's lease. Returns the id and version of each live replica, oldest
/// first. Call this inside a transaction.
pub async fn renew(db: &mut Connection, id: &str) -> Result<Vec<(String, i64)>> {
    db.execute("LOCK TABLE replicas IN EXCLUSIVE MODE; DELETE FROM replicas WHERE until < clock_timestamp()")
        .await?;
    let upsert = query(
        "INSERT INTO replicas (id, since, until, version)
         VALUES ($1, clock_timestamp(), clock_timestamp() + $2 * INTERVAL '1 second', $3)
         ON CONFLICT (id) DO UPDATE SET until = excluded.until",
    );
    upsert
        .bind(id)
        .bind(LEASE.as_secs_f64())
        .bind(VERSION)
        .execute(&mut *db)
        .await?;
    Ok(
        query_as("SELECT id, version FROM replicas ORDER BY since, id")
            .fetch_all(db)
            .await?,
    )
}

/// Makes a replica the youngest, so that it leads only if there is no other.
pub async fn step_back(db: &mut Connection, id: &str) -> Result<()> {
    query("UPDATE replicas SET since = clock_timestamp() WHERE id = $1")
        .bind(id)
        .execute(db)
        .await?;
    Ok(())
}

/// Returns the lowest version among the replicas whose lease has not expired.
pub async fn lowest_version(db: &mut Connection) -> Result<Option<i64>> {
    let select = query_scalar("SELECT MIN(version) FROM replicas WHERE until >= clock_timestamp()");
    Ok(select.fetch_one(db).await?)
}

pub async fn leave(db: &mut Connection, id: &str) -> Result<()> {
    query("DELETE FROM replicas WHERE id = $1")
        .bind(id)
        .execute(db)
        .await?;
    Ok(())
}

/// Notifies the other replicas of a change when the transaction commits.
pub async fn signal_change(db: &mut Connection) -> Result<()> {
    db.execute("NOTIFY fusebox_change").await?;
    Ok(())
}

/// Publishes a message to the other replicas. It is a single statement, so the lock that keeps the
/// rows in order is never held while the database waits for this server.
pub async fn gossip(db: &mut Connection, id: &str, packed: &[u8]) -> Result<()> {
    let insert = query(
        "WITH turn AS MATERIALIZED (SELECT pg_advisory_xact_lock(hashtext('fusebox_relay')), pg_notify('fusebox_relay', '')),
              old AS (DELETE FROM relay WHERE EXISTS (SELECT FROM turn)
                      AND (at < EXTRACT(EPOCH FROM now()) * 1e6 - 30e6 OR at > EXTRACT(EPOCH FROM clock_timestamp()) * 1e6))
         INSERT INTO relay (at, replica, packed) SELECT EXTRACT(EPOCH FROM clock_timestamp()) * 1e6, $1, $2 FROM turn",
    );
    insert.bind(id).bind(packed).execute(db).await?;
    Ok(())
}

/// Reads the messages that other replicas published `after` the given one, oldest first. If the
/// database's clock has been set back, rows with times in the future are skipped and reading starts
/// again from the first row.
pub async fn gossip_since(
    db: &mut Connection,
    id: &str,
    after: i64,
) -> Result<Vec<(i64, Vec<u8>)>> {
    let select = query(
        "SELECT at, packed FROM relay WHERE replica <> $1 AND at <= CAST(EXTRACT(EPOCH FROM now()) * 1e6 AS BIGINT)
         AND at > CASE WHEN $2 > CAST(EXTRACT(EPOCH FROM now()) * 1e6 AS BIGINT) THEN 0 ELSE $2 END
         ORDER BY at LIMIT 100",
    );
    let rows = select.bind(id).bind(after).fetch_all(db).await?;
    rows.iter()
        .map(|row| Ok((row.try_get(0)?, row.try_get(1)?)))
        .collect()
}

impl Listener {
    /// Returns `None` if notifications are not available, which is the case on SQLite and behind a
    /// pooler. A pooler would pass the listening session on to other clients.
    pub async fn connect(store: &Store) -> Result<Option<Self>> {
        let Some(address) = store.postgres_address() else {
            return Ok(None);
        };
        if address.is_behind_pooler() {
            return Ok(None);
        }
        let connecting = async {
            let reconnected = Box::pin(address.until_reconnected());
            let mut connection = PgListener::connect_with(&address.pool_for_listening()?).await?;
            connection.eager_reconnect(false);
            connection
                .listen_all(["fusebox_change", "fusebox_relay"])
                .await?;
            Ok(Some(Self {
                connection,
                reconnected,
            }))
        };
        within(LISTEN_TIMEOUT, Box::pin(connecting)).await
    }

    /// Waits for the next signal. Fails if the connection has closed or stopped answering, and must
    /// not be called again after that.
    pub async fn next(&mut self) -> Result<Signal> {
        loop {
            let received = tokio::select! {
                received = tokio::time::timeout(LISTEN_TIMEOUT, self.connection.try_recv()) => received,
                () = &mut self.reconnected => return Err(std::io::Error::other("the store has reconnected").into()),
            };
            let Ok(received) = received else {
                within(LISTEN_TIMEOUT, self.connection.execute("SELECT 1")).await?;
                continue;
            };
            let received =
                received?.ok_or_else(|| std::io::Error::other("the connection was closed"))?;
            return Ok(if received.channel() == "fusebox_change" {
                Signal::Change
            } else {
                Signal::Gossip
            });
        }
    }
}

/// The version that this release records in its lease, so that replicas can tell when an older one
/// is running.
pub const VERSION: i64 = 2;
