//! Turns an agent's status report into cumulative totals.

use std::collections::BTreeMap;

use fusebox_api::{Figure, Reporter};
use fusebox_shared::{
    Time,
    counters::{Counter, Counts, Served},
    histogram,
    protocol::{DependencyStatus, InboundStatus, Latency, STALE_AFTER, Status},
};

use crate::{Breaker, Cells, Column, Instance, Reading, Subject};

pub fn reading(instance: Instance, status: &Status, now: Time) -> Reading {
    let refusals = status.switches.values().map(|counts| counts.degraded).fold(0, u64::saturating_add);
    let presence = Cells::default().with(Figure::Reporting, 1).with(Figure::SwitchRefusals, refusals);
    let mut series = BTreeMap::from([(Subject::Presence, presence)]);
    let mut breakers = BTreeMap::new();
    for (name, dependency) in &status.dependencies {
        series.insert(Subject::Dependency(name.to_string()), calls(dependency));
        let transitions = dependency.transitions.clone();
        if let Some(state) = dependency.breaker {
            breakers.insert(name.to_string(), Breaker { state, transitions });
        }
    }
    if let Some(inbound) = &status.inbound {
        series.insert(Subject::Requests, requests(inbound));
        for (name, share) in &inbound.slos {
            let cells = Cells::default()
                .with(Figure::Good, share.all.saturating_sub(share.part))
                .with(Figure::Bad, share.part);
            series.insert(Subject::Slo(name.to_string()), cells);
        }
    }
    Reading {
        instance,
        sequence: status.sequence,
        at: now.0,
        uptime: status.uptime_ms.cast_signed(),
        patience: STALE_AFTER.as_millis() as i64,
        series: series.into_iter().map(|(subject, cells)| ((subject, Reporter::Agent), cells)).collect(),
        breakers,
        hosts: BTreeMap::new(),
    }
}

fn latency_values(latency: &Latency) -> Cells {
    let mut cells = Cells::default();
    // The highest bucket goes first, so that the values are allocated only once.
    for (&bound, &count) in latency.buckets.iter().rev() {
        cells.add(Column::bucket(histogram::bucket(bound)), count);
    }
    cells.with(Figure::LatencySumMs, latency.total_us / 1000)
}

pub fn calls(status: &DependencyStatus) -> Cells {
    let counts = Counts::default().plus(&status.counts);
    let mut cells = latency_values(&status.latency)
        .with(Figure::Busy, status.busy_ms)
        .with(Figure::Waited, status.waited_ms);
    for &counter in Counter::ALL {
        cells.add(counter, counts[counter]);
    }
    if let Some(limit) = status.max_concurrent {
        cells.add(Figure::Capacity, limit.into());
    }
    cells
}

pub fn requests(status: &InboundStatus) -> Cells {
    let figures = [Figure::Full, Figure::Degraded, Figure::Failed, Figure::Shed];
    let mut cells = latency_values(&status.latency);
    for (served, figure) in Served::ALL.iter().zip(figures) {
        cells.add(figure, status.served.get(served.as_str()).copied().unwrap_or(0));
    }
    cells
}
