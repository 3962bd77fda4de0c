//! This module lays out the dependency map, with callers to the left of what they call.

use std::collections::{BTreeSet, HashMap};

use fusebox_api::Edge;
use fusebox_shared::Name;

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

/// A node that stands for a whole team has this before the team's name.
const TEAM_NODE: &str = "team--";
/// More failing services than this are not offered, so that they do not push the map off the screen.
const MAX_FAILING: usize = 3;

/// The team of each service that has one.
pub type Teams<'a> = HashMap<&'a str, &'a str>;

/// Returns the team that a node stands for, if it stands for one.
pub fn team_of_node(node: &str) -> Option<&str> {
    node.strip_prefix(TEAM_NODE)
}

/// Keeps the calls from or to the services of `team`, or all of them if it is empty.
pub fn of_team(edges: &[Edge], teams: &Teams<'_>, team: &str) -> Vec<Edge> {
    let is_theirs = |name: &str| team.is_empty() || teams.get(name) == Some(&team);
    edges
        .iter()
        .filter(|edge| is_theirs(&edge.service) || is_theirs(&edge.callee))
        .cloned()
        .collect()
}

/// Draws each team but `open` as one node, if there are too many calls to draw them all. The line
/// between two nodes is the worst of their calls. Something outside Fusebox is drawn as a part of the
/// team that calls it, unless it is in trouble.
pub fn by_team(edges: Vec<Edge>, teams: &Teams<'_>, open: &str) -> Vec<Edge> {
    if edges.len() <= MAX_EDGES {
        return edges;
    }
    let group = |name: &str| {
        teams
            .get(name)
            .filter(|team| **team != open)
            .map(|team| format!("{TEAM_NODE}{team}"))
    };
    let mut lines = Vec::new();
    for mut edge in sorted(edges, |edge| !is_troubled(edge)) {
        let caller = group(&edge.service);
        let is_outside = !teams.contains_key(&*edge.callee) && !is_troubled(&edge);
        if let Some(callee) = group(&edge.callee).or(caller.clone().filter(|_| is_outside)) {
            edge.callee = callee;
        }
        if let Some(Ok(caller)) = caller.map(|caller| caller.parse()) {
            edge.service = caller;
        }
        if *edge.service != *edge.callee {
            lines.push(edge);
        }
    }
    let mut lines = sorted(lines, |edge| format!("{} {}", edge.service, edge.callee));
    lines.dedup_by(|later, first| later.service == first.service && later.callee == first.callee);
    lines
}

/// A service or a database, with everything that calls it.
#[derive(Clone, Debug, PartialEq)]
pub struct Callee {
    pub name: String,
    pub callers: Vec<Name>,
    /// How many of the callers have trouble with it.
    pub troubled: usize,
}

/// Returns the callees that most callers have trouble with, and `focus` if anything calls it.
pub fn failing(edges: &[Edge], focus: &str) -> Vec<Callee> {
    let by_callee = sorted(edges, |edge| (&edge.callee, &edge.service));
    let mut all = Vec::new();
    for calls in by_callee.chunk_by(|a, b| a.callee == b.callee) {
        let by_caller = || calls.chunk_by(|a, b| a.service == b.service);
        let troubled = by_caller()
            .filter(|own| own.iter().any(|edge| is_troubled(edge)))
            .count();
        if troubled > 0 || calls[0].callee == focus {
            let callers = by_caller().map(|own| own[0].service.clone()).collect();
            all.push(Callee {
                name: calls[0].callee.clone(),
                callers,
                troubled,
            });
        }
    }
    let mut all = sorted(all, |callee| {
        (callee.name != focus, usize::MAX - callee.troubled)
    });
    all.truncate(MAX_FAILING);
    all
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

    #[test]
    fn five_hundred_services_are_drawn_as_their_teams_and_one_team_can_be_opened() {
        let services: Vec<String> = (0..500).map(|number| format!("s{number}")).collect();
        let names: Vec<String> = (0..500).map(|number| format!("t{}", number / 25)).collect();
        let teams: Teams<'_> = services
            .iter()
            .map(String::as_str)
            .zip(names.iter().map(String::as_str))
            .collect();
        let chain: Vec<String> = (1..500)
            .map(|number| format!("s{}>s{number} s{number}>db{number}", number - 1))
            .collect();
        let all = edges(&chain.join(" "));

        let whole = lay_out(&chosen(&by_team(all.clone(), &teams, ""), ""));
        assert_eq!(whole.nodes.len(), 20);
        assert!(
            whole
                .nodes
                .iter()
                .all(|(node, ..)| team_of_node(node).is_some())
        );

        let opened = by_team(of_team(&all, &teams, "t1"), &teams, "t1");
        assert!(
            opened
                .iter()
                .any(|edge| team_of_node(&edge.service) == Some("t0") && edge.callee == "s25")
        );
        assert!(
            opened
                .iter()
                .all(|edge| team_of_node(&edge.callee) != Some("t1"))
        );
    }
}
