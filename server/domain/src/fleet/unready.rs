//! Remembers the agents that ran for a while with no snapshot, and so obeyed no kill switch. The
//! handoff lists them even after they have got a snapshot or have gone.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use fusebox_shared::protocol::Status;

use crate::ids::AgentId;

const RETENTION: Duration = Duration::from_secs(7 * 86_400);
const MAX_KEPT: usize = 10_000;

#[derive(Default)]
pub struct UnreadyStarts(BTreeMap<AgentId, UnreadyStart>);

#[derive(Clone, Copy)]
pub struct UnreadyStart {
    pub lasted: Duration,
    /// When the agent got a snapshot, or last reported that it had none.
    pub until: Instant,
}

impl UnreadyStarts {
    pub fn iter(&self) -> impl Iterator<Item = (&AgentId, &UnreadyStart)> {
        self.0.iter()
    }

    pub(super) fn record(&mut self, id: &AgentId, status: &Status, now: Instant) {
        let lasted = Duration::from_millis(status.no_snapshot_ms.min(status.uptime_ms));
        if lasted.is_zero() {
            return;
        }
        let is_longer = self
            .0
            .get(id)
            .map_or(self.0.len() < MAX_KEPT, |known| known.lasted < lasted);
        let ended_ago = Duration::from_millis(status.uptime_ms) - lasted;
        if is_longer && let Some(until) = now.checked_sub(ended_ago) {
            self.0.insert(id.clone(), UnreadyStart { lasted, until });
        }
    }

    pub(super) fn expire(&mut self, now: Instant) {
        self.0
            .retain(|_, start| now.duration_since(start.until) < RETENTION);
    }
}
