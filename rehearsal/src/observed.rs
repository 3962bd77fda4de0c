//! A rehearsal is more believable if it starts from real traffic. This module derives rates and
//! latencies from what the agents have reported, wherever there is enough data.

use fusebox_api::Flow;
use fusebox_authoring::lint::Observations;
use fusebox_shared::Name;

use crate::topology::{NamedDependency, Topology};

/// Fewer results than this say little about a median, and nothing about a tail.
const MIN_SAMPLES: u64 = 20;

pub struct Telemetry<'a> {
    pub observed: &'a Observations,
    /// The call graph under the policies that were in force when the traffic was observed.
    pub topology: &'a Topology<'a>,
}

impl Telemetry<'_> {
    pub fn instances(&self, service: &Name) -> Option<u32> {
        self.observed
            .get(service)
            .map(|observed| observed.instances)
            .filter(|instances| *instances > 0)
    }

    fn flow(&self, caller: &Name, dependency: &Name) -> Option<&Flow> {
        self.observed
            .get(caller)?
            .dependencies
            .get(dependency.as_str())
    }

    /// Returns how many rounds of `fan_out` attempts one instance makes each second.
    fn rounds_per_second(
        &self,
        caller: &Name,
        (dependency, settings): NamedDependency<'_>,
    ) -> Option<f64> {
        Some(self.flow(caller, dependency)?.per_instance / f64::from(settings.fan_out))
    }

    /// Returns the requests that one instance gets each second. If no agent counts them, the rate
    /// of the service's busiest call is used.
    pub fn rate(&self, service: &Name) -> Option<f64> {
        let counted = self
            .observed
            .get(service)?
            .requests
            .as_ref()
            .map(|flow| flow.per_instance);
        let calls = &self.topology.node(service)?.calls;
        let busiest = calls
            .iter()
            .filter_map(|call| self.rounds_per_second(service, *call))
            .reduce(f64::max);
        counted.or(busiest).filter(|rate| *rate > 0.0)
    }

    pub fn calls_per_request(&self, caller: &Name, call: NamedDependency<'_>) -> Option<f64> {
        Some(self.rounds_per_second(caller, call)? / self.rate(caller)?)
    }

    /// Returns the median and the p99 of a service's own work, in milliseconds.
    pub fn work(&self, service: &Name) -> Option<(f64, f64)> {
        let mut from_callers = Vec::new();
        for node in &self.topology.nodes {
            for (dependency, settings) in &node.calls {
                if settings.service == *service {
                    from_callers.extend(self.flow(node.name, dependency));
                }
            }
        }
        let own = self
            .observed
            .get(service)
            .and_then(|observed| observed.requests.as_ref());
        let flow = from_callers
            .into_iter()
            .max_by_key(|flow| flow.sample_count())
            .or(own)?;
        if flow.sample_count() < MIN_SAMPLES {
            return None;
        }
        let median = flow.percentile(0.5)?;
        let p99 = flow.percentile(0.99)?;
        let calls = &self.topology.node(service)?.calls;
        if calls.is_empty() {
            return Some((median, p99));
        }
        // The service's latency includes the time of its calls, which is simulated separately.
        let time_in_calls = calls
            .iter()
            .filter_map(|call| {
                Some(self.calls_per_request(service, *call)? * self.flow(service, call.0)?.mean_ms)
            })
            .reduce(|sum, time| sum + time)?;
        let work = (flow.mean_ms - time_in_calls).max(1.0);
        Some((work, 2.0 * work))
    }
}
