//! Keeps this replica a member of the cluster, and up to date with the other replicas' changes.
//!
//! These jobs run only on PostgreSQL. Its notifications are an optimisation: without them, a change
//! is still found when the lease is next renewed.

use std::{convert::Infallible, sync::Arc, time::Duration};

use fusebox_domain::Result;
use fusebox_store as store;
use fusebox_store::{
    Store,
    replicas::{Listener, Signal},
};
use tokio::time::sleep;

use super::{Context, Job, Runtime};
use crate::{cluster::Cluster, writer::Writer};

const STORE_TIMEOUT: Duration = Duration::from_secs(10);
/// How often to poll for changes where notifications do not work, as behind a connection pooler.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Renews this replica's lease.
pub struct Lease {
    writer: Arc<Writer>,
    is_failing: bool,
}

impl Job for Lease {
    const NAME: &'static str = "lease";
    const INTERVAL: Duration = Duration::from_secs(1);
    const RUNTIME: Runtime = Runtime::Writes;
    const RUNS_AT_START: bool = true;
    const CANCEL_ON_SHUTDOWN: bool = true;

    fn new(context: &Context) -> Self {
        Self {
            writer: context.writer.clone(),
            is_failing: false,
        }
    }

    fn is_needed(context: &Context) -> bool {
        context.writer.cluster.is_shared
    }

    async fn run(&mut self) -> Result<()> {
        let writer = &self.writer;
        let lease_end = writer.cluster.lease_end();
        let renewal = async {
            // Catching up comes first, so that a lease in a restored store proves that this replica
            // has noticed the restore.
            writer.catch_up().await?;
            writer.cluster.renew_and_commit(&writer.store).await
        };
        let outcome = store::within(STORE_TIMEOUT, renewal).await;
        if let Err(error) = &outcome {
            writer.cluster.restore_lease_end(lease_end);
            if !self.is_failing {
                tracing::error!(%error, "the lease cannot be renewed, so this server will not lead");
                writer.readiness.doubt_store();
            }
        }
        self.is_failing = outcome.is_err();
        Ok(())
    }
}

/// Reads another replica's change as soon as it is signalled.
pub struct FollowChanges {
    writer: Arc<Writer>,
}

impl Job for FollowChanges {
    const NAME: &'static str = "follow_changes";
    const INTERVAL: Duration = Duration::ZERO;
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

    async fn wait(&mut self) {
        self.writer.cluster.change_signal.notified().await;
    }

    async fn run(&mut self) -> Result<()> {
        // If this fails, the next renewal of the lease tries again and logs the error.
        let _ = store::within(STORE_TIMEOUT, self.writer.catch_up()).await;
        Ok(())
    }
}

/// Turns PostgreSQL's notifications into the cluster's signals. A round lasts as long as its
/// connection does.
pub struct Listen {
    store: Arc<Store>,
    cluster: Arc<Cluster>,
}

impl Job for Listen {
    const NAME: &'static str = "listen";
    const INTERVAL: Duration = Duration::from_secs(1);
    const RUNTIME: Runtime = Runtime::Writes;
    const RUNS_AT_START: bool = true;
    const CANCEL_ON_SHUTDOWN: bool = true;

    fn new(context: &Context) -> Self {
        Self {
            store: context.writer.store.clone(),
            cluster: context.writer.cluster.clone(),
        }
    }

    fn is_needed(context: &Context) -> bool {
        context.writer.cluster.is_shared
    }

    async fn run(&mut self) -> Result<()> {
        let Err(error) = self.listen().await;
        tracing::debug!(%error, "without notifications, other replicas' changes take up to a second");
        Ok(())
    }
}

impl Listen {
    async fn listen(&self) -> store::Result<Infallible> {
        let Some(mut listener) = Listener::connect(&self.store).await? else {
            loop {
                sleep(POLL_INTERVAL).await;
                if self.cluster.has_peers() {
                    self.cluster.change_signal.notify_one();
                    self.cluster.gossip_signal.notify_one();
                }
            }
        };
        loop {
            match listener.next().await? {
                Signal::Change => self.cluster.change_signal.notify_one(),
                Signal::Gossip => self.cluster.gossip_signal.notify_one(),
            }
        }
    }
}
