//! How many attempts one request can become.
//!
//! From each service that nothing calls, attempts are multiplied along paths and added across them in one pass over
//! the edges. Sums over many paths outgrow a float, so they are kept as logarithms.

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
const MOST_FOR_EACH_ENTRY: usize = 5;
const LARGEST_SHOWN: f64 = 1e12;

/// The logarithms of what reaches a service: without retries, with all of them, and with those that budgets sustain.
type Load = [f64; 3];

#[derive(Clone, Copy)]
struct Reach<'g, 'a> {
    load: Load,
    /// The last edge of the path that brings the most attempts, and their logarithm.
    heaviest: Option<(&'g Edge<'a>, f64)>,
    has_many_paths: bool,
}

fn others(call: Call<'_>) -> f64 {
    call.settings.other_attempts.values().map(|attempts| f64::from(*attempts)).product()
}

fn own_attempts(call: Call<'_>) -> f64 {
    f64::from(call.max_attempts()) * if call.settings.hedge.is_some() { 2.0 } else { 1.0 }
}

fn factors(call: Call<'_>) -> Load {
    let (fan_out, own) = (f64::from(call.settings.fan_out), own_attempts(call));
    let sustained = call.settings.budget().map_or(own, |it| own.min(1.0 + it.ratio.percent() / 100.0));
    [fan_out, fan_out * own * others(call), fan_out * sustained * others(call)].map(f64::ln)
}

fn sum_of_logs(a: f64, b: f64) -> f64 {
    a.max(b) + (-(a - b).abs()).exp().ln_1p()
}

/// Rounded, so that 3 × 3 is 9 and not a hair above.
fn number(log: f64) -> f64 {
    (log.exp() * 1e6).round() / 1e6
}

fn shown(number: f64) -> String {
    match number {
        ..1000.0 => ((number * 100.0).round() / 100.0).to_string(),
        ..LARGEST_SHOWN => grouped(number.round() as u64),
        _ => format!("over {}", grouped(LARGEST_SHOWN as u64)),
    }
}

impl Reach<'_, '_> {
    fn amplification(&self) -> f64 {
        number(self.load[1] - self.load[0])
    }
}

pub fn check<'a>(graph: &Graph<'a>, found: &mut Vec<Found<'a>>) {
    let weighed = |from| graph.onward(from).map(|edge| (edge, factors(edge.call))).collect();
    let edges: Vec<Vec<_>> = (0..graph.names.len()).map(weighed).collect();
    // No sum over paths is amplified more than its worst path, so most entries need no pass of their own.
    let (mut worst_path, mut is_called) = (vec![0.0f64; edges.len()], vec![false; edges.len()]);
    for (edge, [plain, all, _]) in edges.iter().rev().flatten() {
        worst_path[edge.from] = worst_path[edge.from].max(all - plain + worst_path[edge.to]);
        is_called[edge.to] = true;
    }
    for entry in (0..edges.len()).filter(|it| !is_called[*it] && number(worst_path[*it]) > WARNING_ABOVE) {
        let reached = spread(&edges, entry);
        let amplified = |service: &usize| reached.get(service).map_or(0.0, Reach::amplification);
        // What is passed on whole, or grows, is reported where it ends.
        let ends_here =
            |service: &usize| edges[*service].iter().all(|(it, _)| amplified(&it.to) < amplified(service));
        let mut ends: Vec<_> =
            reached.keys().filter(|it| amplified(it) > WARNING_ABOVE && ends_here(it)).collect();
        ends.sort_by(|a, b| {
            amplified(b).total_cmp(&amplified(a)).then(graph.names[**a].cmp(graph.names[**b]))
        });
        found.extend(ends.into_iter().take(MOST_FOR_EACH_ENTRY).filter_map(|end| explained(&reached, *end)));
    }
}

/// What one request to `entry` brings to each service that it reaches.
fn spread<'g, 'a>(edges: &[Vec<(&'g Edge<'a>, Load)>], entry: usize) -> HashMap<usize, Reach<'g, 'a>> {
    let mut reached =
        HashMap::from([(entry, Reach { load: [0.0; 3], heaviest: None, has_many_paths: false })]);
    let mut waiting = BinaryHeap::from([Reverse(entry)]);
    while let Some(Reverse(service)) = waiting.pop() {
        let from = reached[&service];
        for (edge, factors) in &edges[service] {
            let load = [0, 1, 2].map(|kind| from.load[kind] + factors[kind]);
            let weight = from.heaviest.map_or(0.0, |(_, weight)| weight) + factors[1];
            let Some(to) = reached.get_mut(&edge.to) else {
                reached.insert(edge.to, Reach { load, heaviest: Some((edge, weight)), ..from });
                waiting.push(Reverse(edge.to));
                continue;
            };
            (to.load, to.has_many_paths) =
                ([0, 1, 2].map(|kind| sum_of_logs(to.load[kind], load[kind])), true);
            to.heaviest = to.heaviest.filter(|(_, heaviest)| *heaviest >= weight).or(Some((edge, weight)));
        }
    }
    reached
}

/// "3", or "(3 × 2 hedged × 2 mesh × 5 fan-out)".
fn term(call: Call<'_>) -> String {
    let settings = call.settings;
    let mut parts = vec![call.max_attempts().to_string()];
    parts.extend(settings.hedge.map(|_| "2 hedged".into()));
    parts.extend(settings.other_attempts.iter().map(|(layer, attempts)| format!("{attempts} {layer}")));
    parts.extend((settings.fan_out > 1).then(|| format!("{} fan-out", settings.fan_out)));
    if parts.len() == 1 { parts.concat() } else { format!("({})", parts.join(" × ")) }
}

fn explained<'a>(reached: &HashMap<usize, Reach<'_, 'a>>, end: usize) -> Option<Found<'a>> {
    let reach = reached[&end];
    let steps = std::iter::successors(reach.heaviest, |(edge, _)| reached[&edge.from].heaviest);
    let mut path: Vec<_> = steps.map(|(edge, _)| edge.call).collect();
    path.reverse();
    let (first, target, size) = (*path.first()?, &path.last()?.settings.service, reach.amplification());
    let [plain, all, sustained] = reach.load;

    let (terms, route) = (abridged(path.iter().map(|call| term(*call)).collect(), " × "), route(&path));
    let mut message = format!(
        "{terms} = {} attempts reach {target} for one request, along {route}.",
        shown(number(reach.heaviest?.1))
    );
    if reach.has_many_paths || plain > 0.0 {
        let [all, plain, size] = [number(all), number(plain), size].map(shown);
        message += &format!(" Over all paths that is {all}, against {plain} without retries: {size}×.");
    }
    let budgets =
        path.iter().filter(|call| own_attempts(**call) > 1.0).filter_map(|call| call.settings.budget());
    message += &match budgets.map(|budget| budget.floor.per_second()).reduce(f64::max) {
        None => " No budget on that path limits it.".into(),
        Some(floor) => format!(
            " Under budgets {}× is sustained, plus their floors of up to {}/s an instance.",
            shown(number(sustained - plain)),
            shown(floor)
        ),
    };
    let level = if size > ERROR_ABOVE { Level::Error } else { Level::Warning };
    let found = first.found(Rule::RetryAmplification, level, message).about(target).sized(size).along(path);
    Some(Found { roams: true, ..found })
}
