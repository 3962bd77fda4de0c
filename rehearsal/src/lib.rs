//! Policies in an outage: a seeded discrete-event simulation around the agent's own state machines. No I/O, and
//! builds for WASM. `docs/rehearsal.md` describes the model.
//!
//! One seed gives one result on every platform. So nothing here may draw a `usize`, iterate over a hash map, or use the
//! platform's logarithms in place of `libm`'s.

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
use simulator::Stage;
pub use topology::{over, services_reached};
pub use verdict::Row;

/// What to rehearse.
#[derive(Clone, Copy)]
pub struct Script<'a> {
    pub draft: &'a [&'a Policy],
    /// The policies to compare it with, under the same requests.
    pub against: Option<&'a [&'a Policy]>,
    /// Where requests arrive. Otherwise, at the first service of the draft that no other calls.
    pub entry: Option<&'a Name>,
    pub observed: &'a Observations,
    pub scenario: Scenario,
    /// Assumptions that a person has changed, by key.
    pub given: &'a BTreeMap<String, String>,
}

/// A rehearsal that is made in small steps, so that a page can stay alive beside it.
pub struct Rehearsing {
    pub assumptions: Vec<Assumption>,
    /// The draft's, and then the other's. Or why it cannot be run.
    stages: Result<Vec<Stage>, String>,
    left_out: Vec<String>,
}

impl Rehearsing {
    pub fn new(script: Script<'_>) -> Self {
        let mut sheet = assumptions::Sheet::new(script.given);
        let planned = workload::plan(script, &mut sheet);
        let assumptions = sheet.finish();
        let mistake = assumptions.iter().find_map(|it| Some(format!("{}: {}", it.key, it.mistake.as_ref()?)));
        match mistake.map_or(planned, Err) {
            Ok((world, casts)) => {
                let mut left_out = topology::left_out(&casts);
                if script.against.is_some() && casts.len() == 1 {
                    left_out.push(format!("There is no other policy of {} to compare with.", world.entry));
                }
                let stages = casts.iter().map(|cast| Stage::new(world.clone(), cast)).collect();
                Self { assumptions, left_out, stages: Ok(stages) }
            }
            Err(why) => Self { assumptions, left_out: Vec::new(), stages: Err(why) },
        }
    }

    /// Goes on for at most this many `events`. Gives the share that is done, which is 1 only at the end.
    pub fn advance(&mut self, events: u32) -> Result<f64, String> {
        let stages = self.stages.as_mut().map_err(|why| why.clone())?;
        if let Some(stage) = stages.iter_mut().find(|stage| stage.progress() < 1.0) {
            stage.advance(events)?;
        }
        Ok(stages.iter().map(Stage::progress).sum::<f64>() / stages.len() as f64)
    }

    /// Runs whatever is left.
    pub fn finish(&mut self) -> Result<Rehearsal, String> {
        while self.advance(u32::MAX)? < 1.0 {}
        let stages = self.stages.as_ref().map_err(Clone::clone)?;
        let world = &stages[0].world;
        let mut rehearsal = Rehearsal {
            scenario: world.scenario,
            story: world.story(),
            verdict: String::new(),
            entry: world.entry.clone(),
            target: world.target.clone(),
            trouble_from_s: world.trouble.start,
            trouble_until_s: world.trouble.end,
            draft: stages[0].outcome(),
            against: stages.get(1).map(Stage::outcome),
            assumptions: self.assumptions.clone(),
            left_out: self.left_out.clone(),
        };
        rehearsal.verdict = rehearsal.in_words();
        Ok(rehearsal)
    }
}
