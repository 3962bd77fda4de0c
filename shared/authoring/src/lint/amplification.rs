//! Finds where retries multiply, so that one request becomes many attempts at a service further
//! down the call graph.
//!
//! Starting from each service that nothing calls, attempts are multiplied along each path and added
//! across paths, in one pass over the edges. A sum over many paths can overflow a float, so the
//! numbers are kept as logarithms.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
};

use fusebox_api::Level;
use fusebox_shared::{policy::Rule, text::grouped};

use super::{
    Call, Found,
    graph::{Edge, Graph, abridged, route},
};

const WARNING_ABOVE: f64 = 3.0;
const ERROR_ABOVE: f64 = 9.0;
const MAX_FINDINGS_PER_ENTRY: usize = 5;
const MAX_SHOWN: f64 = 1e12;

/// The natural logarithms of the number of attempts, under three assumptions.
#[derive(Clone, Copy, Default)]
struct Load {
    /// No call is retried or hedged.
    plain: f64,
    /// Every retry and hedge is made.
    worst: f64,
    /// Only the retries and hedges that the budgets can sustain are made.
    sustained: f64,
}

impl Load {
    fn combine(self, other: Self, operation: fn(f64, f64) -> f64) -> Self {
        Self {
            plain: operation(self.plain, other.plain),
            worst: operation(self.worst, other.worst),
            sustained: operation(self.sustained, other.sustained),
        }
    }
}

/// What one request to an entry service brings to another service.
#[derive(Clone, Copy)]
struct Reach<'g, 'a> {
    load: Load,
    /// The last edge of the path that brings the most attempts, and the logarithm of their number.
    heaviest: Option<(&'g Edge<'a>, f64)>,
    has_many_paths: bool,
}

fn other_attempts(call: Call<'_>) -> f64 {
    call.settings
        .other_attempts
        .values()
        .map(|attempts| f64::from(*attempts))
        .product()
}

fn own_attempts(call: Call<'_>) -> f64 {
    f64::from(call.max_attempts())
        * if call.settings.hedge.is_some() {
            2.0
        } else {
            1.0
        }
}

/// Returns what one call multiplies the load by.
fn factors(call: Call<'_>) -> Load {
    let fan_out = f64::from(call.settings.fan_out);
    let own = own_attempts(call);
    let sustained = call
        .settings
        .budget()
        .map_or(own, |budget| own.min(1.0 + budget.ratio.percent() / 100.0));
    Load {
        plain: fan_out.ln(),
        worst: (fan_out * own * other_attempts(call)).ln(),
        sustained: (fan_out * sustained * other_attempts(call)).ln(),
    }
}

/// Returns ln(eᵃ + eᵇ) without overflowing.
fn sum_of_logs(a: f64, b: f64) -> f64 {
    a.max(b) + (-(a - b).abs()).exp().ln_1p()
}

/// Converts a logarithm back to a number. It is rounded, so that 3 × 3 is exactly 9.
fn from_log(log: f64) -> f64 {
    (log.exp() * 1e6).round() / 1e6
}

fn shown(number: f64) -> String {
    match number {
        ..1000.0 => ((number * 100.0).round() / 100.0).to_string(),
        ..MAX_SHOWN => grouped(number.round() as u64),
        _ => format!("over {}", grouped(MAX_SHOWN as u64)),
    }
}

impl Reach<'_, '_> {
    fn amplification(&self) -> f64 {
        from_log(self.load.worst - self.load.plain)
    }
}

pub fn check<'a>(graph: &Graph<'a>, found: &mut Vec<Found<'a>>) {
    let weighed = |from| {
        graph
            .forward_edges(from)
            .map(|edge| (edge, factors(edge.call)))
            .collect()
    };
    let edges: Vec<Vec<_>> = (0..graph.names.len()).map(weighed).collect();
    // A sum over paths is never amplified more than its worst path is, so most entry services need
    // no pass of their own.
    let mut worst_path = vec![0.0f64; edges.len()];
    let mut is_called = vec![false; edges.len()];
    for (edge, factors) in edges.iter().rev().flatten() {
        worst_path[edge.from] =
            worst_path[edge.from].max(factors.worst - factors.plain + worst_path[edge.to]);
        is_called[edge.to] = true;
    }
    for entry in (0..edges.len())
        .filter(|entry| !is_called[*entry] && from_log(worst_path[*entry]) > WARNING_ABOVE)
    {
        let reached = spread(&edges, entry);
        let amplified = |service: &usize| reached.get(service).map_or(0.0, Reach::amplification);
        // If amplification is passed on undiminished, or grows, it is reported only at the last
        // service that it reaches.
        let ends_here = |service: &usize| {
            edges[*service]
                .iter()
                .all(|(edge, _)| amplified(&edge.to) < amplified(service))
        };
        let mut ends: Vec<_> = reached
            .keys()
            .filter(|service| amplified(service) > WARNING_ABOVE && ends_here(service))
            .collect();
        ends.sort_by(|a, b| {
            amplified(b)
                .total_cmp(&amplified(a))
                .then(graph.names[**a].cmp(graph.names[**b]))
        });
        found.extend(
            ends.into_iter()
                .take(MAX_FINDINGS_PER_ENTRY)
                .filter_map(|end| explain(&reached, *end)),
        );
    }
}

/// Works out what one request to `entry` brings to each service that it reaches.
fn spread<'g, 'a>(
    edges: &[Vec<(&'g Edge<'a>, Load)>],
    entry: usize,
) -> HashMap<usize, Reach<'g, 'a>> {
    let mut reached = HashMap::from([(
        entry,
        Reach {
            load: Load::default(),
            heaviest: None,
            has_many_paths: false,
        },
    )]);
    let mut waiting = BinaryHeap::from([Reverse(entry)]);
    while let Some(Reverse(service)) = waiting.pop() {
        let from = reached[&service];
        for (edge, factors) in &edges[service] {
            let load = from.load.combine(*factors, |load, factor| load + factor);
            let weight = from.heaviest.map_or(0.0, |(_, weight)| weight) + factors.worst;
            let Some(to) = reached.get_mut(&edge.to) else {
                reached.insert(
                    edge.to,
                    Reach {
                        load,
                        heaviest: Some((edge, weight)),
                        ..from
                    },
                );
                waiting.push(Reverse(edge.to));
                continue;
            };
            to.load = to.load.combine(load, sum_of_logs);
            to.has_many_paths = true;
            if to.heaviest.is_none_or(|(_, heaviest)| heaviest < weight) {
                to.heaviest = Some((edge, weight));
            }
        }
    }
    reached
}

/// Writes one call's factor for the message, as in "3" or "(3 × 2 hedged × 2 mesh × 5 fan-out)".
fn term(call: Call<'_>) -> String {
    let settings = call.settings;
    let mut parts = vec![call.max_attempts().to_string()];
    if settings.hedge.is_some() {
        parts.push("2 hedged".into());
    }
    parts.extend(
        settings
            .other_attempts
            .iter()
            .map(|(layer, attempts)| format!("{attempts} {layer}")),
    );
    if settings.fan_out > 1 {
        parts.push(format!("{} fan-out", settings.fan_out));
    }
    if parts.len() == 1 {
        parts.concat()
    } else {
        format!("({})", parts.join(" × "))
    }
}

/// Writes the finding for the service `end`, with the arithmetic along its heaviest path.
fn explain<'a>(reached: &HashMap<usize, Reach<'_, 'a>>, end: usize) -> Option<Found<'a>> {
    let reach = reached[&end];
    let steps = std::iter::successors(reach.heaviest, |(edge, _)| reached[&edge.from].heaviest);
    let mut path: Vec<_> = steps.map(|(edge, _)| edge.call).collect();
    path.reverse();
    let first = *path.first()?;
    let target = &path.last()?.settings.service;
    let size = reach.amplification();
    let Load {
        plain,
        worst,
        sustained,
    } = reach.load;

    let terms = abridged(path.iter().map(|call| term(*call)).collect(), " × ");
    let route = route(&path);
    let mut message = format!(
        "{terms} = {} attempts reach {target} for one request, along {route}.",
        shown(from_log(reach.heaviest?.1))
    );
    if reach.has_many_paths || plain > 0.0 {
        let [all, plain, size] = [from_log(worst), from_log(plain), size].map(shown);
        message +=
            &format!(" Over all paths that is {all}, against {plain} without retries: {size}×.");
    }
    let budgets = path
        .iter()
        .filter(|call| own_attempts(**call) > 1.0)
        .filter_map(|call| call.settings.budget());
    message += &match budgets
        .map(|budget| budget.floor.per_second())
        .reduce(f64::max)
    {
        None => " No budget on that path limits it.".into(),
        Some(floor) => format!(
            " Under budgets {}× is sustained, plus their floors of up to {}/s an instance.",
            shown(from_log(sustained - plain)),
            shown(floor)
        ),
    };
    let level = if size > ERROR_ABOVE {
        Level::Error
    } else {
        Level::Warning
    };
    let found = first
        .found(Rule::RetryAmplification, level, message)
        .about(target)
        .sized(size)
        .along(path);
    Some(Found {
        is_about_path: true,
        ..found
    })
}
