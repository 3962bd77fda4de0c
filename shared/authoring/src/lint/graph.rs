//! The call graph, in an order that lets a rule cover every path by passing over each edge once.

use std::collections::{HashMap, HashSet};

use fusebox_shared::policy::Policy;

use super::Call;

#[derive(Clone, Copy)]
pub struct Edge<'a> {
    pub from: usize,
    pub to: usize,
    pub call: Call<'a>,
}

/// Services are numbered so that callers come before callees, other than across an edge that closes a cycle.
pub struct Graph<'a> {
    policies: HashMap<&'a str, &'a Policy>,
    pub names: Vec<&'a str>,
    /// By caller.
    pub edges: Vec<Vec<Edge<'a>>>,
}

impl Edge<'_> {
    pub fn is_onward(&self) -> bool {
        self.from < self.to
    }
}

impl<'a> Graph<'a> {
    pub fn new(given: &[&'a Policy]) -> Self {
        let policies: HashMap<_, _> = given.iter().map(|policy| (policy.service.as_str(), *policy)).collect();
        let calls = |name: &str| policies.get(name).copied().into_iter().flat_map(Call::all);
        let callee = |call: Call<'a>| call.settings.service.as_str();

        // Walks begin where requests do, and go by name, so that the order of the files changes nothing.
        let called: HashSet<_> = given.iter().flat_map(|it| Call::all(it)).map(callee).collect();
        let mut starts: Vec<_> = policies.keys().map(|name| (called.contains(name), *name)).collect();
        starts.sort_unstable();
        let (mut numbers, mut names) = (HashMap::new(), Vec::new());
        for (_, start) in starts {
            let mut stack = Vec::from_iter(numbers.insert(start, 0).is_none().then(|| (start, calls(start))));
            while let Some((name, rest)) = stack.last_mut() {
                match rest.next().map(callee) {
                    Some(next) if numbers.insert(next, 0).is_none() => stack.push((next, calls(next))),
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
            calls(name).map(|call| Edge { from, to: numbers[callee(call)], call }).collect()
        };
        Self { edges: names.iter().enumerate().map(edges_of).collect(), names, policies }
    }

    pub fn policy(&self, service: &str) -> Option<&'a Policy> {
        self.policies.get(service).copied()
    }

    pub fn onward(&self, from: usize) -> impl Iterator<Item = &Edge<'a>> {
        self.edges[from].iter().filter(|edge| edge.is_onward())
    }
}

/// The middle of a long list is left out.
pub fn abridged(mut items: Vec<String>, between: &str) -> String {
    const AT_EACH_END: usize = 5;
    if items.len() > 2 * AT_EACH_END + 1 {
        items.splice(AT_EACH_END..items.len() - AT_EACH_END, ["…".into()]);
    }
    items.join(between)
}

/// "gateway → quotes → pricing".
pub fn route(path: &[Call<'_>]) -> String {
    let first = path.first().map(|call| &call.policy.service);
    let names = first.into_iter().chain(path.iter().map(|call| &call.settings.service));
    abridged(names.map(ToString::to_string).collect(), " → ")
}
