//! Counts the requests that a service answered, from its framework's metrics. Probes and scrapes
//! are left out.
//!
//! Spring Boot, Quarkus and Micronaut use Micrometer's names. Open Liberty, and Spring Boot 4 if it
//! is told to, use OpenTelemetry's. A service that has several of these counts each request in all
//! of them, so only one is read.

use std::collections::{BTreeMap, HashMap};

use super::{
    Exposition, Kind, ObservedInbound, Source,
    probes::Probes,
    series::Series,
    status::{Direction, is_http_failure},
    sum,
};

/// A histogram of how long requests took.
pub struct Histogram {
    /// The metric's name, without `_count` or `_bucket`.
    pub name: &'static str,
    pub microseconds_per_unit: f64,
}

/// The histograms that frameworks export, in order of preference.
const HISTOGRAMS: [Histogram; 4] = [
    Histogram {
        name: "http_server_requests_seconds",
        microseconds_per_unit: 1e6,
    },
    // Early Micrometer uses this name on Spring Boot 1.5.
    Histogram {
        name: "http_server_requests_duration_seconds",
        microseconds_per_unit: 1e6,
    },
    // These are OpenTelemetry's name, and the one that it had before it was stable.
    Histogram {
        name: "http_server_request_duration_seconds",
        microseconds_per_unit: 1e6,
    },
    Histogram {
        name: "http_server_duration_milliseconds",
        microseconds_per_unit: 1e3,
    },
];

/// Spring Boot 1 without Micrometer has a counter for each status and route:
/// `counter_status_200_orders_id`.
const BOOT_1_PREFIX: &str = "counter_status_";

pub(super) fn kind(name: &str) -> Option<Kind> {
    let is_read =
        HISTOGRAMS.iter().any(|histogram| histogram.has(name)) || boot_1_counter(name).is_some();
    is_read.then_some(Kind::Counter)
}

pub fn inbound(exposition: &Exposition, scraped_path: &str) -> Option<ObservedInbound> {
    let probes = Probes::among(exposition.samples.keys().filter_map(route), scraped_path);
    let verdict = |series: &Series| {
        // Other libraries use these metric names too. A series with no status is skipped, because
        // it would seem to have no failures.
        let status =
            series.first_label(&["status", "http_response_status_code", "http_status_code"]);
        let has_failed = match (status, series.label("outcome")) {
            (Some(status), _) => is_http_failure(status, Direction::Inbound),
            (None, Some(outcome)) => outcome == "SERVER_ERROR",
            (None, None) => return None,
        };
        let method = series.first_label(&["method", "http_request_method", "http_method"]);
        if route(series).is_some_and(|route| probes.includes(method, route)) {
            Some(Verdict::LeftOut)
        } else if has_failed {
            Some(Verdict::Failed)
        } else {
            Some(Verdict::Answered)
        }
    };
    HISTOGRAMS
        .iter()
        .find_map(|histogram| histogram.read(exposition, Source::Spring, verdict))
        .or_else(|| boot_1(exposition, scraped_path))
}

fn route(series: &Series) -> Option<&str> {
    series.first_label(&["uri", "http_route"])
}

/// What became of the requests in one series.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Answered,
    Failed,
    LeftOut,
}

/// The requests with one set of labels.
#[derive(Default)]
struct Timer {
    has_failed: bool,
    requests: Option<u64>,
    /// The count in each bucket, keyed by its bound in microseconds.
    buckets: BTreeMap<u64, u64>,
}

impl Histogram {
    pub fn has(&self, name: &str) -> bool {
        matches!(name.strip_prefix(self.name), Some("_count" | "_bucket"))
    }

    /// Adds up the series for which `verdict` returns `Some`. Returns `None` if there is no such
    /// series.
    pub fn read(
        &self,
        exposition: &Exposition,
        source: Source,
        verdict: impl Fn(&Series) -> Option<Verdict>,
    ) -> Option<ObservedInbound> {
        let mut is_reported = false;
        let mut timers = HashMap::<Vec<(&str, &str)>, Timer>::new();
        for (series, count) in exposition
            .counts()
            .filter(|(series, _)| self.has(series.name()))
        {
            let Some(count) = count else { continue };
            let Some(verdict) = verdict(series) else {
                continue;
            };
            let is_count = series.name().ends_with("_count");
            is_reported |= is_count;
            if verdict == Verdict::LeftOut {
                continue;
            }

            let timer = timers
                .entry(series.labels().filter(|(name, _)| *name != "le").collect())
                .or_default();
            timer.has_failed = verdict == Verdict::Failed;
            if is_count {
                timer.requests = timer.requests.max(Some(count));
            } else if let Some(bound) = series
                .label("le")
                .and_then(|bound| self.microseconds(bound))
            {
                // Two bounds can round to the same value. Buckets are cumulative, so the larger
                // count includes the smaller.
                let within = timer.buckets.entry(bound).or_default();
                *within = count.max(*within);
            }
        }
        is_reported.then(|| add_up(timers.values(), source))
    }

    /// Converts a bucket's bound to microseconds. Returns `None` for `+Inf`.
    fn microseconds(&self, bound: &str) -> Option<u64> {
        sum::count((bound.parse::<f64>().ok()? * self.microseconds_per_unit).round())
    }
}

fn add_up<'a>(timers: impl Iterator<Item = &'a Timer>, source: Source) -> ObservedInbound {
    let mut inbound = ObservedInbound::empty(source);
    let counted = timers.filter_map(|timer| Some((timer, timer.requests?)));
    for (index, (timer, requests)) in counted.enumerate() {
        inbound.add(requests, timer.has_failed);
        if index == 0 {
            inbound.good_within = timer.buckets.keys().map(|&bound| (bound, 0)).collect();
        }
        let good = if timer.has_failed { 0 } else { requests };
        inbound.good_within.retain_mut(|(bound, sum)| {
            let Some(&within) = timer.buckets.get(bound) else {
                return false;
            };
            // A bucket's delta can exceed that of the histogram's count, as when a reset shows in
            // only one of them.
            *sum = sum.saturating_add(within.min(good));
            true
        });
    }
    inbound.timed = inbound.total;
    inbound
}

/// Reads the status and the route from the name of one of Spring Boot 1's counters.
fn boot_1_counter(name: &str) -> Option<(&str, &str)> {
    let (status, route) = name.strip_prefix(BOOT_1_PREFIX)?.split_once('_')?;
    status.parse::<u16>().is_ok().then_some((status, route))
}

fn boot_1(exposition: &Exposition, scraped_path: &str) -> Option<ObservedInbound> {
    let mut counters = Vec::new();
    for (series, count) in exposition.counts() {
        if let (Some((status, route)), Some(count)) = (boot_1_counter(series.name()), count) {
            counters.push((status, format!("/{}", route.replace('_', "/")), count));
        }
    }
    if counters.is_empty() {
        return None;
    }
    let probes = Probes::among(
        counters.iter().map(|(_, route, _)| route.as_str()),
        scraped_path,
    );
    let mut inbound = ObservedInbound::empty(Source::Spring);
    for (status, route, count) in &counters {
        if !probes.includes(None, route) {
            inbound.add(*count, is_http_failure(status, Direction::Inbound));
        }
    }
    Some(inbound)
}
