//! Follows blame back from each root to the services that suffer from it, and finds the switches
//! that have been engaged to relieve it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use fusebox_api::Switch;
use fusebox_shared::control::ControlKind;

use super::{
    blame::{Link, Root, Target},
    facts::{Call, Graph},
};

/// A switch is a response to trouble if the trouble had not been over for longer than this.
const MAX_RESPONSE_TIME: Duration = Duration::from_secs(60);

/// One root, and everything that leads to it.
pub(super) struct Spread<'a> {
    pub root: Root<'a>,
    /// The links that lead to the root, nearest first. There are none if it has been relieved.
    pub links: Vec<&'a Link<'a>>,
    pub reliefs: Vec<Relief<'a>>,
}

/// A switch that is engaged, or is being released in steps, because of trouble with these calls.
#[derive(Clone, Copy)]
pub(super) struct Relief<'a> {
    pub call: Call<'a>,
    pub switch: &'a Switch,
}

impl<'a> Spread<'a> {
    fn new(root: Root<'a>) -> Self {
        Self {
            root,
            links: Vec::new(),
            reliefs: Vec::new(),
        }
    }

    /// Returns the calls that are going wrong now.
    pub fn calls(&self) -> impl Iterator<Item = Call<'a>> {
        let current = self.links.iter().filter(|link| !link.is_over);
        current.filter_map(|link| link.call)
    }
}

pub(super) fn find_spreads<'a>(graph: &Graph<'a>, links: &'a [Link<'a>]) -> Vec<Spread<'a>> {
    let mut spreads = BTreeMap::new();
    let mut callers = Callers::default();
    for link in links {
        match &link.target {
            Target::Root(root) => spread_at(&mut spreads, root).links.push(link),
            Target::Service(callee) => callers.links.entry(*callee).or_default().push(link),
        }
        if link.explains.failures {
            callers.with_explained_failures.insert(link.service);
        }
    }

    let mut explained = BTreeSet::new();
    for spread in spreads.values_mut() {
        explained.extend(callers.extend(&mut spread.links));
    }
    // Services that only blame one another lead to no root, so one of them stands for the cycle.
    for (&callee, links) in &callers.links {
        if !explained.contains(&callee) {
            let root = Root::Node(&graph.services[callee].name);
            let spread = spread_at(&mut spreads, &root);
            spread.links.extend(links);
            explained.extend(callers.extend(&mut spread.links));
        }
    }

    for (index, service) in graph.services.iter().enumerate() {
        if service.switches.is_empty() {
            continue;
        }
        for call in service.calls() {
            for switch in call.switches().filter(|switch| relieves(switch, call)) {
                // A switch that fails requests itself has an incident of its own.
                let own = Root::Override(index, ControlKind::Switch.on(&switch.name));
                let root = if spreads.contains_key(&own) {
                    own
                } else {
                    Root::Node(&call.edge.callee)
                };
                let reliefs = &mut spread_at(&mut spreads, &root).reliefs;
                reliefs.push(Relief { call, switch });
            }
        }
    }
    spreads.into_values().collect()
}

fn spread_at<'a, 'b>(
    spreads: &'b mut BTreeMap<Root<'a>, Spread<'a>>,
    root: &Root<'a>,
) -> &'b mut Spread<'a> {
    spreads
        .entry(root.clone())
        .or_insert_with(|| Spread::new(root.clone()))
}

#[derive(Default)]
struct Callers<'a> {
    /// The links that blame each service.
    links: BTreeMap<usize, Vec<&'a Link<'a>>>,
    with_explained_failures: BTreeSet<usize>,
}

impl<'a> Callers<'a> {
    /// Adds every link that leads to one of `links`, and returns the services that were passed.
    fn extend(&self, links: &mut Vec<&'a Link<'a>>) -> BTreeSet<usize> {
        let mut passed = BTreeSet::new();
        let mut next = 0;
        while let Some(&link) = links.get(next) {
            next += 1;
            // A service can be slow for one reason and fail for another. Callers that get its errors
            // suffer from the second.
            let fails_for_another_reason =
                !link.explains.failures && self.with_explained_failures.contains(&link.service);
            if link.explains.any() && !fails_for_another_reason && passed.insert(link.service) {
                links.extend(self.links.get(&link.service).into_iter().flatten());
            }
        }
        passed
    }
}

/// Whether `switch` is in use because of trouble with `call`.
fn relieves(switch: &Switch, call: Call<'_>) -> bool {
    let engaged = switch.overrides.iter();
    let engaged_at = engaged.map(|active| active.engaged.engaged_at).min();
    if engaged_at.is_none() && switch.stepping.is_none() {
        return false;
    }
    match call.symptoms.last_suspected {
        Some(suspected) => engaged_at.is_none_or(|at| suspected + MAX_RESPONSE_TIME >= at),
        // A server that has restarted has only the stored figures from before the switch's use.
        // Those are a sum over all that it relieves.
        None => {
            let before = switch
                .last_use
                .as_ref()
                .and_then(|used| used.before.as_ref());
            let trouble = before.and_then(|before| before.trouble);
            switch.relieves.len() == 1
                && trouble.is_some_and(|sample| sample.bad >= sample.all.div_ceil(10))
        }
    }
}
