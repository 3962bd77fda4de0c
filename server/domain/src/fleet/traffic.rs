//! Measures the recent traffic through each control, from the totals that agents report.
//!
//! Totals are cumulative for each process, so a window is the difference between two reports of one
//! agent. A window never spans a change of its control, because traffic from before the change
//! would hide whether it worked.

use std::collections::{BTreeSet, VecDeque};

use fusebox_api::{Override, Traffic};
use fusebox_shared::{
    control::{Control, ControlKind},
    counters::{Counter, Counts},
    protocol::{Share, Status},
};

use super::agent_state::AgentState;

const MAX_WINDOW_MS: u64 = 12_000;
/// Two messages in quick succession say nothing about a rate.
const MIN_WINDOW_MS: u64 = 500;
const MAX_SAMPLES: usize = 8;

/// One agent's cumulative totals for one control.
#[derive(Clone, Copy)]
pub struct Reading {
    /// A window starts afresh when this changes. For a switch it is the [`switch_generation`], and
    /// otherwise it is the agent's revision.
    generation: u64,
    totals: Share,
}

/// Combines the share that an agent degrades with the number of keys that it degrades by name.
fn switch_generation(percent: u8, keys: u32) -> u64 {
    u64::from(keys) * 1000 + u64::from(percent)
}

/// Returns the generation that a switch has on an agent once it has applied `overrides`.
fn expected_generation(agent: &AgentState, control: &Control, overrides: &[Override]) -> u64 {
    if let Some(pin) = agent.pin(control) {
        return switch_generation(pin.percent, 0);
    }
    let mut percent = 0;
    let mut keys = BTreeSet::new();
    for active in overrides {
        if active.is_on(control) && agent.matches(&active.audience.selector) {
            keys.extend(active.audience.keys.iter());
            if active.audience.keys.is_empty() {
                percent = percent.max(active.percent.get());
            }
        }
    }
    switch_generation(percent, keys.len() as u32)
}

/// Returns a reading for every control that a status measures.
pub fn readings(status: &Status) -> Vec<(Control, Reading)> {
    let revision = status.ack.as_ref().map_or(0, |ack| ack.revision.number);
    let mut readings = Vec::new();
    let mut read = |control, generation, all: u64, part: u64| {
        readings.push((
            control,
            Reading {
                generation,
                totals: Share {
                    all,
                    part: part.min(all),
                },
            },
        ))
    };
    for (name, counts) in &status.switches {
        read(
            ControlKind::Switch.on(name),
            switch_generation(counts.percent, counts.keys),
            counts.evaluations,
            counts.degraded,
        );
    }
    for (name, dependency) in status.calls() {
        // A partition's name is not one that an override can have.
        let Ok(name) = &name.parse() else { continue };
        let counts = Counts::default().plus(&dependency.counts);
        let sent = counts[Counter::Attempts];
        let asked = sent.saturating_add(counts.sum(Counter::REJECTIONS));
        read(
            ControlKind::Breaker.on(name),
            revision,
            asked,
            counts[Counter::RejectedByBreaker],
        );
        read(
            ControlKind::Retries.on(name),
            revision,
            sent,
            counts.sum(&[Counter::Retries, Counter::Hedges]),
        );
    }
    if let Some(inbound) = &status.inbound {
        // Shedding a priority sheds the less important ones with it.
        let mut all = 0u64;
        let mut part = 0u64;
        for (priority, shed) in inbound.shed.iter().rev() {
            all = all.saturating_add(shed.all);
            part = part.saturating_add(shed.part);
            read(
                ControlKind::Priority.on(&priority.name()),
                revision,
                all,
                part,
            );
        }
    }
    readings
}

/// One agent's recent readings of one control, each with the agent's uptime.
#[derive(Default)]
pub struct Samples(VecDeque<(u64, Reading)>);

impl Samples {
    pub fn add(&mut self, uptime_ms: u64, reading: Reading) {
        let continues = |(at, last): &(u64, Reading)| {
            let (old, new) = (last.totals, reading.totals);
            last.generation == reading.generation
                && *at <= uptime_ms
                && old.part <= new.part
                && old.all - old.part <= new.all - new.part
        };
        if !self.0.back().is_some_and(continues) {
            self.0.clear();
        }
        self.0.push_back((uptime_ms, reading));
        while self.0.len() > MAX_SAMPLES
            || (self.0.len() > 2 && uptime_ms - self.0[0].0 > MAX_WINDOW_MS)
        {
            self.0.pop_front();
        }
    }

    /// Returns the window's generation and its traffic, unless it is too short.
    fn window(&self) -> Option<(u64, Traffic)> {
        let (from, first) = self.0.front()?;
        let (to, last) = self.0.back()?;
        let total = last.totals.all - first.totals.all;
        let affected = last.totals.part - first.totals.part;
        let traffic = Traffic {
            agents: 1,
            window_ms: to - from,
            total,
            affected,
        };
        (traffic.window_ms >= MIN_WINDOW_MS).then_some((last.generation, traffic))
    }
}

fn sum(windows: impl Iterator<Item = Traffic>) -> Option<Traffic> {
    windows.reduce(|sum, window| Traffic {
        agents: sum.agents + window.agents,
        window_ms: sum.window_ms.max(window.window_ms),
        total: sum.total.saturating_add(window.total),
        affected: sum.affected.saturating_add(window.affected),
    })
}

/// Sums the agents' recent traffic through `control`. For a switch, an agent counts only if the
/// switch is where `overrides` put it, or where its emergency file holds it.
pub fn through<'a>(
    agents: impl Iterator<Item = &'a AgentState>,
    control: &Control,
    overrides: &[Override],
) -> Option<Traffic> {
    sum(agents.filter_map(|agent| {
        let (generation, traffic) = agent.samples.get(control)?.window()?;
        (control.lever != ControlKind::Switch
            || generation == expected_generation(agent, control, overrides))
        .then_some(traffic)
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(reports: &[(u64, u64, u64, u64)]) -> Option<(u64, u64, u64)> {
        let mut samples = Samples::default();
        for &(at, generation, all, part) in reports {
            samples.add(
                at,
                Reading {
                    generation,
                    totals: Share { all, part },
                },
            );
        }
        samples
            .window()
            .map(|(_, traffic)| (traffic.window_ms, traffic.total, traffic.affected))
    }

    #[test]
    fn a_window_begins_when_the_control_changes() {
        let before = [(0, 0, 0, 0), (5000, 0, 500, 0), (6000, 100, 600, 1)];
        assert_eq!(window(&before), None);
        assert_eq!(
            window(&[&before[..], &[(7000, 100, 700, 101)]].concat()),
            Some((1000, 100, 100))
        );
    }

    #[test]
    fn a_window_holds_the_last_two_report_intervals() {
        let steady: Vec<_> = (0..10)
            .map(|round| (round * 5000, 50, round * 100, round * 50))
            .collect();
        assert_eq!(window(&steady), Some((10_000, 200, 100)));
    }

    #[test]
    fn totals_that_run_backwards_give_no_figure() {
        assert_eq!(window(&[(0, 0, 500, 0), (5000, 0, 400, 0)]), None);
        assert_eq!(window(&[(0, 0, 500, 0), (5000, 0, 510, 400)]), None);
    }
}
