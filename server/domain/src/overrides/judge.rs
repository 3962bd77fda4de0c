//! Whether one step of a release has passed. No I/O.

use fusebox_api::{AgentCounts, Figure, Sample, slo, slo::ENOUGH};
use fusebox_shared::{
    Name,
    policy::{Degraded, Policy},
    text::{count, share, times},
};
use fusebox_telemetry::{STEP, figures::served, stretch::Stretch};

const FAILING_SHARE: f64 = 0.1;
/// One or two bad results are not the trouble coming back.
const LEAST_BAD: u64 = 3;
/// History is this far behind at most, while agents report and it is being saved.
const LAG: i64 = 4 * STEP;

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// With the reason, once its time is up.
    Wait(Option<String>),
    Passed,
    Trouble(String),
}

pub struct Scene<'a> {
    /// The step's traffic, and the end of that alone.
    pub whole: &'a Stretch,
    pub latest: &'a Stretch,
    pub policy: Option<&'a Policy>,
    pub relieves: &'a [Name],
    pub agents: AgentCounts,
    /// Agents whose emergency file sets the switch.
    pub pinned: u32,
    /// When the step's time is up, and how far history goes.
    pub ends: i64,
    pub saved: i64,
    pub now: i64,
}

impl Scene<'_> {
    pub fn verdict(&self) -> Verdict {
        if let Some(what) = self.trouble(self.latest).or_else(|| self.trouble(self.whole)) {
            return Verdict::Trouble(what);
        }
        let (agents, is_late) = (self.agents, self.now - self.saved > LAG);
        let sizes = self.relieves.iter().filter_map(|name| Some(self.whole.trouble(name)?.all));
        let evidence = match self.relieves.is_empty() {
            true => served(&self.whole.figures.requests).max(self.whole.figures.volume()),
            false => sizes.max().unwrap_or(0),
        };
        Verdict::Wait(Some(match () {
            () if self.now < self.ends || (self.saved < self.ends && !is_late) => return Verdict::Wait(None),
            () if is_late || self.latest.heard_ms == 0 || agents.total == agents.stale => {
                "There is no data.".into()
            }
            () if agents.current + agents.stale < agents.total => {
                "Not every agent has applied this step.".into()
            }
            () if self.pinned > 0 => {
                "An emergency file sets this switch, so its traffic shows nothing.".into()
            }
            () if evidence < ENOUGH => {
                format!("It has seen under {ENOUGH} calls, which is too few to judge by.")
            }
            () => return Verdict::Passed,
        }))
    }

    fn trouble(&self, stretch: &Stretch) -> Option<String> {
        let failing = self.relieves.iter().find_map(|name| {
            let it = stretch.trouble(name).filter(|it| it.bad >= LEAST_BAD && it.share() >= FAILING_SHARE)?;
            Some(format!(
                "{} of {} at {name} failed or were rejected",
                share(it.bad, it.all),
                count(it.all, "attempt")
            ))
        });
        let mut burning = self.policy.into_iter().flat_map(|it| &it.slos).filter_map(|(name, it)| {
            let Sample { bad, all } = *stretch.slos.get(name.as_str())?;
            // The brownout itself burns such an SLO, which is no reason to keep it.
            let excused = if it.degraded == Degraded::Bad {
                stretch.figures.requests.or_zero(Figure::Degraded)
            } else {
                0
            };
            let bad = bad.saturating_sub(excused);
            let limit = slo::slow_paging_factor(it);
            let burn = slo::burn(it, all - bad, bad).filter(|burn| bad >= LEAST_BAD && *burn > limit)?;
            Some(format!("SLO {name} burned at {}", times(burn)))
        });
        failing.or_else(|| burning.next())
    }
}

#[cfg(test)]
mod tests {
    use fusebox_shared::counters::Counter;
    use fusebox_telemetry::Cells;
    use serde_json::json;

    use super::*;

    /// 1,000 requests, of which the brownout degraded 500.
    fn traffic(calls: u64, failed: u64, bad_requests: u64) -> Stretch {
        let mut stretch = Stretch { heard_ms: 30_000, ..Stretch::default() };
        let cells = Cells::default().with(Counter::Successes, calls - failed).with(Counter::Timeouts, failed);
        stretch.figures.calls.insert("db".into(), cells);
        stretch.figures.requests = Cells::default().with(Figure::Full, 500).with(Figure::Degraded, 500);
        stretch.slos.insert("plain".into(), Sample { bad: bad_requests, all: 1000 });
        stretch.slos.insert("strict".into(), Sample { bad: 500, all: 1000 });
        stretch
    }

    fn verdict(stretch: &Stretch, alter: impl FnOnce(&mut Scene<'_>)) -> String {
        let slos = json!({ "plain": { "target": "99%" }, "strict": { "target": "99%", "degraded": "bad" } });
        let policy = Policy::from_document(&json!({ "service": "a", "slos": slos })).unwrap().0;
        let (agents, relieves) =
            (AgentCounts { total: 2, current: 2, ..Default::default() }, ["db".parse().unwrap()]);
        let (ends, saved, now) = (60_000, 60_000, 66_000);
        let mut scene = Scene {
            whole: stretch,
            latest: stretch,
            policy: Some(&policy),
            relieves: &relieves,
            agents,
            pinned: 0,
            ends,
            saved,
            now,
        };
        alter(&mut scene);
        format!("{:?}", scene.verdict())
    }

    #[test]
    fn trouble_begins_at_a_tenth_of_attempts_or_above_six_times_the_burn_and_does_not_wait() {
        assert_eq!([traffic(100, 9, 60), traffic(20, 2, 0)].map(|it| verdict(&it, |_| {})), ["Passed"; 2]);
        let early = |it| verdict(&it, |scene| scene.ends = 999_000);
        assert!(early(traffic(100, 10, 0)).contains("10% of 100 attempts at db failed"));
        assert!(early(traffic(100, 0, 61)).contains("SLO plain burned at 6.1×"));
        assert_eq!(early(traffic(100, 0, 0)), "Wait(None)");
    }

    #[test]
    fn what_was_not_seen_never_passes() {
        let well = traffic(100, 0, 0);
        assert_eq!(verdict(&well, |it| it.saved = 55_000), "Wait(None)");
        for (verdict, words) in [
            (verdict(&Stretch::default(), |_| {}), "no data"),
            (verdict(&well, |it| it.now = 99_000), "no data"),
            (verdict(&well, |it| (it.agents.current, it.agents.stale) = (0, 2)), "no data"),
            (verdict(&well, |it| it.agents.current = 1), "Not every agent"),
            (verdict(&well, |it| it.pinned = 1), "emergency file"),
            (verdict(&traffic(19, 0, 0), |_| {}), "too few"),
        ] {
            assert!(verdict.starts_with("Wait") && verdict.contains(words), "{verdict}");
        }
    }
}
