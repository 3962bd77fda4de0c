//! Accumulates one target's scrapes into cumulative samples, so that the rest of the crate can
//! treat a scraped target like an agent.

use std::{collections::BTreeMap, time::Duration};

use fusebox_api as api;
use fusebox_api::{BlindSpot, Figure, Reporter};
use fusebox_shared::{
    counters::Counter,
    policy::{Policy, Slo},
    protocol::{BreakerState, Transition},
};

use super::{Observed, ObservedBreaker, ObservedDependency, ObservedInbound, Source};
use crate::{
    Breaker, Column, CumulativeSample, Instance, Key, MAX_SERIES, MetricValues, Subject,
    breaker_timeline::UNKNOWN_REASON,
};

pub struct Accumulator {
    /// The sample that was returned last.
    reading: CumulativeSample,
    /// The running totals, including those of series that the last scrape did not report.
    totals: BTreeMap<Key, MetricValues>,
}

impl From<Source> for Reporter {
    fn from(source: Source) -> Self {
        match source {
            Source::Resilience4j => Self::Resilience4j,
            Source::MicroProfile => Self::MicroProfile,
            Source::Envoy => Self::Envoy,
            Source::Spring => Self::Spring,
        }
    }
}

/// Replaces control characters in text from a target, so that it is safe to store and to print.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

fn calls(dependency: &ObservedDependency, elapsed: u64) -> MetricValues {
    let explained = dependency
        .rejected_by_breaker
        .unwrap_or(0)
        .saturating_add(dependency.rejected_by_bulkhead.unwrap_or(0));
    let times_elapsed = |level: Option<u64>| level.map(|level| level.saturating_mul(elapsed));
    let columns: [(Column, _); 15] = [
        (Counter::Calls.into(), dependency.originals),
        (
            Counter::Retries.into(),
            dependency.retries.map(|range| range.min),
        ),
        (
            Figure::PossibleRetries.into(),
            dependency
                .retries
                .and_then(|range| range.max?.checked_sub(range.min)),
        ),
        (
            Figure::Unbounded.into(),
            dependency.retries.map(|range| range.max.is_none().into()),
        ),
        (
            Counter::RetriesSkippedForBudget.into(),
            dependency.retries_skipped,
        ),
        (Counter::Successes.into(), dependency.succeeded),
        (
            Counter::BusinessErrors.into(),
            dependency.ignored.filter(|ignored| *ignored > 0),
        ),
        (Figure::OtherFailures.into(), dependency.failures()),
        (
            Counter::RejectedByBreaker.into(),
            dependency.rejected_by_breaker,
        ),
        (
            Counter::RejectedByBulkhead.into(),
            dependency.rejected_by_bulkhead,
        ),
        (
            Figure::OtherRejections.into(),
            dependency
                .rejected
                .and_then(|all| all.checked_sub(explained))
                .filter(|rest| *rest > 0),
        ),
        (Figure::OtherFallbacks.into(), dependency.fallbacks),
        (Figure::Busy.into(), times_elapsed(dependency.in_flight)),
        (Figure::Waited.into(), times_elapsed(dependency.queued)),
        (Figure::Capacity.into(), dependency.max_concurrent),
    ];
    let mut values = MetricValues::default();
    for (column, value) in columns {
        if let Some(value) = value {
            values.add(column, value);
        }
    }
    with_blind_spot(values, dependency.blind_spot, elapsed)
}

fn with_blind_spot(
    values: MetricValues,
    blind_spot: Option<BlindSpot>,
    elapsed: u64,
) -> MetricValues {
    match blind_spot {
        Some(spot) => values.with(spot.figure(), elapsed),
        None => values,
    }
}

/// Counts the good and bad requests of an SLO. Returns `None` for a latency SLO whose threshold is
/// not the bound of any bucket.
fn slo_counts(inbound: &ObservedInbound, slo: &Slo) -> Option<MetricValues> {
    let (good, all) = match slo.under.map(|under| under.as_micros() as u64) {
        None => (inbound.total.saturating_sub(inbound.failed), inbound.total),
        Some(under) => (
            inbound
                .good_within
                .iter()
                .find(|(bound, _)| *bound == under)?
                .1,
            inbound.timed,
        ),
    };
    Some(
        MetricValues::default()
            .with(Figure::Good, good)
            .with(Figure::Bad, all.saturating_sub(good)),
    )
}

/// Lists the SLOs that cannot be measured from this target's metrics.
pub fn unjudged<'a>(observed: &Observed, policy: Option<&'a Policy>) -> Vec<&'a str> {
    let slos = policy.into_iter().flat_map(|policy| &policy.slos);
    let lacks = |slo: &Slo| {
        !observed.inbound.is_empty()
            && observed
                .inbound
                .iter()
                .all(|inbound| slo_counts(inbound, slo).is_none())
    };
    slos.filter(|(_, slo)| lacks(slo))
        .map(|(name, _)| name.as_str())
        .collect()
}

impl Accumulator {
    /// Starts with empty totals. `now` is the time of the first scrape, which is only a baseline.
    pub fn new(instance: Instance, interval: Duration, now: i64) -> Self {
        // One scrape may fail without leaving a gap.
        let patience = 5 * interval.as_millis() as i64 / 2;
        Self {
            reading: CumulativeSample {
                instance,
                sequence: 0,
                at: now,
                uptime: 0,
                patience,
                series: BTreeMap::new(),
                breakers: BTreeMap::new(),
                hosts: BTreeMap::new(),
            },
            totals: BTreeMap::new(),
        }
    }

    /// Adds the deltas since the last scrape to the totals, and returns the new cumulative sample.
    pub fn read(
        &mut self,
        deltas: &Observed,
        policy: Option<&Policy>,
        now: i64,
    ) -> CumulativeSample {
        let last = &mut self.reading;
        let elapsed = (now - last.at).max(0);
        last.sequence += 1;
        last.at = now;
        last.uptime += elapsed;

        let mut series = BTreeMap::<Key, MetricValues>::new();
        let mut breakers = BTreeMap::new();
        last.hosts.clear();
        for dependency in &deltas.dependencies {
            let name = printable(&dependency.name);
            let key = (Subject::Dependency(name.clone()), dependency.source.into());
            series
                .entry(key)
                .or_default()
                .merge(&calls(dependency, elapsed.unsigned_abs()));
            if let Some(seen) = dependency.breaker.filter(|_| !breakers.contains_key(&name)) {
                let before = last.breakers.get(&name);
                if let Some(next) = breaker(seen, before, elapsed > last.patience, last.uptime) {
                    breakers.insert(name.clone(), next);
                }
            }
            if let Some(hosts) = dependency.hosts {
                last.hosts.insert(
                    name,
                    api::Hosts {
                        ejected: hosts.ejected,
                        total: hosts.total,
                    },
                );
            }
        }
        for inbound in &deltas.inbound {
            let reporter = Reporter::from(inbound.source);
            let served = MetricValues::default()
                .with(Figure::Full, inbound.total.saturating_sub(inbound.failed));
            let served = with_blind_spot(served, inbound.blind_spot, elapsed.unsigned_abs());
            series.insert(
                (Subject::Requests, reporter),
                served.with(Figure::Failed, inbound.failed),
            );
            for (name, slo) in policy.into_iter().flat_map(|policy| &policy.slos) {
                if let Some(values) = slo_counts(inbound, slo) {
                    series.insert((Subject::Slo(name.to_string()), reporter), values);
                }
            }
        }
        let first_reporter = series.keys().map(|(_, reporter)| *reporter).min();
        if let Some(first) = first_reporter.or(deltas.is_proxy.then_some(Reporter::Envoy)) {
            series.insert(
                (Subject::Presence, first),
                MetricValues::default().with(Figure::Reporting, 1),
            );
        }
        if self.totals.len() > MAX_SERIES {
            self.totals.retain(|key, _| series.contains_key(key));
        }
        for (key, values) in &mut series {
            let totals = self.totals.entry(key.clone()).or_default();
            totals.merge(values);
            let mut cumulative = MetricValues::default();
            for (column, own) in values.columns() {
                cumulative.add(
                    column,
                    if column.is_level() {
                        own
                    } else {
                        totals.or_zero(column)
                    },
                );
            }
            *values = cumulative;
        }
        last.series = series;
        last.breakers = breakers;
        last.clone()
    }
}

/// Turns a scraped breaker state into a transition. After a gap the transition's number skips one,
/// which tells history that the state in between is unknown.
fn breaker(
    seen: ObservedBreaker,
    before: Option<&Breaker>,
    after_gap: bool,
    uptime: i64,
) -> Option<Breaker> {
    let (state, why) = match seen {
        ObservedBreaker::Disabled | ObservedBreaker::MetricsOnly => return None,
        ObservedBreaker::ForcedOpen => (BreakerState::Open, "it was forced open in the service"),
        ObservedBreaker::Open => (BreakerState::Open, UNKNOWN_REASON),
        ObservedBreaker::HalfOpen => (BreakerState::HalfOpen, UNKNOWN_REASON),
        ObservedBreaker::Closed => (BreakerState::Closed, UNKNOWN_REASON),
    };
    let last = before.and_then(|before| before.transitions.last());
    let transition = match last {
        Some(last) if last.to == state && !after_gap => last.clone(),
        _ => {
            let number = last.map_or(0, |last| last.number) + 1 + u64::from(after_gap);
            Transition {
                number,
                uptime_ms: uptime.unsigned_abs(),
                to: state,
                why: why.into(),
            }
        }
    };
    Some(Breaker {
        state,
        transitions: vec![transition],
    })
}
