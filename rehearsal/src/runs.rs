//! A comparison is many simulations: one for each target, seed and side. This module runs them one
//! after another, so that only one is in memory at a time, and gathers their outcomes into a
//! report.

use std::rc::Rc;

use fusebox_shared::{Name, policy::Policy};

use crate::{
    assumptions::Assumption,
    figures, judgement,
    report::{Outcome, Rehearsal, Series, TargetResult},
    simulator::Simulator,
    topology::{self, Topology},
    verdict,
    workload::{Plan, Workload},
};

pub struct Runs {
    workloads: Vec<Rc<Workload>>,
    /// The draft's policies, and then those that it is compared with, if there are any.
    sides: Vec<Vec<Policy>>,
    seeds: Vec<u64>,
    skipped: Vec<Name>,
    left_out: Vec<String>,
    /// The outcomes so far, ordered by target, then by side, then by seed.
    outcomes: Vec<Outcome>,
    current: Option<Simulator>,
}

impl Runs {
    pub fn new(plan: Plan<'_>, wants_comparison: bool) -> Self {
        let mut left_out = topology::left_out(&plan.topologies);
        if wants_comparison && plan.topologies.len() == 1 {
            left_out.push(format!(
                "There is no other policy of {} to compare with.",
                plan.workloads[0].entry
            ));
        }
        let policies_of = |topology: &Topology<'_>| {
            let nodes = topology.nodes.iter();
            nodes.filter_map(|node| node.policy.cloned()).collect()
        };
        Self {
            sides: plan.topologies.iter().map(policies_of).collect(),
            workloads: plan.workloads,
            seeds: plan.seeds,
            skipped: plan.skipped.into_iter().cloned().collect(),
            left_out,
            outcomes: Vec::new(),
            current: None,
        }
    }

    fn runs_per_target(&self) -> usize {
        self.sides.len() * self.seeds.len()
    }

    pub fn count(&self) -> usize {
        self.workloads.len() * self.runs_per_target()
    }

    /// Returns the simulation that is running, and starts the next one if none is.
    pub fn current(&mut self) -> Result<&mut Simulator, String> {
        let simulator = match self.current.take() {
            Some(simulator) => simulator,
            None => self.start(self.outcomes.len())?,
        };
        Ok(self.current.insert(simulator))
    }

    fn start(&self, run: usize) -> Result<Simulator, String> {
        let workload = self
            .workloads
            .get(run / self.runs_per_target())
            .ok_or("the rehearsal has ended")?;
        let side = &self.sides[run / self.seeds.len() % self.sides.len()];
        let seed = self.seeds[run % self.seeds.len()];
        let topology = Topology::new(&Vec::from_iter(side), &workload.entry)?;
        Ok(Simulator::new(workload.clone(), &topology, seed))
    }

    /// Handles at most this many events, and returns the share of all the runs that is done.
    pub fn advance(&mut self, events: u32) -> Result<f64, String> {
        let finished = self.outcomes.len();
        if finished == self.count() {
            return Ok(1.0);
        }
        let simulator = self.current()?;
        simulator.advance(events)?;
        let progress = simulator.progress();
        if progress >= 1.0 {
            let mut outcome = simulator.outcome();
            // Only the first seed's figures for each second are reported.
            if !finished.is_multiple_of(self.seeds.len()) {
                outcome.series = Series::default();
            }
            self.outcomes.push(outcome);
            self.current = None;
        }
        Ok((finished as f64 + progress) / self.count() as f64)
    }

    /// Returns the outcomes of the draft and of the other side, for the target at this index.
    fn outcomes_for(&self, target: usize) -> (&[Outcome], &[Outcome]) {
        let runs = self.runs_per_target();
        self.outcomes[target * runs..][..runs].split_at(self.seeds.len())
    }

    fn result_for(&self, target: usize) -> TargetResult {
        let workload = &self.workloads[target];
        let (draft, against) = self.outcomes_for(target);
        let figures = figures::compare(workload.scenario, draft, against);
        let mut result = TargetResult {
            target: workload.target.clone(),
            judgement: (!against.is_empty()).then(|| judgement::judge(&figures)),
            verdict: String::new(),
            figures,
        };
        result.verdict = verdict::for_target(workload.scenario, &workload.entry, &result);
        result
    }

    /// Every run must have finished.
    pub fn report(&self, assumptions: &[Assumption]) -> Rehearsal {
        let mut ranked: Vec<(usize, TargetResult)> = (0..self.workloads.len())
            .map(|target| (target, self.result_for(target)))
            .collect();
        ranked.sort_by_key(|(_, result)| judgement::precedence(result));
        let deciding = ranked[0].0;
        let targets: Vec<TargetResult> = ranked.into_iter().map(|(_, result)| result).collect();
        let workload = &self.workloads[deciding];
        let (draft, against) = self.outcomes_for(deciding);
        let mut rehearsal = Rehearsal {
            scenario: workload.scenario,
            story: workload.story(),
            verdict: String::new(),
            judgement: judgement::judge_all(&targets),
            entry: workload.entry.clone(),
            target: workload.target.clone(),
            trouble_from_s: workload.trouble.start,
            trouble_until_s: workload.trouble.end,
            draft: draft[0].clone(),
            against: against.first().cloned(),
            seeds: self.seeds.clone(),
            targets,
            assumptions: assumptions.to_vec(),
            left_out: self.left_out.clone(),
        };
        rehearsal.verdict = rehearsal.describe(&self.skipped);
        rehearsal
    }
}
