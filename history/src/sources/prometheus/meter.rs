//! Turns one target's scrapes into readings, such as an agent gives. No I/O.

use std::{collections::BTreeMap, time::Duration};

use fusebox_api as api;
use fusebox_api::{BlindSpot, Figure, Reporter};
use fusebox_shared::{
    counters::Counter,
    policy::{Policy, Slo},
    protocol::{BreakerState, Transition},
};

use super::{Observed, ObservedBreaker, ObservedDependency, ObservedInbound, Source};
use crate::{Breaker, Cells, Column, Instance, Key, MOST_SERIES, Reading, Subject};

pub struct Meter {
    /// The last one given.
    reading: Reading,
    /// Also of what the last scrape did not report.
    totals: BTreeMap<Key, Cells>,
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

/// Text from a target, as the store and a terminal can take it.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

fn calls(it: &ObservedDependency, elapsed: u64) -> Cells {
    let explained = it.rejected_by_breaker.unwrap_or(0).saturating_add(it.rejected_by_bulkhead.unwrap_or(0));
    let for_the_time = |level: Option<u64>| level.map(|level| level.saturating_mul(elapsed));
    let columns: [(Column, _); 15] = [
        (Counter::Calls.into(), it.originals),
        (Counter::Retries.into(), it.retries.map(|range| range.min)),
        (Figure::PossibleRetries.into(), it.retries.and_then(|range| range.max?.checked_sub(range.min))),
        (Figure::Unbounded.into(), it.retries.map(|range| range.max.is_none().into())),
        (Counter::RetriesSkippedForBudget.into(), it.retries_skipped),
        (Counter::Successes.into(), it.succeeded),
        (Counter::BusinessErrors.into(), it.ignored.filter(|ignored| *ignored > 0)),
        (Figure::OtherFailures.into(), it.failures()),
        (Counter::RejectedByBreaker.into(), it.rejected_by_breaker),
        (Counter::RejectedByBulkhead.into(), it.rejected_by_bulkhead),
        (
            Figure::OtherRejections.into(),
            it.rejected.and_then(|all| all.checked_sub(explained)).filter(|n| *n > 0),
        ),
        (Figure::OtherFallbacks.into(), it.fallbacks),
        (Figure::Busy.into(), for_the_time(it.in_flight)),
        (Figure::Waited.into(), for_the_time(it.queued)),
        (Figure::Capacity.into(), it.max_concurrent),
    ];
    let reported = columns.into_iter().filter_map(|(column, value)| Some((column, value?)));
    let cells = reported.fold(Cells::default(), |cells, (column, value)| cells.with(column, value));
    with_blind_spot(cells, it.blind_spot, elapsed)
}

fn with_blind_spot(cells: Cells, blind_spot: Option<BlindSpot>, elapsed: u64) -> Cells {
    match blind_spot {
        Some(spot) => cells.with(spot.figure(), elapsed),
        None => cells,
    }
}

/// None for a latency SLO whose threshold is no bucket's bound.
fn judged(inbound: &ObservedInbound, slo: &Slo) -> Option<Cells> {
    let (good, all) = match slo.under.map(|under| under.as_micros() as u64) {
        None => (inbound.total.saturating_sub(inbound.failed), inbound.total),
        Some(under) => (inbound.good_within.iter().find(|(bound, _)| *bound == under)?.1, inbound.timed),
    };
    Some(Cells::default().with(Figure::Good, good).with(Figure::Bad, all.saturating_sub(good)))
}

/// The SLOs that this target's requests cannot be judged by.
pub fn unjudged<'a>(observed: &Observed, policy: Option<&'a Policy>) -> Vec<&'a str> {
    let slos = policy.into_iter().flat_map(|policy| &policy.slos);
    let lacks = |slo: &Slo| {
        !observed.inbound.is_empty() && observed.inbound.iter().all(|inbound| judged(inbound, slo).is_none())
    };
    slos.filter(|(_, slo)| lacks(slo)).map(|(name, _)| name.as_str()).collect()
}

impl Meter {
    /// `now` is the time of the first scrape, which is only a baseline.
    pub fn new(instance: Instance, interval: Duration, now: i64) -> Self {
        let (series, breakers, hosts) = Default::default();
        // One scrape may fail without leaving a gap.
        let patience = 5 * interval.as_millis() as i64 / 2;
        Self {
            reading: Reading { instance, sequence: 0, at: now, uptime: 0, patience, series, breakers, hosts },
            totals: BTreeMap::new(),
        }
    }

    /// `grown` is what has changed since the last scrape.
    pub fn read(&mut self, grown: &Observed, policy: Option<&Policy>, now: i64) -> Reading {
        let last = &mut self.reading;
        let elapsed = (now - last.at).max(0);
        (last.sequence, last.at, last.uptime) = (last.sequence + 1, now, last.uptime + elapsed);

        let (mut series, mut breakers) = (BTreeMap::<Key, Cells>::new(), BTreeMap::new());
        last.hosts.clear();
        for dependency in &grown.dependencies {
            let name = printable(&dependency.name);
            let key = (Subject::Dependency(name.clone()), dependency.source.into());
            series.entry(key).or_default().merge(&calls(dependency, elapsed.unsigned_abs()));
            if let Some(seen) = dependency.breaker.filter(|_| !breakers.contains_key(&name)) {
                let before = last.breakers.get(&name);
                breakers.extend(
                    breaker(seen, before, elapsed > last.patience, last.uptime).map(|it| (name.clone(), it)),
                );
            }
            last.hosts.extend(
                dependency.hosts.map(|it| (name, api::Hosts { ejected: it.ejected, total: it.total })),
            );
        }
        for inbound in &grown.inbound {
            let reporter = Reporter::from(inbound.source);
            let served = Cells::default().with(Figure::Full, inbound.total.saturating_sub(inbound.failed));
            let served = with_blind_spot(served, inbound.blind_spot, elapsed.unsigned_abs());
            series.insert((Subject::Requests, reporter), served.with(Figure::Failed, inbound.failed));
            for (name, slo) in policy.into_iter().flat_map(|policy| &policy.slos) {
                if let Some(cells) = judged(inbound, slo) {
                    series.insert((Subject::Slo(name.to_string()), reporter), cells);
                }
            }
        }
        let first_reporter = series.keys().map(|(_, reporter)| *reporter).min();
        if let Some(first) = first_reporter.or(grown.is_proxy.then_some(Reporter::Envoy)) {
            series.insert((Subject::Presence, first), Cells::default().with(Figure::Reporting, 1));
        }
        if self.totals.len() > MOST_SERIES {
            self.totals.retain(|key, _| series.contains_key(key));
        }
        for (key, cells) in &mut series {
            let totals = self.totals.entry(key.clone()).or_default();
            totals.merge(cells);
            let total = |(column, own): (Column, u64)| {
                (column, if column.is_level() { own } else { totals.or_zero(column) })
            };
            *cells = cells
                .columns()
                .map(total)
                .fold(Cells::default(), |all, (column, total)| all.with(column, total));
        }
        (last.series, last.breakers) = (series, breakers);
        last.clone()
    }
}

/// After a gap the numbers skip, which tells history that the state in between is unknown.
fn breaker(seen: ObservedBreaker, before: Option<&Breaker>, after_gap: bool, uptime: i64) -> Option<Breaker> {
    let (state, why) = match seen {
        ObservedBreaker::Disabled | ObservedBreaker::MetricsOnly => return None,
        ObservedBreaker::ForcedOpen => (BreakerState::Open, "it was forced open in the service"),
        ObservedBreaker::Open => (BreakerState::Open, "a scrape found it so, and gives no reason"),
        ObservedBreaker::HalfOpen => (BreakerState::HalfOpen, "a scrape found it so, and gives no reason"),
        ObservedBreaker::Closed => (BreakerState::Closed, "a scrape found it so, and gives no reason"),
    };
    let last = before.and_then(|before| before.transitions.last());
    let transition = match last {
        Some(last) if last.to == state && !after_gap => last.clone(),
        _ => {
            let number = last.map_or(0, |last| last.number) + 1 + u64::from(after_gap);
            Transition { number, uptime_ms: uptime.unsigned_abs(), to: state, why: why.into() }
        }
    };
    Some(Breaker { state, transitions: vec![transition] })
}
