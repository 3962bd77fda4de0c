//! Lint: what is wrong with a call graph's policies, with the arithmetic. `docs/lint.md` lists the rules.
//!
//! A rule that lacks an input is `not_checked`, never passed.

mod amplification;
mod call;
mod graph;
mod paths;
mod time;
mod traffic;

use std::collections::{BTreeMap, HashMap, HashSet};

use fusebox_api::{Finding, Level, Observed};
use fusebox_shared::{
    Name,
    policy::{Dependency, Policy, Rule},
};

use self::graph::Graph;
pub use self::time::waterfall;

/// Recent traffic, by service.
pub type Observations = BTreeMap<Name, Observed>;

/// One service's calls to one dependency.
#[derive(Clone, Copy)]
struct Call<'a> {
    policy: &'a Policy,
    name: &'a Name,
    settings: &'a Dependency,
}

struct Found<'a> {
    finding: Finding,
    /// Set if its identity does not go by the finding's dependency, which is only the start of its worst path.
    roams: bool,
    /// Tells apart the findings of one rule in one place.
    about: &'a str,
    /// How bad it is. One that has grown is new.
    size: f64,
    /// The calls that make it, if they are not only the finding's own.
    path: Vec<Call<'a>>,
}

impl<'a> Found<'a> {
    fn in_service(policy: &Policy, rule: Rule, level: Level, message: String) -> Self {
        let (service, waived) = (policy.service.clone(), policy.waive.get(&rule).cloned());
        let finding = Finding { rule, level, service, dependency: None, message, waived, inherited: false };
        Self { finding, roams: false, about: "", size: 0.0, path: Vec::new() }
    }

    fn about(self, about: &'a str) -> Self {
        Self { about, ..self }
    }

    fn sized(self, size: f64) -> Self {
        Self { size, ..self }
    }

    /// Any service on the path may waive it.
    fn along(mut self, path: Vec<Call<'a>>) -> Self {
        self.finding.waived = path.iter().find_map(|call| call.waiver(self.finding.rule));
        Self { path, ..self }
    }

    fn identity(&self) -> (Rule, &str, Option<&str>, &str) {
        (
            self.finding.rule,
            &self.finding.service,
            self.finding.dependency.as_deref().filter(|_| !self.roams),
            self.about,
        )
    }
}

impl<'a> Call<'a> {
    fn all(policy: &'a Policy) -> impl Iterator<Item = Self> {
        policy.dependencies.iter().map(move |(name, settings)| Self { policy, name, settings })
    }

    fn waiver(self, rule: Rule) -> Option<String> {
        self.settings.waive.get(&rule).or(self.policy.waive.get(&rule)).cloned()
    }

    fn found(self, rule: Rule, level: Level, message: impl Into<String>) -> Found<'a> {
        let mut found = Found::in_service(self.policy, rule, level, message.into());
        (found.finding.dependency, found.finding.waived) = (Some(self.name.clone()), self.waiver(rule));
        found
    }

    fn max_attempts(self) -> u32 {
        self.settings.retry.as_ref().map_or(1, |retry| retry.max_attempts)
    }

    /// The layers that retry it: the agent, and each of `other_attempts`.
    fn retriers(self) -> impl Iterator<Item = String> {
        let service = &self.policy.service;
        let others = self.settings.other_attempts.iter().filter(|(_, attempts)| **attempts > 1);
        let own = (self.max_attempts() > 1).then(|| service.to_string());
        own.into_iter().chain(others.map(move |(layer, _)| format!("{service}'s {layer}")))
    }
}

/// Rules about a whole graph run on all of it. The rest run on the services that are `wanted`, and on calls to them.
fn find<'a>(
    policies: &[&'a Policy],
    observed: &Observations,
    wanted: &dyn Fn(&str) -> bool,
) -> Vec<Found<'a>> {
    let (graph, mut found) = (Graph::new(policies), Vec::new());
    for policy in policies {
        let is_wanted = wanted(&policy.service);
        for call in Call::all(policy) {
            if is_wanted {
                call::check(call, &mut found);
                traffic::check(call, observed.get(&policy.service), &mut found);
            }
            if is_wanted || wanted(&call.settings.service) {
                found.extend(time::outlived(call, graph.policy(&call.settings.service)));
            }
        }
        if is_wanted {
            time::check(policy, &mut found);
        }
    }
    amplification::check(&graph, &mut found);
    paths::check(&graph, &mut found);
    found
}

/// Worst first, with the waived last. A waiver of what was not checked says nothing, so that is left out.
fn ranked(findings: impl Iterator<Item = Finding>) -> Vec<Finding> {
    let mut findings: Vec<_> =
        findings.filter(|it| it.waived.is_none() || it.level != Level::NotChecked).collect();
    findings.sort_by_key(|it| (it.waived.is_some(), it.level, it.inherited));
    findings
}

/// Everything about the graph that these policies form.
pub fn lint(policies: &[&Policy], observed: &Observations) -> Vec<Finding> {
    ranked(find(policies, observed, &|_| true).into_iter().map(|found| found.finding))
}

/// As [`review`], where other services may end up on their `stable` versions or on their `candidates`. It gives the
/// findings among the candidates, and any more that would block among the stable versions.
pub fn review_either_way(
    stable: &[&Policy],
    candidates: &[&Policy],
    changed: &[&Policy],
    observed: &Observations,
) -> Vec<Finding> {
    let is_in = |all: &[&Policy], it: &Policy| all.iter().any(|other| other.service == it.service);
    let mut latest = Vec::from_iter(candidates.iter().copied().filter(|it| !is_in(changed, it)));
    let mut findings = review(stable, changed, observed);
    if latest.is_empty() {
        return findings;
    }
    latest.extend(Vec::from_iter(stable.iter().copied().filter(|it| !is_in(&latest, it))));
    let ahead = review(&latest, changed, observed);
    findings.retain(|it| {
        it.blocks()
            && !ahead
                .iter()
                .any(|other| other.blocks() && (other.rule, other.place()) == (it.rule, it.place()))
    });
    ranked(findings.into_iter().chain(ahead))
}

/// What concerns a change: the findings in or through the `changed` services, and any that it causes elsewhere.
pub fn review(live: &[&Policy], changed: &[&Policy], observed: &Observations) -> Vec<Finding> {
    let names: HashSet<_> = changed.iter().map(|policy| policy.service.as_str()).collect();
    let is_changed = |service: &str| names.contains(service);
    let kept = live.iter().filter(|policy| !is_changed(&policy.service));
    let after = Vec::from_iter(kept.chain(changed).copied());
    let before = find(live, observed, &is_changed);
    let known: HashMap<_, _> = before.iter().map(|found| (found.identity(), found)).collect();
    ranked(find(&after, observed, &is_changed).into_iter().filter_map(|found| {
        let inherited = known.get(&found.identity()).is_some_and(|old| {
            old.finding.level <= found.finding.level && old.size >= found.size && old.finding.waived.is_none()
        });
        let is_own =
            is_changed(&found.finding.service) || found.path.iter().any(|it| is_changed(&it.policy.service));
        let is_caused =
            !inherited && found.finding.level != Level::NotChecked && found.finding.waived.is_none();
        (is_own || is_caused).then_some(Finding { inherited, ..found.finding })
    }))
}
