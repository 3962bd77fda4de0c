//! Shows a service's health, from its last assessment and from who is reporting now.
//!
//! An assessment is up to 5 s old. Its figures are withheld as soon as no agent or scrape target is
//! reporting, so that a silent service never looks healthy.

use std::collections::{BTreeMap, BTreeSet};

use fusebox_api::{Edge, Health, LabelCount, LabelGroup, ServiceState, TargetHealth, TargetState};
use fusebox_shared::{
    Name,
    audience::Audience,
    control::{ControlKind, ControlState},
    labels::Labels,
    slice,
};
use fusebox_telemetry::health::{Assessment, unreported};

use super::View;

/// Whether a scrape target has been tried and gives no figures.
pub fn is_failing(target: &TargetHealth) -> bool {
    target.state < TargetState::Waiting
}

impl View<'_> {
    /// Whether any agent or scrape target gives figures now.
    pub fn is_reporting(&self) -> bool {
        self.live_agents().next().is_some() || !self.telemetry.targets().iter().all(is_failing)
    }

    pub fn health(&self) -> Health {
        let agents = self.fleet.agents().len();
        let targets = self.telemetry.targets().len();
        let health = Health {
            observed_only: agents == 0 && targets > 0,
            ..self.telemetry.assessment().health.clone()
        };
        let (condition, why) = match (agents, targets) {
            _ if self.is_reporting() && health.condition != ServiceState::Waiting => return health,
            _ if self.is_reporting() => {
                (ServiceState::Waiting, "Its first figures are on their way.")
            }
            (0, 0) if health.last_data.is_none() => {
                (ServiceState::NoAgents, "Nothing has ever reported for it.")
            }
            (0, 0) => (ServiceState::NoData, "No agent is connected."),
            (0, _) => (ServiceState::NoData, "None of its targets gives figures."),
            _ => (ServiceState::NoData, "Its agents are silent."),
        };
        let since = health
            .last_data
            .filter(|_| condition == ServiceState::NoData);
        Health {
            condition,
            why: why.into(),
            since,
            requests: Default::default(),
            calls: Default::default(),
            breakers: Default::default(),
            burn: Default::default(),
            ..health
        }
    }

    pub fn label_counts(&self) -> Vec<LabelCount> {
        let counts = self.fleet.live_labels(self.instant).by_label().into_iter();
        counts
            .map(|(label, instances)| LabelCount { label, instances })
            .collect()
    }

    /// Returns the health of each label that the service's figures are split by. A label whose agents
    /// have all gone silent is shown as having no data, until they are forgotten.
    pub fn label_groups(&self) -> Vec<LabelGroup> {
        let mut groups = Vec::new();
        for (label, figures) in self.telemetry.groups() {
            let selector = Labels::from(label.clone());
            let agents: Vec<_> = self
                .fleet
                .agents()
                .values()
                .filter(|agent| agent.matches(&selector))
                .collect();
            let instances = agents
                .iter()
                .filter(|agent| agent.is_live(self.instant))
                .count() as u32;
            let health = match (agents.len(), instances) {
                (0, _) => continue,
                (_, 0) => Health {
                    condition: ServiceState::NoData,
                    why: "Its agents are silent.".into(),
                    ..Assessment::default().health
                },
                _ => figures.assessment().health.clone(),
            };
            groups.push(LabelGroup {
                label,
                instances,
                health,
            });
        }
        groups
    }

    /// Returns the services that the policy names as dependencies, or that calls are reported to.
    pub fn callees(&self) -> Vec<String> {
        let declared = self
            .current
            .stable_policy()
            .into_iter()
            .flat_map(|policy| policy.dependencies.values());
        let mut callees: BTreeSet<String> = declared
            .map(|dependency| dependency.service.to_string())
            .collect();
        callees.extend(
            self.telemetry
                .assessment()
                .edges
                .iter()
                .map(|edge| edge.callee.clone()),
        );
        callees.into_iter().collect()
    }

    /// Returns an edge for each dependency that is declared, overridden or reported, in order of
    /// name.
    pub fn edges(&self) -> Vec<Edge> {
        self.edges_of(self.dependency_names(), &self.telemetry.assessment().edges)
    }

    /// Returns an edge for each route, and for each partition that is reported, in order of name.
    pub fn slices(&self) -> Vec<Edge> {
        self.edges_of(
            self.current.route_names(),
            &self.telemetry.assessment().slices,
        )
    }

    /// Returns the state that overrides force a breaker into on every instance. Those on a dependency also force the
    /// breakers of its slices.
    fn forced_state(&self, name: &str) -> Option<ControlState> {
        let policy = self.current.stable_policy();
        let dependency = policy.map_or(name, |policy| policy.dependency_of(name));
        let owners = [slice::without_partition(name), dependency]
            .into_iter()
            .filter_map(|owner| owner.parse().ok());
        let strongest = owners
            .map(|owner| {
                self.current
                    .position_for(&ControlKind::Breaker.on(&owner), Audience::EVERYONE)
            })
            .max();
        strongest.filter(|state| *state != ControlState::NORMAL)
    }

    fn edges_of(&self, declared: BTreeSet<&Name>, assessed: &[Edge]) -> Vec<Edge> {
        let is_reporting = self.is_reporting();
        let assessed: BTreeMap<_, _> = assessed
            .iter()
            .map(|edge| (&*edge.dependency, edge))
            .collect();
        let mut names: BTreeSet<&str> = declared.into_iter().map(|name| name.as_str()).collect();
        names.extend(assessed.keys().copied());
        let edge = |name: &str| {
            let known = assessed
                .get(name)
                .filter(|_| is_reporting)
                .map(|edge| (*edge).clone());
            Edge {
                forced: self.forced_state(name),
                ..known.unwrap_or_else(|| unreported(self.current.info(), name))
            }
        };
        names.into_iter().map(edge).collect()
    }
}
