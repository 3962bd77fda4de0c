//! Opens connections to a SQLite file, and checks that the file is still the same one before each
//! use of a pool.

use std::{io::ErrorKind, sync::Arc};

use sqlx::{
    Connection as _, Executor, Result, Sqlite, SqliteConnection,
    sqlite::{SqliteConnectOptions, SqlitePoolOptions},
};

use super::{
    connection::{Connection, Driver},
    file_watch::FileWatch,
    pairing,
    pools::{ACQUIRE_TIMEOUT, CONNECT_TIMEOUT, PoolKind, Pools, within},
    sqlite_files::{Files, private_file},
};

/// Opens a connection outside any pool. With `create`, it also creates a missing file and sets it
/// up for writing.
pub(crate) async fn connect(options: &SqliteConnectOptions, create: bool) -> Result<Connection> {
    let path = options.get_filename();
    // SQLite gives its log the same mode as the database.
    if create
        && let Err(error) = private_file().create_new(true).open(path)
        && error.kind() != ErrorKind::AlreadyExists
    {
        return Err(error.into());
    }
    let files = Files::of(path);
    pairing::set_aside_log_of_replaced_file(&files).await?;
    let options = options.clone().create_if_missing(create);
    let mut connection = within(CONNECT_TIMEOUT, SqliteConnection::connect_with(&options)).await?;
    if create {
        connection.execute("PRAGMA journal_mode = WAL").await?;
        files.make_private();
    }
    Ok(Connection::new(Driver::Sqlite(connection)))
}

pub(crate) struct Database {
    pools: Pools<Sqlite>,
    pub watch: Arc<FileWatch>,
}

impl Database {
    pub fn new(options: &SqliteConnectOptions) -> Self {
        let options = options.clone().create_if_missing(false);
        let pools = Pools::new(|kind| {
            let pool = SqlitePoolOptions::new().max_connections(kind.connections());
            pool.acquire_timeout(ACQUIRE_TIMEOUT)
                .connect_lazy_with(options.clone())
        });
        Self {
            pools,
            watch: Arc::new(FileWatch::new(options)),
        }
    }

    pub async fn acquire(&self, kind: PoolKind) -> Result<Connection> {
        self.watch.check().await?;
        let connection = self.pools.of(kind).acquire().await?;
        Ok(Connection::new(Driver::PooledSqlite(
            connection,
            self.watch.clone(),
        )))
    }

    pub async fn close(&self) {
        self.pools.close().await;
        self.watch.close().await;
    }
}
