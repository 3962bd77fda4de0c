//! Shows a service's dependencies and inbound requests, from its agents' latest reports.

use std::collections::{BTreeMap, BTreeSet};

use fusebox_api::{ControlView, Dependency, Inbound};
use fusebox_shared::{
    Name,
    control::{Control, ControlKind},
    counters::Counts,
    priority::Priority,
    protocol::{DependencyStatus, InboundStatus, Status},
};

use super::View;
use crate::fleet::traffic;

impl View<'_> {
    fn live_statuses(&self) -> impl Iterator<Item = &Status> {
        self.live_agents().filter_map(|agent| agent.status.as_ref())
    }

    /// Returns the report of each live agent that calls `dependency`, which may be a route.
    pub(super) fn callers<'a>(
        &'a self,
        dependency: &'a str,
    ) -> impl Iterator<Item = &'a DependencyStatus> {
        self.live_statuses().filter_map(move |status| {
            status
                .dependencies
                .get(dependency)
                .or(status.slices.get(dependency))
        })
    }

    /// Returns the report of each live agent that admits requests.
    pub(super) fn inbound_statuses(&self) -> impl Iterator<Item = &InboundStatus> {
        self.live_statuses()
            .filter_map(|status| status.inbound.as_ref())
    }

    /// Returns the dependencies that the policy declares, that are overridden, or that agents call.
    pub fn dependency_names(&self) -> BTreeSet<&Name> {
        let declared = self
            .current
            .stable_policy()
            .into_iter()
            .flat_map(|policy| policy.dependencies.keys());
        let routes = self.current.route_names();
        let overrides = self.current.overrides.iter().filter(|active| {
            !routes.contains(&active.target)
                && matches!(
                    active.kind.control_kind(),
                    ControlKind::Breaker | ControlKind::Retries
                )
        });
        let statuses = self
            .fleet
            .agents()
            .values()
            .filter_map(|agent| agent.status.as_ref());
        declared
            .chain(overrides.map(|active| &active.target))
            .chain(statuses.flat_map(|status| status.dependencies.keys()))
            .collect()
    }

    fn control_view(&self, control: Control) -> ControlView {
        let position = self.current.position(&control);
        // Until an agent has the current overrides, its figures are about the old ones.
        let up_to_date = self
            .live_agents()
            .filter(|agent| agent.answered == Some(self.current.revision.number));
        ControlView {
            overrides: self
                .current
                .overrides_on(&control)
                .map(|active| self.active(active))
                .collect(),
            traffic: traffic::through(up_to_date, &control, &self.current.overrides),
            position,
            control,
        }
    }

    pub fn dependency(&self, name: &Name) -> Dependency {
        let mut breakers = BTreeMap::new();
        let mut totals = Counts::default();
        for status in self.callers(name) {
            if let Some(state) = status.breaker {
                *breakers.entry(state).or_default() += 1;
            }
            totals = totals.plus(&status.counts);
        }
        Dependency {
            name: name.clone(),
            declared: self
                .current
                .stable_policy()
                .is_some_and(|policy| policy.call_settings(name).is_some()),
            called_by: self.callers(name).count() as u32,
            shares_breaker: self
                .current
                .stable_policy()
                .and_then(|policy| policy.route(name))
                .is_some_and(|route| !route.has_own_breaker && route.settings.breaker.is_some()),
            breakers,
            totals: totals.named(),
            breaker: self.control_view(ControlKind::Breaker.on(name)),
            retries: self.control_view(ControlKind::Retries.on(name)),
        }
    }

    pub fn inbound(&self) -> Inbound {
        let mut totals = BTreeMap::<String, u64>::new();
        for (served, number) in self.inbound_statuses().flat_map(|status| &status.served) {
            let total = totals.entry(served.clone()).or_default();
            *total = total.saturating_add(*number);
        }

        Inbound {
            guarded_by: self.inbound_statuses().count() as u32,
            totals,
            priorities: Priority::ALL
                .iter()
                .rev()
                .map(|priority| self.control_view(ControlKind::Priority.on(&priority.name())))
                .collect(),
        }
    }
}
