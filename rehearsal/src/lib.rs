//! A rehearsal shows what a set of policies would do in an outage, before anyone relies on them. It
//! is a seeded discrete-event simulation around the same engine that agents run. It does no I/O and
//! builds for WASM. `docs/rehearsal.md` describes the model.
//!
//! One seed must give one result on every platform. So nothing here may draw a random `usize`,
//! iterate over a hash map, or use the platform's logarithms in place of those from `libm`.

mod assumptions;
mod observed;
mod record;
mod report;
mod scenario;
mod simulator;
mod topology;
mod verdict;
mod workload;

use std::collections::BTreeMap;

pub use assumptions::{Assumption, Basis};
use fusebox_authoring::lint::Observations;
use fusebox_shared::{Name, policy::Policy};
pub use report::{Outcome, Rehearsal, Series};
pub use scenario::Scenario;
pub use simulator::AgentReport;
use simulator::Simulator;
pub use topology::{over, services_reached};
pub use verdict::Row;

/// What to rehearse.
#[derive(Clone, Copy)]
pub struct SimulationInput<'a> {
    pub draft: &'a [&'a Policy],
    /// The policies to compare it with, under the same requests.
    pub against: Option<&'a [&'a Policy]>,
    /// The service at which requests arrive. The default is the draft's first that no other calls.
    pub entry: Option<&'a Name>,
    pub observed: &'a Observations,
    pub scenario: Scenario,
    /// The assumptions that a person has changed, by key.
    pub given: &'a BTreeMap<String, String>,
}

/// A rehearsal in progress. It runs in small steps, so that a web page stays responsive meanwhile.
pub struct Rehearsing {
    pub assumptions: Vec<Assumption>,
    /// The draft's simulator is first. The error says why the rehearsal cannot be run.
    simulators: Result<Vec<Simulator>, String>,
    left_out: Vec<String>,
}

impl Rehearsing {
    pub fn new(input: SimulationInput<'_>) -> Self {
        let mut assumptions = assumptions::Assumptions::new(input.given);
        let mut planned = workload::plan(input, &mut assumptions);
        let assumptions = assumptions.finish();
        for Assumption { key, mistake, .. } in &assumptions {
            if let Some(mistake) = mistake {
                planned = Err(format!("{key}: {mistake}"));
                break;
            }
        }
        let (workload, topologies) = match planned {
            Ok(planned) => planned,
            Err(why) => {
                return Self {
                    assumptions,
                    left_out: Vec::new(),
                    simulators: Err(why),
                };
            }
        };
        let mut left_out = topology::left_out(&topologies);
        if input.against.is_some() && topologies.len() == 1 {
            left_out.push(format!(
                "There is no other policy of {} to compare with.",
                workload.entry
            ));
        }
        let simulators = topologies
            .iter()
            .map(|topology| Simulator::new(workload.clone(), topology))
            .collect();
        Self {
            assumptions,
            left_out,
            simulators: Ok(simulators),
        }
    }

    /// Handles at most this many events. Returns the share that is done, which is 1 only at the
    /// end.
    pub fn advance(&mut self, events: u32) -> Result<f64, String> {
        let simulators = self.simulators.as_mut().map_err(|why| why.clone())?;
        if let Some(simulator) = simulators
            .iter_mut()
            .find(|simulator| simulator.progress() < 1.0)
        {
            simulator.advance(events)?;
        }
        Ok(simulators.iter().map(Simulator::progress).sum::<f64>() / simulators.len() as f64)
    }

    /// Runs the draft up to `second`, and returns what each of its agents would report then.
    pub fn reports_at(&mut self, second: u32) -> Result<Vec<AgentReport>, String> {
        let simulators = self.simulators.as_mut().map_err(|why| why.clone())?;
        simulators[0].reports_at(second)
    }

    /// Runs whatever is left, and returns the report.
    pub fn finish(&mut self) -> Result<Rehearsal, String> {
        while self.advance(u32::MAX)? < 1.0 {}
        let simulators = self.simulators.as_ref().map_err(Clone::clone)?;
        let workload = &simulators[0].workload;
        let mut rehearsal = Rehearsal {
            scenario: workload.scenario,
            story: workload.story(),
            verdict: String::new(),
            entry: workload.entry.clone(),
            target: workload.target.clone(),
            trouble_from_s: workload.trouble.start,
            trouble_until_s: workload.trouble.end,
            draft: simulators[0].outcome(),
            against: simulators.get(1).map(Simulator::outcome),
            assumptions: self.assumptions.clone(),
            left_out: self.left_out.clone(),
        };
        rehearsal.verdict = rehearsal.describe();
        Ok(rehearsal)
    }
}
