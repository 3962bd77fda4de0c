//! Turns a revision's acknowledgements into the receipt that people read. However large the fleet
//! is, a receipt names a bounded number of agents.

use std::{collections::BTreeMap, time::Instant};

use fusebox_api::{Receipt, ReceiptState, Straggler, StragglerState, Subject, SwitchUse};

use super::{Fleet, acks::MAX_NAMED_STALE, agent_state::Member, traffic};
use crate::model::{
    ack_tracker::{Answer, Tally},
    service_revision::Current,
};

/// This limit applies to each state, among the agents that were not already stale.
const MAX_NAMED_STRAGGLERS: usize = 100;

impl Fleet {
    pub fn receipt(&self, tally: &Tally, current: &Current, now: Instant) -> Receipt {
        let is_rejection = |answer: &Answer| matches!(answer, Answer::Rejected(_));
        let rejected =
            tally.seats.named.values().filter(|pending| is_rejection(&pending.answer)).count() as u32;
        let stragglers = self.stragglers(tally, now);
        let may_answer = |straggler: &Straggler| {
            matches!(straggler.state, StragglerState::Waiting | StragglerState::Stale)
        };
        let unconfirmed = tally.seats.count();
        let state = if unconfirmed == 0 && tally.applied == 0 {
            ReceiptState::NoAgents
        } else if unconfirmed == 0 {
            ReceiptState::Complete
        } else if tally.seats.awaits_unnamed() || stragglers.iter().any(may_answer) {
            ReceiptState::Delivering
        } else {
            ReceiptState::Incomplete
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
                let applied_on = self.members().values().filter(|member| {
                    member.answered >= Some(tally.revision.number)
                        && member.is_live(now)
                        && member.objection(&tally.subject).is_none()
                });
                (false, traffic::through(applied_on, control, *position))
            }
        };
        let is_its_use = |used: &&SwitchUse| {
            used.revision == tally.revision.number
                && matches!(&tally.subject, Subject::Override { control, .. } if control.name == used.switch)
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
            agents: tally.applied.saturating_add(unconfirmed),
            applied: tally.applied,
            rejected,
            stragglers,
            superseded,
            traffic,
            relief: current.uses.iter().find(is_its_use).cloned(),
        }
    }

    /// Lists the agents that have not applied the revision, worst first. Each kind has its own
    /// limit, so that many of one kind never hide another.
    fn stragglers(&self, tally: &Tally, now: Instant) -> Vec<Straggler> {
        let mut stragglers = Vec::new();
        let mut named_by_kind = BTreeMap::new();
        // Both maps are sorted, and one pass over them is far quicker than a search for each agent.
        let mut members = self.members().iter().peekable();
        for (id, pending) in &tally.seats.named {
            while members.next_if(|(other, _)| *other < id).is_some() {}
            let member = members.next_if(|(other, _)| *other == id).map(|(_, member)| member);
            let (state, reason) = state_of(&pending.answer, member, now);
            let limit = if pending.stale_before { MAX_NAMED_STALE } else { MAX_NAMED_STRAGGLERS };
            let named = named_by_kind.entry((state, pending.stale_before)).or_insert(0);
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
            (straggler.stale_before && straggler.state != StragglerState::Rejected, straggler.state)
        });
        stragglers
    }
}

/// Returns a pending agent's state, with its reason if it rejected the change.
fn state_of<'a>(
    answer: &'a Answer,
    member: Option<&Member>,
    now: Instant,
) -> (StragglerState, Option<&'a String>) {
    match (answer, member) {
        (Answer::Rejected(why), _) => (StragglerState::Rejected, Some(why)),
        (Answer::Unconfirmed, _) | (Answer::Awaited, None) => (StragglerState::NeverConfirmed, None),
        (Answer::Awaited, Some(member)) if member.is_live(now) => (StragglerState::Waiting, None),
        (Answer::Awaited, Some(_)) => (StragglerState::Stale, None),
    }
}
