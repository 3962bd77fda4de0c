//! Builds the call graph from a set of policies. A graph can have exponentially many paths, so its
//! services are put in an order that lets a rule cover every path by visiting each edge once.

use std::collections::{HashMap, HashSet};

use fusebox_shared::policy::Policy;

use super::Call;

#[derive(Clone, Copy)]
pub struct Edge<'a> {
    pub from: usize,
    pub to: usize,
    pub call: Call<'a>,
}

/// The call graph. Services are numbered so that a caller comes before its callees, except across
/// an edge that closes a cycle.
pub struct Graph<'a> {
    policies: HashMap<&'a str, &'a Policy>,
    pub names: Vec<&'a str>,
    /// The outgoing edges of each service.
    pub edges: Vec<Vec<Edge<'a>>>,
}

impl Edge<'_> {
    /// Whether the edge leads to a later service. Any other edge closes a cycle.
    pub fn is_forward(&self) -> bool {
        self.from < self.to
    }
}

impl<'a> Graph<'a> {
    pub fn new(given: &[&'a Policy]) -> Self {
        let policies: HashMap<_, _> = given
            .iter()
            .map(|policy| (policy.service.as_str(), *policy))
            .collect();
        let calls = |name: &str| policies.get(name).copied().into_iter().flat_map(Call::all);
        let callee = |call: Call<'a>| call.settings.service.as_str();

        // The depth-first search starts at the services that nothing calls, in order of name, so
        // that the order of the files does not affect the result.
        let called: HashSet<_> = given
            .iter()
            .flat_map(|policy| Call::all(policy))
            .map(callee)
            .collect();
        let mut starts: Vec<_> = policies
            .keys()
            .map(|name| (called.contains(name), *name))
            .collect();
        starts.sort_unstable();
        let mut numbers = HashMap::new();
        let mut names = Vec::new();
        for (_, start) in starts {
            // For now the map only marks services as visited. They are numbered below.
            if numbers.insert(start, 0).is_some() {
                continue;
            }
            let mut stack = vec![(start, calls(start))];
            while let Some((name, rest)) = stack.last_mut() {
                match rest.next().map(callee) {
                    Some(next) if numbers.insert(next, 0).is_none() => {
                        stack.push((next, calls(next)))
                    }
                    Some(_) => {}
                    None => {
                        names.push(*name);
                        stack.pop();
                    }
                }
            }
        }
        names.reverse();
        numbers.extend(names.iter().copied().zip(0..));
        let edges_of = |(from, name): (usize, &&str)| {
            calls(name)
                .map(|call| Edge {
                    from,
                    to: numbers[callee(call)],
                    call: call.most_repeated(),
                })
                .collect()
        };
        Self {
            edges: names.iter().enumerate().map(edges_of).collect(),
            names,
            policies,
        }
    }

    pub fn policy(&self, service: &str) -> Option<&'a Policy> {
        self.policies.get(service).copied()
    }

    pub fn forward_edges(&self, from: usize) -> impl Iterator<Item = &Edge<'a>> {
        self.edges[from].iter().filter(|edge| edge.is_forward())
    }
}

/// Joins `items`, leaving out the middle of a long list.
pub fn abridged(mut items: Vec<String>, separator: &str) -> String {
    const AT_EACH_END: usize = 5;
    if items.len() > 2 * AT_EACH_END + 1 {
        items.splice(AT_EACH_END..items.len() - AT_EACH_END, ["…".into()]);
    }
    items.join(separator)
}

/// Names the services along a path, as in "gateway → quotes → pricing".
pub fn route(path: &[Call<'_>]) -> String {
    let first = path.first().map(|call| &call.policy.service);
    let names = first
        .into_iter()
        .chain(path.iter().map(|call| &call.settings.service));
    abridged(names.map(ToString::to_string).collect(), " → ")
}
