//! Several servers on one PostgreSQL.
//!
//! Each takes writes, serves agents, and knows the whole fleet, because each relays what it hears to the others. What
//! must happen once is done by the leader: the oldest replica whose lease has not run out. A notification only brings
//! forward a look that is taken every second anyway.

pub mod relay;
pub mod version;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use crate::{
    app::App,
    mirror, secret,
    store::{
        self, Connection, Result,
        replicas::{LEASE, Listener, Signal},
    },
};

const PAUSE: Duration = Duration::from_secs(1);
const LONGEST_LOOK: Duration = Duration::from_secs(10);

pub struct Replicas {
    /// False on SQLite, where this server is alone for good.
    pub is_shared: bool,
    id: String,
    standing: Mutex<Standing>,
    outbox: relay::Outbox,
}

#[derive(Clone, Copy)]
struct Standing {
    peers: usize,
    is_oldest: bool,
    /// Measured from before it was asked for, so it ends here before it does in the store.
    lease_ends: Instant,
}

impl Replicas {
    pub fn new(is_shared: bool) -> Self {
        let standing = Mutex::new(Standing { peers: 0, is_oldest: true, lease_ends: Instant::now() });
        Self { is_shared, id: secret::id(), standing, outbox: relay::Outbox::default() }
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
            let (peers, is_oldest) = (all.len().saturating_sub(1), all.first() == Some(&self.id));
            let last =
                std::mem::replace(&mut *self.standing.lock(), Standing { peers, is_oldest, lease_ends });
            if (last.peers, last.is_oldest) != (peers, is_oldest) {
                tracing::info!(replicas = all.len(), leads = is_oldest, "the replicas have changed");
            }
        }
        Ok(())
    }
}

/// Keeps the lease, and follows the others' changes.
pub async fn run(app: Arc<App>) {
    if !app.replicas.is_shared {
        return;
    }
    let changed = Notify::new();
    let leasing = async {
        let mut failing = false;
        loop {
            let renew = async {
                // First, so that a lease in a store that has gone backwards means that this has been noticed.
                mirror::catch_up(&app).await?;
                let mut transaction = app.store.urgent_transaction().await?;
                app.replicas.renew(&mut transaction).await?;
                transaction.commit().await
            };
            let outcome = store::within(LONGEST_LOOK, renew).await;
            if let (Err(error), false) = (&outcome, std::mem::replace(&mut failing, outcome.is_err())) {
                tracing::error!(%error, "the lease cannot be renewed, so this server will not lead");
            }
            sleep(PAUSE).await;
        }
    };
    let following = async {
        loop {
            changed.notified().await;
            let _ = store::within(LONGEST_LOOK, mirror::catch_up(&app)).await;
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

async fn listen(app: &App, changed: &Notify) -> Result<std::convert::Infallible> {
    let mut listener = Listener::connect(&app.store).await?;
    loop {
        match listener.next().await? {
            Signal::Change => changed.notify_one(),
            Signal::Relay => app.replicas.outbox.arrived.notify_one(),
        }
    }
}

/// Hands on what it has heard, and lets the next replica lead at once.
pub async fn leave(app: &App) -> Result<()> {
    if app.replicas.is_shared {
        relay::send(app).await?;
        store::replicas::leave(&mut *app.store.urgent().await?, &app.replicas.id).await?;
    }
    Ok(())
}
