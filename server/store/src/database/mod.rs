//! Connects to SQLite or PostgreSQL, and hides the differences from the rest of the crate.
//!
//! [`Store`] hands out connections and transactions. The modules below it open, pool and migrate a
//! database, and notice when a SQLite file is replaced or PostgreSQL fails over.

pub(crate) mod connection;
pub(crate) mod errors;
mod file_watch;
pub(crate) mod migrations;
pub(crate) mod pairing;
pub(crate) mod pools;
pub(crate) mod postgres;
mod sqlite;
mod sqlite_files;
pub(crate) mod url;

use std::{fs::File, sync::OnceLock};

use futures_util::future::BoxFuture;

use self::{
    connection::{Connection, Transaction},
    migrations::Schema,
    pools::PoolKind,
    postgres::Probe,
    url::Engine,
};
use crate::{DatabaseUrl, Result};

/// A database, with its connection pools.
pub struct Store {
    pub place: DatabaseUrl,
    database: Database,
    file_lock: OnceLock<Option<File>>,
}

enum Database {
    Sqlite(sqlite::Database),
    Postgres(postgres::Database),
}

impl Store {
    /// Connects and migrates, creating the SQLite file if there is none. It is safe to call this
    /// while a server is running on the database.
    pub async fn open(place: DatabaseUrl) -> anyhow::Result<Self> {
        let store = Self::at(place);
        store
            .migrate()
            .await
            .map_err(|error| store.place.with_context(error))?;
        Ok(store)
    }

    /// Creates a store that does not connect until a connection is needed.
    pub fn at(place: DatabaseUrl) -> Self {
        let database = match &place.engine {
            Engine::Sqlite(options) => Database::Sqlite(sqlite::Database::new(options)),
            Engine::Postgres(address) => {
                Database::Postgres(postgres::Database::new(address.clone()))
            }
        };
        Self {
            place,
            database,
            file_lock: OnceLock::new(),
        }
    }

    /// Locks a SQLite file against other servers until this store is dropped.
    pub fn lock_file(&self) -> Result<()> {
        if self.file_lock.get().is_none() {
            let _ = self.file_lock.set(self.place.lock()?);
        }
        Ok(())
    }

    /// Returns the address of the PostgreSQL server, or `None` for SQLite.
    pub(crate) fn postgres_address(&self) -> Option<&postgres::Address> {
        match &self.database {
            Database::Sqlite(_) => None,
            Database::Postgres(database) => Some(&database.address),
        }
    }

    /// Applies any pending migrations, creating the SQLite file if there is none.
    pub async fn migrate(&self) -> Result<()> {
        let mut db = self.place.connect(true).await?;
        Schema::Main.migrate(&mut db, None).await?;
        if !self.place.is_sqlite() {
            Schema::Replicas.migrate(&mut db, None).await?;
        }
        db.close().await?;
        Ok(())
    }

    /// Takes a connection from a pool. The future is boxed because it is large, and would otherwise
    /// enlarge the future of every caller.
    fn acquire(&self, kind: PoolKind) -> BoxFuture<'_, sqlx::Result<Connection>> {
        match &self.database {
            Database::Sqlite(database) => Box::pin(database.acquire(kind)),
            Database::Postgres(database) => Box::pin(database.acquire(kind)),
        }
    }

    async fn transaction(&self, kind: PoolKind, statement: &'static str) -> Result<Transaction> {
        let connection = self.acquire(kind).await?;
        Ok(Transaction::begin(connection, statement).await?)
    }

    /// Begins a write transaction. Its commit is durable, because both databases sync by default
    /// and nothing here turns that off.
    pub async fn begin(&self) -> Result<Transaction> {
        self.transaction(PoolKind::Writer, self.place.begin_write_sql())
            .await
    }

    /// Takes a connection for ordinary reads, such as those of the dashboard.
    pub async fn reader(&self) -> Result<Box<Connection>> {
        Ok(Box::new(self.acquire(PoolKind::Readers).await?))
    }

    /// Begins a transaction on the readers' pool, in which all reads see the same state.
    pub(crate) async fn reader_snapshot(&self) -> Result<Transaction> {
        self.transaction(PoolKind::Readers, self.place.begin_read_sql())
            .await
    }

    /// Takes a connection from the priority pool, which is reserved for the short statements that
    /// writes and delivery wait for.
    pub async fn priority_connection(&self) -> Result<Box<Connection>> {
        Ok(Box::new(self.acquire(PoolKind::Priority).await?))
    }

    pub async fn priority_transaction(&self) -> Result<Transaction> {
        self.transaction(PoolKind::Priority, "BEGIN").await
    }

    /// Begins a transaction on the priority pool, in which all reads see the same state.
    pub async fn priority_snapshot(&self) -> Result<Transaction> {
        self.transaction(PoolKind::Priority, self.place.begin_read_sql())
            .await
    }

    /// Fails if the SQLite file is gone, or if PostgreSQL is unreachable or read-only. The check
    /// does not wait for other work.
    pub async fn check(&self, probe: &mut Probe) -> Result<()> {
        match &self.database {
            Database::Sqlite(database) => database.watch.check().await?,
            Database::Postgres(database) => Box::pin(probe.check(&database.address)).await?,
        }
        Ok(())
    }

    /// Discards the idle connections to PostgreSQL, including those for history, because they may
    /// lead to the wrong server or to none.
    pub fn reconnect(&self) {
        if let Database::Postgres(database) = &self.database {
            database.address.reconnect();
        }
    }

    pub async fn close(&self) {
        match &self.database {
            Database::Sqlite(database) => database.close().await,
            Database::Postgres(database) => database.close().await,
        }
    }
}
