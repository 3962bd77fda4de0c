//! All the SQL. One set of statements runs on SQLite and PostgreSQL; `place`, `sqlite` and `postgres` hold the
//! differences.
//!
//! Statements are static, with `$1` placeholders, and columns are `BIGINT`, `TEXT` or `BYTEA`: through sqlx's `Any`
//! driver nothing else reads the same on both.

pub mod access;
pub mod answers;
pub mod audit;
pub mod backup;
pub mod bulk;
mod cells;
pub mod changes;
pub mod conflicts;
mod connection;
pub mod environments;
pub mod episodes;
mod errors;
pub mod fates;
mod file_watch;
pub mod handoffs;
pub mod history;
pub mod identity;
mod migrations;
pub mod once;
pub mod outbox;
pub mod overrides;
mod pairing;
mod place;
pub mod policies;
mod postgres;
pub mod replicas;
pub mod reviews;
pub mod revisions;
mod rows;
pub mod rules;
pub mod services;
mod sqlite;
pub mod switches;
pub mod targets;
pub mod writes;

use std::{fs::File, sync::OnceLock, time::Duration};

pub use connection::{Connection, Transaction};
pub use errors::Error;
use fusebox_domain::ids::ServiceId;
use futures_util::future::BoxFuture;
use migrations::Schema;
use place::Engine;
pub use place::Place;
pub use postgres::Probe;
use sqlx::{Any, Pool};

const CONNECT_WAIT: Duration = Duration::from_secs(10);
const ACQUIRE_WAIT: Duration = Duration::from_secs(3);

pub type Result<T> = std::result::Result<T, Error>;

pub struct Store {
    pub place: Place,
    database: Database,
    claim: OnceLock<Option<File>>,
}

enum Database {
    Sqlite(sqlite::Database),
    Postgres(postgres::Database),
}

/// Each kind of work has its own pool, so that no dashboard can make a kill switch wait for a connection.
#[derive(Clone, Copy)]
enum Lane {
    Writer,
    Urgent,
    Readers,
}

struct Pools<DB: sqlx::Database> {
    writer: Pool<DB>,
    urgent: Pool<DB>,
    readers: Pool<DB>,
}

impl Lane {
    fn connections(self) -> u32 {
        match self {
            Self::Writer => 1,
            Self::Urgent => 3,
            Self::Readers => 4,
        }
    }
}

impl<DB: sqlx::Database> Pools<DB> {
    fn new(make: impl Fn(Lane) -> Pool<DB>) -> Self {
        Self { writer: make(Lane::Writer), urgent: make(Lane::Urgent), readers: make(Lane::Readers) }
    }

    fn of(&self, lane: Lane) -> &Pool<DB> {
        match lane {
            Lane::Writer => &self.writer,
            Lane::Urgent => &self.urgent,
            Lane::Readers => &self.readers,
        }
    }

    async fn close(&self) {
        tokio::join!(self.readers.close(), self.urgent.close(), self.writer.close());
    }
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
    async fn reader_snapshot(&self) -> Result<Transaction> {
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

/// A database that takes longer than `limit` over `work` has failed.
pub async fn within<T, E: From<std::io::Error>>(
    limit: Duration,
    work: impl Future<Output = std::result::Result<T, E>>,
) -> std::result::Result<T, E> {
    let late =
        || std::io::Error::new(std::io::ErrorKind::TimedOut, format!("no answer in {} s", limit.as_secs()));
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(late().into()))
}

/// A statement whose first two parameters are the service.
fn about(id: &ServiceId, sql: &'static str) -> sqlx::query::Query<'static, Any, sqlx::any::AnyArguments> {
    sqlx::query(sql).bind(id.environment.to_string()).bind(id.name.to_string())
}
