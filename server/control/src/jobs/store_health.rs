//! Decides when the store is down, and when it is back.
//!
//! The store is down when a probe or a write fails, and back when it has accepted a write. Waiting
//! behind other work proves neither, so a store that is only busy is never reported as down.

use std::{sync::Arc, time::Duration};

use fusebox_domain::Result;
use fusebox_store as store;
use fusebox_store::{Probe, Store, changes::Invalidations};
use tokio::time::timeout;

use super::{Context, Job, Runtime};
use crate::{readiness::Readiness, writer::Writer};

const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

/// Checks that the database still answers.
pub struct StoreProbe {
    store: Arc<Store>,
    readiness: Arc<Readiness>,
    probe: Probe,
}

impl Job for StoreProbe {
    const NAME: &'static str = "store_probe";
    const INTERVAL: Duration = Duration::from_secs(1);
    // On the threads for writes, a long write could make the store seem slow to answer.
    const RUNTIME: Runtime = Runtime::Main;
    const RUNS_AT_START: bool = true;
    const CANCEL_ON_SHUTDOWN: bool = true;

    fn new(context: &Context) -> Self {
        Self {
            store: context.writer.store.clone(),
            readiness: context.writer.readiness.clone(),
            probe: Probe::default(),
        }
    }

    async fn run(&mut self) -> Result<()> {
        match self.store.check(&mut self.probe).await {
            Ok(()) => self.readiness.clear_probe_failure(),
            // The database is up, but refused one more connection. The pooled ones may still work.
            Err(error) if error.is_from_database() => {
                self.readiness.clear_probe_failure();
                self.readiness.doubt_store();
            }
            Err(error) => {
                self.readiness.probe_failed(&error);
                self.store.reconnect();
            }
        }
        Ok(())
    }
}

/// Tries a write whenever the store is down or in doubt.
pub struct StoreRecovery {
    writer: Arc<Writer>,
}

impl Job for StoreRecovery {
    const NAME: &'static str = "store_recovery";
    const INTERVAL: Duration = Duration::from_millis(500);
    const RUNTIME: Runtime = Runtime::Writes;

    fn new(context: &Context) -> Self {
        Self {
            writer: context.writer.clone(),
        }
    }

    async fn run(&mut self) -> Result<()> {
        let readiness = &self.writer.readiness;
        if !readiness.take_trial_write() {
            return Ok(());
        }
        match timeout(WRITE_TIMEOUT, trial_write(&self.writer)).await {
            Ok(Ok(())) => readiness.store_recovered(),
            Ok(Err(error)) => {
                readiness.store_failed(&error);
                self.writer.store.reconnect();
            }
            // The write was waiting behind other work, which proves nothing either way.
            Err(_) => {}
        }
        Ok(())
    }
}

/// Commits an empty change, and brings memory up to date.
async fn trial_write(writer: &Arc<Writer>) -> store::Result<()> {
    let write_lock = writer.lock().await;
    let mut transaction = writer.store.begin().await?;
    let position = store::changes::next(&mut transaction).await?;
    store::changes::add(&mut transaction, &position, &Invalidations::default()).await?;
    transaction.commit().await?;
    drop(write_lock);
    writer.catch_up().await
}

/// Keeps [the store's recorded identity](store::identity) up to date through PostgreSQL failovers.
///
/// A running server knows from its memory whether a failover lost anything. Once it has recorded
/// the new identity, the next server to start does not have to ask for a review of access.
pub struct StoreIdentity {
    writer: Arc<Writer>,
}

impl Job for StoreIdentity {
    const NAME: &'static str = "store_identity";
    const INTERVAL: Duration = Duration::from_secs(2);
    const RUNTIME: Runtime = Runtime::Writes;
    const CANCEL_ON_SHUTDOWN: bool = true;

    fn new(context: &Context) -> Self {
        Self {
            writer: context.writer.clone(),
        }
    }

    fn is_needed(context: &Context) -> bool {
        context.writer.cluster.is_shared
    }

    async fn run(&mut self) -> Result<()> {
        if let Err(error) = store::within(WRITE_TIMEOUT, record_identity(&self.writer)).await {
            tracing::debug!(%error, "the store's identity cannot be recorded");
        }
        Ok(())
    }
}

async fn record_identity(writer: &Arc<Writer>) -> store::Result<()> {
    // The identity is read first, so that only a store that was compared with memory is recorded.
    let identity = store::identity::of(&writer.store).await?;
    writer.catch_up().await?;
    store::identity::record(&mut *writer.store.priority_connection().await?, &identity).await?;
    Ok(())
}
