//! What telemetry says of the figures that must be assumed.

use fusebox_api::Flow;
use fusebox_authoring::lint::Observations;
use fusebox_shared::{Name, policy::Dependency};

use crate::topology::{Cast, Member};

/// Fewer results than this say little about a median, and nothing about a tail.
const FEWEST_TIMED: u64 = 20;

pub struct Telemetry<'a> {
    pub observed: &'a Observations,
    /// Under the policies that the traffic met.
    pub cast: &'a Cast<'a>,
}

impl Telemetry<'_> {
    pub fn instances(&self, service: &Name) -> Option<u32> {
        self.observed.get(service).map(|it| it.instances).filter(|instances| *instances > 0)
    }

    fn call(&self, caller: &Name, dependency: &Name) -> Option<&Flow> {
        self.observed.get(caller)?.dependencies.get(dependency.as_str())
    }

    /// Rounds of `fan_out` attempts each second, on one instance.
    fn rounds(&self, caller: &Name, (dependency, settings): (&Name, &Dependency)) -> Option<f64> {
        Some(self.call(caller, dependency)?.per_instance / f64::from(settings.fan_out))
    }

    /// Requests each second, on one instance. Where no agent counts them, its busiest call stands for them.
    pub fn rate(&self, service: &Name) -> Option<f64> {
        let counted = self.observed.get(service)?.requests.as_ref().map(|flow| flow.per_instance);
        let calls = self.cast.member(service)?.calls.iter().filter_map(|call| self.rounds(service, *call));
        counted.or(calls.reduce(f64::max)).filter(|rate| *rate > 0.0)
    }

    /// For each request.
    pub fn calls(&self, caller: &Name, call: (&Name, &Dependency)) -> Option<f64> {
        Some(self.rounds(caller, call)? / self.rate(caller)?)
    }

    /// The median and the p99 of a service's own work, in milliseconds.
    pub fn work(&self, service: &Name) -> Option<(f64, f64)> {
        let is_it = |settings: &Dependency| settings.service == *service;
        let from_callers = self.cast.members.iter().flat_map(|Member { name, calls, .. }| {
            calls.iter().filter(|(_, it)| is_it(it)).filter_map(|(dependency, _)| self.call(name, dependency))
        });
        let own = self.observed.get(service).and_then(|it| it.requests.as_ref());
        let flow =
            from_callers.max_by_key(|flow| flow.timed()).or(own).filter(|it| it.timed() >= FEWEST_TIMED)?;
        let (median, p99) = flow.percentile(0.5).zip(flow.percentile(0.99))?;
        let calls = &self.cast.member(service)?.calls;
        if calls.is_empty() {
            return Some((median, p99));
        }
        // Its answers include its calls, whose time is simulated apart.
        let waiting = calls
            .iter()
            .filter_map(|call| Some(self.calls(service, *call)? * self.call(service, call.0)?.mean_ms));
        let work = (flow.mean_ms - waiting.reduce(|a, b| a + b)?).max(1.0);
        Some((work, 2.0 * work))
    }
}
