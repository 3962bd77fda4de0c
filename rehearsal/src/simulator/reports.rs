//! Lets the simulated agents report as real ones do. The true cause of a simulated outage is known,
//! so these reports can test whatever draws conclusions from real ones.

use std::collections::BTreeMap;

use fusebox_shared::{
    Name,
    protocol::{DependencyStatus, InboundStatus},
};

use super::Simulator;

/// What the agent of one simulated instance has counted so far.
pub struct AgentReport {
    pub service: Name,
    pub instance: usize,
    pub inbound: InboundStatus,
    pub dependencies: BTreeMap<Name, DependencyStatus>,
}

impl Simulator {
    /// Runs until `second` begins or the simulation ends, and returns every instance's report.
    pub fn reports_at(&mut self, second: u32) -> Result<Vec<AgentReport>, String> {
        while self.second < second.min(self.last_second()) {
            self.advance(1)?;
        }
        let mut reports = Vec::new();
        for service in &self.services {
            for (number, instance) in service.instances.iter().enumerate() {
                let mut dependencies = BTreeMap::new();
                for &index in service.rounds.iter().flatten() {
                    let edge = &self.edges[index];
                    let status = edge.states[number].status(Vec::new(), self.queue.now);
                    dependencies.insert(edge.dependency.clone(), status);
                }
                reports.push(AgentReport {
                    service: service.name.clone(),
                    instance: number,
                    inbound: instance.admission.status(false, self.queue.now),
                    dependencies,
                });
            }
        }
        Ok(reports)
    }
}
