//! Where a database is, and what differs between SQLite and PostgreSQL in opening and migrating it.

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
    connection::Connection,
    postgres::Address,
    sqlite,
    sqlite_files::{Files, private_file},
};

#[derive(Clone)]
pub struct Place {
    pub(crate) url: String,
    pub(crate) engine: Engine,
}

#[derive(Clone)]
pub(crate) enum Engine {
    Sqlite(Box<SqliteConnectOptions>),
    Postgres(Arc<Address>),
}

impl FromStr for Place {
    type Err = String;

    fn from_str(url: &str) -> std::result::Result<Self, String> {
        let is_in_memory =
            url.contains(":memory:") || url.contains("mode=memory") || matches!(url, "sqlite:" | "sqlite://");
        let engine = match url.split_once(':') {
            Some(("sqlite", _)) if is_in_memory => {
                return Err("a database in memory would lose its kill switches: write sqlite://FILE".into());
            }
            Some(("sqlite", _)) => Engine::Sqlite(Box::new(
                url.parse::<SqliteConnectOptions>().map_err(|error| error.to_string())?,
            )),
            Some(("postgres" | "postgresql", _)) => Engine::Postgres(Arc::new(Address::new(url))),
            _ => {
                return Err(
                    "the database must be a URL: write sqlite://FILE or postgres://USER@HOST/NAME".into()
                );
            }
        };
        Ok(Self { url: url.into(), engine })
    }
}

/// Without its user, password and options.
impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let shown = match self.url.rsplit_once('@') {
            Some((_, place)) if !self.is_sqlite() => format!("postgres://{place}"),
            _ => self.url.clone(),
        };
        f.write_str(shown.split('?').next().unwrap_or_default())
    }
}

impl Place {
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

    pub(crate) fn of_history(&self) -> Self {
        let Some(file) = self.sqlite_file() else { return self.clone() };
        let options = SqliteConnectOptions::new().filename(file.with_added_extension("history"));
        Self { url: format!("{self}.history"), engine: Engine::Sqlite(Box::new(options)) }
    }

    /// Keeps any other server off a SQLite file, for as long as the result lives.
    pub fn claim(&self) -> anyhow::Result<Option<File>> {
        self.lock().map_err(|error| self.blame(error.into()))
    }

    pub(crate) fn lock(&self) -> Result<Option<File>> {
        let Some(database) = self.sqlite_file() else { return Ok(None) };
        let path = Files::of(database).lock;
        let file = private_file().create(true).truncate(false).open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => {
                let why = "a server is running on it: stop it first. Several servers need PostgreSQL";
                Err(io::Error::other(why).into())
            }
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    pub(crate) fn to_write(&self) -> &'static str {
        if self.is_sqlite() { "BEGIN IMMEDIATE" } else { "BEGIN" }
    }

    pub(crate) fn to_read(&self) -> &'static str {
        if self.is_sqlite() { "BEGIN" } else { "BEGIN ISOLATION LEVEL REPEATABLE READ" }
    }

    pub(crate) fn to_list_tables(&self) -> &'static str {
        match self.is_sqlite() {
            true => "SELECT name FROM sqlite_master WHERE type = 'table'",
            false => "SELECT CAST(tablename AS TEXT) FROM pg_tables WHERE schemaname = current_schema()",
        }
    }

    /// Outside any pool, which would retry a refused connection and then report only that it timed out.
    pub(crate) async fn connect(&self, create: bool) -> Result<Connection> {
        match &self.engine {
            Engine::Sqlite(options) => Box::pin(sqlite::connect(options, create)).await,
            Engine::Postgres(address) => address.connect().await,
        }
    }

    pub fn blame(&self, error: crate::Error) -> anyhow::Error {
        anyhow!("cannot use the database {self}: {}", error.explain())
    }
}
