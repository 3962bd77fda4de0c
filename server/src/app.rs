//! What a running server holds.
//!
//! Everything that agents and the first screen need is in memory, so that both go on while the store is down.
//! Memory changes only after a commit: see [`crate::change`].

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::SeqCst},
};

use fusebox_shared::{Name, Time, api::Pulse};
use tokio::sync::{Mutex, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    access::{Directory, Gate},
    handoff::Shifts,
    http::Reservations,
    scrape::Endpoint,
    services::Registry,
    store::{self, Connection, Store, history::History},
};

pub struct App {
    pub store: Store,
    pub history: History,
    /// When history was last saved.
    pub history_saved: AtomicI64,
    pub registry: Registry,
    pub targets: watch::Sender<Arc<Vec<Endpoint>>>,
    pub directory: watch::Sender<Arc<Directory>>,
    pub gate: Gate,
    pub reservations: Reservations,
    /// Held from the start of a transaction until memory shows its result.
    pub writing: Arc<Mutex<()>>,
    /// The store's generation that memory shows.
    pub generation: AtomicU64,
    store_available: AtomicBool,
    /// Wakes the dashboards.
    pub activity: watch::Sender<()>,
    /// Counts the open streams of agents.
    pub streams: TaskTracker,
    /// Writes, which finish even if their caller hangs up.
    pub writes: TaskTracker,
    pub shutdown: CancellationToken,
    pub shifts: Shifts,
    /// Where people reach the dashboard, with no slash at the end.
    pub url: String,
    pub demo: bool,
}

/// The server's clock, which alone decides expiry and staleness.
pub fn now() -> Time {
    Time(jiff::Timestamp::now().as_millisecond())
}

impl App {
    pub async fn load(store: Store, gate: Gate, url: String, demo: bool) -> store::Result<Arc<Self>> {
        let app = Self {
            history: History::beside(&store),
            history_saved: AtomicI64::default(),
            targets: watch::Sender::default(),
            store,
            gate,
            url,
            demo,
            shifts: Shifts::default(),
            registry: Registry::default(),
            directory: watch::Sender::default(),
            reservations: Reservations::default(),
            writing: Arc::default(),
            generation: AtomicU64::default(),
            store_available: AtomicBool::new(true),
            activity: watch::Sender::default(),
            streams: TaskTracker::new(),
            writes: TaskTracker::new(),
            shutdown: CancellationToken::new(),
        };
        let mut transaction = app.store.begin().await?;
        let generation = store::next_generation(&mut transaction).await?;
        store::environments::add(&mut transaction, &Name::production(), now()).await?;
        app.reload(&mut transaction, generation).await?;
        transaction.commit().await?;
        Ok(Arc::new(app))
    }

    /// Replaces memory with what the store holds, or leaves it whole if any of that cannot be read.
    pub async fn reload(&self, db: &mut Connection, generation: u64) -> store::Result<()> {
        let directory = store::access::directory(db).await?;
        let environments = store::environments::all(db).await?;
        let services = store::services::all(db).await?;
        let targets = store::targets::all(db).await?;
        self.directory.send_replace(Arc::new(directory));
        self.registry.set_environments(environments);
        services.into_iter().for_each(|stored| self.registry.restore(stored, now()));
        self.targets.send_replace(Arc::new(targets));
        self.generation.store(generation, SeqCst);
        self.activity.send_replace(());
        Ok(())
    }

    pub fn directory(&self) -> Arc<Directory> {
        self.directory.borrow().clone()
    }

    /// Gives what it was before.
    pub fn set_store_available(&self, available: bool) -> bool {
        self.store_available.swap(available, SeqCst)
    }

    pub fn pulse(&self) -> Pulse {
        Pulse {
            now: now(),
            generation: self.generation.load(SeqCst),
            store_available: self.store_available.load(SeqCst),
            history_saved: Time(self.history_saved.load(SeqCst)),
        }
    }
}
