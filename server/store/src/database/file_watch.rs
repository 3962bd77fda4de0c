//! Notices when a SQLite file is deleted or replaced while it is in use.
//!
//! SQLite itself does not. It goes on committing to a file that no longer has a name, so those
//! commits are gone at the next start. And it applies the old file's write-ahead log to whichever
//! file has the name then, which corrupts that file. So the file is checked before each use and
//! around each commit, and a log that has lost its database is moved out of the way.

use std::{
    fs::{self, Metadata},
    io,
};

use sqlx::{Connection as _, Executor, Result, SqliteConnection, sqlite::SqliteConnectOptions};
use tokio::sync::Mutex;

use super::{
    errors::unusable,
    pairing::{LogHeader, Pairing, read_log_header, set_aside},
    sqlite_files::{Contents, FileId, Files},
};

const DELETED: &str = "its file was deleted or moved. Move the file back, or restart the server on a restored database";
const REPLACED: &str =
    "its file was replaced. Restart the server to use the file that is there now";
const LOG_DELETED: &str =
    "the -wal or -shm file beside it was deleted or replaced. Restart the server";

#[derive(Debug)]
pub(crate) struct FileWatch {
    options: SqliteConnectOptions,
    state: Mutex<State>,
}

#[derive(Debug)]
enum State {
    Closed,
    Open(Box<Open>),
    /// The file must not be used until the server is restarted. The text gives the reason.
    Lost(&'static str),
}

#[derive(Debug)]
struct Open {
    /// SQLite copies the log into the database when its last connection closes. This connection
    /// stays open so that a pooled connection is never the last.
    anchor: SqliteConnection,
    files: Files,
    database: FileId,
    log: Option<FileId>,
    log_header: Option<LogHeader>,
    log_index: Option<FileId>,
    /// The database file as it was when `contents` was last read.
    seen: Metadata,
    contents: Option<Contents>,
}

enum FileStatus {
    Intact,
    Missing,
    Lost(&'static str),
}

fn is_unchanged(before: &Metadata, after: &Metadata) -> bool {
    before.len() == after.len() && before.modified().ok() == after.modified().ok()
}

impl FileWatch {
    pub fn new(options: SqliteConnectOptions) -> Self {
        Self {
            options,
            state: Mutex::new(State::Closed),
        }
    }

    /// Fails unless the file is still the one that the first call found.
    pub async fn check(&self) -> Result<()> {
        let mut state = self.state.lock().await;
        let status = match &mut *state {
            State::Closed => {
                *state = State::Open(Box::new(Open::new(&self.options).await?));
                return Ok(());
            }
            State::Open(open) => open.inspect().await,
            State::Lost(why) => return Err(unusable(*why)),
        };
        match status {
            FileStatus::Intact => Ok(()),
            FileStatus::Missing => Err(unusable(DELETED)),
            FileStatus::Lost(why) => {
                // The anchor is never closed, or SQLite would write the old log into the new
                // contents.
                std::mem::forget(std::mem::replace(&mut *state, State::Lost(why)));
                Err(unusable(why))
            }
        }
    }

    /// Stops watching. Call this after every other connection has closed.
    pub async fn close(&self) {
        if matches!(*self.state.lock().await, State::Closed) {
            return;
        }
        let _ = self.check().await;
        let state = std::mem::replace(
            &mut *self.state.lock().await,
            State::Lost("it has been closed"),
        );
        if let State::Open(open) = state {
            let _ = open.anchor.close().await;
        }
    }
}

impl Open {
    async fn new(options: &SqliteConnectOptions) -> Result<Self> {
        let mut anchor = SqliteConnection::connect_with(options).await?;
        // The first read opens the log. After it, a checkpoint does what it can without waiting for
        // anyone.
        anchor
            .execute("SELECT COUNT(*) FROM sqlite_master; PRAGMA busy_timeout = 0")
            .await?;
        let files = Files::of(options.get_filename());
        let seen = files.database.metadata()?;
        let contents = Contents::read(&files.database).await;
        let open = Self {
            anchor,
            database: FileId::of(&seen),
            log: FileId::at(&files.log),
            log_header: read_log_header(&files),
            log_index: FileId::at(&files.log_index),
            files,
            seen,
            contents,
        };
        open.record_pairing();
        Ok(open)
    }

    fn record_pairing(&self) {
        let Some(log) = self.log else { return };
        let pairing = Pairing {
            database: self.database,
            log,
            log_header: self.log_header,
            contents: self.contents,
            modified: self.seen.modified().ok(),
        };
        // History has no lock file, and a full disk must not stop the server from reading.
        let _ = pairing.save(&self.files);
    }

    async fn inspect(&mut self) -> FileStatus {
        let Ok(metadata) = self.files.database.metadata() else {
            self.empty_log().await;
            return FileStatus::Missing;
        };
        // SQLite syncs the file before it starts the log over, so what was seen until then outlasts
        // a power cut.
        let log_header = read_log_header(&self.files);
        if log_header != self.log_header && FileId::at(&self.files.log) == self.log {
            self.log_header = log_header;
            self.record_pairing();
        }
        let was_moved_over = FileId::of(&metadata) != self.database;
        if was_moved_over {
            self.empty_log().await;
        }
        if was_moved_over || self.was_overwritten(metadata).await {
            if let Err(error) = self.take_log_away() {
                tracing::error!(%error, "delete the database's -wal and -shm files before it is opened again");
            }
            return FileStatus::Lost(REPLACED);
        }
        if FileId::at(&self.files.log) != self.log
            || FileId::at(&self.files.log_index) != self.log_index
        {
            self.empty_log().await;
            return FileStatus::Lost(LOG_DELETED);
        }
        FileStatus::Intact
    }

    /// Copies the log into the file that was opened, under whatever name it has now, so that this
    /// file is whole.
    async fn empty_log(&mut self) {
        if let Err(error) = self.anchor.execute("PRAGMA wal_checkpoint(TRUNCATE)").await {
            tracing::warn!(%error, "the latest changes could not be copied into the database file");
        }
    }

    /// Whether other contents were written into the same file, as `cp` does.
    async fn was_overwritten(&mut self, metadata: Metadata) -> bool {
        if is_unchanged(&self.seen, &metadata) {
            return false;
        }
        let contents = Contents::read(&self.files.database).await;
        let is_at_rest = self
            .files
            .database
            .metadata()
            .is_ok_and(|after| is_unchanged(&metadata, &after));
        let was_overwritten = match (self.contents, contents) {
            (Some(before), Some(now)) => is_at_rest && now.cannot_follow(before),
            (Some(_), None) => metadata.len() < self.seen.len(),
            (None, _) => false,
        };
        if is_at_rest {
            self.seen = metadata;
            self.contents = contents.or(self.contents);
        }
        was_overwritten
    }

    /// Moves the old file's log out of the way. A log that came with the new file is left alone.
    fn take_log_away(&self) -> io::Result<()> {
        if self.log.is_some() && FileId::at(&self.files.log) == self.log {
            set_aside(&self.files.log)?;
        }
        if self.log_index.is_some() && FileId::at(&self.files.log_index) == self.log_index {
            fs::remove_file(&self.files.log_index)?;
        }
        Ok(())
    }
}
