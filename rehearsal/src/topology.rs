//! Policies name the services that they call, so together they form a call graph. This module finds
//! the part of that graph which a request to the entry service can reach, and cuts its cycles.

use std::collections::{BTreeMap, BTreeSet};

use fusebox_shared::{
    Name,
    policy::{Dependency, Policy},
};

const MAX_SERVICES: usize = 1000;

/// A dependency's name in its caller's policy, and its settings.
pub type NamedDependency<'a> = (&'a Name, &'a Dependency);

pub struct Node<'a> {
    pub name: &'a Name,
    /// This is `None` for a service that is only called, such as a database.
    pub policy: Option<&'a Policy>,
    /// The service's dependencies, apart from those that would close a cycle.
    pub calls: Vec<NamedDependency<'a>>,
}

pub struct Topology<'a> {
    /// Each caller comes before the services that it calls, so the entry is first.
    pub nodes: Vec<Node<'a>>,
    /// Sentences about the parts of the policies that are not simulated.
    left_out: Vec<String>,
}

#[derive(Clone, Copy)]
enum Progress {
    /// The search is still inside this service, so a call to it closes a cycle.
    Entered,
    Finished,
}

/// A depth-first search of the call graph.
struct Search<'a> {
    policies: BTreeMap<&'a Name, &'a Policy>,
    seen: BTreeMap<&'a Name, Progress>,
    topology: Topology<'a>,
}

impl<'a> Search<'a> {
    fn visit(&mut self, name: &'a Name) -> Result<(), String> {
        self.seen.insert(name, Progress::Entered);
        if self.seen.len() > MAX_SERVICES {
            return Err(
                "a rehearsal has at most 1,000 services: choose an entry further down".into(),
            );
        }
        let policy = self.policies.get(name).copied();
        let mut calls = Vec::new();
        for (dependency, settings) in policy.iter().flat_map(|policy| &policy.dependencies) {
            match self.seen.get(&settings.service) {
                Some(Progress::Entered) => {
                    let note = format!("{name} → {dependency} closes a cycle, and is not called.");
                    self.topology.left_out.push(note);
                    continue;
                }
                Some(Progress::Finished) => {}
                None => self.visit(&settings.service)?,
            }
            if settings
                .other_attempts
                .values()
                .any(|attempts| *attempts > 1)
            {
                let note = format!("{name} → {dependency} has other_attempts, which are not made.");
                self.topology.left_out.push(note);
            }
            for (field, is_used) in [
                ("routes", !settings.routes.is_empty()),
                (
                    "partitions",
                    settings
                        .breaker
                        .as_ref()
                        .is_some_and(|breaker| breaker.per_partition),
                ),
                ("streams", settings.stream),
                (
                    "cached or coalesced reads",
                    settings.coalesce || settings.cache.is_some(),
                ),
            ] {
                if is_used {
                    let note =
                        format!("{name} → {dependency} has {field}, which are not simulated.");
                    self.topology.left_out.push(note);
                }
            }
            calls.push((dependency, settings));
        }
        self.seen.insert(name, Progress::Finished);
        self.topology.nodes.push(Node {
            name,
            policy,
            calls,
        });
        Ok(())
    }
}

impl<'a> Topology<'a> {
    pub fn new(policies: &[&'a Policy], entry: &'a Name) -> Result<Self, String> {
        let mut search = Search {
            policies: policies
                .iter()
                .map(|policy| (&policy.service, *policy))
                .collect(),
            seen: BTreeMap::new(),
            topology: Self {
                nodes: Vec::new(),
                left_out: Vec::new(),
            },
        };
        search.visit(entry)?;
        search.topology.nodes.reverse();
        Ok(search.topology)
    }

    pub fn node(&self, name: &Name) -> Option<&Node<'a>> {
        self.nodes.iter().find(|node| node.name == name)
    }

    /// Works out a figure for each service, starting with 1 at the entry. For each call, `update`
    /// gets the callee's figure so far, the caller's figure, the caller's name and the call. It
    /// returns the callee's new figure.
    pub fn propagate(
        &self,
        update: impl Fn(f64, f64, &Name, NamedDependency<'_>) -> f64,
    ) -> BTreeMap<&'a Name, f64> {
        let mut figures = BTreeMap::from([(self.nodes[0].name, 1.0)]);
        for node in &self.nodes {
            let own = figures[node.name];
            for (dependency, settings) in &node.calls {
                let figure = figures.entry(&settings.service).or_default();
                *figure = update(*figure, own, node.name, (dependency, settings));
            }
        }
        figures
    }
}

/// Returns the policies of the `draft`, and the `live` policies of all other services.
pub fn over<'a>(draft: &[&'a Policy], live: &[&'a Policy]) -> Vec<&'a Policy> {
    let others = live
        .iter()
        .filter(|live| draft.iter().all(|drafted| drafted.service != live.service));
    draft.iter().chain(others).copied().collect()
}

/// Returns the services with a policy that requests to `entry` reach. Only their traffic is needed.
pub fn services_reached(policies: &[&Policy], entry: &Name) -> Vec<Name> {
    let Ok(topology) = Topology::new(policies, entry) else {
        return Vec::new();
    };
    topology
        .nodes
        .iter()
        .filter(|node| node.policy.is_some())
        .map(|node| node.name.clone())
        .collect()
}

/// Returns what any of the topologies leaves out, in order and without repeats.
pub fn left_out(topologies: &[Topology<'_>]) -> Vec<String> {
    let notes: BTreeSet<&String> = topologies
        .iter()
        .flat_map(|topology| &topology.left_out)
        .collect();
    notes.into_iter().cloned().collect()
}
