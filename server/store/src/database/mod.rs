//! Database.

pub(crate) mod connection;
pub(crate) mod errors;
mod file_watch;
pub(crate) mod migrations;
mod pairing;
pub(crate) mod place;
pub(crate) mod pools;
pub(crate) mod postgres;
mod sqlite;
mod sqlite_files;

use std::{fs::File, sync::OnceLock};

use futures_util::future::BoxFuture;

use self::{
    connection::{Connection, Transaction},
    migrations::Schema,
    place::{Engine, Place},
    pools::Lane,
    postgres::Probe,
};
use crate::Result;

pub struct Store {
    pub place: Place,
    database: Database,
    claim: OnceLock<Option<File>>,
}

enum Database {
    Sqlite(sqlite::Database),
    Postgres(postgres::Database),
}

impl Store {
    /// Connects, creating a SQLite file if there is none, and migrates. A server may be running on it.
    pub async fn open(place: Place) -> anyhow::Result<Self> {
        let store = Self::at(place);
        store.migrate().await.map_err(|error| store.place.blame(error))?;
        Ok(store)
    }

    /// Makes no connection until one is needed.
    pub fn at(place: Place) -> Self {
        let database = match &place.engine {
            Engine::Sqlite(options) => Database::Sqlite(sqlite::Database::new(options)),
            Engine::Postgres(address) => Database::Postgres(postgres::Database::new(address.clone())),
        };
        Self { place, database, claim: OnceLock::new() }
    }

    /// Keeps any other server off a SQLite file, for as long as this store lives.
    pub fn claim(&self) -> Result<()> {
        if self.claim.get().is_none() {
            let _ = self.claim.set(self.place.lock()?);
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

    /// Creates a SQLite file if there is none.
    pub async fn migrate(&self) -> Result<()> {
        let mut db = self.place.connect(true).await?;
        Schema::Main.migrate(&mut db, None).await?;
        if !self.place.is_sqlite() {
            Schema::Replicas.migrate(&mut db, None).await?;
        }
        Ok(db.close().await?)
    }

    /// Boxed, because the future that connects is large, and every caller's would otherwise have room for it.
    fn acquire(&self, lane: Lane) -> BoxFuture<'_, sqlx::Result<Connection>> {
        match &self.database {
            Database::Sqlite(database) => Box::pin(database.acquire(lane)),
            Database::Postgres(database) => Box::pin(database.acquire(lane)),
        }
    }

    async fn transaction(&self, lane: Lane, statement: &'static str) -> Result<Transaction> {
        let connection = self.acquire(lane).await?;
        Ok(Transaction::begin(connection, statement).await?)
    }

    /// Its commit is durable: both databases sync by default, and nothing here turns that off.
    pub async fn begin(&self) -> Result<Transaction> {
        self.transaction(Lane::Writer, self.place.to_write()).await
    }

    pub async fn reader(&self) -> Result<Box<Connection>> {
        Ok(self.acquire(Lane::Readers).await.map(Box::new)?)
    }

    /// The same, for several reads that see one moment.
    pub(crate) async fn reader_snapshot(&self) -> Result<Transaction> {
        self.transaction(Lane::Readers, self.place.to_read()).await
    }

    /// For the short statements that writes and delivery wait on.
    pub async fn urgent(&self) -> Result<Box<Connection>> {
        Ok(self.acquire(Lane::Urgent).await.map(Box::new)?)
    }

    pub async fn urgent_transaction(&self) -> Result<Transaction> {
        self.transaction(Lane::Urgent, "BEGIN").await
    }

    /// The same, for several reads that see one moment.
    pub async fn urgent_snapshot(&self) -> Result<Transaction> {
        self.transaction(Lane::Urgent, self.place.to_read()).await
    }

    /// Fails if the SQLite file is gone, or PostgreSQL is unreachable or read-only. It waits for no other work.
    pub async fn check(&self, probe: &mut Probe) -> Result<()> {
        match &self.database {
            Database::Sqlite(database) => Ok(database.watch.check().await?),
            Database::Postgres(database) => Ok(Box::pin(probe.check(&database.address)).await?),
        }
    }

    /// Gives up the idle connections to PostgreSQL, history's too, because they may lead to the wrong server or none.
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
