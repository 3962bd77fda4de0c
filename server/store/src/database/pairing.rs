//! Keeps the write-ahead log that a killed server left behind from being applied to another SQLite
//! file.
//!
//! SQLite applies a log to whichever file has the database's name, which corrupts a copy that was
//! put there. So a running server records what its log belongs to, and the next start compares. A
//! log may hold the only copy of the last commits, so it is set aside only on proof. A changed
//! modification time is none: a crash in the middle of a checkpoint leaves one too, and the file is
//! then useless without its log.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::Path,
    time::SystemTime,
};

use serde::{Deserialize, Serialize};
use sqlx::{Connection as _, SqliteConnection, query_scalar, sqlite::SqliteConnectOptions};

use super::{
    errors::is_corrupt_sqlite,
    sqlite_files::{Contents, FileId, Files},
};

/// The first bytes of a log. They include a random number that SQLite changes whenever it restarts
/// the log.
pub(crate) type LogHeader = [u8; 32];

/// Says which database a log belongs to. It is kept in the lock file, so that it outlasts a crash.
#[derive(Serialize, Deserialize)]
pub(crate) struct Pairing {
    pub database: FileId,
    pub log: FileId,
    pub log_header: Option<LogHeader>,
    /// What the database file held before the log with this header began.
    pub contents: Option<Contents>,
    pub modified: Option<SystemTime>,
}

/// Returns `None` if the log is missing or empty.
pub(crate) fn read_log_header(files: &Files) -> Option<LogHeader> {
    let mut header = LogHeader::default();
    File::open(&files.log).ok()?.read_exact(&mut header).ok()?;
    Some(header)
}

impl Pairing {
    pub fn save(&self, files: &Files) -> io::Result<()> {
        let text = serde_json::to_vec(self)?;
        File::options()
            .write(true)
            .truncate(true)
            .open(&files.lock)?
            .write_all(&text)
    }

    /// Whether another file has taken the database's name, as after `mv`.
    fn was_moved_over(&self, files: &Files) -> bool {
        // Inode numbers are reused, so one without a time of creation proves nothing.
        let is_same_log = self.log.created.is_some() && FileId::at(&files.log) == Some(self.log);
        is_same_log && FileId::at(&files.database) != Some(self.database)
    }

    /// Whether the file now holds another database, or one from before the log began, as after
    /// `cp`.
    async fn was_written_over(&self, files: &Files) -> bool {
        if self.log_header.is_none() || read_log_header(files) != self.log_header {
            return false;
        }
        let Some(before) = self.contents else {
            return false;
        };
        Contents::read(&files.database)
            .await
            .is_some_and(|now| now.cannot_follow(before))
    }
}

/// Moves the log away if it belongs to another file. Call this before opening a database.
pub(crate) async fn set_aside_log_of_replaced_file(files: &Files) -> io::Result<()> {
    // History has no lock file, and is too large to check.
    let Ok(recorded) = fs::read(&files.lock) else {
        return Ok(());
    };
    if is_log_of_another_file(files, serde_json::from_slice(&recorded).ok()).await {
        set_aside(&files.log)?;
        let _ = fs::remove_file(&files.log_index);
    }
    Ok(())
}

async fn is_log_of_another_file(files: &Files, pairing: Option<Pairing>) -> bool {
    if let Some(pairing) = pairing {
        if pairing.was_moved_over(files) || pairing.was_written_over(files).await {
            return true;
        }
        if files
            .database
            .metadata()
            .and_then(|metadata| metadata.modified())
            .ok()
            == pairing.modified
        {
            return false;
        }
    }
    // A recent copy does not fit the log either if its pages are in another order, as after `VACUUM
    // INTO`.
    read_log_header(files).is_some() && is_damaged_only_with_log(&files.database).await
}

async fn is_damaged_only_with_log(database: &Path) -> bool {
    // A read-only connection never copies the log into the file, and an immutable one ignores the
    // log.
    let with_log = SqliteConnectOptions::new()
        .filename(database)
        .read_only(true);
    let is_damaged = match passes_integrity_check(&with_log).await {
        Ok(passes) => !passes,
        Err(error) => is_corrupt_sqlite(&error),
    };
    is_damaged
        && passes_integrity_check(&with_log.immutable(true))
            .await
            .unwrap_or(false)
}

async fn passes_integrity_check(options: &SqliteConnectOptions) -> sqlx::Result<bool> {
    let mut connection = SqliteConnection::connect_with(options).await?;
    let verdict = query_scalar::<_, String>("PRAGMA integrity_check(1)")
        .fetch_one(&mut connection)
        .await;
    let _ = connection.close().await;
    Ok(verdict? == "ok")
}

/// Removes an empty log. Any other log is renamed, because it may hold the only copy of the last
/// commits.
pub(crate) fn set_aside(log: &Path) -> io::Result<()> {
    if log.metadata()?.len() == 0 {
        return fs::remove_file(log);
    }
    let kept = log.with_added_extension("orphaned");
    tracing::warn!(file = %kept.display(), "the log of a database that was replaced has been set aside");
    fs::rename(log, kept)
}
