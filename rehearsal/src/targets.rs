//! A change to one dependency's settings shows only when that dependency has the outage. This
//! module chooses the targets, so that a comparison tests every change that the draft makes.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use fusebox_shared::Name;

use crate::{assumptions::Assumptions, topology::Topology};

/// The value of the assumption `target` that stands for every changed dependency in turn.
const EACH_CHANGED: &str = "each-changed";
/// This bounds the time that a comparison takes.
const MAX_TARGETS: usize = 20;

pub struct Targets<'a> {
    /// There is at least one, and the deepest in the call graph is first.
    pub chosen: Vec<&'a Name>,
    /// The changed dependencies that are beyond the limit.
    pub skipped: Vec<&'a Name>,
}

/// Returns the services to which `side` makes a call that `other` does not make in the same way.
/// A change to a service's inbound limits counts for all its calls, or for itself if it makes none.
fn changed_in<'a>(side: &Topology<'a>, other: &Topology<'a>) -> Vec<&'a Name> {
    let mut changed = Vec::new();
    for node in &side.nodes {
        let counterpart = other.node(node.name);
        let has_other_limits = counterpart.is_some_and(|counterpart| {
            let [ours, theirs] =
                [node, counterpart].map(|node| node.policy.map(|policy| policy.inbound.clone()));
            ours.unwrap_or_default() != theirs.unwrap_or_default()
        });
        if has_other_limits && node.calls.is_empty() {
            changed.push(node.name);
        }
        for call in &node.calls {
            if has_other_limits || counterpart.is_none_or(|other| !other.calls.contains(call)) {
                changed.push(&call.1.service);
            }
        }
    }
    changed
}

/// The default is each dependency that the draft adds, changes or removes, or else the deepest
/// service of all. `reach` is how many requests each service gets for one at the entry.
pub fn choose<'a>(
    topologies: &[Topology<'a>],
    reach: &BTreeMap<&Name, f64>,
    assumptions: &mut Assumptions<'_>,
) -> Targets<'a> {
    let mut depths = BTreeMap::new();
    for topology in topologies.iter().rev() {
        depths.extend(
            topology.propagate(|depth, callers_depth, _, _| depth.max(callers_depth + 1.0)),
        );
    }
    let mut changed = BTreeSet::new();
    if let [draft, against] = topologies {
        changed.extend(changed_in(draft, against));
        changed.extend(changed_in(against, draft));
    }
    let names: Vec<&Name> = depths.keys().copied().collect();
    let mut by_depth = names.clone();
    by_depth.sort_by_key(|name| Reverse(depths[*name] as u32));
    let mut chosen = by_depth.clone();
    chosen.retain(|name| changed.contains(*name) && reach[*name] > 0.0);
    if chosen.is_empty() {
        chosen.push(by_depth[0]);
    }

    let mut words: Vec<&str> = names.iter().map(|name| name.as_str()).collect();
    let mut about = "The service that has the outage, and whose load is shown.".to_owned();
    if topologies.len() > 1 {
        words.push(EACH_CHANGED);
        about +=
            &format!(" With {EACH_CHANGED}, every dependency that the draft changes has a turn.");
    }
    let default = match chosen.as_slice() {
        [only] => only.as_str(),
        _ => EACH_CHANGED,
    };
    if let Some(name) = names.get(assumptions.choose("target", default, &about, &words)) {
        chosen = vec![*name];
    }
    let skipped = chosen.split_off(chosen.len().min(MAX_TARGETS));
    Targets { chosen, skipped }
}
