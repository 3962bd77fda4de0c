//! Reads the store for the first time, and waits for one that is down.
//!
//! A server is often restarted in the very outage that has taken its database. If it exited, its
//! supervisor would back off, and it would come back minutes after the database. So it stays up,
//! says why it is not ready, and keeps trying. It exits only for what waiting cannot cure, such as
//! a wrong password or a file that is not a database.

use std::time::Duration;

use fusebox_store as store;
use tokio::time::{Instant, sleep, timeout};

use crate::writer::Writer;

const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// How often a wait is logged while it lasts.
const LOG_INTERVAL: Duration = Duration::from_secs(5);
/// A migration may have to index a large table. It waits for any one lock for much less than this.
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(600);
const LOAD_TIMEOUT: Duration = Duration::from_secs(120);

/// Makes one attempt to lock the store, migrate it and fill memory from it.
pub async fn load(writer: &Writer) -> store::Result<()> {
    writer.store.lock_file()?;
    store::within(MIGRATION_TIMEOUT, writer.store.migrate()).await?;
    store::within(LOAD_TIMEOUT, writer.load()).await?;
    writer.readiness.start_succeeded();
    Ok(())
}

/// Tries until the store is loaded. `announce` is called after the first attempt, unless the server
/// must exit.
pub async fn load_when_possible(writer: &Writer, announce: impl FnOnce()) -> anyhow::Result<()> {
    let mut is_loaded = attempt(writer, true).await?;
    announce();
    let mut logged_at = Instant::now();
    while !is_loaded {
        sleep(RETRY_INTERVAL).await;
        let should_log = logged_at.elapsed() >= LOG_INTERVAL;
        if should_log {
            logged_at = Instant::now();
        }
        is_loaded = attempt(writer, should_log).await?;
    }
    Ok(())
}

/// Returns whether the store is loaded. It fails only if another attempt would be of no use.
async fn attempt(writer: &Writer, should_log: bool) -> anyhow::Result<bool> {
    let database = &writer.store.place;
    let began = Instant::now();
    let mut loading = Box::pin(load(writer));
    let outcome = loop {
        if let Ok(outcome) = timeout(LOG_INTERVAL, &mut loading).await {
            break outcome;
        }
        tracing::warn!(%database, seconds = began.elapsed().as_secs(), "still waiting for the database to answer");
    };
    let Err(error) = outcome else { return Ok(true) };
    if !error.is_temporary(database.is_sqlite()) {
        return Err(database.with_context(error));
    }
    let why = error.explain();
    if should_log {
        tracing::error!(%database, %why, "the database cannot be used: the server will start when it can");
    }
    writer.readiness.start_failed(why);
    writer.store.reconnect();
    Ok(false)
}
