//! This module lays out the dependency map, with callers to the left of what they call.

use std::collections::BTreeSet;

use fusebox_api::Edge;

use super::{
    order::{names, sorted},
    tone::{StatusLabel, Tone},
};

/// A map with more calls than this cannot be read at a glance.
pub const MAX_EDGES: usize = 40;

#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    /// Each node's name, column and row. A row may be a half, because each column is centred.
    pub nodes: Vec<(String, usize, f64)>,
    pub columns: usize,
    pub rows: usize,
}

pub fn is_troubled(edge: &Edge) -> bool {
    !matches!(StatusLabel::from(edge).tone, Tone::Quiet | Tone::Unknown)
}

/// Chooses the calls to draw. If there are too many, it keeps the troubled calls and those that
/// lead to them. If `focus` names a service, only calls from or to that service are drawn.
pub fn chosen<'a>(edges: &'a [Edge], focus: &str) -> Vec<&'a Edge> {
    let touches =
        |edge: &&Edge| focus.is_empty() || *edge.service == *focus || edge.callee == focus;
    let mut edges: Vec<_> = edges.iter().filter(touches).collect();
    if edges.len() > MAX_EDGES {
        let troubled_callers = names(
            edges
                .iter()
                .filter(|edge| is_troubled(edge))
                .map(|edge| edge.service.as_str()),
        );
        let rank = |edge: &&Edge| {
            (
                !is_troubled(edge),
                !troubled_callers.contains(&*edge.callee),
            )
        };
        edges.retain(|edge| {
            troubled_callers.is_empty() || !focus.is_empty() || rank(edge) != (true, true)
        });
        edges = sorted(sorted(edges, rank).into_iter().take(MAX_EDGES), |edge| {
            (&edge.service, &edge.dependency)
        });
    }
    edges
}

/// Returns true if a chain of calls leads from `from` to `to`.
fn reaches(links: &[(&str, &str)], from: &str, to: &str) -> bool {
    let mut seen = BTreeSet::new();
    let mut next = vec![from];
    while let Some(name) = next.pop() {
        if seen.insert(name) {
            next.extend(
                links
                    .iter()
                    .filter(|(caller, _)| *caller == name)
                    .map(|(_, callee)| *callee),
            );
        }
    }
    seen.contains(to)
}

impl Layout {
    /// Returns a node's column and row.
    pub fn place(&self, name: &str) -> Option<(usize, f64)> {
        self.nodes
            .iter()
            .find(|(node, ..)| node == name)
            .map(|(_, column, row)| (*column, *row))
    }
}

pub fn lay_out(edges: &[&Edge]) -> Layout {
    let all = Vec::from_iter(names(
        edges
            .iter()
            .flat_map(|edge| [edge.service.as_str(), &edge.callee]),
    ));
    let mut links = Vec::new();
    let mut column = vec![0; all.len()];
    for Edge {
        service, callee, ..
    } in edges
    {
        // A call that closes a cycle is drawn, but does not affect the columns.
        if !reaches(&links, callee, service) {
            links.push((service.as_str(), callee.as_str()));
        }
    }
    for (caller, callee) in links.iter().cycle().take(links.len().pow(2)) {
        let [caller, callee] =
            [caller, callee].map(|name| all.partition_point(|other| other < name));
        column[callee] = column[callee].max(column[caller] + 1);
    }
    let columns = column.iter().max().map_or(0, |last| last + 1);
    let in_column = |index| {
        all.iter()
            .zip(&column)
            .filter(move |(_, at)| **at == index)
            .map(|(name, _)| *name)
    };
    let rows = (0..columns)
        .map(|index| in_column(index).count())
        .max()
        .unwrap_or(0);
    let mut layout = Layout {
        nodes: Vec::new(),
        columns,
        rows,
    };
    for index in 0..columns {
        // Each node is put near the average row of its callers, so that few lines cross.
        let pull = |name: &&str| {
            let callers = links
                .iter()
                .filter(|link| link.1 == *name)
                .filter_map(|link| layout.place(link.0));
            (callers.clone().map(|(_, row)| row * 100.0).sum::<f64>()
                / callers.count().max(1) as f64) as u32
        };
        let names = sorted(in_column(index), pull);
        let top = (rows - names.len()) as f64 / 2.0;
        layout.nodes.extend(
            names
                .iter()
                .enumerate()
                .map(|(row, name)| ((*name).into(), index, top + row as f64)),
        );
    }
    layout
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// "a>b" is a healthy call, and "a!b" is a call whose breaker is open.
    fn edges(calls: &str) -> Vec<Edge> {
        let edge = |call: &str| {
            let (service, callee) = call.split_once(['>', '!']).unwrap();
            let state = if call.contains('!') { "open" } else { "closed" };
            json!({ "service": service, "dependency": callee, "callee": callee, "breakers": { state: 1 } })
        };
        serde_json::from_value(calls.split(' ').map(edge).collect()).unwrap()
    }

    #[test]
    fn a_callee_stands_right_of_all_its_callers_and_a_cycle_still_ends() {
        let layout = lay_out(&chosen(&edges("a>b a>c b>c c>a a>d d>d"), ""));
        assert_eq!(
            ["a", "b", "c", "d"].map(|name| layout.place(name).unwrap()),
            [(0, 0.5), (1, 0.0), (2, 0.5), (1, 1.0)]
        );
        assert_eq!((layout.columns, layout.rows), (3, 2));
    }

    #[test]
    fn a_large_map_keeps_to_the_trouble_and_what_leads_to_it() {
        let quiet: Vec<_> = (0..100).map(|n| format!("s{n}>t{n}")).collect();
        let edges = edges(&format!("{} web>x x!db", quiet.join(" ")));
        assert_eq!(
            Vec::from_iter(chosen(&edges, "").iter().map(|edge| &*edge.callee)),
            ["x", "db"]
        );
        assert_eq!(chosen(&edges, "t7").len(), 1);
    }
}
