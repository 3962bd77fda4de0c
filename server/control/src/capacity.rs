//! Separate, bounded capacity for each kind of work, so that no flood of one kind delays a more important one.
//!
//! Writes, dashboards and telemetry each have threads of their own. The main threads carry connections and delivery.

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

/// File descriptors that agents cannot take.
const SPARE_FILES: usize = 500;
const KIB: usize = 1024;
const MESSAGES_AT_ONCE: usize = 32;

pub struct Capacity {
    /// Writes by operators: overrides, pauses and rollbacks.
    pub flips: Room,
    pub other_writes: Room,
    pub agent_streams: Room,
    pub dashboard_streams: Room,
    reads: Room,
    /// In KiB.
    reports: Room,
    /// Agents take turns to ask for a change, so that an operator's never has more than one of theirs before it.
    pub agents_turn: Mutex<()>,
    /// The same for changes to many services, which keep the turn to write for longest.
    pub large_turn: Arc<Mutex<()>>,
    /// Applies run one after another, so that none makes another's lint out of date.
    pub applying: Mutex<()>,
    /// Past this many connections, new ones are not kept alive.
    pub connections: usize,
    turnstile: Semaphore,
    writing: Threads,
    reading: Threads,
    counting: Threads,
}

/// Places for one kind of work. What finds none free is refused at once.
pub struct Room {
    pub name: &'static str,
    size: usize,
    free: Arc<Semaphore>,
    refused: AtomicU64,
}

struct Threads(Handle, Option<Runtime>);

impl Room {
    fn new(name: &'static str, size: usize) -> Self {
        Self { name, size, free: Arc::new(Semaphore::new(size)), refused: AtomicU64::new(0) }
    }

    pub fn enter(&self, places: u32) -> Result<OwnedSemaphorePermit> {
        self.free.clone().try_acquire_many_owned(places).map_err(|_| {
            self.refused.fetch_add(1, Relaxed);
            let detail =
                format!("Fusebox has no room for more {} now. Try again.", self.name.replace('_', " "));
            Error::too_many("overloaded", detail, Duration::from_secs(2))
        })
    }

    pub fn taken(&self) -> usize {
        self.size - self.free.available_permits()
    }

    pub fn refused(&self) -> u64 {
        self.refused.load(Relaxed)
    }
}

/// Leaves this thread a third of the processor time that others get, when there is not enough for all. Only on Linux
/// does a thread have a priority of its own.
fn give_way() {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{getpid, getpriority_process, setpriority_process};
        let _ = getpriority_process(Some(getpid())).and_then(|usual| setpriority_process(None, usual + 5));
    }
}

impl Threads {
    fn new(name: &str, number: usize, on_start: fn()) -> io::Result<Self> {
        let mut builder = Builder::new_multi_thread();
        let runtime = builder
            .worker_threads(number)
            .thread_name(name)
            .on_thread_start(on_start)
            .enable_all()
            .build()?;
        Ok(Self(runtime.handle().clone(), Some(runtime)))
    }

    async fn run<T: Send + 'static>(
        &self,
        place: OwnedSemaphorePermit,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T> {
        AbortOnDropHandle::new(self.0.spawn(async move { (work.await, place).0 }))
            .await
            .map_err(Error::internal)
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.1.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Capacity {
    pub fn new() -> io::Result<Self> {
        let files = usize::try_from(rlimit::increase_nofile_limit(1 << 20)?).unwrap_or(usize::MAX);
        let connections = files.saturating_sub(SPARE_FILES).max(files / 2);
        let half = std::thread::available_parallelism()?.get().div_ceil(2);
        Ok(Self {
            flips: Room::new("flips", 64),
            other_writes: Room::new("other_writes", 32),
            // An agent has a second connection for its messages.
            agent_streams: Room::new("agent_streams", connections / 2),
            dashboard_streams: Room::new("dashboard_streams", 1000),
            reads: Room::new("reads", 256),
            reports: Room::new("reports", 4 * KIB),
            agents_turn: Mutex::default(),
            large_turn: Arc::default(),
            applying: Mutex::default(),
            connections,
            turnstile: Semaphore::new(MESSAGES_AT_ONCE),
            writing: Threads::new("writes", 2, || ())?,
            reading: Threads::new("dashboards", half, || ())?,
            counting: Threads::new("telemetry", half, give_way)?,
        })
    }

    pub fn rooms(&self) -> [&Room; 6] {
        [
            &self.flips,
            &self.other_writes,
            &self.agent_streams,
            &self.dashboard_streams,
            &self.reads,
            &self.reports,
        ]
    }

    /// Before an agent's message is read. Thousands can come at once, and they wait here, not in the main threads'
    /// queue, where they would stand before an operator's request and the snapshots that it makes.
    pub async fn let_others_pass(&self) {
        let _turn = self.turnstile.acquire().await;
        tokio::task::yield_now().await;
    }

    /// For all that takes the turn to write, so that the turn is never held by a task that waits for a thread.
    pub fn spawn_urgent<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.writing.0.spawn(work)
    }

    pub fn spawn_telemetry(&self, work: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
        self.counting.0.spawn(work)
    }

    pub async fn read<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> Result<T> {
        self.reading.run(self.reads.enter(1)?, work).await
    }

    /// For a report of this many `bytes`.
    pub async fn count<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T> {
        self.counting.run(self.reports.enter((bytes / KIB + 1) as u32)?, work).await
    }
}
