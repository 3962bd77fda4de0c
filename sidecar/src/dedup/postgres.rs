//! Keeps the records of keyed writes in one PostgreSQL table, which it creates if that is missing.
//! The database's clock decides when a record expires.

use std::time::Duration;

use sqlx::{
    PgPool,
    postgres::{PgConnectOptions, PgPoolOptions},
};
use tokio::{sync::OnceCell, time::sleep};

const MAX_CONNECTIONS: u32 = 8;
const CLEANUP_INTERVAL: Duration = Duration::from_secs(60);
const CLEANUP_BATCH: i64 = 1000;

/// The lock keeps two sidecars from creating the table at once. A role that may not create tables
/// can still use one that exists.
const CREATE: &str = "
    DO $$ BEGIN
        PERFORM pg_advisory_xact_lock(hashtext('fusebox_idempotency'));
        IF to_regclass('fusebox_idempotency') IS NULL THEN
            CREATE TABLE IF NOT EXISTS fusebox_idempotency (
                id text PRIMARY KEY,
                record text NOT NULL,
                expires_at timestamptz NOT NULL
            );
            CREATE INDEX IF NOT EXISTS fusebox_idempotency_expiry ON fusebox_idempotency (expires_at);
        END IF;
    END $$";
/// A conflict always updates the row, because only then does the statement return it.
const CLAIM: &str = "
    INSERT INTO fusebox_idempotency AS stored VALUES ($1, $2, now() + make_interval(secs => $3))
    ON CONFLICT (id) DO UPDATE SET
        record = CASE WHEN stored.expires_at > now() THEN stored.record ELSE excluded.record END,
        expires_at = CASE WHEN stored.expires_at > now() THEN stored.expires_at ELSE excluded.expires_at END
    RETURNING record";
const REPLACE: &str = "
    UPDATE fusebox_idempotency SET record = $3, expires_at = now() + make_interval(secs => $4)
    WHERE id = $1 AND record = $2";
const REMOVE: &str = "DELETE FROM fusebox_idempotency WHERE id = $1 AND record = $2";
const CLEAN_UP: &str = "
    DELETE FROM fusebox_idempotency WHERE id IN (
        SELECT id FROM fusebox_idempotency WHERE expires_at <= now() LIMIT $1 FOR UPDATE SKIP LOCKED
    )";

pub struct PostgresStore {
    pool: PgPool,
    has_table: OnceCell<()>,
}

async fn remove_expired(pool: PgPool) {
    loop {
        match sqlx::query(CLEAN_UP)
            .bind(CLEANUP_BATCH)
            .execute(&pool)
            .await
        {
            Ok(done) if done.rows_affected() == CLEANUP_BATCH as u64 => continue,
            Ok(_) => {}
            Err(error) => tracing::warn!(%error, "expired idempotency keys could not be removed"),
        }
        sleep(CLEANUP_INTERVAL).await;
    }
}

impl PostgresStore {
    pub fn new(options: PgConnectOptions) -> Self {
        let pool = PgPoolOptions::new().max_connections(MAX_CONNECTIONS);
        Self {
            pool: pool.connect_lazy_with(options),
            has_table: OnceCell::new(),
        }
    }

    async fn pool(&self) -> sqlx::Result<&PgPool> {
        let create = async || {
            sqlx::query(CREATE).execute(&self.pool).await?;
            tokio::spawn(remove_expired(self.pool.clone()));
            Ok::<_, sqlx::Error>(())
        };
        self.has_table.get_or_try_init(create).await?;
        Ok(&self.pool)
    }

    pub async fn claim(&self, id: &str, claim: &str, lifetime: Duration) -> sqlx::Result<String> {
        let query = sqlx::query_scalar(CLAIM)
            .bind(id)
            .bind(claim)
            .bind(lifetime.as_secs_f64());
        query.fetch_one(self.pool().await?).await
    }

    pub async fn replace(
        &self,
        id: &str,
        claim: &str,
        record: Option<&str>,
        lifetime: Duration,
    ) -> sqlx::Result<()> {
        let query = match record {
            Some(record) => sqlx::query(REPLACE)
                .bind(id)
                .bind(claim)
                .bind(record)
                .bind(lifetime.as_secs_f64()),
            None => sqlx::query(REMOVE).bind(id).bind(claim),
        };
        query.execute(self.pool().await?).await?;
        Ok(())
    }
}
