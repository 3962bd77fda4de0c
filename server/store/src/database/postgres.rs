//! Reaches a PostgreSQL whose primary may change, and which may be behind a pooler such as PgBouncer.
//!
//! # Failover
//! The address stays the same in a failover, but connections that are already open stay on the old server. That may
//! be dead, read-only, or even still writable. So a [`Probe`] keeps asking which server the address leads to. When
//! the answer changes, every pool is replaced, and the statements that still wait for the old server fail at once.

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
    pools::{ACQUIRE_WAIT, CONNECT_WAIT, Lane, Pools, within},
};

/// A replica that freezes inside a transaction holds up the others' writes for no longer than the second of these.
const SESSION_DEADLINES: &str =
    "SET statement_timeout = '30s'; SET idle_in_transaction_session_timeout = '10s'";

/// We send four settings as we connect, and PostgreSQL gives their source as `client`. A pooler opens its sessions
/// without them, and applies them with `SET`. That is how it is told from PostgreSQL itself.
const DESCRIBE_SESSION: &str = "
    SELECT CAST(EXTRACT(EPOCH FROM pg_postmaster_start_time()) AS TEXT),
           current_setting('transaction_read_only') = 'on',
           (SELECT bool_or(source <> 'client') FROM pg_settings
            WHERE name IN ('application_name', 'client_encoding', 'DateStyle', 'TimeZone'))";

/// Shorter than the wait for a connection, so that whoever waits gets the place of one that was left in a statement.
const RELEASE_WAIT: Duration = Duration::from_secs(2);
const PROBE_WAIT: Duration = Duration::from_secs(3);
/// How often the probe connects anew, to see whether the address has moved to another server.
const PROBE_CONNECTION_LIFE: Duration = Duration::from_secs(4);

/// What all connections to one URL share.
pub(crate) struct Address {
    url: String,
    /// Once it is set, it stays set. What is safe behind a pooler is only slower without one.
    is_behind_pooler: AtomicBool,
    generation: watch::Sender<Generation>,
    /// When the primary that was last reached had started.
    primary_started: Mutex<Option<String>>,
}

/// Pools that were made in an earlier generation are not used again.
#[derive(Clone, Default)]
struct Generation {
    number: u64,
    failed_over: CancellationToken,
}

struct Session {
    /// When its server started, which tells one server from another.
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
        let options = self.url.parse::<PgConnectOptions>()?.extra_float_digits(None::<i8>);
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
        self.is_behind_pooler.fetch_or(session.is_behind_pooler, SeqCst);
        Ok(session)
    }

    async fn describe_primary(&self, connection: &mut PgConnection) -> Result<Session> {
        let session = self.describe(connection).await?;
        if session.is_read_only {
            return Err(unusable("the PostgreSQL server at its address is read-only, as a standby is"));
        }
        Ok(session)
    }

    /// A connection outside any pool. It may be to a standby, from which a backup can be read.
    pub async fn connect(&self) -> Result<Connection> {
        let connecting = async {
            let options = self.options()?;
            let mut connection = PgConnection::connect_with(&options).await?;
            let is_behind_pooler = self.describe(&mut connection).await?.is_behind_pooler;
            if is_behind_pooler {
                // sqlx's migrator keeps its statements prepared unless the connection has no cache for them.
                connection.close().await?;
                connection = PgConnection::connect_with(&options.statement_cache_capacity(0)).await?;
            }
            Ok(Connection { is_behind_pooler, ..Connection::new(Driver::Postgres(connection)) })
        };
        within(CONNECT_WAIT, Box::pin(connecting)).await
    }

    /// A pool of one connection with no deadlines, for `LISTEN`.
    pub fn pool_for_listening(&self) -> Result<PgPool> {
        let pool = PgPoolOptions::new().max_connections(1).max_lifetime(None).idle_timeout(None);
        Ok(pool.connect_lazy_with(self.options()?))
    }

    fn pool(self: &Arc<Self>, lane: Lane, options: &PgConnectOptions) -> PgPool {
        let address = self.clone();
        PgPoolOptions::new()
            .max_connections(lane.connections())
            .acquire_timeout(ACQUIRE_WAIT)
            .after_connect(move |connection, _| {
                let address = address.clone();
                Box::pin(async move { within(ACQUIRE_WAIT, address.set_up(connection, lane)).await })
            })
            // The pool's own check has no deadline, so a connection that leads nowhere would keep its place.
            .after_release(|connection, _| {
                Box::pin(async { within(RELEASE_WAIT, connection.ping()).await.map(|()| true) })
            })
            .connect_lazy_with(options.clone())
    }

    /// When this fails, the pool connects again, and may reach the primary then.
    async fn set_up(&self, connection: &mut PgConnection, lane: Lane) -> Result<()> {
        let session = match lane {
            Lane::Writer | Lane::Urgent => self.describe_primary(connection).await?,
            Lane::Readers => self.describe(connection).await?,
        };
        // If this were left to the probe, it would later fail statements that were already running on the new server.
        if !session.is_read_only {
            self.note_primary(&session.server_started);
        }
        if !session.is_behind_pooler {
            connection.execute(SESSION_DEADLINES).await?;
        }
        Ok(())
    }

    /// Later statements get new connections. Those that are running go on.
    pub fn reconnect(&self) {
        self.generation.send_modify(|generation| generation.number += 1);
    }

    /// If this is another primary than the last, later statements get new connections, and those that are running fail.
    fn note_primary(&self, started: &str) {
        let before = self.primary_started.lock().replace(started.into());
        if before.is_none_or(|before| before == started) {
            return;
        }
        tracing::warn!("PostgreSQL has restarted or failed over, so all connections are made again");
        self.generation.send_modify(|generation| {
            generation.number += 1;
            std::mem::take(&mut generation.failed_over).cancel();
        });
    }

    /// Ends when the connections that are open at the time of the call should be given up.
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
        Self { address, pools: Mutex::default() }
    }

    fn pool(&self, lane: Lane) -> Result<(PgPool, CancellationToken)> {
        let mut current = self.pools.lock();
        let Generation { number, failed_over } = self.address.generation.borrow().clone();
        if let Some((made_in, pools)) = &*current
            && *made_in == number
        {
            return Ok((pools.of(lane).clone(), failed_over));
        }
        let options = self.address.options()?;
        let pools = Pools::new(|lane| self.address.pool(lane, &options));
        let pool = pools.of(lane).clone();
        *current = Some((number, pools));
        Ok((pool, failed_over))
    }

    pub async fn acquire(&self, lane: Lane) -> Result<Connection> {
        loop {
            let (pool, failed_over) = self.pool(lane)?;
            let acquired = failed_over.run_until_cancelled(Box::pin(pool.acquire())).await;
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

/// Watches the server on a connection of its own. It takes no lock, so a database that is only busy passes.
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
        // Its connection may still lead to the old primary when the pools have found the new one, so it tells only news.
        if self.server_started.as_ref() != Some(&session.server_started) {
            address.note_primary(&session.server_started);
            self.server_started = Some(session.server_started);
        }
        Ok(())
    }

    /// Either of two connections may fail alone, so the server is down only when both have.
    async fn find_primary(&mut self, address: &Address) -> Result<Session> {
        if self.connected_at.is_some_and(|connected_at| connected_at.elapsed() < PROBE_CONNECTION_LIFE) {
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

    /// Uses the connection that it has, and gives that up unless it leads to a primary.
    async fn ask_again(&mut self, address: &Address) -> Option<Session> {
        let mut connection = self.connection.take()?;
        let session = within(PROBE_WAIT, address.describe_primary(&mut connection)).await.ok()?;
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
        let (connection, session) = within(PROBE_WAIT, Box::pin(connecting)).await?;
        if let Some(old) = self.connection.replace(connection) {
            let _ = within(PROBE_WAIT, old.close()).await;
        }
        Ok(session)
    }
}
