//! Drives the agent's [`Lane`](fusebox_engine::Lane) with simulated timers, as the agent drives it with real
//! ones. It decides nothing itself.

use std::time::Duration;

use fusebox_engine::{Admission, Attempt, Call, Ending, Outcome, Refusal, Terms, Tick, Ticket};

use super::{
    Event, Stage,
    serving::{Reply, VisitId},
};

slotmap::new_key_type! { pub struct CallId; }

/// What a call means for the request that made it. Best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Return {
    Full,
    Degraded,
    Failed,
}

pub struct Calling {
    visit: VisitId,
    edge: usize,
    instance: usize,
    call: Call,
    /// Timers cannot be taken back, so one that is not for this moment is passed over.
    alarm: Tick,
    ticket: Option<Ticket>,
    /// An attempt's request, and its hedge.
    out: [Option<(Attempt, VisitId)>; 2],
    /// How the one of the two that has ended went wrong.
    miss: Option<Reply>,
    /// What the caller would get of the attempts so far.
    last: Option<Reply>,
}

fn telling(earlier: Option<Reply>, later: Reply) -> Reply {
    earlier.filter(|earlier| !later.outcome.replaces(earlier.outcome)).unwrap_or(later)
}

impl Stage {
    pub(super) fn call(&mut self, visit: VisitId, edge: usize) -> CallId {
        let (instance, entry) = (self.visits[visit].instance, self.visits[visit].entry.as_ref());
        let terms = Terms {
            deadline: entry.map_or(Tick::NEVER, |it| it.deadline),
            repeatable: true,
            idempotent: true,
            keyed: true,
        };
        let call = self.edges[edge].lanes[instance].begin(terms, self.agenda.now);
        let (alarm, ticket, out, miss, last) = Default::default();
        let id = self.calls.insert(Calling { visit, edge, instance, call, alarm, ticket, out, miss, last });
        self.admit(id);
        id
    }

    fn set_alarm(&mut self, id: CallId, time: Tick) {
        self.calls[id].alarm = time;
        self.agenda.at(time, Event::Alarm(id));
    }

    fn promote(&mut self, edge: usize, instance: usize) {
        while let Some(waiter) = self.edges[edge].lanes[instance].promote() {
            self.agenda.then(Event::Placed(waiter));
        }
    }

    fn admit(&mut self, id: CallId) {
        let it = &mut self.calls[id];
        match self.edges[it.edge].lanes[it.instance].admit(&mut it.call, self.agenda.now, || id) {
            Admission::Go(attempt) => self.begin(id, Ok(attempt)),
            Admission::Refused(refusal) => self.begin(id, Err(refusal)),
            Admission::Wait(ticket) => {
                let until = ticket.until;
                it.ticket = Some(ticket);
                self.set_alarm(id, until);
            }
        }
    }

    pub(super) fn placed(&mut self, id: CallId) {
        let Some(it) = self.calls.get_mut(id) else { return };
        let Some(ticket) = it.ticket.take() else { return };
        let claimed = self.edges[it.edge].lanes[it.instance].claim(&mut it.call, ticket, self.agenda.now);
        let (edge, instance) = (it.edge, it.instance);
        self.promote(edge, instance);
        self.begin(id, claimed);
    }

    fn begin(&mut self, id: CallId, admitted: Result<Attempt, Refusal>) {
        match admitted {
            Ok(attempt) => {
                self.set_alarm(id, attempt.hedge_at.unwrap_or(attempt.until));
                self.send(id, 0, attempt);
            }
            Err(refusal) => {
                let last = self.calls[id].last;
                self.give_up(id, last.map_or(Ending::Rejected(refusal.by), |it| Ending::After(it.outcome)));
            }
        }
    }

    fn send(&mut self, id: CallId, leg: usize, attempt: Attempt) {
        let visit = self.visit(self.edges[self.calls[id].edge].callee, Some(id), attempt.until);
        self.calls[id].out[leg] = Some((attempt, visit));
    }

    pub(super) fn alarm(&mut self, id: CallId) {
        let now = self.agenda.now;
        let Some(it) = self.calls.get_mut(id).filter(|it| it.alarm == now) else { return };
        match it.out.iter().flatten().next().map(|(attempt, _)| attempt.until) {
            None if it.ticket.is_some() => self.placed(id),
            None => self.admit(id),
            Some(until) if now < until => {
                if let Some(hedge) = self.edges[it.edge].lanes[it.instance].hedge(&it.call, until, now) {
                    self.send(id, 1, hedge);
                }
                self.set_alarm(id, until);
            }
            Some(_) => {
                [1, 0].into_iter().for_each(|leg| self.finish(id, leg, Outcome::Timeout));
                self.missed(id, Reply::of(Outcome::Timeout));
            }
        }
    }

    /// Ends one request of an attempt, if it is out.
    fn finish(&mut self, id: CallId, leg: usize, outcome: Outcome) {
        let it = &mut self.calls[id];
        let Some((attempt, visit)) = it.out[leg].take() else { return };
        let (edge, instance) = (it.edge, it.instance);
        self.edges[edge].lanes[instance].finish(attempt, outcome, self.agenda.now, || self.chance.f64());
        self.promote(edge, instance);
        if matches!(outcome, Outcome::Timeout | Outcome::Cancelled) {
            self.agenda.then(Event::Abandon(visit));
        }
    }

    pub(super) fn take_reply(&mut self, id: CallId, visit: VisitId, reply: Reply) {
        let is_it = |out: &Option<(Attempt, VisitId)>| out.as_ref().is_some_and(|(_, sent)| *sent == visit);
        let Some(leg) = self.calls.get(id).and_then(|it| it.out.iter().position(is_it)) else { return };
        self.finish(id, leg, reply.outcome);
        let it = &mut self.calls[id];
        if reply.outcome == Outcome::Success {
            let how = if reply.is_degraded { Return::Degraded } else { Return::Full };
            self.agenda.then(Event::Returned(it.visit, how));
            self.cancel(id);
        } else if it.out[1 - leg].is_some() {
            it.miss = Some(reply);
        } else {
            self.missed(id, reply);
        }
    }

    fn missed(&mut self, id: CallId, reply: Reply) {
        let it = &mut self.calls[id];
        let miss = telling(it.miss.take(), reply);
        let last = *it.last.insert(telling(it.last, miss));
        let (lane, wait) =
            (&mut self.edges[it.edge].lanes[it.instance], Duration::from_secs(miss.retry_after_s.into()));
        match lane.retry(&mut it.call, miss.outcome, wait, self.agenda.now, self.chance.f64()) {
            Some(time) => self.set_alarm(id, time),
            None => self.give_up(id, Ending::After(last.outcome)),
        }
    }

    fn give_up(&mut self, id: CallId, ending: Ending) {
        let Some(it) = self.calls.remove(id) else { return };
        let goes_on = it.call.may_fall_back(ending) || !self.edges[it.edge].is_required;
        self.agenda.then(Event::Returned(it.visit, if goes_on { Return::Degraded } else { Return::Failed }));
    }

    /// Ends a call, and whatever it has out or waiting.
    pub(super) fn cancel(&mut self, id: CallId) {
        if self.calls.contains_key(id) {
            [0, 1].into_iter().for_each(|leg| self.finish(id, leg, Outcome::Cancelled));
        }
        if let Some(Calling { ticket: Some(ticket), edge, instance, .. }) = self.calls.remove(id) {
            self.edges[edge].lanes[instance].abandon(ticket, self.agenda.now);
            self.promote(edge, instance);
        }
    }
}
