//! Sends an agent each new state of its service, and a heartbeat when nothing has changed for 5 s.
//!
//! Every update is a whole snapshot, so a slow agent skips to the newest one. A server holds tens
//! of thousands of subscriptions, so each must stay small and has no task of its own.

use std::{sync::Arc, time::Instant};

use fusebox_api::Source;
use fusebox_domain::{
    Error, Result,
    ids::{AgentId, ServiceId},
    model::{known_revisions::RevisionHash, service_revision::ServiceRevision},
};
use fusebox_host::clock::now;
use fusebox_shared::{
    Name,
    protocol::{HEARTBEAT_INTERVAL, Heartbeat},
};
use futures_util::{Stream, stream};
use tokio::{
    sync::{OwnedSemaphorePermit, watch},
    time::timeout,
};

use super::{AgentAddress, admit};
use crate::{cluster::message::FleetEvent, registry::ServiceHandle, writer::Writer};

/// The revisions that an agent already has when it subscribes.
pub struct Resume {
    /// The revision that the agent runs.
    pub running: Option<RevisionHash>,
    /// In a conflict, the revision of the last [`Update::Conflict`] that the agent received.
    pub last_conflict: Option<RevisionHash>,
}

pub enum Update {
    Heartbeat(Heartbeat),
    /// The agent should run this state of its service, as a member of the given cohort.
    Snapshot {
        current: Arc<ServiceRevision>,
        is_canary: bool,
    },
    /// The store does not have the revision that the agent runs, as after a restore.
    Conflict {
        current: Arc<ServiceRevision>,
        /// Whether the store has also lost the revision of the previous conflict update.
        previous_is_lost: bool,
    },
}

/// An agent's open stream. The agent counts as connected until this is dropped.
pub struct Subscription {
    writer: Arc<Writer>,
    service: Arc<ServiceHandle>,
    agent: AgentId,
    resume: Resume,
    published: watch::Receiver<Arc<ServiceRevision>>,
    has_started: bool,
    _permit: OwnedSemaphorePermit,
}

/// Opens an agent's stream. The first agent of an unknown service registers it.
pub async fn subscribe(
    writer: &Arc<Writer>,
    source: &Source,
    address: AgentAddress<'_>,
    boot: Name,
    resume: Resume,
) -> Result<Subscription> {
    let permit = writer.capacity.agent_streams.try_acquire(1)?;
    let (service, agent) = admit(writer, source, address, boot).await?;
    // An unknown revision is a conflict only if this server is up to date.
    let is_unknown = resume
        .running
        .is_some_and(|running| !service.current().known_revisions.has(running));
    if is_unknown && !writer.catch_up_briefly().await {
        let detail = "This server does not know the agent's revision, and cannot read the store to see whether it is behind.";
        return Err(Error::unavailable("store_unavailable", detail));
    }
    service.fleet.lock().stream_opened(&agent, Instant::now());
    let revision = service.current().revision.number;
    writer.cluster.broadcast(
        &service,
        FleetEvent::Connected {
            agent: agent.clone(),
            revision,
        },
    );
    let mut published = service.published.subscribe();
    published.mark_changed();
    Ok(Subscription {
        writer: writer.clone(),
        service,
        agent,
        resume,
        published,
        has_started: false,
        _permit: permit,
    })
}

impl Subscription {
    pub fn service(&self) -> &ServiceId {
        &self.service.id
    }

    /// The updates begin with a heartbeat and the present state. They end if the store loses the
    /// service.
    pub fn into_updates(self) -> impl Stream<Item = Update> {
        // An async closure would keep a second copy of the subscription in its future.
        stream::unfold(self, |mut subscription| async move {
            Some((subscription.next().await?, subscription))
        })
    }

    async fn next(&mut self) -> Option<Update> {
        if !self.has_started {
            self.has_started = true;
            return Some(self.heartbeat());
        }
        let Ok(changed) = timeout(HEARTBEAT_INTERVAL, self.published.changed()).await else {
            return Some(self.heartbeat());
        };
        changed.ok()?;
        let current = self.published.borrow_and_update().clone();
        // The registry publishes revision 0 for a service that the store no longer has.
        if current.revision.number == 0 {
            return None;
        }
        let newest = RevisionHash::of(&current.revision.id);
        let is_lost = |revision| !current.known_revisions.has(revision);
        if self.resume.running.is_some_and(is_lost) {
            let previous_is_lost = self
                .resume
                .last_conflict
                .replace(newest)
                .is_some_and(is_lost);
            return Some(Update::Conflict {
                current,
                previous_is_lost,
            });
        }
        self.resume = Resume {
            running: Some(newest),
            last_conflict: None,
        };
        Some(Update::Snapshot {
            is_canary: current.is_canary(&self.agent.name),
            current,
        })
    }

    fn heartbeat(&self) -> Update {
        let streams = self.writer.capacity.agent_streams.in_use();
        Update::Heartbeat(Heartbeat::for_fleet(
            streams,
            now(),
            !self.writer.readiness.is_store_available(),
        ))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let was_last = self.service.fleet.lock().stream_closed(&self.agent);
        if was_last {
            self.writer
                .cluster
                .broadcast(&self.service, FleetEvent::Disconnected(self.agent.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn size_of_result<T>(_: fn(Subscription) -> T) -> usize {
        size_of::<T>()
    }

    #[test]
    fn a_stream_of_updates_stays_small() {
        let bytes = size_of_result(Subscription::into_updates);

        assert!(bytes <= 512, "every agent's stream takes {bytes} bytes");
    }
}
