//! Repeats to the other replicas that an agent has signed off or was retired.
//!
//! An agent signs off only once. A replica that missed it would count the agent as stale for ten minutes, and pause
//! a rollout that had it as a canary. So it is said again for those ten minutes: often at first, and then now and then.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use fusebox_domain::{
    fleet::FORGOTTEN_AFTER,
    ids::{AgentId, ServiceId},
};
use fusebox_shared::protocol::BEAT;
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::{app::App, cluster::message::Word};

const MAX_KEPT: usize = 50_000;
/// Departures younger than this are repeated at every beat, and the rest at every sixth.
const RECENT: Duration = Duration::from_secs(30);
const BEATS_BETWEEN_FULL_REPEATS: u64 = 6;

/// Those that this replica heard of first, oldest first.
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
    /// Keeps `word` if it tells of a departure.
    pub fn note(&self, service: &ServiceId, word: &Word) {
        let (Word::SignedOff(agent) | Word::Retired(agent)) = word else { return };
        let mut departures = self.0.lock();
        if departures.len() == MAX_KEPT {
            departures.pop_front();
        }
        departures.push_back(Departure {
            service: service.clone(),
            agent: agent.clone(),
            was_retired: matches!(word, Word::Retired(_)),
            at: Instant::now(),
        });
    }

    fn younger_than(&self, age: Duration) -> Vec<Departure> {
        let mut departures = self.0.lock();
        departures.retain(|departure| departure.at.elapsed() < FORGOTTEN_AFTER);
        departures.iter().filter(|departure| departure.at.elapsed() < age).cloned().collect()
    }
}

/// Queues the departures that are younger than `age` to be relayed again.
pub fn repeat(app: &App, age: Duration) {
    for Departure { service, agent, was_retired, .. } in app.cluster.outbox.departures.younger_than(age) {
        let Some(live) = app.registry.find(&service.environment, &service.name) else { continue };
        // A retired agent that speaks again is counted again.
        let has_returned = live.fleet.lock().members().contains_key(&agent);
        if !has_returned {
            let word = if was_retired { Word::Retired(agent) } else { Word::SignedOff(agent) };
            super::pass_on(app, &service, &word);
        }
    }
}

pub async fn keep_repeating(app: &App) {
    for beat in 1..=u64::MAX {
        sleep(BEAT).await;
        repeat(app, if beat.is_multiple_of(BEATS_BETWEEN_FULL_REPEATS) { FORGOTTEN_AFTER } else { RECENT });
    }
}
