//! What a server knows about the other replicas that share its PostgreSQL database.
//!
//! Every replica accepts writes and serves agents. Each knows the whole fleet, because each
//! [gossips](gossip) what it hears to the others. Work that must happen only once is done by the
//! leader, which is the oldest replica whose lease has not run out.
//!
//! This module holds the state and the messages. Background jobs renew the lease and move the
//! messages.

pub mod gossip;
pub mod message;
pub mod version;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use fusebox_domain::secret;
use fusebox_store as store;
use fusebox_store::{
    Connection, Result, Store,
    replicas::{LEASE, VERSION},
};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use crate::registry::Registry;

pub struct Cluster {
    /// False on SQLite, where there can be no other replica.
    pub is_shared: bool,
    /// Notified when another replica may have committed a change.
    pub change_signal: Notify,
    /// Notified when another replica may have gossiped something.
    pub gossip_signal: Notify,
    id: String,
    registry: Arc<Registry>,
    lease: Mutex<LeaseState>,
    should_step_back: AtomicBool,
    gossip: gossip::Gossip,
}

/// What this replica learned when it last renewed its lease.
#[derive(Clone, Copy)]
struct LeaseState {
    peers: usize,
    is_oldest: bool,
    cluster_version: i64,
    /// This is counted from before the renewal was sent, so the lease ends here before it does in
    /// the store.
    ends_at: Instant,
}

impl Cluster {
    pub fn new(is_shared: bool, registry: Arc<Registry>) -> Self {
        let lease = LeaseState {
            peers: 0,
            is_oldest: true,
            cluster_version: VERSION,
            ends_at: Instant::now(),
        };
        Self {
            is_shared,
            change_signal: Notify::new(),
            gossip_signal: Notify::new(),
            id: secret::id(),
            registry,
            lease: Mutex::new(lease),
            should_step_back: AtomicBool::new(false),
            gossip: gossip::Gossip::default(),
        }
    }

    /// The lowest version among the live replicas, as of the last renewal.
    pub fn cluster_version(&self) -> i64 {
        self.lease.lock().cluster_version
    }

    /// Whether this replica's lease is valid. A server on SQLite needs none.
    pub fn has_lease(&self) -> bool {
        !self.is_shared || Instant::now() < self.lease_end()
    }

    pub fn lease_end(&self) -> Instant {
        self.lease.lock().ends_at
    }

    /// Puts the end of the lease back to what it was before a renewal that did not commit.
    pub fn restore_lease_end(&self, ends_at: Instant) {
        self.lease.lock().ends_at = ends_at;
    }

    /// Passes the lead to another replica, if there is one, at the next renewal of the lease.
    pub fn step_back(&self) {
        self.should_step_back.store(true, SeqCst);
    }

    /// The number of other replicas, as of the last renewal.
    pub fn peers(&self) -> usize {
        self.lease.lock().peers
    }

    pub fn has_peers(&self) -> bool {
        self.peers() > 0
    }

    pub fn leads(&self) -> bool {
        let LeaseState {
            is_oldest, ends_at, ..
        } = *self.lease.lock();
        !self.is_shared || (is_oldest && Instant::now() < ends_at)
    }

    /// Whether this replica scrapes the targets. One that has no peers does so even while its store
    /// is down.
    pub fn scrapes(&self) -> bool {
        self.leads() || !self.has_peers()
    }

    /// Renews the lease in a transaction of its own, and steps back first if that was requested.
    pub async fn renew_and_commit(&self, store: &Store) -> Result<()> {
        let mut transaction = store.priority_transaction().await?;
        if self.should_step_back.swap(false, SeqCst) {
            store::replicas::step_back(&mut transaction, &self.id).await?;
        }
        self.renew(&mut transaction).await?;
        transaction.commit().await
    }

    /// Renews the lease and notes who the other replicas are. `db` must be in a transaction.
    pub async fn renew(&self, db: &mut Connection) -> Result<()> {
        if !self.is_shared {
            return Ok(());
        }
        let ends_at = Instant::now() + LEASE;
        let replicas = store::replicas::renew(db, &self.id).await?;
        let renewed = LeaseState {
            peers: replicas.len().saturating_sub(1),
            is_oldest: replicas.first().is_some_and(|(id, _)| *id == self.id),
            cluster_version: replicas
                .iter()
                .map(|(_, version)| *version)
                .min()
                .unwrap_or(VERSION),
            ends_at,
        };
        let last = std::mem::replace(&mut *self.lease.lock(), renewed);
        if last.peers != renewed.peers || last.is_oldest != renewed.is_oldest {
            tracing::info!(
                replicas = replicas.len(),
                leads = renewed.is_oldest,
                "the replicas have changed"
            );
        }
        Ok(())
    }

    /// Sends what is still queued and gives up the lease, so that the next replica leads at once.
    pub async fn leave(&self, store: &Store) -> Result<()> {
        if self.is_shared {
            self.repeat_all_departures();
            self.send_queued(store).await?;
            store::replicas::leave(&mut *store.priority_connection().await?, &self.id).await?;
        }
        Ok(())
    }
}
