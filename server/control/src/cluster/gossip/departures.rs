//! Repeats to the other replicas that an agent has signed off or was retired.
//!
//! An agent signs off only once. A replica that missed it would count the agent as stale for ten
//! minutes, and pause a rollout that had it as a canary. So the message is repeated for those ten
//! minutes.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use fusebox_domain::{
    fleet::FORGOTTEN_AFTER,
    ids::{AgentId, ServiceId},
};
use parking_lot::Mutex;

use crate::cluster::{Cluster, message::FleetEvent};

const MAX_DEPARTURES: usize = 50_000;
/// A departure counts as recent for this long.
const RECENT: Duration = Duration::from_secs(30);

/// The departures that this replica was the first to hear of, oldest first.
#[derive(Default)]
pub struct Departures(Mutex<VecDeque<Departure>>);

#[derive(Clone)]
struct Departure {
    service: ServiceId,
    agent: AgentId,
    was_retired: bool,
    at: Instant,
}

impl Departures {
    /// Remembers `event` if it is a departure.
    pub fn record(&self, service: &ServiceId, event: &FleetEvent) {
        let (FleetEvent::SignedOff(agent) | FleetEvent::Retired(agent)) = event else {
            return;
        };
        let mut departures = self.0.lock();
        if departures.len() == MAX_DEPARTURES {
            departures.pop_front();
        }
        departures.push_back(Departure {
            service: service.clone(),
            agent: agent.clone(),
            was_retired: matches!(event, FleetEvent::Retired(_)),
            at: Instant::now(),
        });
    }

    fn younger_than(&self, age: Duration) -> Vec<Departure> {
        let mut departures = self.0.lock();
        departures.retain(|departure| departure.at.elapsed() < FORGOTTEN_AFTER);
        departures
            .iter()
            .filter(|departure| departure.at.elapsed() < age)
            .cloned()
            .collect()
    }
}

impl Cluster {
    pub fn repeat_recent_departures(&self) {
        self.repeat_departures(RECENT);
    }

    pub fn repeat_all_departures(&self) {
        self.repeat_departures(FORGOTTEN_AFTER);
    }

    fn repeat_departures(&self, max_age: Duration) {
        for Departure {
            service,
            agent,
            was_retired,
            ..
        } in self.gossip.departures.younger_than(max_age)
        {
            let Some(handle) = self.registry.find(&service.environment, &service.name) else {
                continue;
            };
            // A retired agent that reports again is counted again.
            let has_returned = handle.fleet.lock().agents().contains_key(&agent);
            if !has_returned {
                let event = if was_retired {
                    FleetEvent::Retired(agent)
                } else {
                    FleetEvent::SignedOff(agent)
                };
                self.send_to_peers(&service, &event);
            }
        }
    }
}
