//! Sends a relay all the agent tokens and services of an environment, and then each one that changes.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use fusebox_api::{Role, relay::RelayedToken};
use fusebox_domain::{Result, model::service_revision::ServiceRevision};
use fusebox_host::clock::now;
use fusebox_shared::{
    Name,
    protocol::{HEARTBEAT_INTERVAL, Heartbeat, Revision},
};
use futures_util::{Stream, stream};
use tokio::{
    sync::{OwnedSemaphorePermit, watch},
    time::{Instant, timeout_at},
};

use crate::writer::Writer;

pub enum FeedUpdate {
    Heartbeat(Heartbeat),
    Tokens(Vec<RelayedToken>),
    Service(Arc<ServiceRevision>),
    /// The relay has been sent these services, and there are no others.
    Synced(Vec<Name>),
}

/// The parts of a service that a relay acts on: its revision, its recovery baseline and its team.
type Sent = (Revision, u64, Option<Name>);

struct Feed {
    writer: Arc<Writer>,
    environment: Name,
    committed: watch::Receiver<()>,
    sent_tokens: Option<Vec<RelayedToken>>,
    sent_services: Option<BTreeMap<Name, Sent>>,
    queue: VecDeque<FeedUpdate>,
    next_heartbeat: Instant,
    _permit: OwnedSemaphorePermit,
}

/// The first update is a heartbeat, which tells the relay whether this server may be out of date.
pub async fn open(
    writer: &Arc<Writer>,
    environment: &str,
) -> Result<impl Stream<Item = FeedUpdate> + use<>> {
    let mut feed = Feed {
        writer: writer.clone(),
        environment: writer.registry.environment(environment)?,
        committed: writer.registry.committed.subscribe(),
        sent_tokens: None,
        sent_services: None,
        queue: VecDeque::new(),
        next_heartbeat: Instant::now() + HEARTBEAT_INTERVAL,
        _permit: writer.capacity.agent_streams.try_acquire(1)?,
    };
    let heartbeat = feed.catch_up().await;
    feed.queue.push_back(heartbeat);
    feed.queue_changes();
    Ok(stream::unfold(feed, |mut feed| async move {
        Some((feed.next().await, feed))
    }))
}

impl Feed {
    async fn next(&mut self) -> FeedUpdate {
        loop {
            if let Some(update) = self.queue.pop_front() {
                return update;
            }
            if Instant::now() < self.next_heartbeat {
                let _ = timeout_at(self.next_heartbeat, self.committed.changed()).await;
                self.queue_changes();
            } else {
                // A later heartbeat follows the changes, so that it vouches for all of them.
                let heartbeat = self.catch_up().await;
                self.queue_changes();
                self.queue.push_back(heartbeat);
                self.next_heartbeat = Instant::now() + HEARTBEAT_INTERVAL;
            }
        }
    }

    /// Reads what other replicas have committed, and returns a heartbeat that says if it could not.
    async fn catch_up(&self) -> FeedUpdate {
        let is_current = if self.writer.cluster.has_peers() {
            self.writer.catch_up_briefly().await
        } else {
            self.writer.readiness.is_store_available()
        };
        FeedUpdate::Heartbeat(Heartbeat::for_fleet(0, now(), !is_current))
    }

    fn queue_changes(&mut self) {
        let tokens = self.agent_tokens();
        if self.sent_tokens.as_ref() != Some(&tokens) {
            self.queue.push_back(FeedUpdate::Tokens(tokens.clone()));
            self.sent_tokens = Some(tokens);
        }

        let is_first = self.sent_services.is_none();
        let sent = self.sent_services.get_or_insert_default();
        let services = self.writer.registry.services(&self.environment);
        for service in &services {
            let current = service.current();
            let is_sent = sent
                .get(&service.id.name)
                .is_some_and(|(revision, baseline, team)| {
                    (revision, *baseline, team)
                        == (&current.revision, current.recovery_baseline, &current.team)
                });
            if !is_sent {
                let parts = (
                    current.revision.clone(),
                    current.recovery_baseline,
                    current.team.clone(),
                );
                sent.insert(service.id.name.clone(), parts);
                self.queue.push_back(FeedUpdate::Service(current));
            }
        }
        if is_first || sent.len() > services.len() {
            let names: Vec<Name> = services
                .iter()
                .map(|service| service.id.name.clone())
                .collect();
            sent.retain(|name, _| names.binary_search(name).is_ok());
            self.queue.push_back(FeedUpdate::Synced(names));
        }
    }

    fn agent_tokens(&self) -> Vec<RelayedToken> {
        let mut tokens = Vec::new();
        for (hash, token) in &self.writer.registry.directory().tokens {
            if token.role.known() == Some(Role::Agent)
                && token.revoked_at.is_none()
                && token.environment.as_ref() == Some(&self.environment)
            {
                tokens.push(RelayedToken {
                    hash: hash.clone(),
                    service: token.service.clone(),
                    teams: token.teams.clone(),
                });
            }
        }
        tokens.sort_by(|a, b| a.hash.cmp(&b.hash));
        tokens
    }
}
