//! Writes the log without ever making the server or the sidecar wait for whoever reads it.
//!
//! A write to a pipe blocks when its reader has stalled, and the server logs a kill switch while it
//! holds the write lock. A stalled log collector could therefore block every change. So lines go
//! into a bounded queue, and a separate thread writes them out. Lines that do not fit, or that
//! cannot be written, are dropped and counted.

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    io::{self, IsTerminal, Write},
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::anyhow;
use fusebox_shared::limits::MIB;
use parking_lot::{Condvar, Mutex};
use tracing_subscriber::{
    EnvFilter, Layer, Registry, layer::SubscriberExt, util::SubscriberInitExt,
};

/// This is enough for all the lines of the largest bulk change, which arrive faster than any reader
/// takes them.
const MAX_QUEUE_BYTES: usize = 8 * MIB;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

static STANDARD_ERROR: OnceLock<Arc<Queue>> = OnceLock::new();
static STANDARD_OUTPUT: OnceLock<Arc<Queue>> = OnceLock::new();

/// The lines that are waiting to be written to one output.
struct Queue {
    capacity: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    waiting: Vec<u8>,
    is_writing: bool,
    dropped_lines: u64,
}

/// Dropping this waits briefly for the queued lines to be written. Hold one until the program ends.
pub struct FlushOnDrop;

/// Starts logging to standard error, as text if that is a terminal and otherwise as JSON lines.
/// `level` applies unless `FUSEBOX_LOG` is set.
pub fn start(level: &str) -> anyhow::Result<()> {
    start_with(level, None)
}

/// Something besides the log that receives spans and events.
pub type ExtraLayer = Box<dyn Layer<Registry> + Send + Sync>;

/// Like [`start`], but with another layer, which the log's filter does not apply to.
pub fn start_with(level: &str, extra: Option<ExtraLayer>) -> anyhow::Result<()> {
    let filter = std::env::var("FUSEBOX_LOG").unwrap_or_else(|_| format!("{level},sqlx=warn"));
    let filter = EnvFilter::try_new(filter).map_err(|error| {
        anyhow!("FUSEBOX_LOG is not a valid log filter ({error}): try a level, such as debug")
    })?;
    let queue = Queue::start(io::stderr(), MAX_QUEUE_BYTES)?;
    let _ = STANDARD_ERROR.set(queue.clone());
    let _ = STANDARD_OUTPUT.set(Queue::start(io::stdout(), MAX_QUEUE_BYTES)?);
    // The subscriber would write its own errors straight to standard error, which could block.
    let logs = tracing_subscriber::fmt::layer()
        .log_internal_errors(false)
        .with_writer(queue);
    let logs = if io::stderr().is_terminal() {
        logs.boxed()
    } else {
        logs.json().flatten_event(true).boxed()
    };
    let subscriber = tracing_subscriber::registry();
    match extra {
        Some(extra) => subscriber
            .with(vec![extra, logs.with_filter(filter).boxed()])
            .init(),
        None => subscriber.with(logs).with(filter).init(),
    }
    // The default panic hook could block in the same way. A job that panics would then hang, and
    // never be restarted.
    std::panic::set_hook(Box::new(|panic| {
        let backtrace = Backtrace::capture();
        if backtrace.status() == BacktraceStatus::Captured {
            tracing::error!(%backtrace, "{panic}");
        } else {
            tracing::error!("{panic}");
        }
    }));
    Ok(())
}

/// Prints a line on standard output. That is often the same pipe as the log, so the line is queued
/// too. Call [`start`] first.
pub fn announce(line: &str) {
    if let Some(queue) = STANDARD_OUTPUT.get() {
        queue.push(format!("{line}\n").as_bytes());
    }
}

/// Returns how many log lines have been dropped since the program started.
pub fn dropped_lines() -> u64 {
    STANDARD_ERROR
        .get()
        .map_or(0, |queue| queue.state.lock().dropped_lines)
}

impl Drop for FlushOnDrop {
    fn drop(&mut self) {
        for queue in [STANDARD_OUTPUT.get(), STANDARD_ERROR.get()]
            .into_iter()
            .flatten()
        {
            queue.wait_until_written(FLUSH_TIMEOUT);
        }
    }
}

impl Queue {
    fn start(output: impl Write + Send + 'static, capacity: usize) -> io::Result<Arc<Self>> {
        let queue = Arc::new(Self {
            capacity,
            state: Mutex::default(),
            changed: Condvar::new(),
        });
        let shared = queue.clone();
        std::thread::Builder::new()
            .name("log".into())
            .spawn(move || shared.run_writer(output))?;
        Ok(queue)
    }

    fn push(&self, line: &[u8]) {
        let mut state = self.state.lock();
        if state.waiting.len() + line.len() > self.capacity {
            state.dropped_lines += 1;
        } else {
            state.waiting.extend_from_slice(line);
            self.changed.notify_all();
        }
    }

    fn wait_until_written(&self, timeout: Duration) {
        let is_busy = |state: &mut State| state.is_writing || !state.waiting.is_empty();
        self.changed
            .wait_while_for(&mut self.state.lock(), is_busy, timeout);
    }

    /// Records that the previous batch has been written, and waits for more lines.
    fn take_batch(&self) -> Vec<u8> {
        let mut state = self.state.lock();
        state.is_writing = false;
        self.changed.notify_all();
        self.changed
            .wait_while(&mut state, |state| state.waiting.is_empty());
        state.is_writing = true;
        std::mem::take(&mut state.waiting)
    }

    fn run_writer(&self, mut output: impl Write) {
        let mut reported = 0;
        loop {
            let mut last_write_succeeded = true;
            // Each line is written separately, so that it stays whole in a pipe that other
            // processes also write to.
            for line in self.take_batch().split_inclusive(|byte| *byte == b'\n') {
                last_write_succeeded = output.write_all(line).is_ok();
                if !last_write_succeeded {
                    self.state.lock().dropped_lines += 1;
                }
            }
            let dropped = self.state.lock().dropped_lines;
            if last_write_succeeded && dropped > reported {
                tracing::error!(
                    lines = dropped - reported,
                    "log lines were dropped, because they could not be written"
                );
                reported = dropped;
            }
        }
    }
}

/// `tracing` writes each event in one call, so each call is one whole line.
impl Write for &Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn with_a_stalled_reader_each_line_is_written_in_order_or_counted() {
    use std::io::{BufRead, BufReader};
    const LINES: u64 = 10_000;
    let (reader, writer) = io::pipe().unwrap();
    let queue = Queue::start(writer, 1000).unwrap();

    for number in 0..LINES {
        queue.push(format!("{number:099}\n").as_bytes());
    }

    let dropped = queue.state.lock().dropped_lines;
    assert!(0 < dropped && dropped < LINES, "{dropped}");
    let lines = BufReader::new(reader)
        .lines()
        .take((LINES - dropped) as usize);
    let lines: Vec<String> = lines.map(Result::unwrap).collect();
    assert!(lines.iter().all(|line| line.len() == 99) && lines.is_sorted());
}
