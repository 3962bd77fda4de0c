//! Where a database is, and all that differs between SQLite and PostgreSQL in reaching it.

use std::{
    fs::{File, TryLockError},
    io,
    path::PathBuf,
    str::FromStr,
    time::Duration,
};

use anyhow::{anyhow, bail};
use sqlx::{
    AnyPool, Connection as _, Executor,
    any::AnyPoolOptions,
    migrate::{MigrateError, Migrator},
    sqlite::SqliteConnectOptions,
};

use super::{Connection, Result, within};

const CONNECT_WAIT: Duration = Duration::from_secs(10);
const ACQUIRE_WAIT: Duration = Duration::from_secs(3);
/// A replica that freezes inside a transaction holds up the others' writes for no longer than the second of these.
const DEADLINES: &str = "SET statement_timeout = '30s'; SET idle_in_transaction_session_timeout = '10s'";

#[derive(Clone)]
pub struct Place {
    pub(super) url: String,
    /// SQLite's.
    file: Option<PathBuf>,
}

/// Sets of tables, each with its own migrations.
#[derive(Clone, Copy)]
pub(super) enum Schema {
    Main,
    History,
    Replicas,
}

impl FromStr for Place {
    type Err = String;

    fn from_str(url: &str) -> std::result::Result<Self, String> {
        let is_in_memory =
            url.contains(":memory:") || url.contains("mode=memory") || matches!(url, "sqlite:" | "sqlite://");
        let file = match url.split_once(':') {
            Some(("sqlite", _)) if is_in_memory => {
                return Err("a database in memory would lose its kill switches: write sqlite://FILE".into());
            }
            Some(("sqlite", _)) => Some(
                url.parse::<SqliteConnectOptions>().map_err(|error| error.to_string())?.get_filename().into(),
            ),
            Some(("postgres" | "postgresql", _)) => None,
            _ => {
                return Err(
                    "the database must be a URL: write sqlite://FILE or postgres://USER@HOST/NAME".into()
                );
            }
        };
        Ok(Self { url: url.into(), file })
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
        self.file.is_some()
    }

    pub fn sqlite_file(&self) -> Option<&std::path::Path> {
        self.file.as_deref()
    }

    /// Whether it is a SQLite file that does not exist.
    pub fn is_missing(&self) -> bool {
        self.file.as_ref().is_some_and(|file| !file.exists())
    }

    fn beside(&self, ending: &str) -> Option<PathBuf> {
        self.file.as_ref().map(|file| file.with_added_extension(ending))
    }

    pub(super) fn of_history(&self) -> Self {
        let url = if self.is_sqlite() { format!("{self}.history") } else { self.url.clone() };
        Self { url, file: self.beside("history") }
    }

    /// Keeps any other server off a SQLite file, for as long as the result lives.
    pub fn claim(&self) -> anyhow::Result<Option<File>> {
        let Some(path) = self.beside("lock") else { return Ok(None) };
        let file = File::create(path).map_err(|error| self.blame(error.into()))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => {
                bail!("a server is running on {self}: stop it first. Several servers need PostgreSQL")
            }
            Err(TryLockError::Error(error)) => Err(self.blame(error.into())),
        }
    }

    pub(super) fn to_write(&self) -> &'static str {
        if self.is_sqlite() { "BEGIN IMMEDIATE" } else { "BEGIN" }
    }

    pub(super) fn to_read(&self) -> &'static str {
        if self.is_sqlite() { "BEGIN" } else { "BEGIN ISOLATION LEVEL REPEATABLE READ" }
    }

    pub(super) fn to_list_tables(&self) -> &'static str {
        match self.is_sqlite() {
            true => "SELECT name FROM sqlite_master WHERE type = 'table'",
            false => "SELECT CAST(tablename AS TEXT) FROM pg_tables WHERE schemaname = current_schema()",
        }
    }

    /// Outside any pool, which would retry a refused connection and then report only that it timed out.
    pub(super) async fn connect(&self, create: bool) -> Result<Connection> {
        sqlx::any::install_default_drivers();
        let creating = create && self.is_sqlite();
        let url =
            if creating && !self.url.contains('?') { &format!("{}?mode=rwc", self.url) } else { &self.url };
        let mut db = within(CONNECT_WAIT, Connection::connect(url)).await?;
        if creating {
            db.execute("PRAGMA journal_mode = WAL").await?;
        }
        Ok(db)
    }

    pub(super) fn pool(&self, size: u32) -> Result<AnyPool> {
        let options = AnyPoolOptions::new().max_connections(size).acquire_timeout(ACQUIRE_WAIT);
        if self.is_sqlite() {
            return options.connect_lazy(&self.url);
        }
        options
            .after_connect(|db, _| Box::pin(async { db.execute(DEADLINES).await.map(drop) }))
            // The pool's own check has no deadline, so a connection that leads nowhere would keep its place.
            .after_release(|db, _| Box::pin(async { within(ACQUIRE_WAIT, db.ping()).await.map(|()| true) }))
            .connect_lazy(&self.url)
    }

    pub fn blame(&self, error: sqlx::Error) -> anyhow::Error {
        let why = match error {
            sqlx::Error::Database(error) => error.message().into(),
            sqlx::Error::Io(error) => error.to_string(),
            other => other.to_string(),
        };
        anyhow!("cannot use the database {self}: {why}")
    }
}

impl Schema {
    pub fn migrations(self) -> Migrator {
        let (mut migrations, table) = match self {
            Self::Main => (sqlx::migrate!("../migrations"), "_sqlx_migrations"),
            Self::History => (sqlx::migrate!("../migrations/history"), "_sqlx_history_migrations"),
            Self::Replicas => (sqlx::migrate!("../migrations/replicas"), "_sqlx_replica_migrations"),
        };
        migrations.dangerous_set_table_name(table);
        migrations
    }

    /// Up to `version`, or all the way.
    pub async fn migrate(self, db: &mut Connection, version: Option<i64>) -> Result<()> {
        self.migrations().run_direct(version, db, false).await.map_err(|error| match error {
            MigrateError::VersionMissing(_) => newer(),
            MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => error,
            other => other.into(),
        })
    }
}

pub(super) fn newer() -> sqlx::Error {
    io::Error::other("a newer release of Fusebox has migrated it: run that release").into()
}
