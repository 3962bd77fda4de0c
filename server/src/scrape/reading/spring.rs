//! The requests that a Spring service answered. Its actuator is left out: probes and scrapes are not users.

use std::collections::{BTreeMap, HashMap};

use super::{Exposition, Kind, ObservedInbound, sum};

const COUNT: &str = "http_server_requests_seconds_count";
const BUCKET: &str = "http_server_requests_seconds_bucket";

pub(super) fn kind(name: &str) -> Option<Kind> {
    matches!(name, COUNT | BUCKET).then_some(Kind::Counter)
}

/// The requests with one set of labels.
#[derive(Default)]
struct Timer {
    is_5xx: bool,
    requests: Option<u64>,
    /// By bound, in microseconds.
    buckets: BTreeMap<u64, u64>,
}

pub fn inbound(exposition: &Exposition) -> Option<ObservedInbound> {
    let mut is_reported = false;
    let mut timers = HashMap::<Vec<(&str, &str)>, Timer>::new();
    for (series, count) in exposition.counts() {
        let Some(count) = kind(series.name()).and(count) else { continue };
        // Other libraries use this metric's name too. With no `status`, their failures would read as none.
        let Some(status) = series.label("status") else { continue };
        is_reported |= series.name() == COUNT;
        if series.label("uri").is_some_and(|uri| uri.starts_with("/actuator")) {
            continue;
        }

        let timer = timers.entry(series.labels().filter(|(name, _)| *name != "le").collect()).or_default();
        timer.is_5xx = status.starts_with('5');
        if series.name() == COUNT {
            timer.requests = timer.requests.max(Some(count));
        } else if let Some(bound) = series.label("le").and_then(microseconds) {
            // Two bounds can round to one. Buckets are cumulative, so the fuller holds the other.
            let within = timer.buckets.entry(bound).or_default();
            *within = count.max(*within);
        }
    }
    is_reported.then(|| add_up(timers.values()))
}

fn add_up<'a>(timers: impl Iterator<Item = &'a Timer>) -> ObservedInbound {
    let mut inbound = ObservedInbound::default();
    let counted = timers.filter_map(|timer| Some((timer, timer.requests?)));
    for (index, (timer, requests)) in counted.enumerate() {
        let good = if timer.is_5xx { 0 } else { requests };
        inbound.total = inbound.total.saturating_add(requests);
        inbound.failed = inbound.failed.saturating_add(requests - good);
        if index == 0 {
            inbound.good_within = timer.buckets.keys().map(|&bound| (bound, 0)).collect();
        }
        inbound.good_within.retain_mut(|(bound, sum)| {
            let Some(&within) = timer.buckets.get(bound) else { return false };
            // A bucket can outgrow its count, as when a reset shows in one and not in the other.
            *sum = sum.saturating_add(within.min(good));
            true
        });
    }
    inbound
}

/// `None` for `+Inf`.
fn microseconds(seconds: &str) -> Option<u64> {
    sum::count((seconds.parse::<f64>().ok()? * 1e6).round())
}
