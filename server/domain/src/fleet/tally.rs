//! Who has answered one revision. Its audience is the agents that ran when it was saved, so nobody drops out of the count.
//!
//! Pods that die without signing off can leave thousands of stale agents. Only a few of those are named and the rest
//! are counted, so that they do not make every change slow and large.

use fusebox_api::Subject;

use super::member::Member;
use crate::ids::AgentId;
pub use crate::model::tally::{Answer, Seat, Seats, Tally};

/// How many of the agents that were already stale are tracked by name.
pub const NAMED_STALE: usize = 10;

impl Seat {
    fn awaited(stale_before: bool) -> Self {
        Self { stale_before, answer: Answer::Awaited }
    }
}

/// Each of the methods that change the seats tells whether it did.
impl Seats {
    /// From each agent, and whether it is stale.
    pub(super) fn of<'a>(agents: impl Iterator<Item = (&'a AgentId, bool)>) -> Self {
        let mut named = Vec::new();
        let mut stale = 0usize;
        for (id, is_stale) in agents {
            stale += usize::from(is_stale);
            if !is_stale || stale <= NAMED_STALE {
                named.push((id.clone(), Seat::awaited(is_stale)));
            }
        }
        let unnamed = stale.saturating_sub(NAMED_STALE) as u32;
        Self { named: named.into_iter().collect(), unnamed, has_given_up_on_unnamed: false }
    }

    pub(super) fn count(&self) -> u32 {
        self.unnamed.saturating_add(self.named.len() as u32)
    }

    pub(super) fn awaits_unnamed(&self) -> bool {
        self.unnamed > 0 && !self.has_given_up_on_unnamed
    }

    /// Seats those of the `agents` that have no seat. They must be in order.
    pub(super) fn add_missing<'a>(&mut self, agents: impl IntoIterator<Item = &'a AgentId>) -> bool {
        let mut missing = Vec::new();
        // This is on a change's way to the agents, and one walk is far quicker than a search for each.
        let mut seated = self.named.keys().peekable();
        for id in agents {
            while seated.next_if(|other| *other < id).is_some() {}
            if seated.next_if(|other| *other == id).is_none() {
                missing.push((id.clone(), Seat::awaited(false)));
            }
        }
        let has_changed = !missing.is_empty();
        self.named.extend(missing);
        has_changed
    }

    /// Gives a seat of its own to an agent that was stale when the revision was saved.
    pub(super) fn name_stale(&mut self, id: &AgentId) -> bool {
        if !self.awaits_unnamed() || self.named.contains_key(id) {
            return false;
        }
        self.unnamed -= 1;
        self.named.insert(id.clone(), Seat::awaited(true));
        true
    }

    pub(super) fn give_up_on(&mut self, id: &AgentId) -> bool {
        let Some(seat) = self.named.get_mut(id).filter(|seat| seat.answer == Answer::Awaited) else {
            return false;
        };
        seat.answer = Answer::NeverCame;
        true
    }

    /// Stops waiting for the agents that are gone.
    pub(super) fn give_up(&mut self, is_gone: impl Fn(&AgentId) -> bool, are_unnamed_gone: bool) -> bool {
        let mut has_changed = are_unnamed_gone && self.awaits_unnamed();
        self.has_given_up_on_unnamed |= are_unnamed_gone;
        for (id, seat) in &mut self.named {
            if seat.answer == Answer::Awaited && is_gone(id) {
                seat.answer = Answer::NeverCame;
                has_changed = true;
            }
        }
        has_changed
    }

    /// Lets a restarted instance answer for its last boot. If both boots are counted, they become one.
    pub(super) fn pass_on(&mut self, old: &AgentId, new: &AgentId, has_new_answered: bool) -> bool {
        if self.named.get(old).is_none_or(|seat| seat.answer != Answer::Awaited) {
            return false;
        }
        if let Some(seat) = self.named.remove(old)
            && !has_new_answered
        {
            self.named.entry(new.clone()).or_insert(seat);
        }
        true
    }
}

impl Tally {
    pub fn is_awaited(&self) -> bool {
        self.seats.awaits_unnamed() || self.seats.named.values().any(|seat| seat.answer == Answer::Awaited)
    }

    /// Counts an agent's last answer, if it is to this revision or a later one. "Never confirmed" is final.
    /// Tells whether that changed the tally.
    pub fn hear(&mut self, id: &AgentId, member: &Member) -> bool {
        let Some(seat) = self.seats.named.get_mut(id).filter(|seat| seat.answer != Answer::NeverCame) else {
            return false;
        };
        // A later revision cannot show that it took one that it had rejected.
        let is_later = member.answered > Some(self.revision.number) && seat.answer == Answer::Awaited;
        if member.answered != Some(self.revision.number) && !is_later {
            return false;
        }
        let runs = member.status.as_ref().and_then(|status| status.policy_version);
        let runs_another =
            matches!(self.subject, Subject::Policy { version } if !is_later && runs != Some(version));
        match member
            .objection(&self.subject)
            .or_else(|| runs_another.then(|| "it runs another version".into()))
        {
            Some(why) => std::mem::replace(&mut seat.answer, Answer::Rejected(why)) != seat.answer,
            None => {
                self.seats.named.remove(id);
                self.applied += 1;
                true
            }
        }
    }
}
