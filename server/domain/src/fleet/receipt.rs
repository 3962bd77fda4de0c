//! Turns a revision's acknowledgements into the receipt that people read. However large the fleet
//! is, a receipt names a bounded number of agents.

use std::{collections::BTreeMap, time::Instant};

use fusebox_api::{Receipt, ReceiptState, Straggler, StragglerState, Subject, SwitchUse};

use super::{Fleet, acks::MAX_NAMED_STALE, agent_state::AgentState, traffic};
use crate::model::{
    ack_tracker::{AckState, AckTracker, PendingAck},
    service_revision::ServiceRevision,
};

/// This limit applies to each state, among the agents that were not already stale.
const MAX_NAMED_STRAGGLERS: usize = 100;

impl Fleet {
    pub fn receipt(
        &self,
        tracker: &AckTracker,
        current: &ServiceRevision,
        now: Instant,
    ) -> Receipt {
        let extended = self.with_later_agents(tracker, current, now);
        let tracker = extended.as_ref().unwrap_or(tracker);
        let is_rejection = |answer: &AckState| matches!(answer, AckState::Rejected(_));
        let rejected = tracker
            .pending
            .named
            .values()
            .filter(|pending| is_rejection(&pending.answer))
            .count() as u32;
        let stragglers = self.stragglers(tracker, now);
        let may_answer = |straggler: &Straggler| {
            matches!(
                straggler.state,
                StragglerState::Waiting | StragglerState::Stale
            )
        };
        let unconfirmed = tracker.pending.count();
        let state = if unconfirmed == 0 && tracker.applied == 0 {
            ReceiptState::NoAgents
        } else if unconfirmed == 0 {
            ReceiptState::Complete
        } else if tracker.pending.awaits_unnamed() || stragglers.iter().any(may_answer) {
            ReceiptState::Delivering
        } else {
            ReceiptState::Incomplete
        };
        let (superseded, traffic) = match &tracker.subject {
            Subject::Service => (false, None),
            Subject::Policy { version } => (current.policy_version() != Some(*version), None),
            Subject::Rollout { .. } => {
                let step = current
                    .rollout
                    .as_ref()
                    .and_then(|open| open.record.revision);
                (step != Some(tracker.revision.number), None)
            }
            Subject::Override { .. } if has_moved_on(&tracker.subject, current) => (true, None),
            Subject::Override {
                control, audience, ..
            } => {
                let applied_on = self.agents().values().filter(|agent| {
                    agent.answered >= Some(tracker.revision.number)
                        && agent.is_live(now)
                        && agent.matches(&audience.selector)
                        && agent.objection(&tracker.subject).is_none()
                });
                (
                    false,
                    traffic::through(applied_on, control, &current.overrides),
                )
            }
        };
        let is_its_use = |used: &&SwitchUse| {
            used.revision == tracker.revision.number
                && matches!(&tracker.subject, Subject::Override { control, .. } if control.name == used.switch)
        };
        Receipt {
            environment: current.id.environment.clone(),
            service: current.id.name.clone(),
            revision: tracker.revision.number,
            saved_at: tracker.saved_at,
            source: tracker.source.clone(),
            action: tracker.action,
            subject: tracker.subject.clone(),
            state,
            agents: tracker.applied.saturating_add(unconfirmed),
            applied: tracker.applied,
            rejected,
            stragglers,
            superseded,
            traffic,
            relief: current.uses.iter().find(is_its_use).cloned(),
        }
    }

    /// For a change to some labels that is still in force, returns the tracker with the matching
    /// agents that have started since. One that replaces an agent which had applied the change is
    /// not counted twice.
    fn with_later_agents(
        &self,
        tracker: &AckTracker,
        current: &ServiceRevision,
        now: Instant,
    ) -> Option<AckTracker> {
        let selector = tracker.subject.selector();
        if selector.is_empty() || has_moved_on(&tracker.subject, current) {
            return None;
        }
        let revision = tracker.revision.number;
        let mut extended = tracker.clone();
        let mut applying = 0;
        for (id, agent) in self.agents() {
            if !agent.is_live(now)
                || !agent.matches(selector)
                || tracker.pending.named.contains_key(id)
            {
                continue;
            }
            let answer = match agent.objection(&tracker.subject) {
                _ if agent.answered < Some(revision) => AckState::Awaited,
                Some(why) => AckState::Rejected(why),
                None => {
                    applying += 1;
                    continue;
                }
            };
            if agent.counted_from > revision {
                extended.pending.named.insert(
                    id.clone(),
                    PendingAck {
                        stale_before: false,
                        answer,
                    },
                );
            }
        }
        extended.applied = tracker.applied.max(applying);
        Some(extended)
    }

    /// Lists the agents that have not applied the revision, worst first. Each kind has its own
    /// limit, so that many of one kind never hide another.
    fn stragglers(&self, tracker: &AckTracker, now: Instant) -> Vec<Straggler> {
        let mut stragglers = Vec::new();
        let mut named_by_kind = BTreeMap::new();
        // Both maps are sorted, and one pass over them is far quicker than a search for each agent.
        let mut agents = self.agents().iter().peekable();
        for (id, pending) in &tracker.pending.named {
            while agents.next_if(|(other, _)| *other < id).is_some() {}
            let agent = agents
                .next_if(|(other, _)| *other == id)
                .map(|(_, agent)| agent);
            let (state, reason) = state_of(&pending.answer, agent, now);
            let limit = if pending.stale_before {
                MAX_NAMED_STALE
            } else {
                MAX_NAMED_STRAGGLERS
            };
            let named = named_by_kind
                .entry((state, pending.stale_before))
                .or_insert(0);
            if *named < limit {
                *named += 1;
                stragglers.push(Straggler {
                    instance: id.name.clone(),
                    state,
                    reason: reason.cloned(),
                    stale_before: pending.stale_before,
                });
            }
        }
        stragglers.sort_by_key(|straggler| {
            (
                straggler.stale_before && straggler.state != StragglerState::Rejected,
                straggler.state,
            )
        });
        stragglers
    }
}

/// Returns a pending agent's state, with its reason if it rejected the change.
fn state_of<'a>(
    answer: &'a AckState,
    agent: Option<&AgentState>,
    now: Instant,
) -> (StragglerState, Option<&'a String>) {
    match (answer, agent) {
        (AckState::Rejected(why), _) => (StragglerState::Rejected, Some(why)),
        (AckState::Unconfirmed, _) | (AckState::Awaited, None) => {
            (StragglerState::NeverConfirmed, None)
        }
        (AckState::Awaited, Some(agent)) if agent.is_live(now) => (StragglerState::Waiting, None),
        (AckState::Awaited, Some(_)) => (StragglerState::Stale, None),
    }
}

/// Whether the subject is a control that is now in another state.
fn has_moved_on(subject: &Subject, current: &ServiceRevision) -> bool {
    matches!(subject, Subject::Override { control, position, audience, .. }
        if current.position_for(control, audience) != *position)
}
