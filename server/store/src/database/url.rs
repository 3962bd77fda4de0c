//! Parses a database URL, and chooses between SQLite and PostgreSQL for the few operations that
//! differ.

use std::{
    fs::{File, TryLockError},
    io,
    path::Path,
    str::FromStr,
    sync::Arc,
};

use anyhow::anyhow;
use sqlx::{Result, sqlite::SqliteConnectOptions};

use super::{
    postgres::Address,
    sqlite,
    sqlite_files::{Files, private_file},
};
use crate::Connection;

/// The URL of a SQLite file or a PostgreSQL database.
#[derive(Clone)]
pub struct DatabaseUrl {
    pub(crate) url: String,
    pub(crate) engine: Engine,
}

#[derive(Clone)]
pub(crate) enum Engine {
    Sqlite(Box<SqliteConnectOptions>),
    Postgres(Arc<Address>),
}

impl FromStr for DatabaseUrl {
    type Err = String;

    fn from_str(url: &str) -> std::result::Result<Self, String> {
        let is_in_memory = url.contains(":memory:")
            || url.contains("mode=memory")
            || matches!(url, "sqlite:" | "sqlite://");
        let engine = match url.split_once(':') {
            Some(("sqlite", _)) if is_in_memory => {
                return Err(
                    "a database in memory would lose its kill switches: write sqlite://FILE".into(),
                );
            }
            Some(("sqlite", _)) => Engine::Sqlite(Box::new(
                url.parse::<SqliteConnectOptions>()
                    .map_err(|error| error.to_string())?,
            )),
            Some(("postgres" | "postgresql", _)) => Engine::Postgres(Arc::new(Address::new(url))),
            _ => {
                return Err(
                    "the database must be a URL: write sqlite://FILE or postgres://USER@HOST/NAME"
                        .into(),
                );
            }
        };
        Ok(Self {
            url: url.into(),
            engine,
        })
    }
}

/// Shows the URL without its user, password and options, so that it is safe to log.
impl std::fmt::Display for DatabaseUrl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let shown = match self.url.rsplit_once('@') {
            Some((_, place)) if !self.is_sqlite() => format!("postgres://{place}"),
            _ => self.url.clone(),
        };
        f.write_str(shown.split('?').next().unwrap_or_default())
    }
}

impl DatabaseUrl {
    pub fn is_sqlite(&self) -> bool {
        matches!(self.engine, Engine::Sqlite(_))
    }

    pub fn sqlite_file(&self) -> Option<&Path> {
        match &self.engine {
            Engine::Sqlite(options) => Some(options.get_filename()),
            Engine::Postgres(_) => None,
        }
    }

    /// Whether it is a SQLite file that does not exist.
    pub fn is_missing(&self) -> bool {
        self.sqlite_file().is_some_and(|file| !file.exists())
    }

    /// Returns where history is stored: in a second file for SQLite, and in the same database for
    /// PostgreSQL.
    pub(crate) fn of_history(&self) -> Self {
        let Some(file) = self.sqlite_file() else {
            return self.clone();
        };
        let options = SqliteConnectOptions::new().filename(file.with_added_extension("history"));
        Self {
            url: format!("{self}.history"),
            engine: Engine::Sqlite(Box::new(options)),
        }
    }

    /// Locks a SQLite file against other servers until the result is dropped.
    pub fn lock_file(&self) -> anyhow::Result<Option<File>> {
        self.lock().map_err(|error| self.with_context(error.into()))
    }

    pub(crate) fn lock(&self) -> Result<Option<File>> {
        let Some(database) = self.sqlite_file() else {
            return Ok(None);
        };
        let path = Files::of(database).lock;
        let file = private_file().create(true).truncate(false).open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => {
                let why =
                    "a server is running on it: stop it first. Several servers need PostgreSQL";
                Err(io::Error::other(why).into())
            }
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    pub(crate) fn begin_write_sql(&self) -> &'static str {
        if self.is_sqlite() {
            "BEGIN IMMEDIATE"
        } else {
            "BEGIN"
        }
    }

    pub(crate) fn begin_read_sql(&self) -> &'static str {
        if self.is_sqlite() {
            "BEGIN"
        } else {
            "BEGIN ISOLATION LEVEL REPEATABLE READ"
        }
    }

    pub(crate) fn list_tables_sql(&self) -> &'static str {
        if self.is_sqlite() {
            "SELECT name FROM sqlite_master WHERE type = 'table'"
        } else {
            "SELECT CAST(tablename AS TEXT) FROM pg_tables WHERE schemaname = current_schema()"
        }
    }

    /// Opens a connection outside any pool. A pool would retry a refused connection, and then
    /// report only that it timed out.
    pub(crate) async fn connect(&self, create: bool) -> Result<Connection> {
        match &self.engine {
            Engine::Sqlite(options) => Box::pin(sqlite::connect(options, create)).await,
            Engine::Postgres(address) => address.connect().await,
        }
    }

    /// Turns an error into a message for an operator that names this database.
    pub fn with_context(&self, error: crate::Error) -> anyhow::Error {
        anyhow!("cannot use the database {self}: {}", error.explain())
    }
}
