//! What a running server holds.
//!
//! Everything that agents and the first screen need is in memory, so that both go on while the store is down.
//! Memory changes only after a commit: see [`crate::change`] and [`crate::mirror`].

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering::SeqCst},
};

use fusebox_api::Pulse;
use fusebox_host::clock::now;
use fusebox_shared::Time;
use tokio::sync::{Mutex, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    access::{Directory, Gate},
    capacity::Capacity,
    handoff::Shifts,
    http::Reservations,
    jobs::Jobs,
    mirror::Mirror,
    readiness::{self, Readiness},
    replicas::Replicas,
    scrape::Endpoint,
    services::Registry,
    store::{Store, history::History},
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
    pub mirror: Mirror,
    pub replicas: Replicas,
    pub capacity: Capacity,
    pub readiness: Readiness,
    pub jobs: Jobs,
    /// Wakes the dashboards.
    pub activity: watch::Sender<()>,
    /// Writes, which finish even if their caller hangs up.
    pub writes: TaskTracker,
    pub shutdown: CancellationToken,
    pub shifts: Shifts,
    /// Where people reach the dashboard, with no slash at the end.
    pub url: String,
    pub demo: bool,
}

impl App {
    /// Its memory is empty until [`crate::startup`] has read the store.
    pub fn new(store: Store, gate: Gate, url: String, demo: bool) -> anyhow::Result<Arc<Self>> {
        let app = Self {
            history: History::beside(&store),
            history_saved: AtomicI64::default(),
            targets: watch::Sender::default(),
            replicas: Replicas::new(!store.place.is_sqlite()),
            store,
            gate,
            url,
            demo,
            shifts: Shifts::default(),
            registry: Registry::default(),
            directory: watch::Sender::default(),
            reservations: Reservations::default(),
            writing: Arc::default(),
            mirror: Mirror::default(),
            capacity: Capacity::new()?,
            readiness: Readiness::default(),
            jobs: Jobs::default(),
            activity: watch::Sender::default(),
            writes: TaskTracker::new(),
            shutdown: CancellationToken::new(),
        };
        Ok(Arc::new(app))
    }

    pub fn directory(&self) -> Arc<Directory> {
        self.directory.borrow().clone()
    }

    pub fn is_store_available(&self) -> bool {
        self.readiness.is_store_available()
    }

    pub fn pulse(&self) -> Pulse {
        Pulse {
            now: now(),
            generation: self.mirror.generation(),
            store_available: self.is_store_available(),
            trouble: readiness::check(self).err().map(|error| error.problem.detail),
            history_saved: Time(self.history_saved.load(SeqCst)),
        }
    }
}
