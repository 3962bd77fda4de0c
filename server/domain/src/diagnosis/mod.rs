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

use std::cmp::Reverse;

pub use facts::ServiceFacts;
use fusebox_api::Incident;
use fusebox_shared::Time;
pub use recent_changes::RecentChanges;

/// Returns the incidents among the services of one environment, worst first.
pub fn diagnose(services: &[ServiceFacts], now: Time) -> Vec<Incident> {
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
