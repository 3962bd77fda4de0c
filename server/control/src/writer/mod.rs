//! The only way to change what is stored.
//!
//! A [`Change`] holds the write lock, writes everything in one transaction, and updates the
//! registry after its commit. The writer also follows what other replicas commit, so the registry
//! always shows a state that the store has had.

mod cache_sync;
pub mod change;
pub mod idempotency;
pub mod recovery;
pub mod request;
pub mod side_file;

use std::{sync::Arc, time::Duration};

pub use change::Change;
use fusebox_api::Source;
use fusebox_domain::{Error, Result};
use fusebox_store::Store;
pub use request::WriteRequest;
use tokio::{sync::Mutex, time::timeout};
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use self::{cache_sync::CacheSync, idempotency::IdempotencyLocks};
use crate::{capacity::Capacity, cluster::Cluster, readiness::Readiness, registry::Registry};

pub const WRITE_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Writer {
    pub store: Arc<Store>,
    pub registry: Arc<Registry>,
    pub cluster: Arc<Cluster>,
    pub readiness: Arc<Readiness>,
    pub capacity: Arc<Capacity>,
    pub idempotency_locks: IdempotencyLocks,
    /// The writes in progress, which finish even if their caller hangs up.
    pub tasks: TaskTracker,
    /// Held from the start of a transaction until the registry shows its result.
    write_lock: Arc<Mutex<()>>,
    sync: CacheSync,
}

impl Writer {
    pub fn new(
        store: Arc<Store>,
        registry: Arc<Registry>,
        cluster: Arc<Cluster>,
        readiness: Arc<Readiness>,
        capacity: Arc<Capacity>,
    ) -> Self {
        Self {
            store,
            registry,
            cluster,
            readiness,
            capacity,
            idempotency_locks: IdempotencyLocks::default(),
            tasks: TaskTracker::new(),
            write_lock: Arc::default(),
            sync: CacheSync::default(),
        }
    }

    /// The number of the last change that the registry shows.
    pub fn generation(&self) -> u64 {
        self.sync.generation()
    }

    /// Takes the write lock, for a small write that the registry does not show and so needs no
    /// [`Change`].
    pub async fn lock(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.write_lock.lock().await
    }

    /// Begins a change that has no idempotency key, such as one that a job makes.
    pub async fn begin(self: &Arc<Self>, source: Source) -> Result<Change> {
        Change::begin(self, source, None).await
    }

    /// Runs `work` to its end whether or not anyone still waits, so that a commit always reaches
    /// the registry.
    pub async fn run_detached<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T> {
        self.run_detached_within(WRITE_TIMEOUT, work).await
    }

    pub async fn run_detached_within<T: Send + 'static>(
        &self,
        limit: Duration,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T> {
        let task = self.capacity.spawn_write(
            self.tasks
                .track_future(timeout(limit, work).in_current_span()),
        );
        task.await
            .map_err(Error::internal)?
            .map_err(|_| Error::unconfirmed())
    }
}
