//! Checks where retries are placed on a path through the call graph. Retries in more than one layer
//! multiply each other, and a retry on a cycle lets a failure feed itself.

use std::collections::{HashMap, VecDeque};

use fusebox_api::Level;
use fusebox_shared::policy::Rule;

use super::{
    Call, Found,
    graph::{Edge, Graph, route},
};

pub fn check<'a>(graph: &Graph<'a>, found: &mut Vec<Found<'a>>) {
    check_retry_owners(graph, found);
    check_cycles(graph, found);
}

fn is_retried(edge: &Edge<'_>) -> bool {
    edge.call.retrying_layers().next().is_some()
}

fn check_retry_owners<'a>(graph: &Graph<'a>, found: &mut Vec<Found<'a>>) {
    // For each service, this holds a retried call that it makes or that is made below it.
    let mut retried: Vec<Option<Call<'a>>> = vec![None; graph.names.len()];
    for from in (0..graph.names.len()).rev() {
        for edge in &graph.edges[from] {
            let below = retried[edge.to].filter(|_| edge.is_forward());
            if !is_retried(edge) {
                retried[from] = retried[from].or(below);
                continue;
            }
            retried[from] = Some(edge.call);
            let path = Vec::from_iter([edge.call].into_iter().chain(below));
            let layers: Vec<_> = path
                .iter()
                .flat_map(|call| call.retrying_layers())
                .collect();
            if let [above @ .., last] = &layers[..]
                && !above.is_empty()
            {
                let target = &below.unwrap_or(edge.call).settings.service;
                let message = format!(
                    "On the way to {target}, {} and {last} each retry, so their attempts multiply. Let one layer retry.",
                    above.join(", ")
                );
                found.push(
                    edge.call
                        .found(Rule::RetryOwner, Level::Warning, message)
                        .along(path),
                );
            }
        }
    }
}

/// Finds the strongly connected components, by the second pass of Kosaraju's algorithm. Each
/// service is mapped to the first service of its component.
fn components(graph: &Graph<'_>) -> Vec<Option<usize>> {
    let mut callers = vec![Vec::new(); graph.names.len()];
    for edge in graph.edges.iter().flatten() {
        callers[edge.to].push(edge.from);
    }
    let mut components = vec![None; graph.names.len()];
    for first in 0..components.len() {
        let mut stack = vec![first];
        while let Some(service) = stack.pop() {
            if components[service].is_none() {
                components[service] = Some(first);
                stack.extend(&callers[service]);
            }
        }
    }
    components
}

/// Reports each strongly connected component that has a retry in it. The finding is put on a retry
/// that is not waived, if there is one.
fn check_cycles<'a>(graph: &Graph<'a>, found: &mut Vec<Found<'a>>) {
    let components = components(graph);
    let is_inside = |edge: &&Edge<'a>| components[edge.from] == components[edge.to];
    let mut retried = vec![Vec::new(); graph.names.len()];
    for edge in graph
        .edges
        .iter()
        .flatten()
        .filter(is_inside)
        .filter(|edge| is_retried(edge))
    {
        retried[components[edge.from].unwrap_or(edge.from)].push(edge);
    }
    for edges in retried {
        let waived = |edge: &Edge<'_>| edge.call.waiver(Rule::CallCycle).is_some();
        let Some(edge) = edges
            .iter()
            .min_by_key(|edge| (waived(edge), &edge.call.policy.service, edge.call.name))
        else {
            continue;
        };
        // A breadth-first search finds the shortest way back to the caller, for the message.
        let mut reached_by = HashMap::from([(edge.to, *edge)]);
        let mut queue = VecDeque::from([edge.to]);
        while let Some(service) = queue.pop_front() {
            for next in graph.edges[service].iter().filter(is_inside) {
                reached_by.entry(next.to).or_insert_with(|| {
                    queue.push_back(next.to);
                    next
                });
            }
        }
        let back = |last: &&Edge<'a>| (last.to != edge.to).then(|| reached_by[&last.from]);
        let steps = std::iter::successors(reached_by.get(&edge.from).copied(), back);
        let mut path: Vec<_> = steps.map(|step| step.call).collect();
        path.reverse();
        let message = format!(
            "{} is a cycle, and this call on it is retried, so a failure feeds itself. Remove the retry, or break the cycle.",
            route(&path)
        );
        let size = edges.iter().filter(|edge| !waived(edge)).count() as f64;
        found.push(
            edge.call
                .found(Rule::CallCycle, Level::Error, message)
                .sized(size)
                .along(path),
        );
    }
}
