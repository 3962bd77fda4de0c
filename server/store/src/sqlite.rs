//! Opens a SQLite file. It holds secrets, so only its owner may read it and the files beside it.

use std::{
    fs::{File, OpenOptions},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::Arc,
};

use sqlx::{
    Connection as _, Executor, Result, Sqlite, SqliteConnection,
    sqlite::{SqliteConnectOptions, SqlitePoolOptions},
};

use crate::{
    ACQUIRE_WAIT, CONNECT_WAIT, Connection, Lane, Pools, connection::Driver, file_watch::FileWatch, pairing,
    within,
};

/// The names of the files that belong to one database.
#[derive(Debug)]
pub(super) struct Files {
    pub database: PathBuf,
    /// The write-ahead log, which holds the latest commits.
    pub log: PathBuf,
    pub log_index: PathBuf,
    pub lock: PathBuf,
}

impl Files {
    pub fn of(database: &Path) -> Self {
        // SQLite follows a symbolic link, and keeps its own files beside the target.
        let target = database.canonicalize().unwrap_or_else(|_| database.to_owned());
        let beside_target = |suffix: &str| {
            let mut name = target.clone().into_os_string();
            name.push(suffix);
            PathBuf::from(name)
        };
        Self {
            database: database.to_owned(),
            log: beside_target("-wal"),
            log_index: beside_target("-shm"),
            lock: database.with_added_extension("lock"),
        }
    }

    /// Takes away what an earlier release, or a copy, let others do with the files.
    fn make_private(&self) {
        for path in [&self.database, &self.log, &self.log_index, &self.lock] {
            if let Err(error) = make_private(path)
                && error.kind() != ErrorKind::NotFound
            {
                tracing::warn!(%error, file = %path.display(), "other users can read this file");
            }
        }
    }
}

/// It goes by the path, because closing a descriptor of the file would drop the locks that SQLite holds on it.
#[cfg(unix)]
fn make_private(path: &Path) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let mode = path.metadata()?.permissions().mode();
    if mode & 0o077 == 0 {
        return Ok(());
    }
    std::fs::set_permissions(path, PermissionsExt::from_mode(mode & 0o700))
}

#[cfg(not(unix))]
fn make_private(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Options to write to a file which, if they create it, only its owner can read.
pub(super) fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// A connection outside any pool. With `create`, the file is made if there is none, and is set up for writing.
pub(super) async fn connect(options: &SqliteConnectOptions, create: bool) -> Result<Connection> {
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
    let mut connection = within(CONNECT_WAIT, SqliteConnection::connect_with(&options)).await?;
    if create {
        connection.execute("PRAGMA journal_mode = WAL").await?;
        files.make_private();
    }
    Ok(Connection::new(Driver::Sqlite(connection)))
}

pub(super) struct Database {
    pools: Pools<Sqlite>,
    pub watch: Arc<FileWatch>,
}

impl Database {
    pub fn new(options: &SqliteConnectOptions) -> Self {
        let options = options.clone().create_if_missing(false);
        let pools = Pools::new(|lane| {
            let pool = SqlitePoolOptions::new().max_connections(lane.connections());
            pool.acquire_timeout(ACQUIRE_WAIT).connect_lazy_with(options.clone())
        });
        Self { pools, watch: Arc::new(FileWatch::new(options)) }
    }

    pub async fn acquire(&self, lane: Lane) -> Result<Connection> {
        self.watch.check().await?;
        let connection = self.pools.of(lane).acquire().await?;
        Ok(Connection::new(Driver::PooledSqlite(connection, self.watch.clone())))
    }

    pub async fn close(&self) {
        self.pools.close().await;
        self.watch.close().await;
    }
}
