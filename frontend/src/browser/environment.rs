//! Most pages show one environment. This module tracks which one that is, and fetches its services,
//! overrides and incidents once for all of them.

use fusebox_api::{
    ActiveOverride, AgentCounts, Environment, Incident, Override, ServiceSummary, links,
};
use fusebox_shared::Name;
use leptos::prelude::*;
use leptos_router::hooks::use_location;

use super::{
    preferences,
    watch::{Refresh, Watched, watch_all},
};
use crate::{
    derived::Derived,
    model::{audience::Instances, url},
};

#[derive(Clone, Copy)]
pub struct EnvironmentContext {
    /// The environment that the address names, or else the one that was viewed last.
    pub environment: Derived<Name>,
    pub environments: Watched<Vec<Environment>>,
    pub services: Watched<Vec<ServiceSummary>>,
    pub overrides: Watched<Vec<ActiveOverride>>,
    pub incidents: Watched<Vec<Incident>>,
}

impl EnvironmentContext {
    pub fn provide() -> Self {
        let path = use_location().pathname;
        let environments = watch_all::<Environment>(Refresh::AfterChange, || "/envs".into());
        let is_gone = move |name: &Name| {
            environments.value.with(|all| {
                all.as_ref()
                    .is_some_and(|all| all.iter().all(|e| e.name != *name))
            })
        };
        let environment = Derived::new(move |last: Option<&Name>| {
            url::environment_in(&path.get()).unwrap_or_else(|| {
                let last = last.cloned().unwrap_or_else(preferences::environment);
                if is_gone(&last) {
                    Name::production()
                } else {
                    last
                }
            })
        });
        Effect::new(move || {
            let name = environment.get();
            preferences::set_environment(&if is_gone(&name) {
                Name::production()
            } else {
                name
            });
        });
        let under =
            move |list| move || format!("{}/{list}", links::environment(&environment.get()));
        let context = Self {
            environment,
            environments,
            services: watch_all(Refresh::EveryEvent, under("services")),
            overrides: watch_all(Refresh::EveryEvent, under("overrides")),
            incidents: watch_all(Refresh::EveryEvent, under("incidents")),
        };
        provide_context(context);
        context
    }

    pub fn from_context() -> Self {
        expect_context()
    }

    pub fn environment_names(self) -> Vec<String> {
        self.environments
            .value
            .with(|all| all.iter().flatten().map(|e| e.name.to_string()).collect())
    }

    /// Counts a service's agents. All counts are zero for a service that is not listed.
    pub fn agents_of(self, service: &Name) -> AgentCounts {
        let services = self.services.value.read();
        let found = services
            .iter()
            .flatten()
            .find(|summary| summary.name == *service);
        found.map(|summary| summary.agents).unwrap_or_default()
    }

    /// Counts the agents that an override is for, if `overrides` is just one that is listed.
    pub fn agents_for(self, overrides: &[Override]) -> Option<u32> {
        let [only] = overrides else { return None };
        let all = self.overrides.value.read();
        all.iter()
            .flatten()
            .find(|active| active.engaged.id == only.id)
            .map(|active| active.agents)
    }

    /// Counts the instances of these services together.
    pub fn instances_of(self, names: &[Name]) -> Instances {
        let services = self.services.value.read();
        Instances::of(
            services
                .iter()
                .flatten()
                .filter(|service| names.contains(&service.name)),
        )
    }

    pub fn service_names(self) -> Vec<Name> {
        self.services.value.with(|all| {
            all.iter()
                .flatten()
                .map(|service| service.name.clone())
                .collect()
        })
    }
}
