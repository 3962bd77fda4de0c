//! The services that a request can reach under one set of policies.

use std::collections::{BTreeMap, BTreeSet};

use fusebox_shared::{
    Name,
    policy::{Dependency, Policy},
};

const MOST_SERVICES: usize = 1000;

pub struct Member<'a> {
    pub name: &'a Name,
    /// None for one that is only called, such as a database.
    pub policy: Option<&'a Policy>,
    /// Without those that close a cycle.
    pub calls: Vec<(&'a Name, &'a Dependency)>,
}

pub struct Cast<'a> {
    /// Callers before those that they call, and so the entry first.
    pub members: Vec<Member<'a>>,
    left_out: Vec<String>,
}

struct Walk<'a> {
    policies: BTreeMap<&'a Name, &'a Policy>,
    /// Whether each has been left again.
    seen: BTreeMap<&'a Name, bool>,
    cast: Cast<'a>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, name: &'a Name) -> Result<(), String> {
        self.seen.insert(name, false);
        if self.seen.len() > MOST_SERVICES {
            return Err("a rehearsal has at most 1,000 services: choose an entry further down".into());
        }
        let (policy, mut calls) = (self.policies.get(name).copied(), Vec::new());
        for (dependency, settings) in policy.iter().flat_map(|policy| &policy.dependencies) {
            match self.seen.get(&settings.service) {
                Some(false) => {
                    self.cast
                        .left_out
                        .push(format!("{name} → {dependency} closes a cycle, and is not called."));
                    continue;
                }
                Some(true) => {}
                None => self.visit(&settings.service)?,
            }
            if settings.other_attempts.values().any(|attempts| *attempts > 1) {
                self.cast
                    .left_out
                    .push(format!("{name} → {dependency} has other_attempts, which are not made."));
            }
            calls.push((dependency, settings));
        }
        self.seen.insert(name, true);
        self.cast.members.push(Member { name, policy, calls });
        Ok(())
    }
}

impl<'a> Cast<'a> {
    pub fn new(policies: &[&'a Policy], entry: &'a Name) -> Result<Self, String> {
        let policies = policies.iter().map(|policy| (&policy.service, *policy)).collect();
        let cast = Self { members: Vec::new(), left_out: Vec::new() };
        let mut walk = Walk { policies, seen: BTreeMap::new(), cast };
        walk.visit(entry)?;
        walk.cast.members.reverse();
        Ok(walk.cast)
    }

    pub fn member(&self, name: &Name) -> Option<&Member<'a>> {
        self.members.iter().find(|member| member.name == name)
    }

    /// A figure for each service, from 1 at the entry: `onward` is given a callee's so far, its caller's, and the call.
    pub fn spread(
        &self,
        onward: impl Fn(f64, f64, &Name, (&Name, &Dependency)) -> f64,
    ) -> BTreeMap<&'a Name, f64> {
        let mut figures = BTreeMap::from([(self.members[0].name, 1.0)]);
        for member in &self.members {
            let own = figures[member.name];
            for (dependency, settings) in &member.calls {
                let figure = figures.entry(&settings.service).or_default();
                *figure = onward(*figure, own, member.name, (dependency, settings));
            }
        }
        figures
    }
}

/// A `draft` of some services, among the `live` policies of the rest.
pub fn over<'a>(draft: &[&'a Policy], live: &[&'a Policy]) -> Vec<&'a Policy> {
    let others = live.iter().filter(|live| draft.iter().all(|it| it.service != live.service));
    draft.iter().chain(others).copied().collect()
}

/// The services with a policy that requests to `entry` reach, and so those whose traffic is worth asking for.
pub fn services_reached(policies: &[&Policy], entry: &Name) -> Vec<Name> {
    let members = Cast::new(policies, entry).into_iter().flat_map(|cast| cast.members);
    members.filter(|member| member.policy.is_some()).map(|member| member.name.clone()).collect()
}

pub fn left_out(casts: &[Cast<'_>]) -> Vec<String> {
    BTreeSet::from_iter(casts.iter().flat_map(|cast| cast.left_out.clone())).into_iter().collect()
}
