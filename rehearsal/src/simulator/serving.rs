//! A request at one service: admission by the agent's [`Door`], a wait for a worker, its own work, and its calls.

use std::{
    collections::{BTreeMap, VecDeque},
    f64::consts::TAU,
    time::Duration,
};

use fusebox_engine::{Arrival, Door, Entry, Outcome, Tick, Unwelcome};
use fusebox_shared::{counters::Served, policy::Policy, priority::Priority};

use super::{
    Event, Stage,
    calling::{CallId, Return},
};
use crate::Scenario;

slotmap::new_key_type! { pub struct VisitId; }

pub struct Instance {
    door: Door,
    working: u32,
    /// With some that have been dropped, which `waiting` does not count.
    queue: VecDeque<VisitId>,
    waiting: u32,
}

pub struct Visit {
    service: usize,
    pub instance: usize,
    /// None for a user.
    caller: Option<CallId>,
    began: Tick,
    /// When its caller stops waiting.
    wanted_until: Tick,
    pub entry: Option<Entry>,
    is_waiting: bool,
    is_browned_out: bool,
    next_round: usize,
    calls: Vec<CallId>,
    /// The calls of this round that have not returned.
    awaited: usize,
    so_far: Return,
}

#[derive(Clone, Copy)]
pub struct Reply {
    pub outcome: Outcome,
    pub retry_after_s: u16,
    pub is_degraded: bool,
}

impl Reply {
    pub fn of(outcome: Outcome) -> Self {
        Self { outcome, retry_after_s: 0, is_degraded: false }
    }
}

const UNAVAILABLE: Outcome = Outcome::Status(503);

impl Instance {
    pub fn new(policy: Option<&Policy>) -> Self {
        let mut door = Door::default();
        door.adopt(
            policy.map(|it| it.inbound.clone()).unwrap_or_default(),
            &BTreeMap::new(),
            None,
            Tick::START,
        );
        Self { door, working: 0, queue: VecDeque::new(), waiting: 0 }
    }
}

impl Stage {
    /// Sends a request to any one of a service's instances.
    pub(super) fn visit(&mut self, service: usize, caller: Option<CallId>, wanted_until: Tick) -> VisitId {
        let brownout = self.world.brownout.as_ref().filter(|it| self.second >= it.from);
        let visit = self.visits.insert(Visit {
            service,
            instance: self.chance.u32(..self.services[service].capacity.instances) as usize,
            caller,
            began: self.agenda.now,
            wanted_until,
            entry: None,
            is_waiting: false,
            is_browned_out: brownout.is_some_and(|it| self.chance.f64() < it.share),
            next_round: 0,
            calls: Vec::new(),
            awaited: 0,
            so_far: Return::Full,
        });
        if self.target == Some(service) {
            self.record.loaded(self.second);
        }
        self.agenda.then(Event::Arrive(visit));
        visit
    }

    pub(super) fn arrive(&mut self, id: VisitId) {
        let Some(&Visit { service, instance, wanted_until, caller, .. }) = self.visits.get(id) else {
            return;
        };
        let (now, capacity, trouble) =
            (self.agenda.now, self.services[service].capacity, self.trouble_at(service));
        let here = &mut self.services[service].instances[instance];
        let allowed = capacity.drops_abandoned.then(|| wanted_until.since(now));
        let entry = match here
            .door
            .admit(Arrival { priority: Priority::P0, cost: 1, key: None, allowed }, now)
        {
            Ok(entry) => entry,
            Err(refused) => {
                let retry_after_s =
                    refused.retry_after_seconds().map_or(0, |it| it.try_into().unwrap_or(u16::MAX));
                return self
                    .answer(id, Reply { retry_after_s, ..Reply::of(Outcome::Status(refused.why.status())) });
            }
        };
        // A caller that gives up at the same moment ends it anyway.
        if entry.deadline < Tick::NEVER && (caller.is_none() || entry.deadline != wanted_until) {
            self.agenda.at(entry.deadline, Event::Expire(id));
        }
        let visit = &mut self.visits[id];
        visit.entry = Some(entry);
        let has_worker = here.working < capacity.workers && trouble != Some(Scenario::Recovery);
        if trouble.is_some_and(|it| self.chance.f64() < it.errors())
            || !(has_worker || here.waiting < capacity.queue)
        {
            return self.answer(id, Reply::of(UNAVAILABLE));
        }
        visit.is_waiting = true;
        here.waiting += 1;
        here.queue.push_back(id);
        self.work(service, instance);
    }

    /// Gives free workers to those who have waited longest.
    pub(super) fn work(&mut self, service: usize, instance: usize) {
        let (hangs, capacity) =
            (self.trouble_at(service) == Some(Scenario::Recovery), self.services[service].capacity);
        let here = &mut self.services[service].instances[instance];
        while let Some(&id) = here.queue.front() {
            if let Some(visit) = self.visits.get_mut(id) {
                if hangs || here.working >= capacity.workers {
                    break;
                }
                (visit.is_waiting, here.waiting, here.working) = (false, here.waiting - 1, here.working + 1);
                let normal = libm::sqrt(-2.0 * libm::log(1.0 - self.chance.f64()))
                    * libm::cos(TAU * self.chance.f64());
                let crowd = (f64::from(here.waiting) / f64::from(capacity.workers) / 10.0).min(1.0);
                let seconds = capacity.median
                    * libm::exp(capacity.sigma * normal)
                    * (1.0 + self.world.contention * crowd);
                let worked = Event::Worked { service: service as u16, instance: instance as u16, visit: id };
                self.agenda.at(self.agenda.now + Duration::from_nanos((seconds * 1e9) as u64), worked);
            }
            here.queue.pop_front();
        }
    }

    pub(super) fn worked(&mut self, service: usize, instance: usize, id: VisitId) {
        self.services[service].instances[instance].working -= 1;
        self.work(service, instance);
        match self.trouble_at(service) {
            Some(Scenario::Latency) => self.agenda.at(self.agenda.now + self.world.delay, Event::Delayed(id)),
            _ => self.go_on(id),
        }
    }

    /// Makes the next round of calls, or answers.
    pub(super) fn go_on(&mut self, id: VisitId) {
        while let Some(visit) = self.visits.get_mut(id).filter(|visit| visit.awaited == 0) {
            let (service, round, is_browned_out) = (visit.service, visit.next_round, visit.is_browned_out);
            let edges = self.services[service].rounds.get(round).map(Vec::len);
            let Some(edges) = edges.filter(|_| visit.so_far != Return::Failed) else {
                let reply = match visit.so_far {
                    Return::Failed => Reply::of(UNAVAILABLE),
                    served => {
                        Reply { is_degraded: served == Return::Degraded, ..Reply::of(Outcome::Success) }
                    }
                };
                return self.answer(id, reply);
            };
            visit.next_round += 1;
            visit.calls.clear();
            for place in 0..edges {
                let edge = self.services[service].rounds[round][place];
                let calls = (self.edges[edge].calls + self.chance.f64()) as u32;
                if calls > 0 && is_browned_out && self.edges[edge].is_relieved {
                    self.visits[id].so_far = Return::Degraded;
                    continue;
                }
                for _ in 0..calls {
                    let call = self.call(id, edge);
                    self.visits[id].calls.push(call);
                    self.visits[id].awaited += 1;
                }
            }
        }
    }

    pub(super) fn returned(&mut self, id: VisitId, how: Return) {
        if let Some(visit) = self.visits.get_mut(id) {
            (visit.awaited, visit.so_far) = (visit.awaited - 1, visit.so_far.max(how));
            self.go_on(id);
        }
    }

    pub(super) fn expire(&mut self, id: VisitId) {
        self.answer(id, Reply::of(Outcome::Status(Unwelcome::Deadline.status())));
    }

    pub(super) fn abandon(&mut self, id: VisitId) {
        if self.visits.get(id).is_some_and(|visit| self.services[visit.service].capacity.drops_abandoned) {
            self.answer(id, Reply::of(Outcome::Cancelled));
        }
    }

    /// Ends a request, and the calls that it still has out. Work that has begun keeps its worker.
    fn answer(&mut self, id: VisitId, reply: Reply) {
        let Some(visit) = self.visits.remove(id) else { return };
        let (now, here) = (self.agenda.now, &mut self.services[visit.service].instances[visit.instance]);
        let served = match reply.outcome {
            Outcome::Success if reply.is_degraded => Served::Degraded,
            Outcome::Success => Served::Full,
            _ => Served::Failed,
        };
        here.waiting -= u32::from(visit.is_waiting);
        if let Some(entry) = visit.entry {
            here.door.leave(entry, served, now);
        }
        visit.calls.into_iter().for_each(|call| self.cancel(call));
        match visit.caller {
            Some(call) => self.agenda.then(Event::Reply(call, id, reply)),
            None if now < visit.wanted_until => self.record.answered(visit.began, now, served),
            None => {}
        }
    }
}
