//! An agent's status as a reading.

use std::collections::BTreeMap;

use fusebox_history::{Breaker, Cells, Column, Instance, MOST_PER_MILLISECOND, Reading, Subject};
use fusebox_shared::{
    Time,
    api::{Figure, Reporter},
    call::{Counter, Counts, Served},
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
pub fn reading(agent: &AgentId, status: &Status, now: Time) -> Result<Reading> {
    if status.uptime_ms > LONGEST_UPTIME_MS {
        return Err(Error::invalid("uptime_ms", "this is over 50 years"));
    }
    let mut series = BTreeMap::from([(Subject::Presence, Cells::default().with(Figure::Reporting, 1))]);
    let mut breakers = BTreeMap::new();
    for (name, dependency) in &status.dependencies {
        let cells = calls(dependency);
        if cells.sum(Counter::FALLBACKS, Figure::OtherFallbacks) > cells.get(Counter::Calls) {
            return Err(Error::invalid(
                &format!("dependencies.{name}"),
                "more calls fell back than were made",
            ));
        }
        series.insert(Subject::Dependency(name.to_string()), cells);
        let transitions = dependency.transitions.clone();
        breakers.extend(dependency.breaker.map(|state| (name.to_string(), Breaker { state, transitions })));
    }
    if let Some(inbound) = &status.inbound {
        series.insert(Subject::Requests, requests(inbound));
        for (name, share) in &inbound.slos {
            let impossible =
                || Error::invalid(&format!("inbound.slos.{name}"), "more requests were bad than came");
            let good = share.all.checked_sub(share.part).ok_or_else(impossible)?;
            let cells = Cells::default().with(Figure::Good, good).with(Figure::Bad, share.part);
            series.insert(Subject::Slo(name.to_string()), cells);
        }
    }
    let most = (status.uptime_ms + 1000).saturating_mul(MOST_PER_MILLISECOND);
    let is_absurd = |(column, total): (Column, u64)| total > most && column != Figure::Capacity.into();
    if let Some((subject, _)) = series.iter().find(|(_, cells)| cells.columns().any(is_absurd)) {
        let field = subject.dependency().map_or("inbound".into(), |name| format!("dependencies.{name}"));
        return Err(Error::invalid(&field, "a total is over a billion for each second of uptime"));
    }
    Ok(Reading {
        instance: agent.into(),
        sequence: status.sequence,
        at: now.0,
        uptime: status.uptime_ms.cast_signed(),
        patience: SILENCE.as_millis() as i64,
        series: series.into_iter().map(|(subject, cells)| ((subject, Reporter::Agent), cells)).collect(),
        breakers,
        hosts: BTreeMap::new(),
    })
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
