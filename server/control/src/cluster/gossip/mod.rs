//! Passes on to the other replicas what this one has heard from agents and scrape targets.
//!
//! Messages are queued here, and stored in batches as rows of gzipped [lines](line). Losing a batch
//! does no lasting harm: agents and targets report everything again within seconds, and
//! [`departures`] repeats the rest.

mod departures;
mod line;
mod progress;

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Write},
    time::{Duration, Instant},
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use fusebox_domain::{fleet::FORGOTTEN_AFTER, ids::ServiceId};
use fusebox_host::clock::now;
use fusebox_shared::{Time, limits::MIB};
use fusebox_store as store;
use fusebox_store::{Result, Store};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::{
    sync::{Notify, oneshot, watch},
    time::timeout,
};

use self::line::{EventLine, Line};
use super::{Cluster, message::FleetEvent};
use crate::registry::ServiceHandle;

const MAX_QUEUED_BYTES: usize = 32 * MIB;
/// How long a line may have waited on its replica before it was stored.
const MAX_SENDING_DELAY: Duration = Duration::from_secs(1);
/// How long [`Cluster::broadcast_durably`] waits for the database.
const STORE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Gossip {
    outbox: Mutex<Batch>,
    /// Notified when a line is added to the outbox.
    queued: Notify,
    departures: departures::Departures,
    /// The last generation that each of the other replicas has announced.
    announced: watch::Sender<BTreeMap<String, u64>>,
}

/// The lines that are stored next, as one row.
#[derive(Default)]
struct Batch {
    lines: Vec<u8>,
    /// Each of these is notified when the row is stored, and dropped if it is not.
    waiting: Vec<oneshot::Sender<()>>,
}

impl Gossip {
    fn push(&self, line: &impl Serialize, on_stored: Option<oneshot::Sender<()>>) {
        let Ok(line) = serde_json::to_vec(line) else {
            return;
        };
        let mut batch = self.outbox.lock();
        if batch.lines.len() < MAX_QUEUED_BYTES {
            batch.lines.extend(line);
            batch.lines.push(b'\n');
            if let Some(on_stored) = on_stored {
                batch.waiting.push(on_stored);
            }
        }
        self.queued.notify_one();
    }
}

impl Cluster {
    /// Applies `event` here and on every other replica.
    pub fn broadcast(&self, service: &ServiceHandle, event: FleetEvent) {
        self.send_to_peers(&service.id, &event);
        self.apply_own(service, event);
    }

    /// Broadcasts an event that its agent will not send again.
    ///
    /// Returns whether the event is in the database, where the other replicas find it even if this
    /// one dies. It is stored even when there is no other replica, for the one that starts next.
    pub async fn broadcast_durably(&self, service: &ServiceHandle, event: FleetEvent) -> bool {
        if !self.is_shared {
            self.apply_own(service, event);
            return true;
        }
        let (on_stored, stored) = oneshot::channel();
        self.gossip.push(
            &EventLine {
                service: &service.id,
                at: now(),
                event: &event,
            },
            Some(on_stored),
        );
        self.apply_own(service, event);
        matches!(timeout(STORE_TIMEOUT, stored).await, Ok(Ok(())))
    }

    /// Queues `event` for the other replicas, without applying it here.
    pub fn send_to_peers(&self, service: &ServiceId, event: &FleetEvent) {
        if self.has_peers() {
            self.gossip.push(
                &EventLine {
                    service,
                    at: now(),
                    event,
                },
                None,
            );
        }
    }

    /// Applies an event that this replica is the first to hear of.
    fn apply_own(&self, service: &ServiceHandle, event: FleetEvent) {
        if self.is_shared {
            self.gossip.departures.record(&service.id, &event);
        }
        event.apply(&self.registry, service, now(), Instant::now());
    }

    /// Waits until there is something for [`Self::send_queued`] to send.
    pub async fn until_queued(&self) {
        self.gossip.queued.notified().await;
    }

    /// Stores everything that is queued as one row.
    pub async fn send_queued(&self, store: &Store) -> Result<()> {
        let Batch { lines, waiting } = std::mem::take(&mut *self.gossip.outbox.lock());
        if lines.is_empty() {
            return Ok(());
        }
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&lines)?;
        store::replicas::gossip(
            &mut *store.priority_connection().await?,
            &self.id,
            &encoder.finish()?,
        )
        .await?;
        for on_stored in waiting {
            let _ = on_stored.send(());
        }
        Ok(())
    }

    /// Reads the batches that other replicas stored after `last_row`, each with its row number.
    pub async fn read_batches(&self, store: &Store, last_row: i64) -> Result<Vec<(i64, Vec<u8>)>> {
        store::replicas::gossip_since(&mut *store.priority_connection().await?, &self.id, last_row)
            .await
    }

    /// Applies another replica's batch, which is known to have been stored after `stored_after`.
    pub fn apply_batch(&self, batch: &[u8], stored_after: Option<Instant>) -> Result<()> {
        for text in BufReader::new(GzDecoder::new(batch)).split(b'\n') {
            match Line::parse(&text?) {
                Some(Line::Event(line)) => self.apply_gossip(line, stored_after),
                Some(Line::Announcement(announcement)) => self.record_announcement(announcement),
                None => {}
            }
        }
        Ok(())
    }

    fn apply_gossip(&self, line: EventLine<ServiceId, FleetEvent>, stored_after: Option<Instant>) {
        let EventLine { service, at, event } = line;
        let Some(handle) = self.registry.find(&service.environment, &service.name) else {
            return;
        };
        // The sender's clock may differ from ours, and either may have been set. So the line's age
        // is limited by what this replica has measured itself.
        let max_age = stored_after.map_or(FORGOTTEN_AFTER, |instant| {
            instant.elapsed() + MAX_SENDING_DELAY
        });
        let now = now();
        let age = now.since(at).min(max_age);
        let Some(instant) = Instant::now().checked_sub(age) else {
            return;
        };
        let connected_agent = event.connected_agent().cloned();
        event.apply(
            &self.registry,
            &handle,
            Time(now.0 - age.as_millis() as i64),
            instant,
        );
        if let Some(agent) = connected_agent {
            handle
                .fleet
                .lock()
                .record_connected_elsewhere(&agent, instant);
        }
    }
}
