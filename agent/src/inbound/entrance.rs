//! The door that all of an agent's inbound layers share.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use fusebox_engine::{Arrival, Door, Entry, Quota, Tick, TurnedAway};
use fusebox_shared::{counters::Served, protocol::InboundStatus};
use parking_lot::Mutex;

use crate::{Deadline, clock::Clock, lanes::Rules};

#[derive(Clone)]
pub struct Entrance(Arc<Shared>);

struct Shared {
    clock: Clock,
    door: Mutex<Door>,
    guarded: AtomicBool,
    keyed: AtomicBool,
}

/// A request in progress. One that is dropped, because its caller left or its handler panicked, has failed.
pub struct Visit {
    entrance: Entrance,
    entry: Option<Entry>,
    pub deadline: Option<Deadline>,
    pub quota: Option<Quota>,
}

impl Entrance {
    pub fn new(clock: Clock) -> Self {
        let (door, guarded, keyed) = Default::default();
        Self(Arc::new(Shared { clock, door, guarded, keyed }))
    }

    pub fn adopt(&self, rules: &Rules) {
        let (inbound, slos) =
            rules.policy.as_ref().map(|it| (it.inbound.clone(), it.slos.clone())).unwrap_or_default();
        self.0.door.lock().adopt(inbound, &slos, rules.shed_from, self.0.clock.now());
    }

    /// Notes that a layer now stands before a service.
    pub fn guard(&self, keyed: bool) {
        self.0.guarded.store(true, Relaxed);
        self.0.keyed.fetch_or(keyed, Relaxed);
    }

    pub fn admit(&self, arrival: Arrival) -> Result<Visit, TurnedAway> {
        let (clock, now) = (self.0.clock, self.0.clock.now());
        let entry = self.0.door.lock().admit(arrival, now)?;
        let deadline = (entry.deadline != Tick::NEVER).then(|| Deadline(clock.instant(entry.deadline)));
        Ok(Visit { entrance: self.clone(), deadline, quota: entry.quota, entry: Some(entry) })
    }

    pub fn status(&self) -> Option<InboundStatus> {
        self.0.guarded.load(Relaxed).then(|| self.0.door.lock().status(self.0.keyed.load(Relaxed)))
    }
}

impl Visit {
    pub fn leave_as(&mut self, served: Served) {
        let Shared { clock, door, .. } = &*self.entrance.0;
        self.entry.take().into_iter().for_each(|entry| door.lock().leave(entry, served, clock.now()));
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.leave_as(Served::Failed);
    }
}
