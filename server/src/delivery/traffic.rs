//! Recent checks of a switch, from the totals that agents report.
//!
//! Totals are cumulative for each boot, so a window is a difference between two reports of one agent. A window
//! never spans a move of the switch: figures from before a flip would hide whether it worked.

use std::collections::VecDeque;

use fusebox_shared::{api::Traffic, protocol::SwitchCounts, switch::Position};

use super::Member;

const LONGEST_WINDOW_MS: u64 = 12_000;
/// Two messages in quick succession say nothing about a rate.
const SHORTEST_WINDOW_MS: u64 = 500;
const MOST_SAMPLES: usize = 8;

/// One agent's totals for one switch, each with the agent's uptime.
#[derive(Default)]
pub struct Samples(VecDeque<(u64, SwitchCounts)>);

impl Samples {
    pub fn add(&mut self, uptime_ms: u64, counts: SwitchCounts) {
        let continues = |(at, last): &(u64, SwitchCounts)| {
            last.percent == counts.percent
                && *at <= uptime_ms
                && last.degraded <= counts.degraded
                && last.evaluations - last.degraded <= counts.evaluations - counts.degraded
        };
        if !self.0.back().is_some_and(continues) {
            self.0.clear();
        }
        self.0.push_back((uptime_ms, counts));
        while self.0.len() > MOST_SAMPLES || (self.0.len() > 2 && uptime_ms - self.0[0].0 > LONGEST_WINDOW_MS)
        {
            self.0.pop_front();
        }
    }

    /// The share that the agent degrades, and what it has counted since it began to.
    fn window(&self) -> Option<(u8, Traffic)> {
        let ((from, first), (to, last)) = (self.0.front()?, self.0.back()?);
        let (evaluations, degraded) = (last.evaluations - first.evaluations, last.degraded - first.degraded);
        let traffic = Traffic { agents: 1, window_ms: to - from, evaluations, degraded };
        (traffic.window_ms >= SHORTEST_WINDOW_MS).then_some((last.percent, traffic))
    }
}

/// Sums the agents on which the switch stands at `position`, and those that their emergency file holds.
pub fn of<'a>(
    members: impl Iterator<Item = &'a Member>,
    switch: &str,
    position: Position,
) -> Option<Traffic> {
    let windows = members.filter_map(|member| {
        let (percent, traffic) = member.samples.get(switch)?.window()?;
        (percent == member.pin(switch).unwrap_or(position).percent).then_some(traffic)
    });
    windows.reduce(|a, b| Traffic {
        agents: a.agents + b.agents,
        window_ms: a.window_ms.max(b.window_ms),
        evaluations: a.evaluations.saturating_add(b.evaluations),
        degraded: a.degraded.saturating_add(b.degraded),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(reports: &[(u64, u8, u64, u64)]) -> Option<(u64, u64, u64)> {
        let mut samples = Samples::default();
        for &(at, percent, evaluations, degraded) in reports {
            samples.add(at, SwitchCounts { percent, evaluations, degraded });
        }
        samples.window().map(|(_, traffic)| (traffic.window_ms, traffic.evaluations, traffic.degraded))
    }

    #[test]
    fn a_window_begins_at_the_flip() {
        let before = [(0, 0, 0, 0), (5000, 0, 500, 0), (6000, 100, 600, 1)];
        assert_eq!(window(&before), None);
        assert_eq!(window(&[&before[..], &[(7000, 100, 700, 101)]].concat()), Some((1000, 100, 100)));
    }

    #[test]
    fn a_window_holds_the_last_two_beats() {
        let steady: Vec<_> = (0..10).map(|beat| (beat * 5000, 50, beat * 100, beat * 50)).collect();
        assert_eq!(window(&steady), Some((10_000, 200, 100)));
    }

    #[test]
    fn totals_that_run_backwards_give_no_figure() {
        assert_eq!(window(&[(0, 0, 500, 0), (5000, 0, 400, 0)]), None);
        assert_eq!(window(&[(0, 0, 500, 0), (5000, 0, 510, 400)]), None);
    }
}
