//! The simulator runs one set of policies against the workload, event by event.
//!
//! Users arrive at random, whatever becomes of the users before them, as real ones do. A simulation
//! whose users waited their turn would hide overload.

mod calling;
mod event_queue;
mod reports;
mod serving;

use std::{collections::BTreeMap, ops::Range, rc::Rc, sync::Arc, time::Duration};

use calling::{Call, CallId, CallResult};
use event_queue::EventQueue;
use fastrand::Rng;
use fusebox_engine::{Assignment, DependencyState, Overrides, Tick};
use fusebox_shared::{Name, counters::Counter, protocol::BreakerState};
pub use reports::AgentReport;
use serving::{Instance, Reply, Request, RequestId};
use slotmap::SlotMap;

use crate::{
    record::{CallTotals, Recorder},
    report::Outcome,
    scenario::Scenario,
    topology::Topology,
    workload::{Capacity, Workload},
};

const MAX_EVENTS: u64 = 200_000_000;
/// This limits the requests in progress and the pending events together, and so the memory.
const MAX_PENDING: usize = 2_000_000;

enum Event {
    NextSecond,
    NextUser,
    Arrived(RequestId),
    WorkDone {
        service: u16,
        instance: u16,
        request: RequestId,
    },
    /// The extra time of the latency scenario has passed.
    DelayOver(RequestId),
    Expired(RequestId),
    /// The request's caller has stopped waiting for it.
    Abandoned(RequestId),
    Replied(CallId, RequestId, Reply),
    /// The bulkhead has given a permit to a queued call.
    CallWoken(CallId),
    CallTimer(CallId),
    CallReturned(RequestId, CallResult),
}

struct Service {
    name: Name,
    capacity: Capacity,
    instances: Vec<Instance>,
    /// The edges that a request calls, one round after another. Those of one round run in parallel.
    rounds: Vec<Vec<usize>>,
}

/// One service's use of one dependency.
struct Edge {
    name: String,
    dependency: Name,
    callee: usize,
    calls_per_request: f64,
    is_required: bool,
    /// The rehearsed brownout skips this call.
    is_relieved: bool,
    /// Each instance of the caller has its own agent, and so its own state.
    states: Vec<DependencyState<CallId>>,
}

pub struct Simulator {
    workload: Rc<Workload>,
    /// The entry service is first.
    services: Vec<Service>,
    /// This is `None` if these policies never call the target.
    target: Option<usize>,
    edges: Vec<Edge>,
    requests: SlotMap<RequestId, Request>,
    calls: SlotMap<CallId, Call>,
    queue: EventQueue<Event>,
    /// Arrivals have a generator of their own, so that every set of policies meets the same users.
    arrivals_rng: Rng,
    rng: Rng,
    recorder: Recorder,
    /// The second that is being simulated.
    second: u32,
    events_handled: u64,
}

fn tick(second: u32) -> Tick {
    Tick::START + Duration::from_secs(second.into())
}

impl Simulator {
    pub fn new(workload: Rc<Workload>, topology: &Topology<'_>, seed: u64) -> Self {
        let indexes: BTreeMap<&Name, usize> = topology
            .nodes
            .iter()
            .map(|node| node.name)
            .zip(0..)
            .collect();
        let mut services = Vec::new();
        let mut edges = Vec::new();
        for node in &topology.nodes {
            let capacity = workload.services[node.name];
            let brownout = workload
                .brownout
                .as_ref()
                .filter(|brownout| brownout.service == *node.name);
            let switch = brownout.and_then(|brownout| node.policy?.switches.get(&brownout.switch));
            let mut rounds: Vec<Vec<usize>> = Vec::new();
            let mut round_of_group = BTreeMap::new();
            for &(name, settings) in &node.calls {
                let round = match &settings.parallel_group {
                    Some(group) => *round_of_group.entry(group).or_insert(rounds.len()),
                    None => rounds.len(),
                };
                if round == rounds.len() {
                    rounds.push(Vec::new());
                }
                rounds[round].push(edges.len());

                let shared = Arc::new(settings.clone());
                let new_state = |_| {
                    let mut state =
                        DependencyState::new(shared.clone(), Overrides::default(), Tick::START);
                    state.set_quota_shares(
                        name,
                        |_| Some(1.0 / f64::from(capacity.fleet_size)),
                        capacity.fleet_size,
                        Tick::START,
                    );
                    state
                };
                edges.push(Edge {
                    name: format!("{} → {name}", node.name),
                    dependency: name.clone(),
                    callee: indexes[&settings.service],
                    calls_per_request: workload.calls.per_request(node.name, (name, settings)),
                    is_required: settings.required,
                    is_relieved: switch.is_some_and(|switch| switch.relieves.contains(name)),
                    states: (0..capacity.instances).map(new_state).collect(),
                });
            }
            let instances = (0..capacity.instances)
                .map(|_| Instance::new(node.policy, capacity))
                .collect();
            services.push(Service {
                name: node.name.clone(),
                capacity,
                instances,
                rounds,
            });
        }
        let mut arrivals_rng = Rng::with_seed(seed);
        let mut simulator = Self {
            target: indexes.get(&workload.target).copied(),
            recorder: Recorder::new(&workload),
            workload,
            services,
            edges,
            requests: SlotMap::with_key(),
            calls: SlotMap::with_key(),
            queue: EventQueue::new(),
            rng: arrivals_rng.fork(),
            arrivals_rng,
            second: 0,
            events_handled: 0,
        };
        simulator.queue.schedule(tick(1), Event::NextSecond);
        simulator.schedule_next_user();
        simulator
    }

    /// The simulation runs past its end, until the last user who counts has an answer or has left.
    fn last_second(&self) -> u32 {
        self.workload.end + self.workload.patience.as_secs_f64().ceil() as u32
    }

    pub fn progress(&self) -> f64 {
        f64::from(self.second) / f64::from(self.last_second())
    }

    /// Handles at most this many events.
    pub fn advance(&mut self, events: u32) -> Result<(), String> {
        let last_second = self.last_second();
        for _ in 0..events {
            self.events_handled += 1;
            if self.events_handled > MAX_EVENTS
                || self.requests.len() + self.queue.len() > MAX_PENDING
            {
                return Err(format!(
                    "at {} s, retries had made more requests than can be simulated: assume a lower rate, \
                     fewer instances or less time",
                    self.second
                ));
            }
            match self.queue.pop() {
                Some(event) if self.second < last_second => self.handle(event),
                _ => break,
            }
        }
        Ok(())
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::NextSecond => self.on_next_second(),
            Event::NextUser => self.on_next_user(),
            Event::Arrived(request) => self.on_arrived(request),
            Event::WorkDone {
                service,
                instance,
                request,
            } => {
                self.on_work_done(service.into(), instance.into(), request);
            }
            Event::DelayOver(request) => self.resume_request(request),
            Event::Expired(request) => self.on_expired(request),
            Event::Abandoned(request) => self.on_abandoned(request),
            Event::Replied(call, request, reply) => self.on_reply(call, request, reply),
            Event::CallWoken(call) => self.on_call_woken(call),
            Event::CallTimer(call) => self.on_call_timer(call),
            Event::CallReturned(request, result) => self.on_call_returned(request, result),
        }
    }

    pub fn outcome(&self) -> Outcome {
        self.recorder.outcome(&self.workload)
    }

    /// Returns the scenario, if this service is suffering it now.
    fn trouble_at(&self, service: usize) -> Option<Scenario> {
        (self.target == Some(service) && self.workload.trouble.contains(&self.second))
            .then_some(self.workload.scenario)
    }

    /// Users are drawn at the highest rate of the run. Outside a spike, only some of them arrive.
    fn schedule_next_user(&mut self) {
        let spike = if self.workload.scenario == Scenario::Spike {
            self.workload.spike
        } else {
            1.0
        };
        let gap = -libm::log(1.0 - self.arrivals_rng.f64()) / (self.workload.rate * spike);
        self.queue.schedule(
            self.queue.now + Duration::from_secs_f64(gap.min(1e6)),
            Event::NextUser,
        );
    }

    fn on_next_user(&mut self) {
        let is_outside_spike = self.workload.scenario == Scenario::Spike
            && !self.workload.trouble.contains(&self.second);
        if !is_outside_spike || self.arrivals_rng.f64() * self.workload.spike < 1.0 {
            self.recorder.count_request(self.second);
            self.send_request(0, None, self.queue.now + self.workload.patience);
        }
        self.schedule_next_user();
    }

    fn on_next_second(&mut self) {
        for (index, Edge { name, states, .. }) in self.edges.iter().enumerate() {
            let breakers = states
                .iter()
                .filter_map(|state| state.breaker_state(Assignment::default()));
            let open = breakers
                .filter(|breaker| *breaker != BreakerState::Closed)
                .count();
            self.recorder.record_breakers(
                self.second,
                index,
                name,
                open as f64 / states.len() as f64,
            );
        }
        self.second += 1;
        self.queue
            .schedule(tick(self.second + 1), Event::NextSecond);

        let Range { start, end } = self.workload.trouble;
        if self.second == start {
            self.recorder.totals_at_trouble_start = self.totals_to_target();
        } else if self.second == end {
            self.recorder.totals_at_trouble_end = self.totals_to_target();
            // A target that hung takes up its backlog again.
            if let Some(target) = self.target {
                for instance in 0..self.services[target].instances.len() {
                    self.assign_workers(target, instance);
                }
            }
        }
    }

    fn totals_to_target(&self) -> CallTotals {
        let mut totals = CallTotals::default();
        for edge in self
            .edges
            .iter()
            .filter(|edge| Some(edge.callee) == self.target)
        {
            for state in &edge.states {
                totals.calls += state.counts()[Counter::Calls];
                totals.attempts += state.counts()[Counter::Attempts];
            }
        }
        totals
    }
}
