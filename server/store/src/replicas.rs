//! How the replicas on one PostgreSQL know of each other. Times are the database's, so their own clocks do not matter.

use std::time::Duration;

use futures_util::future::BoxFuture;
use sqlx::{Executor, Row, postgres::PgListener, query, query_as, query_scalar};

use crate::{Connection, Result, Store, within};

pub const LEASE: Duration = Duration::from_secs(5);
const QUIET: Duration = Duration::from_secs(10);

/// What one replica tells the others to look for.
#[derive(Clone, Copy)]
pub enum Signal {
    Change,
    Relay,
}

pub struct Listener {
    connection: PgListener,
    /// Ends when the store gives up its connections, as after a failover.
    given_up: BoxFuture<'static, ()>,
}

/// Renews a replica's lease, or gives it one. Gives the id and the version of each live replica, the oldest first.
/// It must be in a transaction.
pub async fn renew(db: &mut Connection, id: &str) -> Result<Vec<(String, i64)>> {
    db.execute("LOCK TABLE replicas IN EXCLUSIVE MODE; DELETE FROM replicas WHERE until < clock_timestamp()")
        .await?;
    let upsert = query(
        "INSERT INTO replicas (id, since, until, version)
         VALUES ($1, clock_timestamp(), clock_timestamp() + $2 * INTERVAL '1 second', $3)
         ON CONFLICT (id) DO UPDATE SET until = excluded.until",
    );
    upsert.bind(id).bind(LEASE.as_secs_f64()).bind(VERSION).execute(&mut *db).await?;
    Ok(query_as("SELECT id, version FROM replicas ORDER BY since, id").fetch_all(db).await?)
}

/// Makes a replica the youngest, so that it leads only if there is no other.
pub async fn step_back(db: &mut Connection, id: &str) -> Result<()> {
    query("UPDATE replicas SET since = clock_timestamp() WHERE id = $1").bind(id).execute(db).await?;
    Ok(())
}

/// The lowest version among the replicas whose lease has not run out.
pub async fn lowest_version(db: &mut Connection) -> Result<Option<i64>> {
    Ok(query_scalar("SELECT MIN(version) FROM replicas WHERE until >= clock_timestamp()")
        .fetch_one(db)
        .await?)
}

pub async fn leave(db: &mut Connection, id: &str) -> Result<()> {
    query("DELETE FROM replicas WHERE id = $1").bind(id).execute(db).await?;
    Ok(())
}

/// The others hear of it when the transaction commits.
pub async fn signal_change(db: &mut Connection) -> Result<()> {
    db.execute("NOTIFY fusebox_change").await?;
    Ok(())
}

/// One statement, so that the lock which keeps the rows in order is never held while the database waits for us.
pub async fn relay(db: &mut Connection, id: &str, packed: &[u8]) -> Result<()> {
    let insert = query(
        "WITH turn AS MATERIALIZED (SELECT pg_advisory_xact_lock(hashtext('fusebox_relay')), pg_notify('fusebox_relay', '')),
              old AS (DELETE FROM relay WHERE EXISTS (SELECT FROM turn)
                      AND (at < EXTRACT(EPOCH FROM now()) * 1e6 - 30e6 OR at > EXTRACT(EPOCH FROM clock_timestamp()) * 1e6))
         INSERT INTO relay (at, replica, packed) SELECT EXTRACT(EPOCH FROM clock_timestamp()) * 1e6, $1, $2 FROM turn",
    );
    insert.bind(id).bind(packed).execute(db).await?;
    Ok(())
}

/// What the others have relayed `after` a row, oldest first. If the database's clock has been set back, the rows from
/// before that are passed over, and reading starts again from the first row.
pub async fn relayed(db: &mut Connection, id: &str, after: i64) -> Result<Vec<(i64, Vec<u8>)>> {
    let select = query(
        "SELECT at, packed FROM relay WHERE replica <> $1 AND at <= CAST(EXTRACT(EPOCH FROM now()) * 1e6 AS BIGINT)
         AND at > CASE WHEN $2 > CAST(EXTRACT(EPOCH FROM now()) * 1e6 AS BIGINT) THEN 0 ELSE $2 END
         ORDER BY at LIMIT 100",
    );
    let rows = select.bind(id).bind(after).fetch_all(db).await?;
    rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
}

impl Listener {
    /// None if notifications cannot be had. Behind a pooler, `LISTEN` would stay on a session that others then get.
    pub async fn connect(store: &Store) -> Result<Option<Self>> {
        let Some(address) = store.postgres_address() else { return Ok(None) };
        if address.is_behind_pooler() {
            return Ok(None);
        }
        let connecting = async {
            let given_up = Box::pin(address.until_reconnected());
            let mut connection = PgListener::connect_with(&address.pool_for_listening()?).await?;
            connection.eager_reconnect(false);
            connection.listen_all(["fusebox_change", "fusebox_relay"]).await?;
            Ok(Some(Self { connection, given_up }))
        };
        within(QUIET, Box::pin(connecting)).await
    }

    /// Fails when the connection has closed, or leads nowhere. It must not be called again after that.
    pub async fn next(&mut self) -> Result<Signal> {
        loop {
            let heard = tokio::select! {
                heard = tokio::time::timeout(QUIET, self.connection.try_recv()) => heard,
                () = &mut self.given_up => return Err(std::io::Error::other("the store has reconnected").into()),
            };
            let Ok(heard) = heard else {
                within(QUIET, self.connection.execute("SELECT 1")).await?;
                continue;
            };
            let heard = heard?.ok_or_else(|| std::io::Error::other("the connection was closed"))?;
            return Ok(if heard.channel() == "fusebox_change" { Signal::Change } else { Signal::Relay });
        }
    }
}

/// The version of this release.
pub const VERSION: i64 = 2;
