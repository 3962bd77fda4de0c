//! Names the cause at each root, and puts the incident together.

mod changes;
mod evidence;
mod next_step;
mod node;
mod relief;

use std::collections::HashSet;

use fusebox_api::{
    ActiveOverride, Harm, Incident, LikelyCause, NextStep, Remedy, ServiceEffect, SloStatus,
};
use fusebox_shared::{Name, Time, text::listed};

use super::{
    blame::{Root, Target},
    effects::{MAX_EFFECTS, Sufferers, prior_changes},
    facts::{Graph, ServiceFacts},
    spread::Spread,
};

/// The parts of an incident that depend on its cause.
struct Finding {
    cause: LikelyCause,
    headline: String,
    evidence: Vec<String>,
    overrides: Vec<ActiveOverride>,
    next: NextStep,
}

/// What is known about one incident before its cause is named.
struct Case<'a> {
    graph: &'a Graph<'a>,
    spread: &'a Spread<'a>,
    sufferers: Sufferers<'a>,
    since: Option<Time>,
    now: Time,
}

fn step(service: &ServiceFacts, action: Remedy, text: String) -> NextStep {
    NextStep {
        text,
        service: service.name.clone(),
        action,
    }
}

pub(super) fn describe<'a>(
    graph: &'a Graph<'a>,
    spread: &'a Spread<'a>,
    now: Time,
) -> Option<Incident> {
    let sufferers = Sufferers::of(graph, spread);
    let case = Case {
        graph,
        spread,
        since: sufferers.since(spread),
        sufferers,
        now,
    };
    let (id, root, finding) = match &spread.root {
        Root::Policy(index) => {
            let service = &graph.services[*index];
            let id = format!("policy/{}", service.name);
            (id, &*service.name, changes::bad_rollout(&case, service)?)
        }
        Root::Override(index, control) => {
            let service = &graph.services[*index];
            let id = format!("{}/{}/{}", control.lever, service.name, control.name);
            let finding = changes::own_override(&case, service, control)?;
            (id, &*service.name, finding)
        }
        Root::Node(name) => (format!("at/{name}"), *name, node::find(&case, name)?),
    };

    let mut services: Vec<Name> = case.sufferers.names().cloned().collect();
    let relievers = spread.reliefs.iter().map(|relief| relief.call.caller);
    services.extend(
        relievers
            .chain(graph.find(root))
            .map(|service| service.name.clone()),
    );
    let mut seen = HashSet::new();
    services.retain(|name| seen.insert(name.clone()));

    let mut effects = case.sufferers.effects();
    if finding.cause == LikelyCause::Relieved {
        effects.retain(|effect| effect.harm < Harm::Degraded && *effect.service != *root);
        effects.extend(relief::costs(&spread.reliefs));
    }
    let latest_use = spread
        .reliefs
        .iter()
        .filter_map(|relief| relief.switch.last_use.as_ref())
        .max_by_key(|used| used.at);
    Some(Incident {
        id,
        cause: finding.cause,
        root: root.into(),
        headline: finding.headline,
        harm: effects.first().map_or(Harm::NotSeen, |worst| worst.harm),
        since: case.since,
        services,
        effects,
        evidence: finding.evidence,
        changes: prior_changes(case.nearest(root), case.since.unwrap_or(now)),
        overrides: finding.overrides,
        relief: latest_use.cloned(),
        next: finding.next,
    })
}

impl<'a> Case<'a> {
    /// Returns the root, if it is a service, and the services that call it directly.
    fn nearest(&self, root: &str) -> impl Iterator<Item = &'a ServiceFacts> {
        let own = self.graph.index_of(root);
        let mut indexes: Vec<usize> = own.into_iter().collect();
        for link in &self.spread.links {
            match link.target {
                Target::Service(callee) if Some(callee) != own => {}
                _ => indexes.push(link.service),
            }
        }
        indexes.sort_unstable();
        indexes.dedup();
        let services = self.graph.services;
        indexes.into_iter().map(move |index| &services[index])
    }
}

/// Explains the paging alerts that no incident accounts for any longer. An alert looks back over
/// minutes, so it outlasts its cause.
pub(super) fn recovered(services: &[ServiceFacts], incidents: &[Incident]) -> Option<Incident> {
    let involved: HashSet<&Name> = incidents
        .iter()
        .flat_map(|incident| &incident.services)
        .collect();
    let has_recovered = |service: &&ServiceFacts| {
        let mut slos = service.assessment.iter().flat_map(|own| &own.slos);
        slos.any(SloStatus::is_paging)
            && !involved.contains(&service.name)
            && service.requests().is_some_and(|requests| {
                requests.total > 0 && requests.is_within_budget && requests.episode.is_some()
            })
    };
    let recovered: Vec<&ServiceFacts> = services.iter().filter(has_recovered).collect();
    let first = *recovered.first()?;
    let effect = |service: &&ServiceFacts| {
        let span = service.requests()?.span.words();
        Some(ServiceEffect {
            service: service.name.clone(),
            harm: Harm::NotSeen,
            text: format!("In {span}, {} met its SLOs.", service.name),
        })
    };
    let names: Vec<Name> = recovered.iter().map(|own| own.name.clone()).collect();
    let have = if names.len() == 1 { "has" } else { "have" };
    let wait = "There is nothing to do. An alert looks back over 5 to 30 minutes, so it goes on \
                firing for a while.";
    Some(Incident {
        id: "recovered".into(),
        cause: LikelyCause::Recovered,
        root: first.name.to_string(),
        headline: format!("{} {have} recovered.", listed(&names)),
        harm: Harm::NotSeen,
        since: None,
        services: names,
        effects: recovered
            .iter()
            .take(MAX_EFFECTS)
            .filter_map(effect)
            .collect(),
        evidence: Vec::new(),
        changes: Vec::new(),
        overrides: Vec::new(),
        relief: None,
        next: step(first, Remedy::Wait, wait.into()),
    })
}
