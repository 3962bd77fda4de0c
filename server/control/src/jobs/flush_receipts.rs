//! Stores the list of each service's agents, and the receipts for its changes.
//!
//! Agents' messages change only memory, so that they never wait for the store. This job writes the
//! result a moment later. If a crash loses some of it, the agents report it again.

use std::{sync::Arc, time::Duration};

use fusebox_domain::{Result, fleet::Unsaved};
use fusebox_store as store;

use super::{Context, Job, Runtime, watchdog::Watchdog};
use crate::{registry::ServiceHandle, writer::Writer};

/// Transactions are kept small, so that an operator's write never waits long for the write lock.
const MAX_SERVICES_PER_TRANSACTION: usize = 16;

pub struct FlushReceipts {
    writer: Arc<Writer>,
    watchdog: Watchdog,
}

impl Job for FlushReceipts {
    const NAME: &'static str = "flush_receipts";
    const INTERVAL: Duration = Duration::from_secs(1);
    const RUNTIME: Runtime = Runtime::Writes;
    const RUNS_AT_START: bool = true;

    fn new(context: &Context) -> Self {
        let writer = context.writer.clone();
        Self {
            watchdog: Watchdog::new(Self::NAME, writer.readiness.clone()),
            writer,
        }
    }

    async fn run(&mut self) -> Result<()> {
        let round = async {
            let services = self.writer.registry.all();
            if !services
                .iter()
                .any(|service| service.fleet.lock().has_unsaved())
            {
                return Ok(());
            }
            // A flush does not compare the store with the registry, as a change does. Catching up
            // first notices a restored store before anything is written to it.
            self.writer.catch_up().await?;
            flush(&self.writer).await
        };
        self.watchdog.run(round).await;
        Ok(())
    }
}

/// What has been taken from the fleets but not stored yet. Dropping it marks the rest as unsaved
/// again, so that a flush that fails or is cancelled loses nothing.
struct Pending(Vec<(Arc<ServiceHandle>, Unsaved)>);

impl Drop for Pending {
    fn drop(&mut self) {
        for (service, unsaved) in &self.0 {
            service.fleet.lock().mark_unsaved(unsaved);
        }
    }
}

/// Stores everything that is unsaved now.
pub async fn flush(writer: &Writer) -> Result<()> {
    let mut pending = Pending(Vec::new());
    for service in writer.registry.all() {
        let unsaved = service.fleet.lock().take_unsaved();
        if let Some(unsaved) = unsaved {
            pending.0.push((service, unsaved));
        }
    }
    while !pending.0.is_empty() {
        let rest = pending.0.len().saturating_sub(MAX_SERVICES_PER_TRANSACTION);
        let _write_lock = writer.lock().await;
        let mut transaction = writer.store.begin().await?;
        store::changes::lock_writes(&mut transaction).await?;
        let batch: Vec<_> = pending.0[rest..]
            .iter()
            .map(|(service, unsaved)| (&service.id, unsaved))
            .collect();
        store::services::save_unsaved(&mut transaction, &batch).await?;
        transaction.commit().await?;
        pending.0.truncate(rest);
    }
    Ok(())
}
