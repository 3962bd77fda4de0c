//! A stretch of traffic as totals: inbound requests, and the calls to each dependency.

use std::collections::BTreeMap;

use fusebox_api::Figure;
use fusebox_shared::{
    counters::Counter,
    limits::{DEPENDENCIES, UNDECLARED_DEPENDENCIES},
    protocol::Status,
};
use serde::{Deserialize, Serialize};

use crate::{Cells, sources::agent};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Figures {
    pub requests: Cells,
    pub calls: BTreeMap<String, Cells>,
}

/// Inbound requests, whatever became of them.
pub fn served(requests: &Cells) -> u64 {
    let each = [Figure::Full, Figure::Degraded, Figure::Failed, Figure::Shed].map(|it| requests.or_zero(it));
    each.into_iter().fold(0, u64::saturating_add)
}

/// The requests that were answered, and those that failed or were shed.
pub(crate) fn answered_and_failed(cells: &Cells) -> (u64, u64) {
    let both = |one, other| cells.or_zero(one).saturating_add(cells.or_zero(other));
    (both(Figure::Full, Figure::Degraded), both(Figure::Failed, Figure::Shed))
}

impl Figures {
    /// An agent's totals since its boot.
    pub fn of(status: &Status) -> Self {
        let calls = status.dependencies.iter().map(|(name, it)| (name.to_string(), agent::calls(it)));
        Self {
            requests: status.inbound.as_ref().map(agent::requests).unwrap_or_default(),
            calls: calls.collect(),
        }
    }

    /// One dependency's calls, or else the inbound requests.
    pub fn get(&self, dependency: Option<&str>) -> Option<&Cells> {
        dependency.map_or(Some(&self.requests), |name| self.calls.get(name))
    }

    pub fn since(mut self, earlier: &Self) -> Self {
        self.requests.subtract(&earlier.requests);
        for (name, cells) in &mut self.calls {
            earlier.calls.get(name).inspect(|earlier| cells.subtract(earlier));
        }
        self
    }

    pub fn merge(&mut self, other: &Self) {
        self.requests.merge(&other.requests);
        for (name, cells) in &other.calls {
            if let Some(sum) = self.calls.get_mut(name) {
                sum.merge(cells);
            } else if self.calls.len() < DEPENDENCIES + UNDECLARED_DEPENDENCIES {
                self.calls.insert(name.clone(), cells.clone());
            }
        }
    }

    /// The requests, or the calls to the busiest dependency if those are more.
    pub fn volume(&self) -> u64 {
        self.calls.values().map(|cells| cells.or_zero(Counter::Calls)).fold(served(&self.requests), u64::max)
    }
}
