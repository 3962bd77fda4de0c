//! Fusebox's adaptive limit beside Netflix's concurrency-limits and Envoy's adaptive concurrency
//! filter, each before the same overloaded service.

mod limiters;
mod load;

use std::ops::Range;

use load::{PHASE_SECONDS, Request, SECONDS, Service, workers_in};

use crate::{
    chart::{self, Panel},
    sidecar::proxies::Listening,
    stage::Stage,
};

/// The first half of the calm phase lets the JVM warm up.
const CALM: Range<usize> = PHASE_SECONDS / 2..PHASE_SECONDS;
const OVERLOAD: Range<usize> = PHASE_SECONDS..SECONDS;

struct Run {
    name: &'static str,
    requests: Vec<Request>,
    worker_capacity: f64,
}

impl Run {
    fn sent_in(&self, seconds: Range<usize>) -> impl Iterator<Item = &Request> {
        self.requests
            .iter()
            .filter(move |request| seconds.contains(&request.second))
    }

    /// Returns the latencies of the requests that were served, in order.
    fn latencies(&self, seconds: Range<usize>) -> Vec<f64> {
        let mut latencies: Vec<f64> = self
            .sent_in(seconds)
            .filter_map(|request| request.latency)
            .collect();
        latencies.sort_by(f64::total_cmp);
        latencies
    }

    fn p99(&self, seconds: Range<usize>) -> f64 {
        let latencies = self.latencies(seconds);
        latencies
            .get(latencies.len() * 99 / 100)
            .copied()
            .unwrap_or(f64::INFINITY)
    }

    /// Returns the requests that were served within `bound`, as a percentage of the capacity.
    fn goodput(&self, seconds: Range<usize>, bound: f64) -> f64 {
        let served = self
            .latencies(seconds.clone())
            .partition_point(|latency| *latency <= bound);
        let workers: u32 = seconds.map(workers_in).sum();
        100.0 * served as f64 / (f64::from(workers) * self.worker_capacity)
    }

    fn p0_served(&self) -> f64 {
        let p0 = || self.sent_in(OVERLOAD).filter(|request| request.is_p0);
        100.0 * p0().filter(|request| request.latency.is_some()).count() as f64
            / p0().count() as f64
    }

    /// Says how long it took, after the worst of the three changes, until 3 s in a row had a goodput
    /// of 90% within `bound`.
    fn recovery(&self, bound: f64) -> String {
        let mut longest = 0;
        for change in OVERLOAD.step_by(PHASE_SECONDS) {
            let is_good =
                |wait: &usize| self.goodput(change + wait..change + wait + 3, bound) >= 90.0;
            match (0..PHASE_SECONDS - 2).find(is_good) {
                Some(wait) => longest = longest.max(wait),
                None => return "never".into(),
            }
        }
        format!("{longest} s")
    }
}

pub fn run(stage: &Stage) -> anyhow::Result<()> {
    type Start<'a> = &'a dyn Fn(u16) -> anyhow::Result<Listening>;
    let contenders: [(&str, Start<'_>); 4] = [
        ("Fusebox", &|service| limiters::fusebox(stage, service)),
        ("Netflix, Gradient2", &|service| {
            limiters::netflix("gradient2", service)
        }),
        ("Netflix, Vegas", &|service| {
            limiters::netflix("vegas", service)
        }),
        ("Envoy", &|service| limiters::envoy(stage, service)),
    ];
    let worker_capacity = stage.runtime.block_on(load::worker_capacity())?;
    let mut runs = Vec::new();
    for (name, start) in contenders {
        let service = stage.runtime.block_on(Service::start())?;
        let limiter = start(service.port)?;
        let requests =
            stage
                .runtime
                .block_on(load::run(&service, limiter.port, worker_capacity))?;
        runs.push(Run {
            name,
            requests,
            worker_capacity,
        });
    }

    let unloaded = runs[0].p99(CALM);
    println!(
        "\nA worker serves {worker_capacity:.1} requests a second, and the unloaded p99 is {unloaded:.0} ms."
    );
    println!(
        "\n| Limiter | Goodput | Within 1.5× | Within 2× | Within 3× | p99 | p99 after 1 s | `p0` served | Recovery | Refused when calm |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|"
    );
    for run in &runs {
        let within = |times: f64| format!("{:.1}%", run.goodput(OVERLOAD, times * unloaded));
        let refused = 1.0 - run.latencies(CALM).len() as f64 / run.sent_in(CALM).count() as f64;
        println!(
            "| {} | {} | {:.1}× | {:.1}× | {:.1}% | {} | {:.1}% |",
            run.name,
            [f64::INFINITY, 1.5, 2.0, 3.0].map(within).join(" | "),
            run.p99(OVERLOAD) / unloaded,
            run.p99(OVERLOAD.start + 1..OVERLOAD.end) / unloaded,
            run.p0_served(),
            run.recovery(3.0 * unloaded),
            100.0 * refused,
        );
    }
    draw(&runs)
}

fn draw(runs: &[Run]) -> anyhow::Result<()> {
    let lines = |value: fn(&Run, Range<usize>) -> f64| {
        let line = |run: &Run| {
            (
                run.name,
                (0..SECONDS)
                    .map(|second| value(run, second..second + 1))
                    .collect(),
            )
        };
        runs.iter().map(line).collect()
    };
    let panels = [
        Panel {
            title: "Requests served each second",
            top: 500.0,
            lines: lines(|run, seconds| run.latencies(seconds).len() as f64),
        },
        Panel {
            title: "Their p99 in milliseconds, cut off at 600",
            top: 600.0,
            lines: lines(Run::p99),
        },
    ];
    chart::draw(
        "adaptive",
        "Overload begins at 20, and capacity is halved from 40 to 60.",
        &panels,
    )
}
