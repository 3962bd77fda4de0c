//! Lists what the canaries' traffic has not tested, since a stage that passes says nothing about a
//! path that never ran.

use fusebox_api::Figure;
use fusebox_shared::{
    counters::{Counter, Counter::*},
    policy::{Dependency, Policy},
    text::count,
};
use fusebox_telemetry::{
    MetricValues,
    traffic_totals::{TrafficTotals, served},
};

const MAX_LINES: usize = 20;

/// Returns a line for inbound requests and for each dependency, with those that the candidate
/// changes first.
pub fn untested_paths(
    stable: Option<&Policy>,
    candidate: &Policy,
    seen: &TrafficTotals,
) -> Vec<String> {
    let mut lines = Vec::new();
    let inbound = &candidate.inbound;
    let has_limit =
        inbound.max_concurrent.is_some() || inbound.adaptive || inbound.rate_limit.is_some();
    let inbound_gap = match served(&seen.requests) {
        0 => (*inbound != Default::default()).then_some("0 requests came"),
        _ => (has_limit && seen.requests.or_zero(Figure::Shed) == 0)
            .then_some("limits reached 0 times"),
    };
    let is_same = stable.is_some_and(|stable| stable.inbound == *inbound);
    if let Some(gap) = inbound_gap {
        lines.push((is_same, format!("inbound: {gap}")));
    }

    let routes = candidate
        .routes()
        .map(|route| (&route.full_name, &route.settings));
    for (name, settings) in candidate.dependencies.iter().chain(routes) {
        let is_same = stable.is_some_and(|stable| stable.call_settings(name) == Some(settings));
        let gaps = match seen
            .get(Some(name))
            .filter(|values| values.or_zero(Calls) > 0)
        {
            Some(values) => untested(settings, values).join(", "),
            None => "called 0 times".into(),
        };
        if !gaps.is_empty() {
            lines.push((is_same, format!("{name}: {gaps}")));
        }
    }
    lines.sort_by_key(|(is_same, _)| *is_same);
    let more = lines.len().saturating_sub(MAX_LINES);
    let mut shown: Vec<_> = lines
        .into_iter()
        .take(MAX_LINES)
        .map(|(_, line)| line)
        .collect();
    if more > 0 {
        shown.push(format!("and {}", count(more as u64, "other")));
    }
    shown
}

fn untested(settings: &Dependency, values: &MetricValues) -> Vec<&'static str> {
    let retries = settings
        .retry
        .as_ref()
        .is_some_and(|retry| retry.max_attempts > 1);
    let paths: [(bool, &[Counter], _); 7] = [
        (retries, &[Retries], "retry path exercised 0 times"),
        (true, &[Timeouts], "timeout reached 0 times"),
        (
            settings
                .breaker
                .as_ref()
                .is_some_and(|breaker| breaker.enforce),
            &[RejectedByBreaker],
            "breaker rejected 0 calls",
        ),
        (
            settings.bulkhead.is_some(),
            &[RejectedByBulkhead, Queued],
            "bulkhead filled 0 times",
        ),
        (
            settings.rate_limit.is_some(),
            &[RejectedByRateLimit],
            "rate limit reached 0 times",
        ),
        (settings.hedge.is_some(), &[Hedges], "hedged 0 times"),
        (
            settings.fallback.is_some(),
            Counter::FALLBACKS,
            "fallback used 0 times",
        ),
    ];
    let never_ran = |(exists, counters, _): &(bool, &[Counter], _)| {
        *exists && counters.iter().all(|counter| values.or_zero(*counter) == 0)
    };
    paths
        .into_iter()
        .filter(never_ran)
        .map(|(.., words)| words)
        .collect()
}
