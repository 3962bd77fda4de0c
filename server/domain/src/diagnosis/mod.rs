//! Turns an environment's symptoms into incidents, each with a likely cause and a next step.
//!
//! When one dependency fails, every service that leads to it shows symptoms, and a list of those
//! leaves the reasoning to its reader. [`diagnose`] does that reasoning, in three steps:
//!
//! 1. `blame` decides, for each service in trouble, which of its calls or changes explain that.
//! 2. `spread` follows the blame back from each root, to find the services that suffer from it.
//! 3. `causes` names the cause at each root, and chooses the evidence and the next step.
//!
//! Every page, the command line, the handoff and notices show this one answer.

mod blame;
mod causes;
mod effects;
mod facts;
mod recent_changes;
mod spread;
#[cfg(test)]
mod tests;

use std::{cmp::Reverse, collections::HashSet};

pub use facts::{ServiceFacts, Switches};
use fusebox_api::{Incident, LikelyCause};
use fusebox_shared::Time;
pub use recent_changes::{CHANGE_WINDOW, PolicySteps, RecentChanges};

/// Returns the incidents among the services of one environment, worst first. `facts_of` returns what
/// is known about one service.
pub fn diagnose<S>(
    services: &[S],
    facts_of: impl Fn(&S, Switches) -> ServiceFacts,
    now: Time,
) -> Vec<Incident> {
    let gather = |service| facts_of(service, Switches::IfInTrouble);
    let mut facts: Vec<_> = services.iter().map(gather).collect();
    let incidents = find_incidents(&facts, now);

    // A service that answers 429 sees no trouble of its own, but its brownouts are what would help.
    let overloads = incidents
        .iter()
        .filter(|incident| incident.cause == LikelyCause::Overload);
    let overloaded: HashSet<&str> = overloads.map(|incident| &*incident.root).collect();
    let mut has_new_facts = false;
    for (service, known) in services.iter().zip(&mut facts) {
        if overloaded.contains(known.name.as_str()) && known.switches.is_empty() {
            *known = facts_of(service, Switches::Always);
            has_new_facts |= !known.switches.is_empty();
        }
    }
    if has_new_facts {
        return find_incidents(&facts, now);
    }
    incidents
}

fn find_incidents(services: &[ServiceFacts], now: Time) -> Vec<Incident> {
    let graph = facts::Graph::new(services);
    let links = blame::find_links(&graph);
    let spreads = spread::find_spreads(&graph, &links);
    let mut incidents: Vec<Incident> = spreads
        .iter()
        .filter_map(|spread| causes::describe(&graph, spread, now))
        .collect();
    incidents.extend(causes::recovered(services, &incidents));
    // The sort is stable, so incidents that are equally bad keep the order of their roots.
    incidents.sort_by_key(|incident| {
        let size = Reverse(incident.services.len());
        (!incident.is_active(), incident.harm, size)
    });
    incidents
}
