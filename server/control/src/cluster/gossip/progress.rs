//! Keeps a receipt from being called complete before the other replicas have reported their agents.
//!
//! An agent may connect to another replica a moment before a change is saved here. So each replica
//! announces every change that it has read. The gossip keeps a replica's lines in order, so its
//! announcement arrives after its report of every agent that it gave an earlier revision to.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use tokio::time::timeout;

use super::line::Announcement;
use crate::cluster::Cluster;

/// A replica that is cut off, or of an earlier release, announces nothing. It is waited for this
/// long after a change.
const ANNOUNCEMENT_TIMEOUT: Duration = Duration::from_secs(2);

impl Cluster {
    /// Tells the other replicas that this one has read every change up to `generation`.
    pub fn announce(&self, generation: u64) {
        self.gossip.push(
            &Announcement {
                replica: self.id.clone(),
                generation,
            },
            None,
        );
    }

    pub(super) fn record_announcement(
        &self,
        Announcement {
            replica,
            generation,
        }: Announcement,
    ) {
        self.gossip.announced.send_modify(|replicas| {
            replicas.insert(replica, generation);
        });
    }

    /// Waits until every other replica has announced `generation`, but not for long after
    /// `read_at`, which is when this replica read the change in question.
    pub async fn wait_for_peers(&self, generation: u64, read_at: Instant) {
        let Some(wait) = ANNOUNCEMENT_TIMEOUT.checked_sub(read_at.elapsed()) else {
            return;
        };
        let peers = self.peers();
        let all_have_read = |replicas: &BTreeMap<String, u64>| {
            replicas
                .values()
                .filter(|read| **read >= generation)
                .count()
                >= peers
        };
        let mut announced = self.gossip.announced.subscribe();
        let _ = timeout(wait, announced.wait_for(all_have_read)).await;
    }
}
