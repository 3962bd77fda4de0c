//! Each dependency's lane, behind one short lock, and the rules that govern them.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU8, Ordering::Relaxed},
    },
};

use fusebox_engine as call;
use fusebox_engine::{Orders, Tick};
use fusebox_shared::{
    Name, Time,
    lever::OverrideKind,
    limits::UNDECLARED_DEPENDENCIES,
    policy::{Dependency, Policy},
    priority::Priority,
    protocol::{Ability, DependencyStatus, SnapshotOverride, Transition},
    text::{clipped, quoted},
};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::{clock::Clock, http::DependencyState};

/// What a snapshot says about calls.
#[derive(Default)]
pub struct Rules {
    pub policy: Option<Arc<Policy>>,
    pub shed_from: Option<Priority>,
    orders: BTreeMap<Name, Orders>,
}

impl Rules {
    /// `ours` turns the server's time into the agent's.
    pub fn new(
        policy: Option<Arc<Policy>>,
        overrides: &[SnapshotOverride],
        ours: impl Fn(Time) -> Tick,
    ) -> Self {
        let (mut orders, mut shed) = (BTreeMap::<Name, Orders>::new(), Vec::new());
        for held in overrides {
            let on = orders.entry(held.target.clone()).or_default();
            match held.kind {
                OverrideKind::ForceOpen => on.forced_open = true,
                OverrideKind::ForceClosed => {
                    on.forced_closed_until =
                        on.forced_closed_until.max(held.until.map_or(Tick::START, &ours));
                }
                OverrideKind::StopRetries => on.retries_stopped = true,
                OverrideKind::Shed => shed.extend(held.target.parse::<Priority>()),
                OverrideKind::Brownout | OverrideKind::Kill => {}
            }
        }
        Self { policy, shed_from: shed.into_iter().min(), orders }
    }

    fn declared(&self, name: &str) -> Option<&Dependency> {
        self.policy.as_ref()?.dependencies.get(name)
    }

    fn of(&self, name: &str) -> (Arc<Dependency>, Orders) {
        (
            Arc::new(self.declared(name).cloned().unwrap_or_else(Dependency::undeclared)),
            self.orders.get(name).copied().unwrap_or_default(),
        )
    }
}

pub type Machine = call::Lane<oneshot::Sender<()>>;

pub struct Lane {
    pub name: Box<str>,
    pub clock: Clock,
    /// Set by the dependency's first HTTP layer.
    pub http: OnceLock<Arc<DependencyState>>,
    abilities: AtomicU8,
    machine: Mutex<Machine>,
}

impl Lane {
    /// Runs one step of the machine, and then does what it leaves to its driver.
    #[inline]
    pub fn with<T>(&self, step: impl FnOnce(&mut Machine) -> T) -> T {
        let mut machine = self.machine.lock();
        let before = machine.transitions().0;
        let output = step(&mut machine);
        while let Some(waiter) = machine.promote() {
            // A call that has stopped listening still returns its place, with its ticket.
            let _ = waiter.send(());
        }
        if let (after, Some(transition)) = machine.transitions()
            && after != before
        {
            let transition = transition.clone();
            drop(machine);
            self.announce(&transition);
        }
        output
    }

    #[cold]
    fn announce(&self, Transition { to, why, .. }: &Transition) {
        tracing::warn!(dependency = &*self.name, breaker = to.as_str(), why, "a breaker changed its state");
    }

    #[inline]
    pub fn provide(&self, ability: Ability) {
        let bit = 1 << ability as u8;
        if self.abilities.load(Relaxed) & bit == 0 {
            self.abilities.fetch_or(bit, Relaxed);
        }
    }

    fn status(&self) -> DependencyStatus {
        let provided =
            Ability::ALL.iter().filter(|ability| self.abilities.load(Relaxed) & 1 << **ability as u8 != 0);
        let abilities = provided.map(ToString::to_string).collect();
        self.with(|machine| machine.status(abilities, self.clock.now()))
    }
}

pub struct Lanes {
    clock: Clock,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    rules: Rules,
    lanes: BTreeMap<Name, Arc<Lane>>,
    /// The first name that got a lane which no policy can reach.
    stray: Option<String>,
}

impl Lanes {
    pub fn new(clock: Clock) -> Self {
        Self { clock, table: Mutex::default() }
    }

    pub fn get(&self, name: &str) -> Arc<Lane> {
        let Table { rules, lanes, stray } = &mut *self.table.lock();
        if let Some(lane) = lanes.get(name) {
            return lane.clone();
        }
        let (settings, orders) = rules.of(name);
        let machine = Mutex::new(Machine::new(settings, orders, self.clock.now()));
        let lane = Arc::new(Lane {
            name: name.into(),
            clock: self.clock,
            http: OnceLock::new(),
            abilities: AtomicU8::new(0),
            machine,
        });
        // Until a policy has come, any name may turn out to be in it.
        let spare = if rules.policy.is_some() { 0 } else { fusebox_shared::limits::DEPENDENCIES };
        let undeclared = || lanes.keys().filter(|name| rules.declared(name).is_none()).count();
        match name.parse() {
            Ok(name)
                if rules.declared(&lane.name).is_some() || undeclared() < UNDECLARED_DEPENDENCIES + spare =>
            {
                lanes.insert(name, lane.clone());
            }
            Ok(_) => {
                _ = stray.get_or_insert(format!("{} is past the limit of 100 undeclared ones", quoted(name)))
            }
            Err(why) => _ = stray.get_or_insert(why),
        }
        lane
    }

    pub fn adopt(&self, rules: Rules) {
        let mut table = self.table.lock();
        for (name, lane) in &table.lanes {
            let (settings, orders) = rules.of(name);
            lane.with(|machine| machine.adopt(settings, orders, self.clock.now()));
        }
        table.rules = rules;
    }

    /// Declared dependencies come first, if there are more than a report may hold.
    pub fn status(&self) -> BTreeMap<Name, DependencyStatus> {
        let table = self.table.lock();
        let (mut lanes, undeclared): (Vec<_>, Vec<_>) =
            table.lanes.iter().partition(|(name, _)| table.rules.declared(name).is_some());
        lanes.extend(undeclared.into_iter().take(UNDECLARED_DEPENDENCIES));
        lanes.into_iter().map(|(name, lane)| (name.clone(), lane.status())).collect()
    }

    pub fn warning(&self) -> Option<String> {
        let table = self.table.lock();
        table.stray.as_ref().map(|why| format!("No policy can govern a dependency: {}", clipped(why, 200)))
    }
}
