//! Holds what a diagnosis knows about each service, and joins the services into a call graph.

use std::{collections::HashMap, sync::Arc, time::Duration};

use fusebox_api::{ActiveOverride, Edge, Switch};
use fusebox_shared::{Name, Time, control::Control, policy::Policy};
use fusebox_telemetry::health::{
    Assessment,
    symptoms::{Attempts, CallSymptoms, Episode, RequestSymptoms},
};

use super::RecentChanges;
use crate::{
    model::{lifecycle::Lifecycle, service_revision::PolicyVersion},
    views::View,
};

/// A report's counts are spread over the time since the report before it, in whole steps. So the
/// figures can show an event up to this long before or after it happened.
pub(super) const BLUR: Duration = Duration::from_secs(10);
/// An open breaker goes on rejecting calls after the failures that opened it. Failures from this
/// long ago are still taken to explain it.
pub(super) const BREAKER_MEMORY_MS: i64 = 60_000;

/// Everything that a diagnosis needs to know about one service.
pub struct ServiceFacts {
    pub(super) name: Name,
    policy: Option<Arc<PolicyVersion>>,
    /// This is `None` while nothing reports for the service.
    pub(super) assessment: Option<Arc<Assessment>>,
    /// Whether an override could reach it.
    pub(super) has_agents: bool,
    /// Its switches, least harmful first, if [`Switches`] asked for them.
    pub(super) switches: Vec<Switch>,
    pub(super) overrides: Vec<ActiveOverride>,
    pub(super) changes: Arc<RecentChanges>,
    pub(super) lifecycle: Arc<Lifecycle>,
}

/// Says when a service's facts include its switches. Leaving them out makes a healthy service cost
/// almost nothing to diagnose.
#[derive(Clone, Copy, PartialEq)]
pub enum Switches {
    /// They are included if the service has an override, or has been in trouble.
    IfInTrouble,
    Always,
}

/// The services of one environment.
pub(super) struct Graph<'a> {
    pub services: &'a [ServiceFacts],
    indexes: HashMap<&'a str, usize>,
}

/// One service's calls to one dependency.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub caller: &'a ServiceFacts,
    pub edge: &'a Edge,
    pub symptoms: &'a CallSymptoms,
}

impl ServiceFacts {
    pub fn new(view: &View<'_>, changes: Arc<RecentChanges>, switches: Switches) -> Self {
        let current = view.current;
        let mut facts = Self {
            name: current.id.name.clone(),
            policy: current.policy.clone(),
            assessment: view.is_reporting().then(|| view.telemetry.assessment()),
            has_agents: !view.fleet.agents().is_empty(),
            switches: Vec::new(),
            overrides: Vec::new(),
            changes,
            lifecycle: current.lifecycle.clone(),
        };
        if switches == Switches::Always || facts.has_had_trouble() || !current.overrides.is_empty()
        {
            facts.switches = view.switches();
            for active in &current.overrides {
                facts.overrides.push(view.active(active));
            }
        }
        facts
    }

    fn has_had_trouble(&self) -> bool {
        self.assessment.as_ref().is_some_and(|assessment| {
            let symptoms = &assessment.symptoms;
            let mut requests = symptoms.requests.iter();
            let mut calls = symptoms.calls.values();
            requests.any(|requests| requests.episode.is_some())
                || calls.any(|calls| calls.episode.is_some() || calls.last_suspected.is_some())
        })
    }

    /// Returns the stable version's policy.
    pub(super) fn policy(&self) -> Option<&Policy> {
        self.policy.as_ref().map(|stable| &stable.written.policy)
    }

    pub(super) fn requests(&self) -> Option<&RequestSymptoms> {
        self.assessment.as_ref()?.symptoms.requests.as_ref()
    }

    /// Returns the symptoms of its requests, if those are in trouble now.
    pub(super) fn troubled_requests(&self) -> Option<&RequestSymptoms> {
        self.requests().filter(|requests| requests.is_troubled())
    }

    pub(super) fn calls(&self) -> impl Iterator<Item = Call<'_>> {
        self.assessment.iter().flat_map(move |assessment| {
            assessment.edges.iter().filter_map(move |edge| {
                Some(Call {
                    caller: self,
                    edge,
                    symptoms: assessment.symptoms.calls.get(&edge.dependency)?,
                })
            })
        })
    }

    pub(super) fn overrides_on<'a>(
        &'a self,
        control: &'a Control,
    ) -> impl Iterator<Item = &'a ActiveOverride> {
        let all = self.overrides.iter();
        all.filter(move |active| active.engaged.is_on(control))
    }
}

impl<'a> Graph<'a> {
    pub fn new(services: &'a [ServiceFacts]) -> Self {
        let names = services.iter().map(|service| service.name.as_str());
        Self {
            services,
            indexes: names.zip(0..).collect(),
        }
    }

    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.indexes.get(name).copied()
    }

    pub fn find(&self, name: &str) -> Option<&'a ServiceFacts> {
        Some(&self.services[self.index_of(name)?])
    }
}

impl<'a> Call<'a> {
    pub fn attempts(self) -> &'a Attempts {
        &self.symptoms.attempts
    }

    /// Turns one of this call's counts into a number for each second.
    pub fn rate(self, count: u64) -> f64 {
        self.symptoms.span.rate(count)
    }

    /// Returns the switches that take load off this dependency, least harmful first.
    pub fn switches(self) -> impl Iterator<Item = &'a Switch> {
        self.caller.switches.iter().filter(move |switch| {
            let mut relieved = switch.relieves.iter();
            relieved.any(|name| **name == *self.edge.dependency)
        })
    }

    /// Whether a switch has stopped these calls. Any failures in their counts are then old.
    pub fn is_cut_off(self) -> bool {
        self.symptoms.is_idle
            && self
                .switches()
                .any(|switch| switch.general_position().percent == 100)
    }

    /// Returns the episode, if these calls are going wrong now.
    pub fn trouble(self) -> Option<Episode> {
        let episode = self.symptoms.episode;
        episode.filter(|episode| episode.is_active && !self.is_cut_off())
    }

    /// Returns when these calls were last seen to go wrong or to be slow.
    pub fn last_trouble(self) -> Option<Time> {
        self.symptoms.last_suspected.max(self.symptoms.sped_up_at)
    }

    /// Whether a failed call fails the request that made it.
    pub fn is_required(self) -> bool {
        let policy = self.caller.policy();
        let settings = policy.and_then(|policy| policy.dependencies.get(&*self.edge.dependency));
        settings.is_none_or(|settings| settings.required)
    }

    /// Returns the earliest time that can have caused what these calls show.
    pub fn evidence_from(self) -> Time {
        let from = self.symptoms.span.from;
        if self.attempts().rejected_by_breaker > 0 && self.attempts().failure_mode().is_none()
            || self.attempts().is_blocked()
        {
            Time(from.0 - BREAKER_MEMORY_MS)
        } else {
            from
        }
    }
}
