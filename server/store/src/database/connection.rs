//! Provides one connection type for both databases, so that each statement is written once.
//!
//! sqlx's own `AnyConnection` can only be made from a URL, and it then sends PostgreSQL a start-up
//! parameter that PgBouncer refuses. This type runs the same `Any` statements on connections that
//! are made with each driver's own options.
//!
//! # Behind a pooler
//! In transaction mode, a pooler may give each transaction another PostgreSQL session. So
//! statements are not kept prepared there. sqlx prepares a statement and runs it in two exchanges,
//! so a statement that is outside any transaction gets one of its own, which keeps both exchanges
//! in one session. For this to work, begin a transaction with [`Connection::begin`], never by
//! executing `BEGIN`.

use std::{
    future::ready,
    ops::{Deref, DerefMut},
    sync::Arc,
};

use futures_util::{
    FutureExt, StreamExt, TryFutureExt, TryStreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use sqlx::{
    Any, AssertSqlSafe, Either, Execute, Executor, PgConnection, Postgres, Result, SqlSafeStr,
    SqlStr, Sqlite, SqliteConnection,
    any::{AnyArguments, AnyQueryResult, AnyRow, AnyStatement, AnyTypeInfo},
    pool::PoolConnection,
};
use sqlx_core::any::AnyConnectionBackend;
use tokio_util::sync::CancellationToken;

use super::{errors::unusable, file_watch::FileWatch};

/// Limits how long one transaction may run or idle. It is used behind a pooler, where a session's
/// settings would pass to other clients.
const TRANSACTION_DEADLINES: &str =
    "SET LOCAL statement_timeout = '30s'; SET LOCAL idle_in_transaction_session_timeout = '10s'";

/// A statement yields its rows, and then the number of rows that it affected.
type Step = Either<AnyQueryResult, AnyRow>;

#[derive(Debug)]
pub(crate) enum Driver {
    Sqlite(SqliteConnection),
    PooledSqlite(PoolConnection<Sqlite>, Arc<FileWatch>),
    Postgres(PgConnection),
    PooledPostgres(PoolConnection<Postgres>),
}

#[derive(Debug)]
pub struct Connection {
    pub(crate) driver: Driver,
    pub(crate) is_behind_pooler: bool,
    /// This is cancelled when another PostgreSQL server takes over, so that nothing keeps waiting
    /// for the old one.
    pub(crate) failed_over: CancellationToken,
}

/// A transaction, which is rolled back if it is dropped before it is committed.
pub struct Transaction(Connection);

fn failover_error() -> sqlx::Error {
    unusable("another PostgreSQL server has taken over")
}

async fn unless_failed_over<T>(
    failed_over: CancellationToken,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    failed_over
        .run_until_cancelled(work)
        .await
        .unwrap_or_else(|| Err(failover_error()))
}

impl Connection {
    pub(crate) fn new(driver: Driver) -> Self {
        Self {
            driver,
            is_behind_pooler: false,
            failed_over: CancellationToken::new(),
        }
    }

    pub(crate) fn is_sqlite(&self) -> bool {
        matches!(self.driver, Driver::Sqlite(_) | Driver::PooledSqlite(..))
    }

    fn backend(&mut self) -> &mut dyn AnyConnectionBackend {
        match &mut self.driver {
            Driver::Sqlite(connection) => connection,
            Driver::PooledSqlite(connection, _) => &mut **connection,
            Driver::Postgres(connection) => connection,
            Driver::PooledPostgres(connection) => &mut **connection,
        }
    }

    /// Begins a transaction with `statement`. One that is still open when the connection closes is
    /// rolled back.
    pub(crate) async fn begin(&mut self, statement: &str) -> Result<()> {
        let mut statement = statement.to_owned();
        // A backup or a restore has a connection of its own, and may take as long as it needs.
        if self.is_behind_pooler && matches!(self.driver, Driver::PooledPostgres(_)) {
            statement = format!("{statement}; {TRANSACTION_DEADLINES}");
        }
        let failed_over = self.failed_over.clone();
        let begun = self
            .backend()
            .begin(Some(AssertSqlSafe(statement).into_sql_str()));
        unless_failed_over(failed_over, begun).await
    }

    /// Fails if the SQLite file was deleted or replaced, because what is committed to it then is
    /// lost.
    pub(crate) async fn commit(&mut self) -> Result<()> {
        self.check_file().await?;
        let failed_over = self.failed_over.clone();
        unless_failed_over(failed_over, self.backend().commit()).await?;
        self.check_file().await
    }

    async fn check_file(&mut self) -> Result<()> {
        let Driver::PooledSqlite(_, watch) = &self.driver else {
            return Ok(());
        };
        let watch = watch.clone();
        Box::pin(watch.check()).await
    }

    /// Closes a connection that is outside any pool. One from a pool goes back to it.
    pub(crate) async fn close(self) -> Result<()> {
        match self.driver {
            Driver::Sqlite(connection) => sqlx::Connection::close(connection).await,
            Driver::Postgres(connection) => sqlx::Connection::close(connection).await,
            Driver::PooledSqlite(..) | Driver::PooledPostgres(_) => Ok(()),
        }
    }

    fn needs_own_transaction(&mut self) -> bool {
        self.is_behind_pooler && self.backend().get_transaction_depth() == 0
    }

    async fn run_in_own_transaction(
        &mut self,
        sql: SqlStr,
        arguments: Option<AnyArguments>,
    ) -> Result<Vec<Step>> {
        let open = RollBackOnDrop(self);
        open.0.begin("BEGIN").await?;
        let steps: Vec<Step> = open
            .0
            .backend()
            .fetch_many(sql, false, arguments)
            .try_collect()
            .await?;
        open.0.commit().await?;
        Ok(steps)
    }
}

/// Queues a rollback, which does nothing if the transaction has been committed.
struct RollBackOnDrop<'c>(&'c mut Connection);

impl Drop for RollBackOnDrop<'_> {
    fn drop(&mut self) {
        self.0.backend().start_rollback();
    }
}

impl<'c> Executor<'c> for &'c mut Connection {
    type Database = Any;

    fn fetch_many<'e, 'q: 'e, E>(self, mut query: E) -> BoxStream<'e, Result<Step>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Any>,
    {
        let arguments = match query.take_arguments() {
            Ok(arguments) => arguments,
            Err(error) => return stream::once(ready(Err(sqlx::Error::Encode(error)))).boxed(),
        };
        let stays_prepared = query.persistent() && !self.is_behind_pooler;
        let failed_over = self.failed_over.clone();
        let mut steps: BoxStream<'e, Result<Step>> = if self.needs_own_transaction() {
            self.run_in_own_transaction(query.sql(), arguments)
                .map_ok(|steps| stream::iter(steps).map(Ok::<Step, sqlx::Error>))
                .try_flatten_stream()
                .boxed()
        } else {
            self.backend()
                .fetch_many(query.sql(), stays_prepared, arguments)
        };
        let mut failover = Box::pin(failed_over.cancelled_owned());
        let steps = stream::poll_fn(move |context| {
            let step = steps.poll_next_unpin(context);
            if step.is_pending() && failover.poll_unpin(context).is_ready() {
                return Some(Err(failover_error())).into();
            }
            step
        });
        steps.boxed()
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, mut query: E) -> BoxFuture<'e, Result<Option<AnyRow>>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Any>,
    {
        let arguments = match query.take_arguments() {
            Ok(arguments) => arguments,
            Err(error) => return ready(Err(sqlx::Error::Encode(error))).boxed(),
        };
        let stays_prepared = query.persistent() && !self.is_behind_pooler;
        let failed_over = self.failed_over.clone();
        let row: BoxFuture<'e, Result<Option<AnyRow>>> = if self.needs_own_transaction() {
            self.run_in_own_transaction(query.sql(), arguments)
                .map_ok(|steps| steps.into_iter().find_map(Either::right))
                .boxed()
        } else {
            self.backend()
                .fetch_optional(query.sql(), stays_prepared, arguments)
        };
        unless_failed_over(failed_over, row).boxed()
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        parameters: &'e [AnyTypeInfo],
    ) -> BoxFuture<'e, Result<AnyStatement>>
    where
        'c: 'e,
    {
        self.backend().prepare_with(sql, parameters)
    }
}

impl Transaction {
    pub(crate) async fn begin(connection: Connection, statement: &str) -> Result<Self> {
        // The guard is created first, so that it rolls back even if this call is cancelled.
        let mut transaction = Self(connection);
        transaction.0.begin(statement).await?;
        Ok(transaction)
    }

    pub async fn commit(mut self) -> crate::Result<()> {
        self.0.commit().await?;
        Ok(())
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        self.0.backend().start_rollback();
    }
}

impl Deref for Transaction {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.0
    }
}
