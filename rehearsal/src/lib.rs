//! A rehearsal shows what a set of policies would do in an outage, before anyone relies on them. It
//! is a seeded discrete-event simulation around the same engine that agents run. It does no I/O and
//! builds for WASM. `docs/rehearsal.md` describes the model.
//!
//! One seed must give one result on every platform. So nothing here may draw a random `usize`,
//! iterate over a hash map, or use the platform's logarithms in place of those from `libm`.

mod assumptions;
mod figures;
mod judgement;
mod observed;
mod record;
mod report;
mod runs;
mod scenario;
mod simulator;
mod table;
mod targets;
mod topology;
mod verdict;
mod workload;

use std::collections::BTreeMap;

pub use assumptions::{Assumption, Basis};
use fusebox_authoring::lint::Observations;
use fusebox_shared::{Name, policy::Policy};
pub use report::{Change, Figure, Judgement, Measure, Outcome, Rehearsal, Series, TargetResult};
use runs::Runs;
pub use scenario::Scenario;
pub use simulator::AgentReport;
pub use table::{Cell, Row};
pub use topology::{over, services_reached};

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
    /// The error says why the rehearsal cannot be run.
    runs: Result<Runs, String>,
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
        Self {
            assumptions,
            runs: planned.map(|plan| Runs::new(plan, input.against.is_some())),
        }
    }

    fn runs(&mut self) -> Result<&mut Runs, String> {
        self.runs.as_mut().map_err(|why| why.clone())
    }

    /// Returns the number of simulations: one for each target, seed and side.
    pub fn simulations(&self) -> usize {
        self.runs.as_ref().map_or(0, Runs::count)
    }

    /// Handles at most this many events. Returns the share that is done, which is 1 only at the
    /// end.
    pub fn advance(&mut self, events: u32) -> Result<f64, String> {
        self.runs()?.advance(events)
    }

    /// Runs the current simulation up to `second`, and returns what each of its agents would report
    /// then. The first simulation is the draft's.
    pub fn reports_at(&mut self, second: u32) -> Result<Vec<AgentReport>, String> {
        self.runs()?.current()?.reports_at(second)
    }

    /// Runs whatever is left, and returns the report.
    pub fn finish(&mut self) -> Result<Rehearsal, String> {
        while self.advance(u32::MAX)? < 1.0 {}
        let runs = self.runs.as_ref().map_err(Clone::clone)?;
        Ok(runs.report(&self.assumptions))
    }
}
