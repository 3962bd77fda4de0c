//! Pools.

use std::time::Duration;

use sqlx::Pool;

pub(super) const CONNECT_WAIT: Duration = Duration::from_secs(10);
pub(super) const ACQUIRE_WAIT: Duration = Duration::from_secs(3);

/// Each kind of work has its own pool, so that no dashboard can make a kill switch wait for a connection.
#[derive(Clone, Copy)]
pub(crate) enum Lane {
    Writer,
    Urgent,
    Readers,
}

pub(crate) struct Pools<DB: sqlx::Database> {
    writer: Pool<DB>,
    urgent: Pool<DB>,
    readers: Pool<DB>,
}

impl Lane {
    pub(crate) fn connections(self) -> u32 {
        match self {
            Self::Writer => 1,
            Self::Urgent => 3,
            Self::Readers => 4,
        }
    }
}

impl<DB: sqlx::Database> Pools<DB> {
    pub(crate) fn new(make: impl Fn(Lane) -> Pool<DB>) -> Self {
        Self { writer: make(Lane::Writer), urgent: make(Lane::Urgent), readers: make(Lane::Readers) }
    }

    pub(crate) fn of(&self, lane: Lane) -> &Pool<DB> {
        match lane {
            Lane::Writer => &self.writer,
            Lane::Urgent => &self.urgent,
            Lane::Readers => &self.readers,
        }
    }

    pub(crate) async fn close(&self) {
        tokio::join!(self.readers.close(), self.urgent.close(), self.writer.close());
    }
}

/// A database that takes longer than `limit` over `work` has failed.
pub async fn within<T, E: From<std::io::Error>>(
    limit: Duration,
    work: impl Future<Output = std::result::Result<T, E>>,
) -> std::result::Result<T, E> {
    let late =
        || std::io::Error::new(std::io::ErrorKind::TimedOut, format!("no answer in {} s", limit.as_secs()));
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(late().into()))
}
