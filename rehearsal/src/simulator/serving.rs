//! The inbound half of a simulated service. A request goes through the agent's
//! [`AdmissionController`], waits for a worker, does its own work, makes its calls and is answered.

use crate::workload::Capacity;
use fusebox_shared::quota::{QuotaId, QuotaShare, QuotaShares};
use std::{collections::VecDeque, f64::consts::TAU, time::Duration};

use fusebox_engine::{
    AdmissionController, AdmissionPermit, AdmissionRequest, Outcome, RejectReason, Tick,
};
use fusebox_shared::{counters::Served, policy::Policy, priority::Priority};

use super::{
    Event, Simulator,
    calling::{CallId, CallResult},
};
use crate::scenario::Scenario;

slotmap::new_key_type! { pub struct RequestId; }

const UNAVAILABLE: Outcome = Outcome::Status(503);

pub struct Instance {
    pub admission: AdmissionController,
    busy_workers: u32,
    /// The requests that wait for a worker. Those that have ended are skipped when they come up.
    backlog: VecDeque<RequestId>,
    /// The number of requests in the backlog that have not ended.
    waiting: u32,
}

pub struct Request {
    service: usize,
    pub instance: usize,
    /// This is `None` for a user's request.
    caller: Option<CallId>,
    sent_at: Tick,
    /// The moment at which its caller stops waiting.
    wanted_until: Tick,
    pub permit: Option<AdmissionPermit>,
    is_waiting: bool,
    is_browned_out: bool,
    next_round: usize,
    /// The calls of the current round.
    calls: Vec<CallId>,
    pending_calls: usize,
    worst_result: CallResult,
}

#[derive(Clone, Copy)]
pub struct Reply {
    pub outcome: Outcome,
    pub retry_after_s: u16,
    pub is_degraded: bool,
}

impl Reply {
    fn of(outcome: Outcome) -> Self {
        Self {
            outcome,
            retry_after_s: 0,
            is_degraded: false,
        }
    }
}

impl Instance {
    pub fn new(policy: Option<&Policy>, capacity: Capacity) -> Self {
        let inbound = policy
            .map(|policy| policy.inbound.clone())
            .unwrap_or_default();
        let slos = policy.map(|policy| policy.slos.clone()).unwrap_or_default();
        let mut admission = AdmissionController::default();
        admission.reconfigure(inbound, &slos, None, Tick::START);
        let own = QuotaShare {
            quota: QuotaId::default(),
            share: 1.0 / f64::from(capacity.fleet_size),
        };
        let shares = QuotaShares {
            shares: vec![own],
            instances: capacity.fleet_size,
            next_ms: 0,
        };
        admission.set_quota_shares(&shares, Tick::START);
        Self {
            admission,
            busy_workers: 0,
            backlog: VecDeque::new(),
            waiting: 0,
        }
    }
}

impl Simulator {
    /// Sends a request to a random instance of a service.
    pub(super) fn send_request(
        &mut self,
        service: usize,
        caller: Option<CallId>,
        wanted_until: Tick,
    ) -> RequestId {
        let instance = self.rng.u32(..self.services[service].capacity.instances) as usize;
        let is_browned_out = match &self.workload.brownout {
            Some(brownout) => self.second >= brownout.from && self.rng.f64() < brownout.share,
            None => false,
        };
        let id = self.requests.insert(Request {
            service,
            instance,
            caller,
            sent_at: self.queue.now,
            wanted_until,
            permit: None,
            is_waiting: false,
            is_browned_out,
            next_round: 0,
            calls: Vec::new(),
            pending_calls: 0,
            worst_result: CallResult::Full,
        });
        if self.target == Some(service) {
            self.recorder.count_load(self.second);
        }
        self.queue.push_immediate(Event::Arrived(id));
        id
    }

    pub(super) fn on_arrived(&mut self, id: RequestId) {
        let Some(&Request {
            service,
            instance,
            wanted_until,
            caller,
            ..
        }) = self.requests.get(id)
        else {
            return;
        };
        let now = self.queue.now;
        let capacity = self.services[service].capacity;
        let trouble = self.trouble_at(service);
        let server = &mut self.services[service].instances[instance];

        let allowed = capacity.drops_abandoned.then(|| wanted_until.since(now));
        let admission_request = AdmissionRequest {
            priority: Priority::P0,
            cost: 1,
            key: None,
            allowed,
        };
        let permit = match server.admission.admit(admission_request, now) {
            Ok(permit) => permit,
            Err(rejected) => {
                let retry_after_s = rejected
                    .retry_after_seconds()
                    .unwrap_or(0)
                    .try_into()
                    .unwrap_or(u16::MAX);
                let outcome = Outcome::Status(rejected.why.status());
                return self.answer(
                    id,
                    Reply {
                        retry_after_s,
                        ..Reply::of(outcome)
                    },
                );
            }
        };
        // If the caller gives up at the same moment, that ends the request, and no timer is needed.
        if permit.deadline < Tick::NEVER && (caller.is_none() || permit.deadline != wanted_until) {
            self.queue.schedule(permit.deadline, Event::Expired(id));
        }
        let request = &mut self.requests[id];
        request.permit = Some(permit);

        let fails = trouble.is_some_and(|scenario| self.rng.f64() < scenario.error_share());
        let has_worker =
            server.busy_workers < capacity.workers && trouble != Some(Scenario::Recovery);
        if fails || (!has_worker && server.waiting >= capacity.queue) {
            return self.answer(id, Reply::of(UNAVAILABLE));
        }
        request.is_waiting = true;
        server.waiting += 1;
        server.backlog.push_back(id);
        self.assign_workers(service, instance);
    }

    /// Gives free workers to the requests that have waited longest.
    pub(super) fn assign_workers(&mut self, service: usize, instance: usize) {
        let hangs = self.trouble_at(service) == Some(Scenario::Recovery);
        let capacity = self.services[service].capacity;
        let server = &mut self.services[service].instances[instance];
        while let Some(&id) = server.backlog.front() {
            if let Some(request) = self.requests.get_mut(id) {
                if hangs || server.busy_workers >= capacity.workers {
                    break;
                }
                request.is_waiting = false;
                server.waiting -= 1;
                server.busy_workers += 1;
                // The time of the work is log-normal. The Box-Muller transform gives the normal
                // part.
                let normal = libm::sqrt(-2.0 * libm::log(1.0 - self.rng.f64()))
                    * libm::cos(TAU * self.rng.f64());
                let crowding =
                    (f64::from(server.waiting) / f64::from(capacity.workers) / 10.0).min(1.0);
                let seconds = capacity.median
                    * libm::exp(capacity.sigma * normal)
                    * (1.0 + self.workload.contention * crowding);
                let done = Event::WorkDone {
                    service: service as u16,
                    instance: instance as u16,
                    request: id,
                };
                self.queue.schedule(
                    self.queue.now + Duration::from_nanos((seconds * 1e9) as u64),
                    done,
                );
            }
            server.backlog.pop_front();
        }
    }

    pub(super) fn on_work_done(&mut self, service: usize, instance: usize, id: RequestId) {
        self.services[service].instances[instance].busy_workers -= 1;
        self.assign_workers(service, instance);
        if self.trouble_at(service) == Some(Scenario::Latency) {
            self.queue
                .schedule(self.queue.now + self.workload.delay, Event::DelayOver(id));
        } else {
            self.resume_request(id);
        }
    }

    /// Makes a request's next round of calls once the last one has returned, or answers it.
    pub(super) fn resume_request(&mut self, id: RequestId) {
        while let Some(request) = self.requests.get_mut(id)
            && request.pending_calls == 0
        {
            if request.worst_result == CallResult::Failed {
                return self.answer(id, Reply::of(UNAVAILABLE));
            }
            let Request {
                service,
                next_round,
                ..
            } = *request;
            let Some(round) = self.services[service].rounds.get(next_round) else {
                let is_degraded = request.worst_result == CallResult::Degraded;
                return self.answer(
                    id,
                    Reply {
                        is_degraded,
                        ..Reply::of(Outcome::Success)
                    },
                );
            };
            request.next_round += 1;
            request.calls.clear();
            for index in 0..round.len() {
                self.call_edge(id, self.services[service].rounds[next_round][index]);
            }
        }
    }

    fn call_edge(&mut self, id: RequestId, edge: usize) {
        // A fraction of a call is made by that share of the requests.
        let calls = (self.edges[edge].calls_per_request + self.rng.f64()) as u32;
        if calls > 0 && self.requests[id].is_browned_out && self.edges[edge].is_relieved {
            self.requests[id].worst_result = CallResult::Degraded;
            return;
        }
        for _ in 0..calls {
            let call = self.start_call(id, edge);
            self.requests[id].calls.push(call);
            self.requests[id].pending_calls += 1;
        }
    }

    pub(super) fn on_call_returned(&mut self, id: RequestId, result: CallResult) {
        if let Some(request) = self.requests.get_mut(id) {
            request.pending_calls -= 1;
            request.worst_result = request.worst_result.max(result);
            self.resume_request(id);
        }
    }

    pub(super) fn on_expired(&mut self, id: RequestId) {
        self.answer(
            id,
            Reply::of(Outcome::Status(RejectReason::Deadline.status())),
        );
    }

    pub(super) fn on_abandoned(&mut self, id: RequestId) {
        if self
            .requests
            .get(id)
            .is_some_and(|request| self.services[request.service].capacity.drops_abandoned)
        {
            self.answer(id, Reply::of(Outcome::Cancelled));
        }
    }

    /// Ends a request, and cancels the calls that it still has out. Work that has begun keeps its
    /// worker until it is done.
    fn answer(&mut self, id: RequestId, reply: Reply) {
        let Some(request) = self.requests.remove(id) else {
            return;
        };
        let now = self.queue.now;
        let server = &mut self.services[request.service].instances[request.instance];
        let served = match reply.outcome {
            Outcome::Success if reply.is_degraded => Served::Degraded,
            Outcome::Success => Served::Full,
            _ => Served::Failed,
        };
        server.waiting -= u32::from(request.is_waiting);
        if let Some(permit) = request.permit {
            server.admission.finish(permit, served, now);
        }
        for call in request.calls {
            self.close_call(call);
        }
        match request.caller {
            Some(call) => self.queue.push_immediate(Event::Replied(call, id, reply)),
            None if now < request.wanted_until => {
                self.recorder.count_answer(request.sent_at, now, served)
            }
            None => {}
        }
    }
}
