//! A service's last assessment, set against who reports at this moment.
//!
//! An assessment is up to 5 s old. Figures are withheld from the moment that nobody stands behind them.

use std::collections::{BTreeMap, BTreeSet};

use fusebox_api::{Edge, Health, ServiceState, TargetHealth, TargetState};
use fusebox_shared::lever::{Lever, Position};
use fusebox_telemetry::health::unreported;

use super::View;

pub fn is_failing(target: &TargetHealth) -> bool {
    target.state < TargetState::Waiting
}

impl View<'_> {
    fn is_reporting(&self) -> bool {
        self.live_members().next().is_some() || !self.watch.targets().iter().all(is_failing)
    }

    pub fn health(&self) -> Health {
        let (agents, targets) = (self.fleet.members().len(), self.watch.targets().len());
        let health =
            Health { observed_only: agents == 0 && targets > 0, ..self.watch.assessment().health.clone() };
        let (condition, why) = match (agents, targets) {
            _ if self.is_reporting() && health.condition != ServiceState::Waiting => return health,
            _ if self.is_reporting() => (ServiceState::Waiting, "Its first figures are on their way."),
            (0, 0) if health.last_data.is_none() => {
                (ServiceState::NoAgents, "Nothing has ever reported for it.")
            }
            (0, 0) => (ServiceState::NoData, "No agent is connected."),
            (0, _) => (ServiceState::NoData, "None of its targets gives figures."),
            _ => (ServiceState::NoData, "Its agents are silent."),
        };
        let (requests, calls, breakers, burn) = Default::default();
        let since = health.last_data.filter(|_| condition == ServiceState::NoData);
        Health { condition, why: why.into(), since, requests, calls, breakers, burn, ..health }
    }

    /// One for each dependency that is declared, overridden or reported, by name.
    pub fn edges(&self) -> Vec<Edge> {
        let (assessment, is_reporting) = (self.watch.assessment(), self.is_reporting());
        let assessed: BTreeMap<_, _> =
            assessment.edges.iter().map(|edge| (&*edge.dependency, edge)).collect();
        let governed = self.dependency_names().into_iter().map(|name| name.as_str());
        let edge = |name: &str| {
            let breaker = name.parse().ok().map(|name| Lever::Breaker.on(&name));
            let forced = breaker.map(|it| self.current.position(&it)).filter(|it| *it != Position::NORMAL);
            let known = assessed.get(name).filter(|_| is_reporting).map(|edge| (*edge).clone());
            Edge { forced, ..known.unwrap_or_else(|| unreported(self.current.info(), name)) }
        };
        BTreeSet::from_iter(governed.chain(assessed.keys().copied())).into_iter().map(edge).collect()
    }
}
