//! Tracks one service's agents, and which of them have applied its recent revisions.
//!
//! An agent stays in every count until it signs off, is retired, is replaced by its own restart, or
//! has been silent for 10 minutes. A receipt that it has not acknowledged by then ends with that
//! agent "never confirmed".

mod acks;
pub mod agent_state;
pub mod checks;
pub mod clock;
pub mod labels;
pub mod merge_acks;
pub mod outdated;
pub mod quotas;
mod receipt;
mod restarts;
#[cfg(test)]
mod tests;
pub mod traffic;
pub mod unknown;
mod unready;
pub mod validate;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use fusebox_shared::{
    labels::Labels,
    protocol::{Revision, STALE_AFTER, Status},
};

use self::{
    agent_state::AgentState, quotas::Quotas, restarts::SameNameAgent, unready::UnreadyStarts,
};
use crate::{
    ids::AgentId,
    model::ack_tracker::{AckTracker, PendingAcks},
};

/// How many receipts are kept in memory, apart from those that still wait for an agent.
pub const RECENT_REVISIONS: usize = 32;
/// An agent that has been silent for this long is no longer counted.
pub const FORGOTTEN_AFTER: Duration = Duration::from_secs(600);
const MAX_REMEMBERED_SIGN_OFFS: usize = 50_000;

/// One service's agents and recent receipts. Every method that needs the time is given it.
#[derive(Default)]
pub struct Fleet {
    agents: BTreeMap<AgentId, AgentState>,
    /// The acknowledgements of recent revisions, by revision number.
    trackers: BTreeMap<u64, OpenTracker>,
    /// When each agent signed off. This keeps a message that is still on its way from bringing the
    /// agent back.
    signed_off: BTreeMap<AgentId, Instant>,
    pub unready: UnreadyStarts,
    pub quotas: Quotas,
    unsaved_roster: bool,
    unsaved_trackers: BTreeSet<u64>,
}

struct OpenTracker {
    tracker: AckTracker,
    /// When this server learnt of the revision.
    opened_at: Instant,
    /// Whether no agent had applied the revision by then. Agents that have applied it are only
    /// counted, so otherwise this server cannot tell an agent that was left out from one that is in
    /// the count.
    has_whole_audience: bool,
}

/// The changes that have not been written to the store yet.
pub struct Unsaved {
    /// The whole list of agents, if it has changed.
    pub roster: Option<Vec<AgentId>>,
    pub trackers: Vec<AckTracker>,
}

impl Fleet {
    /// Starts from the stored list of agents, none of which has reported yet.
    pub fn remembered(roster: Vec<AgentId>, now: Instant) -> Self {
        let agents = roster
            .into_iter()
            .map(|id| (id, AgentState::remembered(now)))
            .collect();
        Self {
            agents,
            ..Self::default()
        }
    }

    pub fn agents(&self) -> &BTreeMap<AgentId, AgentState> {
        &self.agents
    }

    pub fn tracker(&self, revision: u64) -> Option<&AckTracker> {
        self.trackers.get(&revision).map(|open| &open.tracker)
    }

    /// Counts the agents that are live, or that may yet reconnect after this server's start.
    pub fn running(&self, now: Instant) -> u32 {
        self.agents
            .values()
            .filter(|agent| !agent.is_silent(now))
            .count() as u32
    }

    /// Returns when this server learnt of a recent revision.
    pub fn opened_at(&self, revision: u64) -> Option<Instant> {
        self.trackers.get(&revision).map(|open| open.opened_at)
    }

    fn newest_revision(&self) -> u64 {
        self.trackers
            .last_key_value()
            .map_or(0, |(number, _)| *number)
    }

    /// Returns the agents that must acknowledge a change for `selector` that is saved now.
    pub fn pending(&self, selector: &Labels, now: Instant) -> PendingAcks {
        let matching = self
            .agents
            .iter()
            .filter(|(_, agent)| agent.may_match(selector));
        PendingAcks::of(matching.map(|(id, agent)| (id, agent.is_silent(now))))
    }

    /// Starts tracking the revisions up to `newest` that are not tracked yet. A new revision also
    /// waits for the live agents that the replica which saved it did not know of.
    pub fn open(
        &mut self,
        newest: &Revision,
        trackers: impl IntoIterator<Item = AckTracker>,
        now: Instant,
    ) {
        self.trackers.retain(|number, _| *number <= newest.number);
        let newest_known = self.newest_revision();
        for mut tracker in trackers {
            let number = tracker.revision.number;
            if self
                .tracker(number)
                .is_some_and(|known| known.revision == tracker.revision)
            {
                continue;
            }
            let has_whole_audience = tracker.applied == 0;
            let selector = tracker.subject.selector();
            let live = self
                .agents
                .iter()
                .filter(|(_, agent)| agent.is_live(now) && agent.may_match(selector))
                .map(|(id, _)| id);
            if has_whole_audience && number > newest_known && tracker.pending.add_missing(live) {
                self.unsaved_trackers.insert(number);
            }
            self.trackers.insert(
                number,
                OpenTracker {
                    tracker,
                    opened_at: now,
                    has_whole_audience,
                },
            );
        }
    }

    /// Applies `change` to each tracked revision, and marks it as unsaved if `change` returns true.
    fn update_trackers(&mut self, mut change: impl FnMut(&mut OpenTracker) -> bool) {
        for (number, open) in &mut self.trackers {
            if change(open) {
                self.unsaved_trackers.insert(*number);
            }
        }
    }

    /// Records a sign of life. Returns `None` if the agent has signed off.
    fn mark_seen(&mut self, id: &AgentId, now: Instant) -> Option<&mut AgentState> {
        if self.signed_off.contains_key(id) {
            return None;
        }
        self.name_if_stale(id, now);
        let next_revision = self.newest_revision() + 1;
        let agent = self.agents.entry(id.clone()).or_insert_with(|| {
            self.unsaved_roster = true;
            AgentState::joined(next_revision, now)
        });
        // A message from another replica can be older than the last one seen here.
        if !agent.heard || now > agent.last_seen {
            agent.last_seen = now;
        }
        agent.heard = true;
        Some(agent)
    }

    /// Lists a stale agent by name in the receipts that only counted it, so that its
    /// acknowledgement can be matched.
    fn name_if_stale(&mut self, id: &AgentId, now: Instant) {
        let Some(agent) = self.agents.get(id).filter(|agent| agent.is_silent(now)) else {
            return;
        };
        let stale_since = agent.last_seen + STALE_AFTER;
        for (number, open) in &mut self.trackers {
            if open.has_whole_audience
                && open.opened_at >= stale_since
                && agent.may_match(open.tracker.subject.selector())
                && open.tracker.pending.name_stale(id)
            {
                self.unsaved_trackers.insert(*number);
            }
        }
    }

    /// Adds an agent to the receipts that were opened without it while it ran an earlier revision.
    /// That happens when it joins another replica just before a change.
    fn add_to_missed_receipts(&mut self, id: &AgentId, runs_revision: u64, now: Instant) {
        let Some(agent) = self.agents.get_mut(id) else {
            return;
        };
        let missed = runs_revision.saturating_add(1)..agent.counted_from;
        if missed.is_empty() {
            return;
        }
        agent.counted_from = missed.start;
        for (number, open) in self.trackers.range_mut(missed) {
            if open.has_whole_audience
                && now.duration_since(open.opened_at) < STALE_AFTER
                && agent.may_match(open.tracker.subject.selector())
                && open.tracker.pending.add_missing([id])
            {
                self.unsaved_trackers.insert(*number);
            }
        }
    }

    /// Records a sign of life from an agent that is already known.
    pub fn record_alive(&mut self, id: &AgentId, now: Instant) {
        if self.agents.contains_key(id) {
            self.mark_seen(id, now);
        }
    }

    /// Records that an agent has opened a stream that begins at `revision`, here or on another
    /// replica.
    pub fn connected(&mut self, id: &AgentId, revision: u64, now: Instant) {
        self.mark_seen(id, now);
        self.add_to_missed_receipts(id, revision, now);
    }

    /// Records that an agent has opened a stream on this server.
    pub fn stream_opened(&mut self, id: &AgentId, now: Instant) {
        if let Some(agent) = self.mark_seen(id, now) {
            agent.streams += 1;
        }
    }

    /// Records that a stream has closed, and returns whether it was the agent's last on this
    /// server.
    pub fn stream_closed(&mut self, id: &AgentId) -> bool {
        let Some(agent) = self.agents.get_mut(id) else {
            return false;
        };
        agent.streams = agent.streams.saturating_sub(1);
        agent.streams == 0
    }

    /// Records that another replica is in touch with an agent, which may therefore have a stream
    /// there.
    pub fn record_connected_elsewhere(&mut self, id: &AgentId, now: Instant) {
        if let Some(agent) = self.agents.get_mut(id) {
            agent.connected_elsewhere_at = Some(now);
        }
    }

    /// Records that an agent's last stream on some replica has closed. If it has restarted, the new
    /// process can now take its place.
    pub fn disconnected(&mut self, id: &AgentId, now: Instant) {
        let Some(agent) = self.agents.get_mut(id) else {
            return;
        };
        agent.connected_elsewhere_at = None;
        let newest = self
            .same_name_agents(id)
            .max_by_key(|(_, other)| other.started_at)
            .map(|(other, _)| other.clone());
        if let Some(newest) = newest {
            self.replace_earlier_boots(&newest, now);
            self.record_ack(&newest);
        }
    }

    /// Records an acknowledgement or a report. One that is not the agent's newest counts only as a
    /// sign of life.
    pub fn record_status(&mut self, id: &AgentId, status: Status, now: Instant) {
        let in_history = |revision: &&Revision| {
            self.tracker(revision.number)
                .is_some_and(|tracker| tracker.revision == **revision)
        };
        let answered = status
            .ack
            .as_ref()
            .map(|ack| &ack.revision)
            .filter(in_history)
            .map(|revision| revision.number);
        let is_brief = status.brief;
        self.unready.record(id, &status, now);
        let Some(agent) = self.mark_seen(id, now) else {
            return;
        };
        if agent
            .status
            .as_ref()
            .is_some_and(|last| last.sequence >= status.sequence)
        {
            return;
        }
        agent.started_at = now.checked_sub(Duration::from_millis(status.uptime_ms));
        agent.set_status(status);
        agent.answered = answered;

        if let Some(answered) = answered {
            self.add_to_missed_receipts(id, answered, now);
        }
        if !is_brief {
            self.replace_earlier_boots(id, now);
        }
        self.record_ack(id);
    }

    /// Counts an agent's last acknowledgement in every receipt that waits for it.
    fn record_ack(&mut self, id: &AgentId) {
        let Some(agent) = self.agents.get(id) else {
            return;
        };
        for (number, open) in &mut self.trackers {
            if open.tracker.record_ack(id, agent) {
                self.unsaved_trackers.insert(*number);
            }
        }
    }

    /// Returns the other agents that have the same name.
    fn same_name_agents<'a>(
        &'a self,
        id: &'a AgentId,
    ) -> impl Iterator<Item = (&'a AgentId, &'a AgentState)> {
        let before = self
            .agents
            .range(..id)
            .rev()
            .take_while(move |(other, _)| other.name == id.name);
        let after = self
            .agents
            .range(id..)
            .take_while(move |(other, _)| other.name == id.name);
        before.chain(after).filter(move |(other, _)| *other != id)
    }

    /// Removes the earlier processes that this agent has replaced.
    fn replace_earlier_boots(&mut self, id: &AgentId, now: Instant) {
        let Some(agent) = self.agents.get(id) else {
            return;
        };
        let acknowledged_itself = agent.counted_from..=agent.answered.unwrap_or(0);
        let mut replaced = Vec::new();
        for (other_id, other) in self.same_name_agents(id) {
            let relation = restarts::classify(other, agent, now);
            if relation != SameNameAgent::Separate {
                replaced.push((other_id.clone(), relation));
            }
        }
        for (old, relation) in replaced {
            if relation == SameNameAgent::EarlierBoot {
                self.name_if_stale(&old, now);
                self.update_trackers(|open| {
                    let has_answered = acknowledged_itself.contains(&open.tracker.revision.number);
                    open.tracker.pending.transfer(&old, id, has_answered)
                });
            }
            self.remove(&old);
        }
    }

    /// Removes an agent that is shutting down, and returns whether it was still counted.
    pub fn sign_off(&mut self, id: &AgentId, now: Instant) -> bool {
        if self.signed_off.len() < MAX_REMEMBERED_SIGN_OFFS {
            self.signed_off.entry(id.clone()).or_insert(now);
        }
        self.remove(id)
    }

    /// Stops counting an agent, unless it has reported again since it was retired. Returns whether
    /// it was removed.
    pub fn retire(&mut self, id: &AgentId, now: Instant) -> bool {
        self.agents.get(id).is_some_and(|agent| !agent.is_live(now)) && self.remove(id)
    }

    fn remove(&mut self, id: &AgentId) -> bool {
        self.quotas.remove(id);
        if self.agents.remove(id).is_none() {
            return false;
        }
        self.unsaved_roster = true;
        self.update_trackers(|open| open.tracker.pending.give_up_on(id));
        true
    }

    /// Forgets agents that have long been silent, ends the receipts that wait for them, and drops
    /// old receipts.
    pub fn expire(&mut self, now: Instant) {
        let before = self.agents.len();
        self.agents
            .retain(|_, agent| now.duration_since(agent.last_seen) < FORGOTTEN_AFTER);
        self.unsaved_roster |= self.agents.len() != before;
        self.signed_off
            .retain(|_, at| now.duration_since(*at) < FORGOTTEN_AFTER);
        self.unready.expire(now);
        self.quotas.expire(now);
        let has_stale = self.agents.values().any(|agent| agent.is_silent(now));
        for (number, open) in &mut self.trackers {
            let too_old = now.duration_since(open.opened_at) >= FORGOTTEN_AFTER;
            let is_gone = |id: &AgentId| too_old || !self.agents.contains_key(id);
            if open.tracker.pending.give_up(is_gone, too_old || !has_stale) {
                self.unsaved_trackers.insert(*number);
            }
        }
        while self.trackers.len() > RECENT_REVISIONS
            && let Some(oldest) = self.trackers.first_entry()
            && !oldest.get().tracker.is_awaited()
            && !self.unsaved_trackers.contains(oldest.key())
        {
            oldest.remove();
        }
    }

    /// Returns what must be written to the store, and marks it as saved.
    pub fn take_unsaved(&mut self) -> Option<Unsaved> {
        let roster =
            std::mem::take(&mut self.unsaved_roster).then(|| self.agents.keys().cloned().collect());
        let numbers = std::mem::take(&mut self.unsaved_trackers);
        let trackers: Vec<_> = numbers
            .iter()
            .filter_map(|number| self.tracker(*number))
            .cloned()
            .collect();
        (roster.is_some() || !trackers.is_empty()).then_some(Unsaved { roster, trackers })
    }

    /// Whether anything has changed since the last call of [`Self::take_unsaved`].
    pub fn has_unsaved(&self) -> bool {
        self.unsaved_roster || !self.unsaved_trackers.is_empty()
    }

    /// Marks changes as unsaved again after the store has failed to take them.
    pub fn mark_unsaved(&mut self, unsaved: &Unsaved) {
        self.unsaved_roster |= unsaved.roster.is_some();
        self.unsaved_trackers.extend(
            unsaved
                .trackers
                .iter()
                .map(|tracker| tracker.revision.number),
        );
    }
}
