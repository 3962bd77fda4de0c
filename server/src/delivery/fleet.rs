//! One service's agents and its recent receipts. No I/O: the time is passed in.
//!
//! An agent stays in every count until it signs off, is retired, is replaced by its own restart, or has been
//! silent for 10 minutes. A receipt that it has not answered by then ends with it "never confirmed".

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use fusebox_shared::{
    Time,
    api::{Receipt, ReceiptState, Straggler, StragglerState, Subject, SwitchUse},
    protocol::{Revision, Status},
};

use super::{
    AgentId, Member, Tally,
    tally::{Answer, Seat, Seats},
    traffic,
};
use crate::services::Current;

/// Receipts kept in memory, besides those that still wait for someone.
pub const RECENT_REVISIONS: usize = 32;
const NAMED_WAITING: usize = 100;
const FORGOTTEN_AFTER: Duration = Duration::from_secs(600);
/// How many sign-offs are remembered, so that a message still on its way does not bring the agent back.
const REMEMBERED_SIGN_OFFS: usize = 256;

#[derive(Default)]
pub struct Fleet {
    members: BTreeMap<AgentId, Member>,
    /// By revision number.
    tallies: BTreeMap<u64, Tally>,
    signed_off: VecDeque<AgentId>,
    unsaved_roster: bool,
    unsaved_tallies: BTreeSet<u64>,
}

/// What the store has not been told yet.
pub struct Unsaved {
    pub roster: Option<Vec<AgentId>>,
    pub tallies: Vec<Tally>,
}

impl Fleet {
    pub fn remembered(roster: Vec<AgentId>, now: Time) -> Self {
        Self { members: roster.into_iter().map(|id| (id, Member::unheard(now))).collect(), ..Self::default() }
    }

    pub fn members(&self) -> &BTreeMap<AgentId, Member> {
        &self.members
    }

    pub fn tally(&self, revision: u64) -> Option<&Tally> {
        self.tallies.get(&revision)
    }

    /// The audience of a change that is saved now.
    pub fn seats(&self, now: Time) -> Seats {
        let seat = |member: &Member| Seat { stale_before: member.is_silent(now), answer: Answer::Awaited };
        Seats(self.members.iter().map(|(id, member)| (id.clone(), seat(member))).collect())
    }

    /// Takes on the receipts that it does not have, up to the `newest` revision.
    pub fn open(&mut self, newest: &Revision, tallies: impl IntoIterator<Item = Tally>) {
        self.tallies.retain(|number, _| *number <= newest.number);
        for tally in tallies {
            if self.tally(tally.revision.number).is_none_or(|known| known.revision != tally.revision) {
                self.tallies.insert(tally.revision.number, tally);
            }
        }
    }

    fn each_tally(&mut self, mut change: impl FnMut(&mut Tally) -> bool) {
        self.unsaved_tallies
            .extend(self.tallies.iter_mut().filter_map(|(number, tally)| change(tally).then_some(*number)));
    }

    fn heard(&mut self, id: &AgentId, now: Time) -> Option<&mut Member> {
        if self.signed_off.contains(id) {
            return None;
        }
        let member = self.members.entry(id.clone()).or_insert_with(|| {
            self.unsaved_roster = true;
            Member::unheard(now)
        });
        // What another replica relays can be older than what was last heard.
        let since = member.last_heard().map_or(now, |last| last.max(now));
        (member.quiet_since, member.heard) = (since, true);
        Some(member)
    }

    pub fn still_lives(&mut self, id: &AgentId, now: Time) {
        if self.members.contains_key(id) {
            self.heard(id, now);
        }
    }

    pub fn stream_opened(&mut self, id: &AgentId, now: Time) {
        if let Some(member) = self.heard(id, now) {
            member.streams += 1;
        }
    }

    pub fn stream_closed(&mut self, id: &AgentId) {
        if let Some(member) = self.members.get_mut(id) {
            member.streams = member.streams.saturating_sub(1);
        }
    }

    /// Takes an acknowledgement or a report. One that is not the newest is only a sign of life.
    pub fn hear(&mut self, id: &AgentId, status: Status, now: Time) {
        let in_history = |revision: &&Revision| {
            self.tally(revision.number).is_some_and(|tally| tally.revision == **revision)
        };
        let answered =
            status.ack.as_ref().map(|ack| &ack.revision).filter(in_history).map(|revision| revision.number);
        let (uptime, is_brief) = (Duration::from_millis(status.uptime_ms), status.brief);
        let Some(member) = self.heard(id, now) else { return };
        if member.status.as_ref().is_some_and(|last| last.sequence >= status.sequence) {
            return;
        }
        member.take(status);
        member.answered = answered;

        if !is_brief {
            self.replace_earlier_boots(id, uptime, now);
        }
        let member = &self.members[id];
        self.unsaved_tallies
            .extend(self.tallies.iter_mut().filter_map(|(n, tally)| tally.hear(id, member).then_some(*n)));
    }

    /// A namesake is this instance's earlier boot if it has said nothing since this one began, and is cut off.
    fn replace_earlier_boots(&mut self, id: &AgentId, uptime: Duration, now: Time) {
        let is_namesake = |(other, _): &(&AgentId, &Member)| other.name == id.name;
        let before = self.members.range(..id).rev().take_while(is_namesake);
        let after = self.members.range(id..).skip(1).take_while(is_namesake);
        let is_earlier = |member: &Member| match member.heard {
            true => now.since(member.quiet_since) >= uptime && (member.streams == 0 || member.is_silent(now)),
            // It may be a twin that has yet to reconnect, unless this boot is newer than the roster.
            false => member.is_silent(now) || now.since(member.quiet_since) >= uptime,
        };
        let earlier: Vec<_> =
            before.chain(after).filter(|(_, member)| is_earlier(member)).map(|(id, _)| id.clone()).collect();
        for old in earlier {
            self.each_tally(|tally| tally.pass_on(&old, id));
            self.remove(&old);
        }
    }

    pub fn sign_off(&mut self, id: &AgentId) {
        self.remove(id);
        self.signed_off.push_front(id.clone());
        self.signed_off.truncate(REMEMBERED_SIGN_OFFS);
    }

    pub fn remove(&mut self, id: &AgentId) {
        self.unsaved_roster |= self.members.remove(id).is_some();
        self.each_tally(|tally| {
            let awaited = tally.seats.0.get_mut(id).filter(|seat| seat.answer == Answer::Awaited);
            awaited.map(|seat| seat.answer = Answer::NeverCame).is_some()
        });
    }

    /// Forgets the long silent, ends the receipts that wait for them, and lets go of old receipts.
    pub fn tidy(&mut self, now: Time) {
        let before = self.members.len();
        self.members.retain(|_, member| now.since(member.quiet_since) < FORGOTTEN_AFTER);
        self.unsaved_roster |= self.members.len() != before;
        for (number, tally) in &mut self.tallies {
            let too_old = now.since(tally.saved_at) >= FORGOTTEN_AFTER;
            if tally.give_up(|id| too_old || !self.members.contains_key(id)) {
                self.unsaved_tallies.insert(*number);
            }
        }
        while self.tallies.len() > RECENT_REVISIONS
            && let Some(oldest) = self.tallies.first_entry()
            && !oldest.get().is_awaited()
            && !self.unsaved_tallies.contains(oldest.key())
        {
            oldest.remove();
        }
    }

    pub fn take_unsaved(&mut self) -> Option<Unsaved> {
        let roster = std::mem::take(&mut self.unsaved_roster).then(|| self.members.keys().cloned().collect());
        let numbers = std::mem::take(&mut self.unsaved_tallies);
        let tallies: Vec<_> = numbers.iter().filter_map(|number| self.tallies.get(number)).cloned().collect();
        (roster.is_some() || !tallies.is_empty()).then_some(Unsaved { roster, tallies })
    }

    /// The store did not take it, so it is offered again.
    pub fn still_unsaved(&mut self, unsaved: &Unsaved) {
        self.unsaved_roster |= unsaved.roster.is_some();
        self.unsaved_tallies.extend(unsaved.tallies.iter().map(|tally| tally.revision.number));
    }

    pub fn receipt(&self, tally: &Tally, current: &Current, now: Time) -> Receipt {
        let mut waiting = 0;
        let is_named = |it: &Straggler| {
            let is_ordinary = it.state == StragglerState::Waiting && !it.stale_before;
            waiting += usize::from(is_ordinary);
            !is_ordinary || waiting <= NAMED_WAITING
        };
        // Both are in order, and one walk is far quicker than a search for each.
        let mut members = self.members.iter().peekable();
        let described = tally.seats.0.iter().map(|(id, seat)| {
            while members.next_if(|(other, _)| *other < id).is_some() {}
            straggler(id, seat, members.next_if(|(other, _)| *other == id).map(|(_, member)| member), now)
        });
        let mut stragglers = Vec::from_iter(described.filter(is_named));
        stragglers.sort_by_key(|straggler| straggler.state);
        let state = match (tally.applied, stragglers.last().map(|mildest| mildest.state)) {
            (0, None) => ReceiptState::NoAgents,
            (_, None) => ReceiptState::Complete,
            (_, Some(StragglerState::Waiting | StragglerState::Stale)) => ReceiptState::Delivering,
            (_, Some(StragglerState::Rejected | StragglerState::NeverConfirmed)) => ReceiptState::Incomplete,
        };
        let (superseded, traffic) = match &tally.subject {
            Subject::Service => (false, None),
            Subject::Policy { version } => (current.policy_version() != Some(*version), None),
            Subject::Rollout { .. } => {
                let step = current.rollout.as_ref().and_then(|open| open.course.revision);
                (step != Some(tally.revision.number), None)
            }
            Subject::Override { control, position, .. } if current.position(control) != *position => {
                (true, None)
            }
            Subject::Override { control, position, .. } => {
                let took_it = self.members.values().filter(|member| {
                    member.is_live(now)
                        && member.answered >= Some(tally.revision.number)
                        && member.objection(&tally.subject).is_none()
                });
                (false, traffic::through(took_it, control, *position))
            }
        };
        let is_its_use = |it: &&SwitchUse| {
            it.revision == tally.revision.number
                && matches!(&tally.subject, Subject::Override { control, .. } if control.name == it.switch)
        };
        Receipt {
            environment: current.id.environment.clone(),
            service: current.id.name.clone(),
            revision: tally.revision.number,
            saved_at: tally.saved_at,
            source: tally.source.clone(),
            action: tally.action,
            subject: tally.subject.clone(),
            state,
            agents: tally.applied + tally.seats.0.len() as u32,
            applied: tally.applied,
            stragglers,
            superseded,
            traffic,
            relief: current.uses.iter().find(is_its_use).cloned(),
        }
    }
}

fn straggler(id: &AgentId, seat: &Seat, member: Option<&Member>, now: Time) -> Straggler {
    let (state, reason) = match (&seat.answer, member) {
        (Answer::Rejected(why), _) => (StragglerState::Rejected, Some(why.clone())),
        (Answer::NeverCame, _) | (Answer::Awaited, None) => (StragglerState::NeverConfirmed, None),
        (Answer::Awaited, Some(member)) if member.is_live(now) => (StragglerState::Waiting, None),
        (Answer::Awaited, Some(_)) => (StragglerState::Stale, None),
    };
    Straggler { instance: id.name.clone(), state, reason, stale_before: seat.stale_before }
}
