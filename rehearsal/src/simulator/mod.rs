//! One set of policies, played through. Users arrive at random whatever becomes of the others, as real ones do.

mod calling;
mod event_queue;
mod serving;

use std::{collections::BTreeMap, ops::Range, rc::Rc, sync::Arc, time::Duration};

use calling::{CallId, Calling};
use event_queue::Agenda;
use fastrand::Rng;
use fusebox_engine::{Lane, Orders, Tick};
use fusebox_shared::{counters::Counter, policy::Dependency, protocol::BreakerState};
use serving::{Instance, Reply, Visit, VisitId};
use slotmap::SlotMap;

use crate::{
    Outcome, Scenario,
    record::Record,
    topology::Cast,
    workload::{Capacity, World},
};

const MOST_EVENTS: u64 = 200_000_000;
/// Requests in progress and timers together.
const MOST_AT_ONCE: usize = 2_000_000;

enum Event {
    Second,
    User,
    Arrive(VisitId),
    Worked { service: u16, instance: u16, visit: VisitId },
    Delayed(VisitId),
    Expire(VisitId),
    Abandon(VisitId),
    Reply(CallId, VisitId, Reply),
    Placed(CallId),
    Alarm(CallId),
    Returned(VisitId, calling::Return),
}

struct Service {
    capacity: Capacity,
    instances: Vec<Instance>,
    /// Edges, one round after another. Those of a round are called side by side.
    rounds: Vec<Vec<usize>>,
}

struct Edge {
    name: String,
    callee: usize,
    /// For each request.
    calls: f64,
    is_required: bool,
    is_relieved: bool,
    /// One for each instance of the caller.
    lanes: Vec<Lane<CallId>>,
}

pub struct Stage {
    pub world: Rc<World>,
    /// The entry is first.
    services: Vec<Service>,
    /// None if these policies never call it.
    target: Option<usize>,
    edges: Vec<Edge>,
    visits: SlotMap<VisitId, Visit>,
    calls: SlotMap<CallId, Calling>,
    agenda: Agenda<Event>,
    /// Apart from all other chance, so that every set of policies meets the same users.
    users: Rng,
    chance: Rng,
    record: Record,
    /// The second that is running.
    second: u32,
    events: u64,
}

fn tick(second: u32) -> Tick {
    Tick::START + Duration::from_secs(second.into())
}

impl Stage {
    pub fn new(world: Rc<World>, cast: &Cast<'_>) -> Self {
        let numbers = BTreeMap::from_iter(cast.members.iter().map(|member| member.name).zip(0..));
        let (mut services, mut edges) = (Vec::new(), Vec::new());
        for member in &cast.members {
            let capacity = world.services[member.name];
            let brownout = world.brownout.as_ref().filter(|it| it.service == *member.name);
            let switch = brownout.zip(member.policy).and_then(|(it, policy)| policy.switches.get(&it.switch));
            let mut rounds = Vec::<(&Dependency, Vec<usize>)>::new();
            for (name, settings) in &member.calls {
                let group = settings.parallel_group.as_ref();
                match rounds
                    .iter_mut()
                    .find(|(first, _)| group.is_some() && first.parallel_group.as_ref() == group)
                {
                    Some((_, round)) => round.push(edges.len()),
                    None => rounds.push((settings, vec![edges.len()])),
                }
                let shared = Arc::new((*settings).clone());
                let lane = |_| Lane::new(shared.clone(), Orders::default(), Tick::START);
                edges.push(Edge {
                    name: format!("{} → {name}", member.name),
                    callee: numbers[&settings.service],
                    calls: world.calls.made(member.name, (name, settings)),
                    is_required: settings.required,
                    is_relieved: switch.is_some_and(|switch| switch.relieves.contains(name)),
                    lanes: (0..capacity.instances).map(lane).collect(),
                });
            }
            let instances = (0..capacity.instances).map(|_| Instance::new(member.policy)).collect();
            services.push(Service {
                capacity,
                instances,
                rounds: rounds.into_iter().map(|(_, it)| it).collect(),
            });
        }
        let mut users = Rng::with_seed(world.seed);
        let mut stage = Self {
            target: numbers.get(&world.target).copied(),
            record: Record::new(&world),
            world,
            services,
            edges,
            visits: SlotMap::with_key(),
            calls: SlotMap::with_key(),
            agenda: Agenda::new(),
            chance: users.fork(),
            users,
            second: 0,
            events: 0,
        };
        stage.agenda.at(tick(1), Event::Second);
        stage.await_user();
        stage
    }

    /// It runs past the end until the last user who counts has had an answer or gone.
    fn last_second(&self) -> u32 {
        self.world.end + self.world.patience.as_secs_f64().ceil() as u32
    }

    pub fn progress(&self) -> f64 {
        f64::from(self.second) / f64::from(self.last_second())
    }

    pub fn advance(&mut self, events: u32) -> Result<(), String> {
        let last = self.last_second();
        for _ in 0..events {
            self.events += 1;
            if self.events > MOST_EVENTS || self.visits.len() + self.agenda.len() > MOST_AT_ONCE {
                let (second, remedy) = (self.second, "assume a lower rate, fewer instances or less time");
                return Err(format!(
                    "at {second} s, retries had made more requests than can be simulated: {remedy}"
                ));
            }
            match self.agenda.pop().filter(|_| self.second < last) {
                None => break,
                Some(Event::Second) => self.next_second(),
                Some(Event::User) => self.greet_user(),
                Some(Event::Arrive(visit)) => self.arrive(visit),
                Some(Event::Worked { service, instance, visit }) => {
                    self.worked(service.into(), instance.into(), visit)
                }
                Some(Event::Delayed(visit)) => self.go_on(visit),
                Some(Event::Expire(visit)) => self.expire(visit),
                Some(Event::Abandon(visit)) => self.abandon(visit),
                Some(Event::Reply(call, visit, reply)) => self.take_reply(call, visit, reply),
                Some(Event::Placed(call)) => self.placed(call),
                Some(Event::Alarm(call)) => self.alarm(call),
                Some(Event::Returned(visit, how)) => self.returned(visit, how),
            }
        }
        Ok(())
    }

    pub fn outcome(&self) -> Outcome {
        self.record.outcome(&self.world)
    }

    /// The scenario, if this service is suffering it now.
    fn trouble_at(&self, service: usize) -> Option<Scenario> {
        (self.target == Some(service) && self.world.trouble.contains(&self.second))
            .then_some(self.world.scenario)
    }

    /// Users are drawn at the highest rate, and outside a spike only some of them come.
    fn await_user(&mut self) {
        let spike = if self.world.scenario == Scenario::Spike { self.world.spike } else { 1.0 };
        let gap = -libm::log(1.0 - self.users.f64()) / (self.world.rate * spike);
        self.agenda.at(self.agenda.now + Duration::from_secs_f64(gap.min(1e6)), Event::User);
    }

    fn greet_user(&mut self) {
        let is_calm = self.world.scenario == Scenario::Spike && !self.world.trouble.contains(&self.second);
        if !is_calm || self.users.f64() * self.world.spike < 1.0 {
            self.record.asked(self.second);
            self.visit(0, None, self.agenda.now + self.world.patience);
        }
        self.await_user();
    }

    fn next_second(&mut self) {
        for (number, Edge { name, lanes, .. }) in self.edges.iter().enumerate() {
            let open =
                lanes.iter().filter(|lane| lane.breaker().is_some_and(|it| it != BreakerState::Closed));
            self.record.breakers(self.second, number, name, open.count() as f64 / lanes.len() as f64);
        }
        self.second += 1;
        self.agenda.at(tick(self.second + 1), Event::Second);
        let Range { start, end } = self.world.trouble;
        if self.second == start || self.second == end {
            let lanes =
                || self.edges.iter().filter(|it| Some(it.callee) == self.target).flat_map(|it| &it.lanes);
            let totals =
                [Counter::Calls, Counter::Attempts].map(|it| lanes().map(|lane| lane.counts()[it]).sum());
            self.record.sent[usize::from(self.second == end)] = totals;
        }
        if let Some(target) = self.target.filter(|_| self.second == end) {
            (0..self.services[target].instances.len()).for_each(|instance| self.work(target, instance));
        }
    }
}
