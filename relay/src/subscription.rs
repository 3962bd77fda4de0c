//! Sends one agent each new state of its service, and a heartbeat every 5 s.
//!
//! An agent may run a revision that the cache does not know. Either the store has gone backwards,
//! which is a conflict, or the cache is behind. Only the server can tell which, so the agent keeps
//! what it has until the server has vouched for the cache.

use std::sync::{Arc, Weak, atomic::Ordering::SeqCst};

use axum::body::Bytes;
use fusebox_api::{
    Done,
    relay::{RelayedKind, RelayedMessage, StreamMark},
};
use fusebox_domain::{conflicts::EMERGENCY_PREFIX, model::known_revisions::RevisionHash};
use fusebox_shared::{
    Name,
    protocol::{HEARTBEAT_EVENT, HEARTBEAT_INTERVAL, LOST_EVENT, event_text},
};
use futures_util::{Stream, stream};
use serde::Deserialize;
use serde_json::json;
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

use crate::{
    Relay,
    served::{Served, Variant},
};

/// The first of the server's heartbeats may have left it before the agent got its revision.
const CONFIRMATIONS_FOR_A_CONFLICT: u64 = 2;

/// An agent whose token has been checked.
pub struct Agent {
    pub service: Name,
    pub instance: Name,
    pub token_hash: String,
}

/// The query with which an agent opens its stream.
#[derive(Deserialize)]
pub struct Resume {
    boot: Name,
    holds: Option<String>,
    beside: Option<String>,
}

pub struct Subscription {
    relay: Arc<Relay>,
    agent: Agent,
    boot: Name,
    served: watch::Receiver<Option<Arc<Served>>>,
    /// The revision that the agent runs.
    running: Option<RevisionHash>,
    /// The revision of the last conflict event that it got.
    last_conflict: Option<RevisionHash>,
    last_sent: Option<(Weak<Served>, Variant)>,
    /// The link's confirmations when the stream opened.
    confirmations_at_start: u64,
    /// This is `None` until the first heartbeat, with which a stream begins.
    next_heartbeat: Option<Instant>,
}

impl Subscription {
    /// Returns `None` if the environment has no room for the agent's service.
    pub fn open(relay: Arc<Relay>, agent: Agent, resume: Resume) -> Option<Self> {
        let served = relay.cache.subscribe(&agent.service)?;
        relay.cache.streams.fetch_add(1, SeqCst);
        let beside = resume.beside.as_deref();
        let had_emergency = beside.is_some_and(|id| id.starts_with(EMERGENCY_PREFIX));
        let subscription = Self {
            served,
            agent,
            boot: resume.boot,
            running: resume.holds.as_deref().map(RevisionHash::of),
            last_conflict: beside.filter(|_| !had_emergency).map(RevisionHash::of),
            last_sent: had_emergency.then(|| (Weak::new(), Variant::EmergencyOnly)),
            confirmations_at_start: relay.cache.link().confirmations,
            next_heartbeat: None,
            relay,
        };
        subscription.tell_server(RelayedKind::Connected);
        Some(subscription)
    }

    fn tell_server(&self, kind: RelayedKind) {
        let revision = self
            .served
            .borrow()
            .as_ref()
            .map_or(0, |served| served.relayed.snapshot.revision.number);
        let body = json!(StreamMark {
            boot: self.boot.clone(),
            revision
        })
        .to_string();
        let Agent {
            service, instance, ..
        } = &self.agent;
        let message = RelayedMessage {
            service: service.clone(),
            instance: instance.clone(),
            kind,
            body,
            emergency: Default::default(),
        };
        drop(self.relay.outbox.push(message));
    }

    /// The events end when the agent's token stops working.
    pub fn into_events(self) -> impl Stream<Item = Bytes> {
        stream::unfold(self, |mut subscription| async move {
            Some((subscription.next().await?, subscription))
        })
    }

    async fn next(&mut self) -> Option<Bytes> {
        loop {
            let cache = &self.relay.cache;
            let Some(due) = self.next_heartbeat.filter(|due| Instant::now() < *due) else {
                self.next_heartbeat = Some(Instant::now() + HEARTBEAT_INTERVAL);
                return Some(event_text(HEARTBEAT_EVENT, &cache.heartbeat()).into());
            };
            // This comes before the check of the token, so that a revocation after it wakes the stream.
            let served = self.served.borrow_and_update().clone();
            if cache.allows(&self.agent.token_hash, &self.agent.service) != Some(true) {
                return None;
            }
            if let Some(event) = served.and_then(|served| self.news(&served)) {
                return Some(event);
            }
            if let Ok(changed) = timeout_at(due, self.served.changed()).await {
                changed.ok()?;
            }
        }
    }

    fn variant(&self, served: &Served) -> Option<Variant> {
        if self.running.is_none_or(|running| served.knows(running)) {
            let is_canary = served.relayed.canaries.contains(&self.agent.instance);
            return Some(if is_canary {
                Variant::Canary
            } else {
                Variant::Stable
            });
        }
        if self.relay.cache.link().confirmations
            >= self.confirmations_at_start + CONFIRMATIONS_FOR_A_CONFLICT
        {
            return Some(Variant::Conflict);
        }
        // An agent that is already in a real conflict would take this for the release of its fresh
        // overrides, so it waits for the server.
        let was_sent = matches!(self.last_sent, Some((_, Variant::EmergencyOnly)));
        (was_sent || (!served.emergency.is_empty() && self.last_conflict.is_none()))
            .then_some(Variant::EmergencyOnly)
    }

    /// Returns the event that the agent should get, unless it has had it.
    fn news(&mut self, served: &Arc<Served>) -> Option<Bytes> {
        let variant = self.variant(served)?;
        let is_sent = |(last, sent): &(Weak<Served>, Variant)| {
            *sent == variant && last.as_ptr() == Arc::as_ptr(served)
        };
        if self.last_sent.as_ref().is_some_and(is_sent) {
            return None;
        }
        self.last_sent = Some((Arc::downgrade(served), variant));

        let newest = RevisionHash::of(&served.relayed.snapshot.revision.id);
        let event = served.event(variant);
        match variant {
            Variant::Stable | Variant::Canary => {
                (self.running, self.last_conflict) = (Some(newest), None)
            }
            Variant::Conflict => {
                if self
                    .last_conflict
                    .replace(newest)
                    .is_some_and(|last| !served.knows(last))
                {
                    return Some(
                        [event_text(LOST_EVENT, &Done {}).as_bytes(), &event]
                            .concat()
                            .into(),
                    );
                }
            }
            Variant::EmergencyOnly => {}
        }
        Some(event)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.relay.cache.streams.fetch_sub(1, SeqCst);
        self.tell_server(RelayedKind::Disconnected);
    }
}
