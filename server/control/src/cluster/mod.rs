//! Several servers on one PostgreSQL.
//!
//! Each takes writes, serves agents, and knows the whole fleet, because each relays what it hears to the others. What
//! must happen once is done by the leader: the oldest replica whose lease has not run out. A notification only brings
//! forward a look that is taken every second anyway.

pub mod message;
pub mod relay;
pub mod version;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use fusebox_domain::secret;
use fusebox_store as store;
use fusebox_store::{
    Connection, Result,
    replicas::{LEASE, Listener, Signal},
};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use crate::app::App;

const PAUSE: Duration = Duration::from_secs(1);
/// How often to look for the others' changes where there are no notifications, as behind a pooler.
const POLL: Duration = Duration::from_millis(200);
const LONGEST_LOOK: Duration = Duration::from_secs(10);

pub struct Cluster {
    /// False on SQLite, where this server is alone for good.
    pub is_shared: bool,
    id: String,
    standing: Mutex<Standing>,
    should_step_back: AtomicBool,
    outbox: relay::Outbox,
}

#[derive(Clone, Copy)]
struct Standing {
    peers: usize,
    is_oldest: bool,
    /// The lowest version among the live replicas.
    cluster_version: i64,
    /// Measured from before it was asked for, so it ends here before it does in the store.
    lease_ends: Instant,
}

impl Cluster {
    pub fn new(is_shared: bool) -> Self {
        let standing = Standing {
            peers: 0,
            is_oldest: true,
            cluster_version: fusebox_store::replicas::VERSION,
            lease_ends: Instant::now(),
        };
        Self {
            is_shared,
            id: secret::id(),
            standing: Mutex::new(standing),
            should_step_back: AtomicBool::new(false),
            outbox: relay::Outbox::default(),
        }
    }

    /// The lowest version among the live replicas, when it last reached the store.
    pub fn cluster_version(&self) -> i64 {
        self.standing.lock().cluster_version
    }

    /// A server that is alone for good needs no lease.
    pub fn has_lease(&self) -> bool {
        !self.is_shared || Instant::now() < self.standing.lock().lease_ends
    }

    /// Passes the lead to another replica, if there is one, at the next renewal of the lease.
    pub fn step_back(&self) {
        self.should_step_back.store(true, SeqCst);
    }

    /// The others, when it last reached the store.
    pub fn peers(&self) -> usize {
        self.standing.lock().peers
    }

    pub fn has_peers(&self) -> bool {
        self.peers() > 0
    }

    pub fn leads(&self) -> bool {
        let Standing { is_oldest, lease_ends, .. } = *self.standing.lock();
        !self.is_shared || (is_oldest && Instant::now() < lease_ends)
    }

    /// A server that was alone goes on scraping while its store is down.
    pub fn scrapes(&self) -> bool {
        self.leads() || !self.has_peers()
    }

    /// `db` must be in a transaction.
    pub async fn renew(&self, db: &mut Connection) -> Result<()> {
        if self.is_shared {
            let lease_ends = Instant::now() + LEASE;
            let all = store::replicas::renew(db, &self.id).await?;
            let peers = all.len().saturating_sub(1);
            let is_oldest = all.first().is_some_and(|(id, _)| *id == self.id);
            let cluster_version =
                all.iter().map(|(_, version)| *version).min().unwrap_or(fusebox_store::replicas::VERSION);
            let standing = Standing { peers, is_oldest, cluster_version, lease_ends };
            let last = std::mem::replace(&mut *self.standing.lock(), standing);
            if (last.peers, last.is_oldest) != (peers, is_oldest) {
                tracing::info!(replicas = all.len(), leads = is_oldest, "the replicas have changed");
            }
        }
        Ok(())
    }
}

/// Keeps the lease, and follows the others' changes.
pub async fn run(app: Arc<App>) {
    if !app.cluster.is_shared {
        return;
    }
    let changed = Notify::new();
    let leasing = async {
        let mut failing = false;
        loop {
            let lease_ends = app.cluster.standing.lock().lease_ends;
            let outcome = store::within(LONGEST_LOOK, renew_lease(&app)).await;
            if let Err(error) = &outcome {
                // A renewal whose commit failed has not extended the lease.
                app.cluster.standing.lock().lease_ends = lease_ends;
                if !failing {
                    tracing::error!(%error, "the lease cannot be renewed, so this server will not lead");
                    app.readiness.doubt_store();
                }
            }
            failing = outcome.is_err();
            sleep(PAUSE).await;
        }
    };
    let following = async {
        loop {
            changed.notified().await;
            let _ = store::within(LONGEST_LOOK, app.writer.catch_up()).await;
        }
    };
    let listening = async {
        loop {
            let Err(error) = listen(&app, &changed).await;
            tracing::debug!(%error, "no notifications: other replicas' changes take up to a second");
            sleep(PAUSE).await;
        }
    };
    app.shutdown.run_until_cancelled(async { tokio::join!(leasing, following, listening) }).await;
}

async fn renew_lease(app: &Arc<App>) -> Result<()> {
    // First, so that a lease in a store that has gone backwards means that this has been noticed.
    app.writer.catch_up().await?;
    let mut transaction = app.store.urgent_transaction().await?;
    if app.cluster.should_step_back.swap(false, SeqCst) {
        store::replicas::step_back(&mut transaction, &app.cluster.id).await?;
    }
    app.cluster.renew(&mut transaction).await?;
    transaction.commit().await
}

async fn listen(app: &App, changed: &Notify) -> Result<std::convert::Infallible> {
    let Some(mut listener) = Listener::connect(&app.store).await? else {
        loop {
            sleep(POLL).await;
            if app.cluster.has_peers() {
                changed.notify_one();
                app.cluster.outbox.arrived.notify_one();
            }
        }
    };
    loop {
        match listener.next().await? {
            Signal::Change => changed.notify_one(),
            Signal::Relay => app.cluster.outbox.arrived.notify_one(),
        }
    }
}

/// Hands on what it has heard, and lets the next replica lead at once.
pub async fn leave(app: &App) -> Result<()> {
    if app.cluster.is_shared {
        relay::send(app).await?;
        store::replicas::leave(&mut *app.store.urgent().await?, &app.cluster.id).await?;
    }
    Ok(())
}
