//! Counts agents' acknowledgements of one revision.
//!
//! The agents that must acknowledge it are those that ran when it was saved, so that none can drop
//! out of the count unnoticed.
//!
//! Pods that die without signing off can leave thousands of stale agents. Only a few of those are
//! named and the rest are counted, so that they do not make every change slow and large.

use fusebox_api::Subject;

use super::agent_state::AgentState;
use crate::{
    ids::AgentId,
    model::ack_tracker::{AckState, AckTracker, PendingAck, PendingAcks},
};

/// How many of the agents that were already stale are tracked by name.
pub const MAX_NAMED_STALE: usize = 10;

impl PendingAck {
    fn awaited(stale_before: bool) -> Self {
        Self {
            stale_before,
            answer: AckState::Awaited,
        }
    }
}

/// Each method that can change the pending acknowledgements returns whether it did.
impl PendingAcks {
    /// Builds the list from each agent and whether it is stale.
    pub(super) fn of<'a>(agents: impl Iterator<Item = (&'a AgentId, bool)>) -> Self {
        let mut named = Vec::new();
        let mut stale = 0usize;
        for (id, is_stale) in agents {
            stale += usize::from(is_stale);
            if !is_stale || stale <= MAX_NAMED_STALE {
                named.push((id.clone(), PendingAck::awaited(is_stale)));
            }
        }
        let unnamed = stale.saturating_sub(MAX_NAMED_STALE) as u32;
        Self {
            named: named.into_iter().collect(),
            unnamed,
            has_given_up_on_unnamed: false,
        }
    }

    pub(super) fn count(&self) -> u32 {
        self.unnamed.saturating_add(self.named.len() as u32)
    }

    pub(super) fn awaits_unnamed(&self) -> bool {
        self.unnamed > 0 && !self.has_given_up_on_unnamed
    }

    /// Adds those of `agents` that are not listed yet. They must be sorted.
    pub(super) fn add_missing<'a>(
        &mut self,
        agents: impl IntoIterator<Item = &'a AgentId>,
    ) -> bool {
        let mut missing = Vec::new();
        // This delays a change on its way to the agents, and one pass is far quicker than a search
        // for each.
        let mut listed = self.named.keys().peekable();
        for id in agents {
            while listed.next_if(|other| *other < id).is_some() {}
            if listed.next_if(|other| *other == id).is_none() {
                missing.push((id.clone(), PendingAck::awaited(false)));
            }
        }
        let has_changed = !missing.is_empty();
        self.named.extend(missing);
        has_changed
    }

    /// Lists by name an agent that was stale when the revision was saved, and was only counted.
    pub(super) fn name_stale(&mut self, id: &AgentId) -> bool {
        if !self.awaits_unnamed() || self.named.contains_key(id) {
            return false;
        }
        self.unnamed -= 1;
        self.named.insert(id.clone(), PendingAck::awaited(true));
        true
    }

    pub(super) fn give_up_on(&mut self, id: &AgentId) -> bool {
        let Some(pending) = self
            .named
            .get_mut(id)
            .filter(|pending| pending.answer == AckState::Awaited)
        else {
            return false;
        };
        pending.answer = AckState::Unconfirmed;
        true
    }

    /// Stops waiting for the agents that are gone.
    pub(super) fn give_up(
        &mut self,
        is_gone: impl Fn(&AgentId) -> bool,
        are_unnamed_gone: bool,
    ) -> bool {
        let mut has_changed = are_unnamed_gone && self.awaits_unnamed();
        self.has_given_up_on_unnamed |= are_unnamed_gone;
        for (id, pending) in &mut self.named {
            if pending.answer == AckState::Awaited && is_gone(id) {
                pending.answer = AckState::Unconfirmed;
                has_changed = true;
            }
        }
        has_changed
    }

    /// Lets a restarted instance acknowledge for its previous process. If both are counted, they
    /// become one.
    pub(super) fn transfer(
        &mut self,
        old: &AgentId,
        new: &AgentId,
        has_new_answered: bool,
    ) -> bool {
        if self
            .named
            .get(old)
            .is_none_or(|pending| pending.answer != AckState::Awaited)
        {
            return false;
        }
        if let Some(pending) = self.named.remove(old)
            && !has_new_answered
        {
            self.named.entry(new.clone()).or_insert(pending);
        }
        true
    }
}

impl AckTracker {
    /// Whether any agent may still acknowledge the revision.
    pub fn is_awaited(&self) -> bool {
        self.pending.awaits_unnamed()
            || self
                .pending
                .named
                .values()
                .any(|pending| pending.answer == AckState::Awaited)
    }

    /// Counts an agent's last acknowledgement, if it is of this revision or a later one, and
    /// returns whether anything changed. An agent that is "never confirmed" stays so.
    pub(super) fn record_ack(&mut self, id: &AgentId, agent: &AgentState) -> bool {
        if !agent.may_match(self.subject.selector()) {
            return self.pending.named.remove(id).is_some();
        }

        let Some(pending) = self
            .pending
            .named
            .get_mut(id)
            .filter(|pending| pending.answer != AckState::Unconfirmed)
        else {
            return false;
        };
        // Acknowledging a later revision does not undo a rejection of this one.
        let is_later =
            agent.answered > Some(self.revision.number) && pending.answer == AckState::Awaited;
        if agent.answered != Some(self.revision.number) && !is_later {
            return false;
        }
        let runs = agent
            .status
            .as_ref()
            .and_then(|status| status.policy_version);
        let runs_another = matches!(self.subject, Subject::Policy { version } if !is_later && runs != Some(version));
        let objection = agent
            .objection(&self.subject)
            .or_else(|| runs_another.then(|| "it runs another version".into()));
        match objection {
            Some(why) => {
                std::mem::replace(&mut pending.answer, AckState::Rejected(why)) != pending.answer
            }
            None => {
                self.pending.named.remove(id);
                self.applied += 1;
                true
            }
        }
    }
}
