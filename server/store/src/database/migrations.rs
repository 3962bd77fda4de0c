//! Brings a database's tables up to date.
//!
//! The migrations are compiled into the binary. They are listed by hand, because sqlx's macro for
//! that would make Cargo build SQLite, Tokio and the TLS library a second time.

use std::io;

use sqlx::{
    Connection as _, Executor, PgConnection, SqlStr,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
};

use super::connection::{Connection, Driver};
use crate::{Error, Result};

/// Makes replicas that start together migrate one at a time. The lock ends with the transaction.
/// Behind a pooler, a session lock would outlive its owner and block every later start.
const LOCK_MIGRATIONS: &str = "
    SET LOCAL lock_timeout = '10s';
    SET LOCAL idle_in_transaction_session_timeout = '10s';
    SELECT pg_advisory_xact_lock(hashtext('fusebox_migrations'))";

/// A migration's version, description and SQL.
type MigrationFile = (i64, &'static str, &'static str);

const MAIN: &[MigrationFile] = &[
    (
        1,
        "start",
        include_str!("../../../../migrations/0001_start.sql"),
    ),
    (
        2,
        "targets",
        include_str!("../../../../migrations/0002_targets.sql"),
    ),
    (
        3,
        "rollouts",
        include_str!("../../../../migrations/0003_rollouts.sql"),
    ),
    (
        4,
        "incidents",
        include_str!("../../../../migrations/0004_incidents.sql"),
    ),
    (
        5,
        "production",
        include_str!("../../../../migrations/0005_production.sql"),
    ),
    (
        6,
        "access",
        include_str!("../../../../migrations/0006_access.sql"),
    ),
    (
        7,
        "teams",
        include_str!("../../../../migrations/0007_teams.sql"),
    ),
    (
        8,
        "lifecycle",
        include_str!("../../../../migrations/0008_lifecycle.sql"),
    ),
];
const HISTORY: &[MigrationFile] = &[
    (
        1,
        "start",
        include_str!("../../../../migrations/history/0001_start.sql"),
    ),
    (
        2,
        "cursor pages",
        include_str!("../../../../migrations/history/0002_cursor_pages.sql"),
    ),
];
const REPLICAS: &[MigrationFile] = &[
    (
        1,
        "start",
        include_str!("../../../../migrations/replicas/0001_start.sql"),
    ),
    (
        2,
        "version",
        include_str!("../../../../migrations/replicas/0002_version.sql"),
    ),
];

/// A set of tables that has its own migrations.
#[derive(Clone, Copy)]
pub(crate) enum Schema {
    Main,
    History,
    Replicas,
}

impl Schema {
    pub fn migrations(self) -> Migrator {
        let (files, table) = match self {
            Self::Main => (MAIN, "_sqlx_migrations"),
            Self::History => (HISTORY, "_sqlx_history_migrations"),
            Self::Replicas => (REPLICAS, "_sqlx_replica_migrations"),
        };
        let mut migrations = Vec::new();
        for &(version, description, sql) in files {
            let sql = SqlStr::from_static(sql);
            migrations.push(Migration::new(
                version,
                description.into(),
                MigrationType::Simple,
                sql,
                false,
            ));
        }
        let mut migrator = Migrator::with_migrations(migrations);
        migrator.dangerous_set_table_name(table);
        migrator
    }

    /// Applies the migrations up to `version`, or all of them if it is `None`.
    pub async fn migrate(self, db: &mut Connection, version: Option<i64>) -> Result<()> {
        let mut migrations = self.migrations();
        migrations.set_locking(false);
        let migrated = match &mut db.driver {
            Driver::Sqlite(db) => migrations.run_direct(version, db, false).await,
            Driver::PooledSqlite(db, _) => migrations.run_direct(version, &mut **db, false).await,
            Driver::Postgres(db) => migrate_postgres(&migrations, db, version).await,
            Driver::PooledPostgres(db) => migrate_postgres(&migrations, db, version).await,
        };
        migrated.map_err(|error| match error {
            MigrateError::VersionMissing(_) => newer_release_error(),
            MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => Error(error),
            other => Error(other.into()),
        })
    }
}

async fn migrate_postgres(
    migrations: &Migrator,
    db: &mut PgConnection,
    version: Option<i64>,
) -> std::result::Result<(), MigrateError> {
    let mut transaction = db.begin().await?;
    let db: &mut PgConnection = &mut transaction;
    db.execute(LOCK_MIGRATIONS).await?;
    migrations.run_direct(version, db, false).await?;
    transaction.commit().await?;
    Ok(())
}

pub(crate) fn newer_release_error() -> Error {
    io::Error::other("a newer release of Fusebox has migrated it: run that release").into()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn identities(migrator: &Migrator) -> Vec<(i64, String, Vec<u8>)> {
        let identify = |migration: &Migration| {
            (
                migration.version,
                migration.description.to_string(),
                migration.checksum.to_vec(),
            )
        };
        migrator.iter().map(identify).collect()
    }

    #[tokio::test]
    async fn the_lists_hold_every_file_with_the_checksum_that_sqlx_gives_it() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../migrations");
        for (schema, folder) in [
            (Schema::Main, ""),
            (Schema::History, "history"),
            (Schema::Replicas, "replicas"),
        ] {
            let from_files = Migrator::new(root.join(folder)).await.unwrap();
            assert_eq!(
                identities(&schema.migrations()),
                identities(&from_files),
                "{folder}"
            );
        }
    }
}
