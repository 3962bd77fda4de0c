//! Names, protects and identifies the files that make up a SQLite database.
//!
//! The database holds secrets, so only its owner may read these files. [`FileId`] and [`Contents`]
//! let the server tell whether a file has been replaced.

use std::{
    fs::{File, Metadata, OpenOptions},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};
use sqlx::{Connection as _, SqliteConnection, query_as, sqlite::SqliteConnectOptions};

/// The names of the files that belong to one database.
#[derive(Debug)]
pub(crate) struct Files {
    pub database: PathBuf,
    /// The write-ahead log, which holds the latest commits.
    pub log: PathBuf,
    pub log_index: PathBuf,
    pub lock: PathBuf,
}

impl Files {
    pub fn of(database: &Path) -> Self {
        // SQLite follows a symbolic link, and keeps its own files beside the target.
        let target = database
            .canonicalize()
            .unwrap_or_else(|_| database.to_owned());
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

    /// Removes other users' access to the files, which an earlier release or a copy may have
    /// allowed.
    pub fn make_private(&self) {
        for path in [&self.database, &self.log, &self.log_index, &self.lock] {
            if let Err(error) = make_private(path)
                && error.kind() != ErrorKind::NotFound
            {
                tracing::warn!(%error, file = %path.display(), "other users can read this file");
            }
        }
    }
}

/// Changes the mode by path, because closing a descriptor of the file would drop the locks that
/// SQLite holds on it.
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

/// Returns options that open a file for writing. If they create the file, only its owner can read
/// it.
pub(crate) fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// Distinguishes a file from another one that has taken its name.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileId {
    inode: u64,
    pub created: Option<SystemTime>,
}

/// Identifies which database a file holds and how recent it is, without regard to its log.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Contents {
    /// How many nanoseconds its first migration took, which differs from one database to the next.
    origin: i64,
    generation: i64,
}

impl FileId {
    pub fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(metadata);
        #[cfg(not(unix))]
        let inode = 0;
        Self {
            inode,
            created: metadata.created().ok(),
        }
    }

    pub fn at(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::of)
    }
}

impl Contents {
    /// Returns `None` if the file is not a complete main database, as happens during a checkpoint.
    pub async fn read(path: &Path) -> Option<Self> {
        // An immutable connection ignores the log, and changes nothing.
        let options = SqliteConnectOptions::new()
            .filename(path)
            .read_only(true)
            .immutable(true);
        let mut connection = SqliteConnection::connect_with(&options).await.ok()?;
        let select =
            "SELECT execution_time, generation FROM _sqlx_migrations, meta WHERE version = 1";
        let row = query_as::<_, (i64, i64)>(select)
            .fetch_one(&mut connection)
            .await;
        let _ = connection.close().await;
        let (origin, generation) = row.ok()?;
        Some(Self { origin, generation })
    }

    /// Whether this cannot be a later state of `before`. A checkpoint also changes the file, but it
    /// only ever moves the same database forward.
    pub fn cannot_follow(self, before: Self) -> bool {
        self.origin != before.origin || self.generation < before.generation
    }
}
