//! Totals a service's inbound requests and its calls to each dependency, so that a rollout can
//! compare groups of instances.

use std::collections::BTreeMap;

use fusebox_api::Figure;
use fusebox_shared::{
    counters::Counter,
    limits::{DEPENDENCIES, REPORTED_SLICES, UNDECLARED_DEPENDENCIES},
    protocol::Status,
};
use serde::{Deserialize, Serialize};

use crate::{MetricValues, sources::agent};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TrafficTotals {
    pub requests: MetricValues,
    pub calls: BTreeMap<String, MetricValues>,
    /// The calls of each route and partition, which are in `calls` too.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub slices: BTreeMap<String, MetricValues>,
}

/// Counts all inbound requests, whatever their outcome.
pub fn served(requests: &MetricValues) -> u64 {
    let each = [Figure::Full, Figure::Degraded, Figure::Failed, Figure::Shed]
        .map(|figure| requests.or_zero(figure));
    each.into_iter().fold(0, u64::saturating_add)
}

/// Returns the number of requests that were answered, and the number that failed or were shed.
pub(crate) fn answered_and_failed(values: &MetricValues) -> (u64, u64) {
    let both = |one, other| values.or_zero(one).saturating_add(values.or_zero(other));
    (
        both(Figure::Full, Figure::Degraded),
        both(Figure::Failed, Figure::Shed),
    )
}

fn merge_named(
    sums: &mut BTreeMap<String, MetricValues>,
    more: &BTreeMap<String, MetricValues>,
    max_names: usize,
) {
    for (name, values) in more {
        if let Some(sum) = sums.get_mut(name) {
            sum.merge(values);
        } else if sums.len() < max_names {
            sums.insert(name.clone(), values.clone());
        }
    }
}

impl TrafficTotals {
    /// Reads an agent's totals since its boot.
    pub fn of(status: &Status) -> Self {
        let calls = status
            .dependencies
            .iter()
            .map(|(name, dependency)| (name.to_string(), agent::calls(dependency)));
        Self {
            requests: status
                .inbound
                .as_ref()
                .map(agent::requests)
                .unwrap_or_default(),
            calls: calls.collect(),
            slices: status
                .slices
                .iter()
                .map(|(name, slice)| (name.clone(), agent::calls(slice)))
                .collect(),
        }
    }

    /// Returns the calls of one dependency or slice, or the inbound requests if `dependency` is `None`.
    pub fn get(&self, dependency: Option<&str>) -> Option<&MetricValues> {
        dependency.map_or(Some(&self.requests), |name| {
            self.calls.get(name).or(self.slices.get(name))
        })
    }

    pub fn since(mut self, earlier: &Self) -> Self {
        self.requests.subtract(&earlier.requests);
        for (name, values) in self.calls.iter_mut().chain(&mut self.slices) {
            if let Some(earlier) = earlier.get(Some(name)) {
                values.subtract(earlier);
            }
        }
        self
    }

    pub fn merge(&mut self, other: &Self) {
        self.requests.merge(&other.requests);
        merge_named(
            &mut self.calls,
            &other.calls,
            DEPENDENCIES + UNDECLARED_DEPENDENCIES,
        );
        merge_named(&mut self.slices, &other.slices, REPORTED_SLICES);
    }

    /// Returns the number of requests, or of calls to the busiest dependency if that is higher.
    pub fn volume(&self) -> u64 {
        self.calls
            .values()
            .map(|values| values.or_zero(Counter::Calls))
            .fold(served(&self.requests), u64::max)
    }
}
