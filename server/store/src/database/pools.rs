//! Keeps slow work from holding up urgent work, with separate connection pools and with timeouts.

use std::time::Duration;

use sqlx::Pool;

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(3);

/// Each kind of work has its own pool, so that a busy dashboard cannot make a kill switch wait for
/// a connection.
#[derive(Clone, Copy)]
pub(crate) enum PoolKind {
    Writer,
    Priority,
    Readers,
}

pub(crate) struct Pools<DB: sqlx::Database> {
    writer: Pool<DB>,
    priority: Pool<DB>,
    readers: Pool<DB>,
}

impl PoolKind {
    pub(crate) fn connections(self) -> u32 {
        match self {
            Self::Writer => 1,
            Self::Priority => 3,
            Self::Readers => 4,
        }
    }
}

impl<DB: sqlx::Database> Pools<DB> {
    pub(crate) fn new(make: impl Fn(PoolKind) -> Pool<DB>) -> Self {
        Self {
            writer: make(PoolKind::Writer),
            priority: make(PoolKind::Priority),
            readers: make(PoolKind::Readers),
        }
    }

    pub(crate) fn of(&self, kind: PoolKind) -> &Pool<DB> {
        match kind {
            PoolKind::Writer => &self.writer,
            PoolKind::Priority => &self.priority,
            PoolKind::Readers => &self.readers,
        }
    }

    pub(crate) async fn close(&self) {
        tokio::join!(
            self.readers.close(),
            self.priority.close(),
            self.writer.close()
        );
    }
}

/// Runs `work`, and fails with an I/O error if it takes longer than `limit`.
pub async fn within<T, E: From<std::io::Error>>(
    limit: Duration,
    work: impl Future<Output = std::result::Result<T, E>>,
) -> std::result::Result<T, E> {
    let timed_out = || {
        std::io::Error::new(
            std::io::ErrorKind::TimedOut,
            format!("no answer in {} s", limit.as_secs()),
        )
    };
    tokio::time::timeout(limit, work)
        .await
        .unwrap_or_else(|_| Err(timed_out().into()))
}
