//! One service's agents and its recent receipts. No I/O: the monotonic time is passed in.
//!
//! An agent stays in every count until it signs off, is retired, is replaced by its own restart, or has been
//! silent for 10 minutes. A receipt that it has not answered by then ends with it "never confirmed".

pub mod checks;
pub mod clock;
pub mod member;
pub mod newer_seats;
mod receipt;
mod restarts;
pub mod tally;
#[cfg(test)]
mod tests;
pub mod traffic;
pub mod unknown;
mod unready;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use fusebox_shared::protocol::{Revision, SILENCE, Status};

use self::{
    member::Member,
    restarts::Namesake,
    tally::{Seats, Tally},
    unready::UnreadyStarts,
};
use crate::ids::AgentId;

/// Receipts kept in memory, besides those that still wait for someone.
pub const RECENT_REVISIONS: usize = 32;
pub const FORGOTTEN_AFTER: Duration = Duration::from_secs(600);
const MAX_REMEMBERED_SIGN_OFFS: usize = 50_000;

#[derive(Default)]
pub struct Fleet {
    members: BTreeMap<AgentId, Member>,
    /// By revision number.
    tallies: BTreeMap<u64, OpenTally>,
    /// When each signed off. They are remembered so that a message still on its way does not bring one back.
    signed_off: BTreeMap<AgentId, Instant>,
    pub unready: UnreadyStarts,
    unsaved_roster: bool,
    unsaved_tallies: BTreeSet<u64>,
}

struct OpenTally {
    tally: Tally,
    /// When this server learnt of the revision.
    opened_at: Instant,
    /// Whether nobody had applied it by then. Those who have are only a count, so otherwise this server cannot tell
    /// an agent that was left out from one that has been counted.
    has_whole_audience: bool,
}

/// What the store has not been told yet.
pub struct Unsaved {
    pub roster: Option<Vec<AgentId>>,
    pub tallies: Vec<Tally>,
}

impl Fleet {
    pub fn remembered(roster: Vec<AgentId>, now: Instant) -> Self {
        let members = roster.into_iter().map(|id| (id, Member::remembered(now))).collect();
        Self { members, ..Self::default() }
    }

    pub fn members(&self) -> &BTreeMap<AgentId, Member> {
        &self.members
    }

    pub fn tally(&self, revision: u64) -> Option<&Tally> {
        self.tallies.get(&revision).map(|open| &open.tally)
    }

    /// When this server learnt of a recent revision.
    pub fn opened_at(&self, revision: u64) -> Option<Instant> {
        self.tallies.get(&revision).map(|open| open.opened_at)
    }

    fn newest_revision(&self) -> u64 {
        self.tallies.last_key_value().map_or(0, |(number, _)| *number)
    }

    /// The audience of a change that is saved now.
    pub fn seats(&self, now: Instant) -> Seats {
        Seats::of(self.members.iter().map(|(id, member)| (id, member.is_silent(now))))
    }

    /// Takes on the receipts that it does not have, up to the `newest` revision. A new one also waits for the live
    /// agents that the replica which saved it had not heard of.
    pub fn open(&mut self, newest: &Revision, tallies: impl IntoIterator<Item = Tally>, now: Instant) {
        self.tallies.retain(|number, _| *number <= newest.number);
        let newest_known = self.newest_revision();
        for mut tally in tallies {
            let number = tally.revision.number;
            if self.tally(number).is_some_and(|known| known.revision == tally.revision) {
                continue;
            }
            let has_whole_audience = tally.applied == 0;
            let live = self.members.iter().filter(|(_, member)| member.is_live(now)).map(|(id, _)| id);
            if has_whole_audience && number > newest_known && tally.seats.add_missing(live) {
                self.unsaved_tallies.insert(number);
            }
            self.tallies.insert(number, OpenTally { tally, opened_at: now, has_whole_audience });
        }
    }

    /// Applies `change` to each tally. It tells whether it changed that one.
    fn each_tally(&mut self, mut change: impl FnMut(&mut OpenTally) -> bool) {
        for (number, open) in &mut self.tallies {
            if change(open) {
                self.unsaved_tallies.insert(*number);
            }
        }
    }

    /// Notes a sign of life. None if the agent has signed off.
    fn heard(&mut self, id: &AgentId, now: Instant) -> Option<&mut Member> {
        if self.signed_off.contains_key(id) {
            return None;
        }
        self.name_if_stale(id, now);
        let next_revision = self.newest_revision() + 1;
        let member = self.members.entry(id.clone()).or_insert_with(|| {
            self.unsaved_roster = true;
            Member::joined(next_revision, now)
        });
        // What another replica relays can be older than what was last heard.
        if !member.heard || now > member.quiet_since {
            member.quiet_since = now;
        }
        member.heard = true;
        Some(member)
    }

    /// Gives a stale agent its own seat in the receipts that only counted it, so that it can be answered for.
    fn name_if_stale(&mut self, id: &AgentId, now: Instant) {
        let Some(member) = self.members.get(id).filter(|member| member.is_silent(now)) else { return };
        let stale_since = member.quiet_since + SILENCE;
        self.each_tally(|open| {
            open.has_whole_audience && open.opened_at >= stale_since && open.tally.seats.name_stale(id)
        });
    }

    /// Adds an agent to the receipts that were opened without it while it ran an earlier revision. That happens when
    /// it joins another replica just before a change.
    fn count_in(&mut self, id: &AgentId, runs_revision: u64, now: Instant) {
        let Some(member) = self.members.get_mut(id) else { return };
        let missed = runs_revision.saturating_add(1)..member.counted_from;
        if missed.is_empty() {
            return;
        }
        member.counted_from = missed.start;
        self.each_tally(|open| {
            missed.contains(&open.tally.revision.number)
                && open.has_whole_audience
                && now.duration_since(open.opened_at) < SILENCE
                && open.tally.seats.add_missing([id])
        });
    }

    pub fn still_lives(&mut self, id: &AgentId, now: Instant) {
        if self.members.contains_key(id) {
            self.heard(id, now);
        }
    }

    /// An agent has opened a stream, here or on another replica, which begins at `revision`.
    pub fn connected(&mut self, id: &AgentId, revision: u64, now: Instant) {
        self.heard(id, now);
        self.count_in(id, revision, now);
    }

    /// The stream is on this server.
    pub fn stream_opened(&mut self, id: &AgentId, now: Instant) {
        if let Some(member) = self.heard(id, now) {
            member.streams += 1;
        }
    }

    /// Tells whether that was its last stream on this server.
    pub fn stream_closed(&mut self, id: &AgentId) -> bool {
        let Some(member) = self.members.get_mut(id) else { return false };
        member.streams = member.streams.saturating_sub(1);
        member.streams == 0
    }

    /// Another replica is in touch with it, so it may have a stream there.
    pub fn heard_elsewhere(&mut self, id: &AgentId, now: Instant) {
        if let Some(member) = self.members.get_mut(id) {
            member.connected_elsewhere_at = Some(now);
        }
    }

    /// Its last stream on some replica has closed. If it has restarted, the new boot can now take its place.
    pub fn disconnected(&mut self, id: &AgentId, now: Instant) {
        let Some(member) = self.members.get_mut(id) else { return };
        member.connected_elsewhere_at = None;
        let newest =
            self.namesakes(id).max_by_key(|(_, other)| other.started_at).map(|(other, _)| other.clone());
        if let Some(newest) = newest {
            self.replace_earlier_boots(&newest, now);
            self.count_answer(&newest);
        }
    }

    /// Takes an acknowledgement or a report. One that is not the newest is only a sign of life.
    pub fn hear(&mut self, id: &AgentId, status: Status, now: Instant) {
        let in_history = |revision: &&Revision| {
            self.tally(revision.number).is_some_and(|tally| tally.revision == **revision)
        };
        let answered =
            status.ack.as_ref().map(|ack| &ack.revision).filter(in_history).map(|revision| revision.number);
        let is_brief = status.brief;
        self.unready.hear(id, &status, now);
        let Some(member) = self.heard(id, now) else { return };
        if member.status.as_ref().is_some_and(|last| last.sequence >= status.sequence) {
            return;
        }
        member.started_at = now.checked_sub(Duration::from_millis(status.uptime_ms));
        member.take(status);
        member.answered = answered;

        if let Some(answered) = answered {
            self.count_in(id, answered, now);
        }
        if !is_brief {
            self.replace_earlier_boots(id, now);
        }
        self.count_answer(id);
    }

    fn count_answer(&mut self, id: &AgentId) {
        let Some(member) = self.members.get(id) else { return };
        for (number, open) in &mut self.tallies {
            if open.tally.hear(id, member) {
                self.unsaved_tallies.insert(*number);
            }
        }
    }

    /// The other agents that have its name.
    fn namesakes<'a>(&'a self, id: &'a AgentId) -> impl Iterator<Item = (&'a AgentId, &'a Member)> {
        let before = self.members.range(..id).rev().take_while(move |(other, _)| other.name == id.name);
        let after = self.members.range(id..).take_while(move |(other, _)| other.name == id.name);
        before.chain(after).filter(move |(other, _)| *other != id)
    }

    fn replace_earlier_boots(&mut self, id: &AgentId, now: Instant) {
        let Some(member) = self.members.get(id) else { return };
        let answered_with_own_seat = member.counted_from..=member.answered.unwrap_or(0);
        let mut replaced = Vec::new();
        for (other_id, other) in self.namesakes(id) {
            let namesake = restarts::classify(other, member, now);
            if namesake != Namesake::Separate {
                replaced.push((other_id.clone(), namesake));
            }
        }
        for (old, namesake) in replaced {
            if namesake == Namesake::EarlierBoot {
                self.name_if_stale(&old, now);
                self.each_tally(|open| {
                    let has_answered = answered_with_own_seat.contains(&open.tally.revision.number);
                    open.tally.seats.pass_on(&old, id, has_answered)
                });
            }
            self.remove(&old);
        }
    }

    /// Tells whether it was still counted.
    pub fn sign_off(&mut self, id: &AgentId, now: Instant) -> bool {
        if self.signed_off.len() < MAX_REMEMBERED_SIGN_OFFS {
            self.signed_off.entry(id.clone()).or_insert(now);
        }
        self.remove(id)
    }

    /// Stops counting an agent, unless it has spoken again since it was retired. Tells whether it did.
    pub fn retire(&mut self, id: &AgentId, now: Instant) -> bool {
        self.members.get(id).is_some_and(|member| !member.is_live(now)) && self.remove(id)
    }

    fn remove(&mut self, id: &AgentId) -> bool {
        if self.members.remove(id).is_none() {
            return false;
        }
        self.unsaved_roster = true;
        self.each_tally(|open| open.tally.seats.give_up_on(id));
        true
    }

    /// Forgets the long silent, ends the receipts that wait for them, and lets go of old receipts.
    pub fn tidy(&mut self, now: Instant) {
        let before = self.members.len();
        self.members.retain(|_, member| now.duration_since(member.quiet_since) < FORGOTTEN_AFTER);
        self.unsaved_roster |= self.members.len() != before;
        self.signed_off.retain(|_, at| now.duration_since(*at) < FORGOTTEN_AFTER);
        self.unready.tidy(now);
        let has_stale = self.members.values().any(|member| member.is_silent(now));
        for (number, open) in &mut self.tallies {
            let too_old = now.duration_since(open.opened_at) >= FORGOTTEN_AFTER;
            let is_gone = |id: &AgentId| too_old || !self.members.contains_key(id);
            if open.tally.seats.give_up(is_gone, too_old || !has_stale) {
                self.unsaved_tallies.insert(*number);
            }
        }
        while self.tallies.len() > RECENT_REVISIONS
            && let Some(oldest) = self.tallies.first_entry()
            && !oldest.get().tally.is_awaited()
            && !self.unsaved_tallies.contains(oldest.key())
        {
            oldest.remove();
        }
    }

    pub fn take_unsaved(&mut self) -> Option<Unsaved> {
        let roster = std::mem::take(&mut self.unsaved_roster).then(|| self.members.keys().cloned().collect());
        let numbers = std::mem::take(&mut self.unsaved_tallies);
        let tallies: Vec<_> = numbers.iter().filter_map(|number| self.tally(*number)).cloned().collect();
        (roster.is_some() || !tallies.is_empty()).then_some(Unsaved { roster, tallies })
    }

    /// The store did not take it, so it is offered again.
    pub fn still_unsaved(&mut self, unsaved: &Unsaved) {
        self.unsaved_roster |= unsaved.roster.is_some();
        self.unsaved_tallies.extend(unsaved.tallies.iter().map(|tally| tally.revision.number));
    }
}
