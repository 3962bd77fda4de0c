//! Finds settings that are valid but dangerous, such as retries that multiply along a chain of
//! calls. Many of these show only in the call graph that several policies form, and each finding
//! includes its arithmetic. `docs/lint.md` lists the rules.
//!
//! A rule that lacks an input reports `not_checked`. It never passes silently.

mod amplification;
mod call;
mod graph;
mod paths;
mod quota;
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

/// The recent traffic of each service.
pub type Observations = BTreeMap<Name, Observed>;

/// One service's calls to one dependency.
#[derive(Clone, Copy)]
struct Call<'a> {
    policy: &'a Policy,
    name: &'a Name,
    settings: &'a Dependency,
}

/// A finding, with what is needed to recognise it in the findings of another version.
struct Found<'a> {
    finding: Finding,
    /// True if the finding's dependency is only the start of its worst path. That can change while
    /// the problem stays the same, so it is then left out of the finding's identity.
    is_about_path: bool,
    /// Tells apart several findings of one rule in one place.
    about: &'a str,
    /// How bad the problem is. A finding whose size has grown counts as new.
    size: f64,
    /// The calls that cause the finding, if there are more than its own.
    path: Vec<Call<'a>>,
}

impl<'a> Found<'a> {
    fn in_service(policy: &Policy, rule: Rule, level: Level, message: String) -> Self {
        let service = policy.service.clone();
        let waived = policy.waive.get(&rule).cloned();
        let finding = Finding {
            rule,
            level,
            service,
            dependency: None,
            message,
            waived,
            inherited: false,
        };
        Self {
            finding,
            is_about_path: false,
            about: "",
            size: 0.0,
            path: Vec::new(),
        }
    }

    fn about(self, about: &'a str) -> Self {
        Self { about, ..self }
    }

    fn sized(self, size: f64) -> Self {
        Self { size, ..self }
    }

    /// Sets the calls that cause the finding. Any service on that path may waive it.
    fn along(mut self, path: Vec<Call<'a>>) -> Self {
        self.finding.waived = path.iter().find_map(|call| call.waiver(self.finding.rule));
        Self { path, ..self }
    }

    fn identity(&self) -> (Rule, &str, Option<&str>, &str) {
        (
            self.finding.rule,
            &self.finding.service,
            self.finding
                .dependency
                .as_deref()
                .filter(|_| !self.is_about_path),
            self.about,
        )
    }
}

impl<'a> Call<'a> {
    fn all(policy: &'a Policy) -> impl Iterator<Item = Self> {
        policy
            .dependencies
            .iter()
            .map(move |(name, settings)| Self {
                policy,
                name,
                settings,
            })
    }

    /// Returns the calls of each route, which go by the route's full name.
    fn routes(self) -> impl Iterator<Item = Self> {
        self.settings.routes.iter().map(move |route| Self {
            name: &route.full_name,
            settings: &route.settings,
            ..self
        })
    }

    /// Returns this call with the settings of the route that makes the most attempts, unless the
    /// dependency's own make as many.
    fn most_repeated(self) -> Self {
        let attempts =
            |call: &Self| call.max_attempts() * if call.settings.hedge.is_some() { 2 } else { 1 };
        let most = self
            .routes()
            .max_by_key(attempts)
            .filter(|route| attempts(route) > attempts(&self));
        Self {
            settings: most.map_or(self.settings, |route| route.settings),
            ..self
        }
    }

    fn waiver(self, rule: Rule) -> Option<String> {
        self.settings
            .waive
            .get(&rule)
            .or(self.policy.waive.get(&rule))
            .cloned()
    }

    fn found(self, rule: Rule, level: Level, message: impl Into<String>) -> Found<'a> {
        let mut found = Found::in_service(self.policy, rule, level, message.into());
        found.finding.dependency = Some(self.name.clone());
        found.finding.waived = self.waiver(rule);
        found
    }

    fn max_attempts(self) -> u32 {
        self.settings
            .retry
            .as_ref()
            .map_or(1, |retry| retry.max_attempts)
    }

    /// Names the layers that retry this call: the agent, and each of `other_attempts`.
    fn retrying_layers(self) -> impl Iterator<Item = String> {
        let service = &self.policy.service;
        let others = self
            .settings
            .other_attempts
            .iter()
            .filter(|(_, attempts)| **attempts > 1);
        let own = (self.max_attempts() > 1).then(|| service.to_string());
        own.into_iter()
            .chain(others.map(move |(layer, _)| format!("{service}'s {layer}")))
    }
}

/// Runs every rule. Rules about paths run on the whole graph. The others run only on the services
/// that are in scope, and on calls to them.
fn find<'a>(
    policies: &[&'a Policy],
    observed: &Observations,
    is_in_scope: &dyn Fn(&str) -> bool,
) -> Vec<Found<'a>> {
    let graph = Graph::new(policies);
    let mut found = Vec::new();
    for policy in policies {
        let is_checked = is_in_scope(&policy.service);
        for call in Call::all(policy) {
            if is_checked {
                call::check_with_routes(call, &mut found);
                traffic::check(call, observed.get(&policy.service), &mut found);
            }
            if is_checked || is_in_scope(&call.settings.service) {
                found.extend(time::check_callee_deadline(
                    call,
                    graph.policy(&call.settings.service),
                ));
            }
        }
        if is_checked {
            time::check(policy, &mut found);
            quota::check(policy, observed.get(&policy.service), &mut found);
        }
    }
    amplification::check(&graph, &mut found);
    paths::check(&graph, &mut found);
    found
}

/// Sorts findings with the worst first and the waived ones last. A waived rule that was not checked
/// tells the user nothing, so it is left out.
fn ranked(findings: impl Iterator<Item = Finding>) -> Vec<Finding> {
    let mut findings: Vec<_> = findings
        .filter(|finding| finding.waived.is_none() || finding.level != Level::NotChecked)
        .collect();
    findings.sort_by_key(|finding| (finding.waived.is_some(), finding.level, finding.inherited));
    findings
}

/// Returns every finding in the call graph that these policies form.
pub fn lint(policies: &[&Policy], observed: &Observations) -> Vec<Finding> {
    ranked(
        find(policies, observed, &|_| true)
            .into_iter()
            .map(|found| found.finding),
    )
}

/// Like [`review`], but allows for other services that are being rolled out, and so may end up on
/// either their `stable` versions or their `candidates`. It returns the findings with the
/// candidates in place, and any further blocking findings with the stable versions.
pub fn review_either_way(
    stable: &[&Policy],
    candidates: &[&Policy],
    changed: &[&Policy],
    observed: &Observations,
) -> Vec<Finding> {
    let is_in =
        |all: &[&Policy], policy: &Policy| all.iter().any(|other| other.service == policy.service);
    let mut latest = Vec::from_iter(
        candidates
            .iter()
            .copied()
            .filter(|policy| !is_in(changed, policy)),
    );
    let mut findings = review(stable, changed, observed);
    if latest.is_empty() {
        return findings;
    }
    latest.extend(Vec::from_iter(
        stable
            .iter()
            .copied()
            .filter(|policy| !is_in(&latest, policy)),
    ));
    let with_candidates = review(&latest, changed, observed);
    findings.retain(|finding| {
        finding.blocks()
            && !with_candidates.iter().any(|other| {
                other.blocks() && (other.rule, other.place()) == (finding.rule, finding.place())
            })
    });
    ranked(findings.into_iter().chain(with_candidates))
}

/// Returns the findings that concern a change: those in the `changed` services or on paths through
/// them, and any that the change causes elsewhere.
pub fn review(live: &[&Policy], changed: &[&Policy], observed: &Observations) -> Vec<Finding> {
    let names: HashSet<_> = changed
        .iter()
        .map(|policy| policy.service.as_str())
        .collect();
    let is_changed = |service: &str| names.contains(service);
    let kept = live.iter().filter(|policy| !is_changed(&policy.service));
    let after = Vec::from_iter(kept.chain(changed).copied());
    let before = find(live, observed, &is_changed);
    let known: HashMap<_, _> = before
        .iter()
        .map(|found| (found.identity(), found))
        .collect();
    ranked(
        find(&after, observed, &is_changed)
            .into_iter()
            .filter_map(|found| {
                let inherited = known.get(&found.identity()).is_some_and(|old| {
                    old.finding.level <= found.finding.level
                        && old.size >= found.size
                        && old.finding.waived.is_none()
                });
                let is_own = is_changed(&found.finding.service)
                    || found
                        .path
                        .iter()
                        .any(|call| is_changed(&call.policy.service));
                let is_caused = !inherited
                    && found.finding.level != Level::NotChecked
                    && found.finding.waived.is_none();
                (is_own || is_caused).then_some(Finding {
                    inherited,
                    ..found.finding
                })
            }),
    )
}
