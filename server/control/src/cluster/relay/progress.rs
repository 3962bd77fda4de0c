//! Keeps a receipt from being called complete before the other replicas have told of their agents.
//!
//! An agent may join another replica a moment before a change is saved here. So each replica announces every change
//! that it has read. The relay keeps a replica's lines in order, so by the time that its announcement arrives, so has
//! word of every agent that it gave an earlier revision to.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use tokio::{sync::watch, time::timeout};

use crate::app::App;

/// A replica that is cut off, or of an earlier release, announces nothing. It is waited for this long after a change.
const MAX_WAIT: Duration = Duration::from_secs(2);

/// A line of the relay.
#[derive(Serialize, Deserialize)]
pub struct Announcement {
    replica: String,
    /// The last change that it has read.
    generation: u64,
}

/// The last generation that each of the other replicas has announced.
#[derive(Default)]
pub struct Progress(watch::Sender<BTreeMap<String, u64>>);

impl Progress {
    pub fn hear(&self, Announcement { replica, generation }: Announcement) {
        self.0.send_modify(|replicas| {
            replicas.insert(replica, generation);
        });
    }
}

pub async fn keep_announcing(app: &App) {
    let mut activity = app.registry.activity.subscribe();
    let mut announced = 0;
    while activity.changed().await.is_ok() {
        let generation = app.writer.generation();
        if generation != announced && app.cluster.has_peers() {
            app.cluster.outbox.push(&Announcement { replica: app.cluster.id.clone(), generation }, None);
            announced = generation;
        }
    }
}

/// Waits until this replica has heard of every agent that joined another before the change that it read at `read_at`.
pub async fn hear_from_peers(app: &App, read_at: Instant) {
    let Some(wait) = MAX_WAIT.checked_sub(read_at.elapsed()) else { return };
    let generation = app.writer.generation();
    let peers = app.cluster.peers();
    let all_have_read = |replicas: &BTreeMap<String, u64>| {
        replicas.values().filter(|read| **read >= generation).count() >= peers
    };
    let mut progress = app.cluster.outbox.progress.0.subscribe();
    let _ = timeout(wait, progress.wait_for(all_have_read)).await;
}
