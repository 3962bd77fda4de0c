//! Judges one step of a stepped release from the traffic during that step.
//!
//! Trouble ends the step at once. A step passes only when its time is up and there is enough data
//! to show that it was healthy.

use fusebox_api::{AgentCounts, Figure, Sample, slo, slo::MIN_SAMPLE_SIZE};
use fusebox_shared::{
    Name,
    policy::{Degraded, Policy},
    text::{count, share, times},
};
use fusebox_telemetry::{STEP, traffic_totals::served, window_totals::WindowTotals};

/// A dependency is in trouble once this share of its attempts fail or are rejected.
const MIN_FAILING_SHARE: f64 = 0.1;
/// One or two bad results do not mean that the trouble has come back.
const MIN_BAD: u64 = 3;
/// History is at most this far behind, as long as agents report and it is being saved.
const MAX_HISTORY_LAG: i64 = 4 * STEP;

#[derive(Debug, PartialEq)]
pub enum StepVerdict {
    /// The step cannot be judged yet. There is a reason once its time is up.
    Wait(Option<String>),
    Passed,
    Trouble(String),
}

/// What is known about the current step.
pub struct StepEvaluation<'a> {
    /// The traffic of the whole step.
    pub whole: &'a WindowTotals,
    /// The traffic of only the most recent part of the step.
    pub latest: &'a WindowTotals,
    pub policy: Option<&'a Policy>,
    /// The dependencies that the switch relieves.
    pub relieves: &'a [Name],
    pub agents: AgentCounts,
    /// How many agents have an emergency file that sets the switch.
    pub pinned: u32,
    /// When the step's time is up.
    pub ends: i64,
    /// The time up to which history has been saved.
    pub saved: i64,
    pub now: i64,
}

impl StepEvaluation<'_> {
    pub fn verdict(&self) -> StepVerdict {
        if let Some(what) = self
            .trouble(self.latest)
            .or_else(|| self.trouble(self.whole))
        {
            return StepVerdict::Trouble(what);
        }
        let is_late = self.now - self.saved > MAX_HISTORY_LAG;
        if self.now < self.ends || (self.saved < self.ends && !is_late) {
            return StepVerdict::Wait(None);
        }
        let agents = self.agents;
        let why = if is_late || self.latest.heard_ms == 0 || agents.total == agents.stale {
            "There is no data.".into()
        } else if agents.current + agents.stale < agents.total {
            "Not every agent has applied this step.".into()
        } else if self.pinned > 0 {
            "An emergency file sets this switch, so its traffic shows nothing.".into()
        } else if self.sample_size() < MIN_SAMPLE_SIZE {
            format!(
                "It has seen under {} calls, which is too few to judge by.",
                MIN_SAMPLE_SIZE
            )
        } else {
            return StepVerdict::Passed;
        };
        StepVerdict::Wait(Some(why))
    }

    /// Returns the attempts at the busiest relieved dependency. If the switch names none, it
    /// returns the service's own traffic.
    fn sample_size(&self) -> u64 {
        if self.relieves.is_empty() {
            return served(&self.whole.figures.requests).max(self.whole.figures.volume());
        }
        self.relieves
            .iter()
            .filter_map(|name| Some(self.whole.trouble(name)?.all))
            .max()
            .unwrap_or(0)
    }

    /// Describes the first relieved dependency that fails in `window`, or else the first SLO that
    /// burns too fast.
    fn trouble(&self, window: &WindowTotals) -> Option<String> {
        for name in self.relieves {
            if let Some(attempts) = window.trouble(name)
                && attempts.bad >= MIN_BAD
                && attempts.share() >= MIN_FAILING_SHARE
            {
                return Some(format!(
                    "{} of {} at {name} failed or were rejected",
                    share(attempts.bad, attempts.all),
                    count(attempts.all, "attempt")
                ));
            }
        }
        for (name, objective) in &self.policy?.slos {
            let Some(&Sample { mut bad, all }) = window.slos.get(name.as_str()) else {
                continue;
            };
            // The brownout itself burns such an SLO, which is no reason to keep the brownout.
            if objective.degraded == Degraded::Bad {
                bad = bad.saturating_sub(window.figures.requests.or_zero(Figure::Degraded));
            }
            if let Some(burn) = slo::burn(objective, all - bad, bad)
                && bad >= MIN_BAD
                && burn > slo::slow_paging_factor(objective)
            {
                return Some(format!(
                    "SLO {name} burned its error budget at {}",
                    times(burn)
                ));
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use fusebox_shared::counters::Counter;
    use fusebox_telemetry::MetricValues;
    use serde_json::json;

    use super::*;

    /// Returns 1,000 requests, of which the brownout degraded 500.
    fn traffic(calls: u64, failed: u64, bad_requests: u64) -> WindowTotals {
        let mut totals = WindowTotals {
            heard_ms: 30_000,
            ..WindowTotals::default()
        };
        let values = MetricValues::default()
            .with(Counter::Successes, calls - failed)
            .with(Counter::Timeouts, failed);
        totals.figures.calls.insert("db".into(), values);
        totals.figures.requests = MetricValues::default()
            .with(Figure::Full, 500)
            .with(Figure::Degraded, 500);
        totals.slos.insert(
            "plain".into(),
            Sample {
                bad: bad_requests,
                all: 1000,
            },
        );
        totals.slos.insert(
            "strict".into(),
            Sample {
                bad: 500,
                all: 1000,
            },
        );
        totals
    }

    fn verdict(totals: &WindowTotals, alter: impl FnOnce(&mut StepEvaluation<'_>)) -> String {
        let slos = json!({ "plain": { "target": "99%" }, "strict": { "target": "99%", "degraded": "bad" } });
        let policy = Policy::from_document(&json!({ "service": "a", "slos": slos }))
            .unwrap()
            .0;
        let relieves = ["db".parse().unwrap()];
        let mut step = StepEvaluation {
            whole: totals,
            latest: totals,
            policy: Some(&policy),
            relieves: &relieves,
            agents: AgentCounts {
                total: 2,
                current: 2,
                ..Default::default()
            },
            pinned: 0,
            ends: 60_000,
            saved: 60_000,
            now: 66_000,
        };
        alter(&mut step);
        format!("{:?}", step.verdict())
    }

    #[test]
    fn a_tenth_failing_or_six_times_the_burn_is_trouble_at_once() {
        assert_eq!(
            [traffic(100, 9, 60), traffic(20, 2, 0)].map(|window| verdict(&window, |_| {})),
            ["Passed"; 2]
        );
        let early = |window| verdict(&window, |step| step.ends = 999_000);
        assert!(early(traffic(100, 10, 0)).contains("10% of 100 attempts at db failed"));
        assert!(early(traffic(100, 0, 61)).contains("SLO plain burned its error budget at 6.1×"));
        assert_eq!(early(traffic(100, 0, 0)), "Wait(None)");
    }

    #[test]
    fn what_was_not_seen_never_passes() {
        let well = traffic(100, 0, 0);
        assert_eq!(verdict(&well, |step| step.saved = 55_000), "Wait(None)");
        for (verdict, words) in [
            (verdict(&WindowTotals::default(), |_| {}), "no data"),
            (verdict(&well, |step| step.now = 99_000), "no data"),
            (
                verdict(&well, |step| {
                    (step.agents.current, step.agents.stale) = (0, 2)
                }),
                "no data",
            ),
            (
                verdict(&well, |step| step.agents.current = 1),
                "Not every agent",
            ),
            (verdict(&well, |step| step.pinned = 1), "emergency file"),
            (verdict(&traffic(19, 0, 0), |_| {}), "too few"),
        ] {
            assert!(
                verdict.starts_with("Wait") && verdict.contains(words),
                "{verdict}"
            );
        }
    }
}
