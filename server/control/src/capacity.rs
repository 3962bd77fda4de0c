//! Gives each kind of work its own bounded capacity, so that a flood of one kind cannot delay a
//! more important one.
//!
//! Writes, dashboards and telemetry each have a Tokio runtime of their own. The main runtime
//! carries connections and delivers snapshots. Each kind also has a concurrency limit, and work
//! over the limit is refused at once.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use fusebox_domain::{Error, Result};
use tokio::{
    runtime::{Builder, Handle, Runtime},
    sync::{Mutex, OwnedSemaphorePermit, Semaphore},
    task::JoinHandle,
};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

/// This many file descriptors are kept back from agents.
const SPARE_FILES: usize = 500;
const KIB: usize = 1024;
const MAX_CONCURRENT_MESSAGES: usize = 32;

pub struct Capacity {
    /// Limits operators' urgent writes: overrides, pauses and rollbacks.
    pub flips: ConcurrencyLimit,
    pub other_writes: ConcurrencyLimit,
    pub agent_streams: ConcurrencyLimit,
    pub dashboard_streams: ConcurrencyLimit,
    reads: ConcurrencyLimit,
    /// Limits the total size of the reports being processed, in KiB.
    reports: ConcurrencyLimit,
    /// An agent takes this lock before it asks for a change, so that an operator's change waits for
    /// at most one of theirs.
    pub agent_change_lock: Mutex<()>,
    /// This does the same for changes to many services, which hold the write lock for longest.
    pub large_change_lock: Arc<Mutex<()>>,
    /// Applies run one after another, so that none makes another's lint out of date.
    pub applying: Mutex<()>,
    /// Past this many connections, new ones are not kept alive.
    pub connections: usize,
    ingest_gate: Semaphore,
    writes_runtime: OwnedRuntime,
    reads_runtime: OwnedRuntime,
    telemetry_runtime: OwnedRuntime,
}

/// Limits how much work of one kind is in progress. Work that finds no free permit is refused at
/// once.
pub struct ConcurrencyLimit {
    pub name: &'static str,
    size: usize,
    free: Arc<Semaphore>,
    refused: AtomicU64,
}

/// A runtime that can be dropped from inside another.
struct OwnedRuntime {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl ConcurrencyLimit {
    fn new(name: &'static str, size: usize) -> Self {
        Self {
            name,
            size,
            free: Arc::new(Semaphore::new(size)),
            refused: AtomicU64::new(0),
        }
    }

    pub fn try_acquire(&self, permits: u32) -> Result<OwnedSemaphorePermit> {
        self.free
            .clone()
            .try_acquire_many_owned(permits)
            .map_err(|_| {
                self.refused.fetch_add(1, Relaxed);
                let detail = format!(
                    "Fusebox has no room for more {} now. Try again.",
                    self.name.replace('_', " ")
                );
                Error::too_many("overloaded", detail, Duration::from_secs(2))
            })
    }

    pub fn in_use(&self) -> usize {
        self.size - self.free.available_permits()
    }

    pub fn refused(&self) -> u64 {
        self.refused.load(Relaxed)
    }
}

/// Leaves this thread a third of the processor time that others get, when there is not enough for
/// all. Only on Linux does a thread have a priority of its own.
fn lower_priority() {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{getpid, getpriority_process, setpriority_process};
        let _ = getpriority_process(Some(getpid()))
            .and_then(|usual| setpriority_process(None, usual + 5));
    }
}

impl OwnedRuntime {
    fn new(name: &str, number: usize, on_start: fn()) -> io::Result<Self> {
        let mut builder = Builder::new_multi_thread();
        let runtime = builder
            .worker_threads(number)
            .thread_name(name)
            .on_thread_start(on_start)
            .enable_all()
            .build()?;
        Ok(Self {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
        })
    }

    async fn run<T: Send + 'static>(
        &self,
        permit: OwnedSemaphorePermit,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T> {
        let work = work.in_current_span();
        AbortOnDropHandle::new(self.handle.spawn(async move {
            let _permit = permit;
            work.await
        }))
        .await
        .map_err(Error::internal)
    }
}

impl Drop for OwnedRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Capacity {
    pub fn new() -> io::Result<Self> {
        let files = usize::try_from(rlimit::increase_nofile_limit(1 << 20)?).unwrap_or(usize::MAX);
        let connections = files.saturating_sub(SPARE_FILES).max(files / 2);
        let half_of_the_cores = std::thread::available_parallelism()?.get().div_ceil(2);
        Ok(Self {
            flips: ConcurrencyLimit::new("flips", 64),
            other_writes: ConcurrencyLimit::new("other_writes", 32),
            // An agent has a second connection for its messages.
            agent_streams: ConcurrencyLimit::new("agent_streams", connections / 2),
            dashboard_streams: ConcurrencyLimit::new("dashboard_streams", 1000),
            reads: ConcurrencyLimit::new("reads", 256),
            reports: ConcurrencyLimit::new("reports", 4 * KIB),
            agent_change_lock: Mutex::default(),
            large_change_lock: Arc::default(),
            applying: Mutex::default(),
            connections,
            ingest_gate: Semaphore::new(MAX_CONCURRENT_MESSAGES),
            writes_runtime: OwnedRuntime::new("writes", 2, || ())?,
            reads_runtime: OwnedRuntime::new("dashboards", half_of_the_cores, || ())?,
            telemetry_runtime: OwnedRuntime::new("telemetry", half_of_the_cores, lower_priority)?,
        })
    }

    pub fn limits(&self) -> [&ConcurrencyLimit; 6] {
        [
            &self.flips,
            &self.other_writes,
            &self.agent_streams,
            &self.dashboard_streams,
            &self.reads,
            &self.reports,
        ]
    }

    /// Call this before reading an agent's message. Thousands can come at once, and they must wait
    /// here. In the main runtime's queue they would delay an operator's request and the snapshots
    /// that it makes.
    pub async fn yield_to_writes(&self) {
        let _permit = self.ingest_gate.acquire().await;
        tokio::task::yield_now().await;
    }

    /// Run every task that takes the write lock with this, so that its holder never queues behind
    /// other work.
    pub fn spawn_write<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.writes_runtime.handle.spawn(work)
    }

    pub fn spawn_telemetry(
        &self,
        work: impl Future<Output = ()> + Send + 'static,
    ) -> JoinHandle<()> {
        self.telemetry_runtime.handle.spawn(work)
    }

    pub async fn read<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T> {
        self.reads_runtime
            .run(self.reads.try_acquire(1)?, work)
            .await
    }

    /// Processes a report of this many `bytes` on the telemetry runtime.
    pub async fn process_report<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T> {
        self.telemetry_runtime
            .run(self.reports.try_acquire((bytes / KIB + 1) as u32)?, work)
            .await
    }
}
