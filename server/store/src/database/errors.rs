//! Interprets database errors: how to explain one to an operator, and whether retrying may help.

use std::io::{self, ErrorKind};

/// The reason why Fusebox itself refuses to use the database at present, written for an operator.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Unusable(String);

/// A failure of the database or of the connection to it.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(#[from] pub sqlx::Error);

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self(error.into())
    }
}

impl Error {
    /// Describes the cause, without the prefixes that sqlx adds.
    pub fn explain(&self) -> String {
        match &self.0 {
            sqlx::Error::Database(error) => error.message().into(),
            sqlx::Error::Io(error) if error.kind() == ErrorKind::UnexpectedEof => {
                "the connection was closed".into()
            }
            sqlx::Error::Io(error) => error.to_string(),
            sqlx::Error::PoolTimedOut => "no connection could be had in time".into(),
            other => other.to_string(),
        }
    }

    /// Whether the error may clear by itself. An outage or a full disk may, but a wrong password
    /// will not.
    pub fn is_temporary(&self, is_sqlite: bool) -> bool {
        match &self.0 {
            _ if is_unusable(&self.0) => true,
            sqlx::Error::Io(error) => match error.kind() {
                // PostgreSQL's Unix socket does not exist while it is down.
                ErrorKind::NotFound => !is_sqlite,
                // A certificate that is refused is invalid data, and a database of a newer release
                // is `Other`.
                ErrorKind::InvalidData
                | ErrorKind::InvalidInput
                | ErrorKind::Other
                | ErrorKind::PermissionDenied
                | ErrorKind::IsADirectory
                | ErrorKind::NotADirectory
                | ErrorKind::ReadOnlyFilesystem => false,
                _ => true,
            },
            sqlx::Error::Database(error) => {
                let code = error.code().unwrap_or_default();
                if is_sqlite {
                    is_temporary_sqlite_code(&code)
                } else {
                    is_temporary_sqlstate(&code)
                }
            }
            // A proxy that has no database behind it hangs up in the middle of the protocol.
            sqlx::Error::PoolTimedOut | sqlx::Error::Protocol(_) => true,
            _ => false,
        }
    }

    /// Whether the database itself answered with this error, so that it can at least be reached.
    pub fn is_from_database(&self) -> bool {
        matches!(self.0, sqlx::Error::Database(_))
    }
}

impl From<Error> for fusebox_domain::error::Error {
    fn from(error: Error) -> Self {
        tracing::error!(%error, "the store failed");
        if let sqlx::Error::ColumnDecode { .. } = error.0 {
            let detail = "A row in the store cannot be read. The server's log says which.";
            return Self::new(
                fusebox_domain::error::ErrorKind::Internal,
                "internal",
                detail,
            );
        }
        if is_unusable(&error.0) {
            let detail = format!("Fusebox cannot use its database: {}.", error.explain());
            return Self::unavailable("store_unavailable", detail);
        }
        Self::store_unavailable()
    }
}

pub(crate) fn unusable(why: impl Into<String>) -> sqlx::Error {
    io::Error::other(Unusable(why.into())).into()
}

/// Whether it is Fusebox that refuses to use the database, for a reason that [`Error::explain`]
/// gives.
fn is_unusable(error: &sqlx::Error) -> bool {
    matches!(error, sqlx::Error::Io(error) if error.get_ref().is_some_and(|inner| inner.is::<Unusable>()))
}

fn is_temporary_sqlite_code(code: &str) -> bool {
    const BUSY: u32 = 5;
    const LOCKED: u32 = 6;
    const IO_ERROR: u32 = 10;
    const FULL: u32 = 13;
    const CANNOT_OPEN: u32 = 14;
    matches!(
        primary_sqlite_code(code),
        Some(BUSY | LOCKED | IO_ERROR | FULL | CANNOT_OPEN)
    )
}

/// Whether SQLite has found its file to be damaged.
pub(crate) fn is_corrupt_sqlite(error: &sqlx::Error) -> bool {
    const CORRUPT: u32 = 11;
    let code = error
        .as_database_error()
        .and_then(|error| error.code())
        .unwrap_or_default();
    primary_sqlite_code(&code) == Some(CORRUPT)
}

/// The low byte of an extended result code is its primary code.
fn primary_sqlite_code(code: &str) -> Option<u32> {
    code.parse::<u32>().ok().map(|code| code & 0xff)
}

fn is_temporary_sqlstate(code: &str) -> bool {
    const TEMPORARY: [&str; 7] = [
        "08", // The connection failed.
        "25", // The server is read-only, or it ended an idle transaction.
        "40", // The transaction lost a conflict.
        "53", // The disk, the memory or the connections have run out.
        "55", // A lock was not granted in time.
        "57", // The server is starting or stopping, or it cancelled the statement.
        "58", // The server's own input or output failed.
    ];
    TEMPORARY.iter().any(|class| code.starts_with(class))
}
