//! An agent's status as a reading.

use std::collections::BTreeMap;

use fusebox_api::{Figure, Reporter};
use fusebox_history::{Breaker, Cells, Column, Instance, MOST_PER_MILLISECOND, Reading, Subject};
use fusebox_shared::{
    Time,
    counters::{Counter, Counts, Served},
    histogram,
    protocol::{DependencyStatus, InboundStatus, Latency, SILENCE, Status},
};

use crate::{
    delivery::AgentId,
    http::{Error, Result},
};

const LONGEST_UPTIME_MS: u64 = 50 * 365 * 86_400_000;

impl From<&AgentId> for Instance {
    fn from(AgentId { name, boot }: &AgentId) -> Self {
        Self { name: name.to_string(), boot: boot.to_string() }
    }
}

/// Refuses totals that no process could reach in its uptime. One of them would flatten a month of charts.
pub fn check(status: &Status) -> Result<()> {
    if status.uptime_ms > LONGEST_UPTIME_MS {
        return Err(Error::invalid("uptime_ms", "this is over 50 years"));
    }
    let most = (status.uptime_ms + 1000).saturating_mul(MOST_PER_MILLISECOND);
    let is_absurd = |cells: &Cells| {
        cells.columns().any(|(column, total)| total > most && column != Figure::Capacity.into())
    };
    let absurd = |field: &str| Error::invalid(field, "a total is over a billion for each second of uptime");
    for (name, dependency) in &status.dependencies {
        let (cells, field) = (calls(dependency), || format!("dependencies.{name}"));
        if cells.sum(Counter::FALLBACKS, Figure::OtherFallbacks) > cells.get(Counter::Calls) {
            return Err(Error::invalid(&field(), "more calls fell back than were made"));
        } else if is_absurd(&cells) {
            return Err(absurd(&field()));
        }
    }
    let Some(inbound) = &status.inbound else { return Ok(()) };
    if let Some((name, _)) = inbound.slos.iter().find(|(_, share)| share.part > share.all) {
        return Err(Error::invalid(&format!("inbound.slos.{name}"), "more requests were bad than came"));
    }
    match is_absurd(&requests(inbound)) || inbound.slos.values().any(|share| share.all > most) {
        true => Err(absurd("inbound")),
        false => Ok(()),
    }
}

pub fn reading(agent: &AgentId, status: &Status, now: Time) -> Reading {
    let refusals = status.switches.values().map(|counts| counts.degraded).fold(0, u64::saturating_add);
    let presence = Cells::default().with(Figure::Reporting, 1).with(Figure::SwitchRefusals, refusals);
    let mut series = BTreeMap::from([(Subject::Presence, presence)]);
    let mut breakers = BTreeMap::new();
    for (name, dependency) in &status.dependencies {
        series.insert(Subject::Dependency(name.to_string()), calls(dependency));
        let transitions = dependency.transitions.clone();
        breakers.extend(dependency.breaker.map(|state| (name.to_string(), Breaker { state, transitions })));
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
        instance: agent.into(),
        sequence: status.sequence,
        at: now.0,
        uptime: status.uptime_ms.cast_signed(),
        patience: SILENCE.as_millis() as i64,
        series: series.into_iter().map(|(subject, cells)| ((subject, Reporter::Agent), cells)).collect(),
        breakers,
        hosts: BTreeMap::new(),
    }
}

fn timed(latency: &Latency) -> Cells {
    let buckets = latency.buckets.iter().rev().map(|(bound, count)| (histogram::bucket(*bound), *count));
    let cells =
        buckets.fold(Cells::default(), |cells, (index, count)| cells.with(Column::bucket(index), count));
    cells.with(Figure::Took, latency.total_us / 1000)
}

pub(super) fn calls(status: &DependencyStatus) -> Cells {
    let counts = Counts::default().plus(&status.counts);
    let mut cells =
        timed(&status.latency).with(Figure::Busy, status.busy_ms).with(Figure::Waited, status.waited_ms);
    Counter::ALL.iter().for_each(|counter| cells.add(*counter, counts[*counter]));
    status.max_concurrent.into_iter().fold(cells, |cells, most| cells.with(Figure::Capacity, most.into()))
}

pub(super) fn requests(status: &InboundStatus) -> Cells {
    let figures = [Figure::Full, Figure::Degraded, Figure::Failed, Figure::Shed];
    Served::ALL.iter().zip(figures).fold(timed(&status.latency), |cells, (served, figure)| {
        cells.with(figure, status.served.get(served.as_str()).copied().unwrap_or(0))
    })
}
