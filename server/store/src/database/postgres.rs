//! Reaches a PostgreSQL whose primary may change, and which may be behind a pooler such as
//! PgBouncer.
//!
//! # Failover
//! The address stays the same in a failover, but connections that are already open stay on the old
//! server. That may be dead, read-only, or even still writable. So a [`Probe`] keeps asking which
//! server the address leads to. When the answer changes, every pool is replaced, and the statements
//! that still wait for the old server fail at once.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::Mutex;
use sqlx::{
    Connection as _, Executor, PgConnection, PgPool, Postgres, Result, Row,
    postgres::{PgConnectOptions, PgPoolOptions},
};
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{
    connection::{Connection, Driver},
    errors::unusable,
    pools::{ACQUIRE_TIMEOUT, CONNECT_TIMEOUT, PoolKind, Pools, within},
};

/// Limits how long a session may run a statement or idle in a transaction. The idle limit bounds
/// how long a frozen replica can block the writes of the others.
const SESSION_DEADLINES: &str =
    "SET statement_timeout = '30s'; SET idle_in_transaction_session_timeout = '10s'";

/// Reads the server's start time, whether it is read-only, and whether a pooler is in between.
///
/// The driver sends four settings when it connects, and PostgreSQL reports their source as
/// `client`. A pooler opens its sessions without them and applies them with `SET`, so any other
/// source reveals a pooler.
const DESCRIBE_SESSION: &str = "
    SELECT CAST(EXTRACT(EPOCH FROM pg_postmaster_start_time()) AS TEXT),
           current_setting('transaction_read_only') = 'on',
           (SELECT bool_or(source <> 'client') FROM pg_settings
            WHERE name IN ('application_name', 'client_encoding', 'DateStyle', 'TimeZone'))";

/// This is shorter than `ACQUIRE_TIMEOUT`, so that a connection that was abandoned in a statement
/// is replaced before a waiting caller gives up.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
/// How often the probe connects anew, to see whether the address has moved to another server.
const PROBE_RECONNECT_INTERVAL: Duration = Duration::from_secs(4);

/// The state that all connections to one URL share.
pub(crate) struct Address {
    url: String,
    /// This is never cleared, because the precautions for a pooler are still correct without one,
    /// and only slower.
    is_behind_pooler: AtomicBool,
    generation: watch::Sender<Generation>,
    /// The start time of the primary that was reached last.
    primary_started: Mutex<Option<String>>,
}

/// Pools that were made in an earlier generation are not used again.
#[derive(Clone, Default)]
struct Generation {
    number: u64,
    failed_over: CancellationToken,
}

struct Session {
    /// The server's start time, which distinguishes one server from another.
    server_started: String,
    is_read_only: bool,
    is_behind_pooler: bool,
}

impl Address {
    pub fn new(url: &str) -> Self {
        Self {
            url: url.into(),
            is_behind_pooler: AtomicBool::new(false),
            generation: watch::Sender::default(),
            primary_started: Mutex::default(),
        }
    }

    fn options(&self) -> Result<PgConnectOptions> {
        // PgBouncer refuses a client that sends `extra_float_digits`.
        let options = self
            .url
            .parse::<PgConnectOptions>()?
            .extra_float_digits(None::<i8>);
        if options.get_application_name().is_some() {
            return Ok(options);
        }
        Ok(options.application_name("fusebox"))
    }

    pub fn is_behind_pooler(&self) -> bool {
        self.is_behind_pooler.load(SeqCst)
    }

    async fn describe(&self, connection: &mut PgConnection) -> Result<Session> {
        // A statement without parameters is sent as plain text, which is safe behind any pooler.
        let rows = connection.fetch_all(DESCRIBE_SESSION).await?;
        let row = rows.first().ok_or(sqlx::Error::RowNotFound)?;
        let session = Session {
            server_started: row.try_get(0)?,
            is_read_only: row.try_get(1)?,
            is_behind_pooler: row.try_get(2)?,
        };
        self.is_behind_pooler
            .fetch_or(session.is_behind_pooler, SeqCst);
        Ok(session)
    }

    async fn describe_primary(&self, connection: &mut PgConnection) -> Result<Session> {
        let session = self.describe(connection).await?;
        if session.is_read_only {
            return Err(unusable(
                "the PostgreSQL server at its address is read-only, as a standby is",
            ));
        }
        Ok(session)
    }

    /// Opens a connection outside any pool. It may lead to a standby, from which a backup can be
    /// read.
    pub async fn connect(&self) -> Result<Connection> {
        let connecting = async {
            let options = self.options()?;
            let mut connection = PgConnection::connect_with(&options).await?;
            let is_behind_pooler = self.describe(&mut connection).await?.is_behind_pooler;
            if is_behind_pooler {
                // sqlx's migrator keeps its statements prepared unless the connection has no cache
                // for them.
                connection.close().await?;
                connection =
                    PgConnection::connect_with(&options.statement_cache_capacity(0)).await?;
            }
            Ok(Connection {
                is_behind_pooler,
                ..Connection::new(Driver::Postgres(connection))
            })
        };
        within(CONNECT_TIMEOUT, Box::pin(connecting)).await
    }

    /// Creates a pool for `LISTEN`, with one connection and no timeouts.
    pub fn pool_for_listening(&self) -> Result<PgPool> {
        let pool = PgPoolOptions::new()
            .max_connections(1)
            .max_lifetime(None)
            .idle_timeout(None);
        Ok(pool.connect_lazy_with(self.options()?))
    }

    fn pool(self: &Arc<Self>, kind: PoolKind, options: &PgConnectOptions) -> PgPool {
        let address = self.clone();
        PgPoolOptions::new()
            .max_connections(kind.connections())
            .acquire_timeout(ACQUIRE_TIMEOUT)
            .after_connect(move |connection, _| {
                let address = address.clone();
                Box::pin(
                    async move { within(ACQUIRE_TIMEOUT, address.set_up(connection, kind)).await },
                )
            })
            // The pool's own check has no timeout, so a dead connection would occupy its slot
            // forever.
            .after_release(|connection, _| {
                Box::pin(async {
                    within(RELEASE_TIMEOUT, connection.ping())
                        .await
                        .map(|()| true)
                })
            })
            .connect_lazy_with(options.clone())
    }

    /// Prepares a new pooled connection. If this fails, the pool connects again, and may then reach
    /// the primary.
    async fn set_up(&self, connection: &mut PgConnection, kind: PoolKind) -> Result<()> {
        let session = match kind {
            PoolKind::Writer | PoolKind::Priority => self.describe_primary(connection).await?,
            PoolKind::Readers => self.describe(connection).await?,
        };
        // If this were left to the probe, it would later fail statements that were already running
        // on the new server.
        if !session.is_read_only {
            self.note_primary(&session.server_started);
        }
        if !session.is_behind_pooler {
            connection.execute(SESSION_DEADLINES).await?;
        }
        Ok(())
    }

    /// Gives later statements new connections. Running statements are not affected.
    pub fn reconnect(&self) {
        self.generation
            .send_modify(|generation| generation.number += 1);
    }

    /// Records which primary was reached. If it has changed, running statements fail and later ones
    /// get new connections.
    fn note_primary(&self, started: &str) {
        let before = self.primary_started.lock().replace(started.into());
        if before.is_none_or(|before| before == started) {
            return;
        }
        tracing::warn!(
            "PostgreSQL has restarted or failed over, so all connections are made again"
        );
        self.generation.send_modify(|generation| {
            generation.number += 1;
            std::mem::take(&mut generation.failed_over).cancel();
        });
    }

    /// Completes when the connections that were open at the time of the call should be discarded.
    pub fn until_reconnected(&self) -> impl Future<Output = ()> + use<> {
        let mut generation = self.generation.subscribe();
        async move {
            let _ = generation.changed().await;
        }
    }
}

/// The pools of the present generation.
pub(crate) struct Database {
    pub address: Arc<Address>,
    pools: Mutex<Option<(u64, Pools<Postgres>)>>,
}

impl Database {
    pub fn new(address: Arc<Address>) -> Self {
        Self {
            address,
            pools: Mutex::default(),
        }
    }

    fn pool(&self, kind: PoolKind) -> Result<(PgPool, CancellationToken)> {
        let mut current = self.pools.lock();
        let Generation {
            number,
            failed_over,
        } = self.address.generation.borrow().clone();
        if let Some((made_in, pools)) = &*current
            && *made_in == number
        {
            return Ok((pools.of(kind).clone(), failed_over));
        }
        let options = self.address.options()?;
        let pools = Pools::new(|kind| self.address.pool(kind, &options));
        let pool = pools.of(kind).clone();
        *current = Some((number, pools));
        Ok((pool, failed_over))
    }

    pub async fn acquire(&self, kind: PoolKind) -> Result<Connection> {
        loop {
            let (pool, failed_over) = self.pool(kind)?;
            let acquired = failed_over
                .run_until_cancelled(Box::pin(pool.acquire()))
                .await;
            if let Some(acquired) = acquired {
                let driver = Driver::PooledPostgres(acquired?);
                return Ok(Connection {
                    driver,
                    is_behind_pooler: self.address.is_behind_pooler(),
                    failed_over,
                });
            }
        }
    }

    pub async fn close(&self) {
        let current = self.pools.lock().take();
        if let Some((_, pools)) = current {
            pools.close().await;
        }
    }
}

/// Watches the server on a connection of its own. It takes no lock, so a database that is only busy
/// passes.
#[derive(Default)]
pub struct Probe {
    connection: Option<PgConnection>,
    /// When it last connected, or tried to.
    connected_at: Option<Instant>,
    server_started: Option<String>,
}

impl Probe {
    /// Fails if the server cannot be reached or is read-only.
    pub(crate) async fn check(&mut self, address: &Address) -> Result<()> {
        let session = self.find_primary(address).await?;
        // The probe may still be connected to the old primary after the pools have found the new
        // one. It therefore reports a primary only when its own view changes.
        if self.server_started.as_ref() != Some(&session.server_started) {
            address.note_primary(&session.server_started);
            self.server_started = Some(session.server_started);
        }
        Ok(())
    }

    /// Tries the existing connection and a new one. Either may fail alone, so the server counts as
    /// down only if both do.
    async fn find_primary(&mut self, address: &Address) -> Result<Session> {
        if self
            .connected_at
            .is_some_and(|connected_at| connected_at.elapsed() < PROBE_RECONNECT_INTERVAL)
        {
            return match self.ask_again(address).await {
                Some(session) => Ok(session),
                None => self.connect(address).await,
            };
        }
        match self.connect(address).await {
            Ok(session) => Ok(session),
            Err(error) => self.ask_again(address).await.ok_or(error),
        }
    }

    /// Asks on the existing connection, and drops that connection unless it leads to a primary.
    async fn ask_again(&mut self, address: &Address) -> Option<Session> {
        let mut connection = self.connection.take()?;
        let session = within(PROBE_TIMEOUT, address.describe_primary(&mut connection))
            .await
            .ok()?;
        self.connection = Some(connection);
        Some(session)
    }

    async fn connect(&mut self, address: &Address) -> Result<Session> {
        self.connected_at = Some(Instant::now());
        let connecting = async {
            let options = address.options()?;
            let mut connection = PgConnection::connect_with(&options).await?;
            let session = address.describe_primary(&mut connection).await?;
            Ok::<_, sqlx::Error>((connection, session))
        };
        let (connection, session) = within(PROBE_TIMEOUT, Box::pin(connecting)).await?;
        if let Some(old) = self.connection.replace(connection) {
            let _ = within(PROBE_TIMEOUT, old.close()).await;
        }
        Ok(session)
    }
}
