//! Turns an agent's status report into cumulative totals.

use std::collections::BTreeMap;

use fusebox_api::{Figure, Reporter};
use fusebox_shared::{
    Time,
    counters::{Counter, Counts, Served},
    histogram,
    protocol::{DependencyStatus, InboundStatus, Latency, STALE_AFTER, Status},
};

use crate::{Breaker, Column, CumulativeSample, Instance, MetricValues, Subject};

pub fn reading(instance: Instance, status: &Status, now: Time) -> CumulativeSample {
    let refusals = status
        .switches
        .values()
        .map(|counts| counts.degraded)
        .fold(0, u64::saturating_add);
    let presence = MetricValues::default()
        .with(Figure::Reporting, 1)
        .with(Figure::SwitchRefusals, refusals);
    let mut series = BTreeMap::from([(Subject::Presence, presence)]);
    let mut breakers = BTreeMap::new();
    for (name, dependency) in status.calls() {
        let subject = if status.dependencies.contains_key(name) {
            Subject::Dependency
        } else {
            Subject::Slice
        };
        series.insert(subject(name.to_string()), calls(dependency));
        let transitions = dependency.transitions.clone();
        if let Some(state) = dependency.breaker {
            breakers.insert(name.to_string(), Breaker { state, transitions });
        }
    }
    if let Some(inbound) = &status.inbound {
        series.insert(Subject::Requests, requests(inbound));
        for (name, share) in &inbound.slos {
            let values = MetricValues::default()
                .with(Figure::Good, share.all.saturating_sub(share.part))
                .with(Figure::Bad, share.part);
            series.insert(Subject::Slo(name.to_string()), values);
        }
    }
    CumulativeSample {
        instance,
        sequence: status.sequence,
        at: now.0,
        uptime: status.uptime_ms.cast_signed(),
        patience: STALE_AFTER.as_millis() as i64,
        series: series
            .into_iter()
            .map(|(subject, values)| ((subject, Reporter::Agent), values))
            .collect(),
        breakers,
        hosts: BTreeMap::new(),
    }
}

fn latency_values(latency: &Latency) -> MetricValues {
    let mut values = MetricValues::default();
    // The highest bucket goes first, so that the values are allocated only once.
    for (&bound, &count) in latency.buckets.iter().rev() {
        values.add(Column::bucket(histogram::bucket(bound)), count);
    }
    values.with(Figure::LatencySumMs, latency.total_us / 1000)
}

pub fn calls(status: &DependencyStatus) -> MetricValues {
    let counts = Counts::default().plus(&status.counts);
    let mut values = latency_values(&status.latency)
        .with(Figure::Busy, status.busy_ms)
        .with(Figure::Waited, status.waited_ms);
    for &counter in Counter::ALL {
        values.add(counter, counts[counter]);
    }
    if let Some(limit) = status.max_concurrent {
        values.add(Figure::Capacity, limit.into());
    }
    values
}

pub fn requests(status: &InboundStatus) -> MetricValues {
    let figures = [Figure::Full, Figure::Degraded, Figure::Failed, Figure::Shed];
    let mut values = latency_values(&status.latency);
    for (served, figure) in Served::ALL.iter().zip(figures) {
        values.add(
            figure,
            status.served.get(served.as_str()).copied().unwrap_or(0),
        );
    }
    if let Some(busy_ms) = status.busy_ms {
        values.add(Figure::Busy, busy_ms);
    }
    if let Some(limit) = status.max_concurrent {
        values.add(Figure::Capacity, limit.into());
    }
    values
}
