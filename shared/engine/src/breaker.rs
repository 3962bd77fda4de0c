//! Stops calls to a dependency that keeps failing.
//!
//! It opens when, with `min_calls` in its window, the share of failed or of slow calls reaches its rate. After
//! `open_for` and up to a tenth more, it lets `probes` calls through. One failure reopens it, and so do probes
//! that are as slow as would open it. Otherwise it closes with an empty window.
//!
//! # When settings change
//! Recorded results are kept, and an open breaker stays open for its remaining time.

use std::{collections::VecDeque, time::Duration};

use fusebox_shared::{
    policy::Breaker as Settings,
    protocol::{BreakerState, Transition},
    quantity::Ratio,
    text::{count, share},
};

use crate::{
    Tick,
    window::{Results, Tally},
};

const TRANSITIONS_KEPT: usize = 8;

#[derive(Default)]
enum Phase {
    #[default]
    Closed,
    Open {
        until: Tick,
    },
    HalfOpen {
        out: u32,
        back: Tally,
    },
}

/// Leave to make one attempt. Its result counts only in the phase that gave it.
#[derive(Debug)]
#[must_use]
pub struct Pass(Option<u64>);

impl Pass {
    /// For an attempt that the breaker did not, or would not, let through.
    pub const UNCOUNTED: Self = Self(None);
}

#[derive(Default)]
pub struct Breaker {
    phase: Phase,
    /// How many transitions there have been.
    pub era: u64,
    results: Results,
    /// Oldest first.
    pub recent: VecDeque<Transition>,
}

fn reaches(part: u64, whole: u64, rate: Ratio) -> bool {
    part > 0 && part as f64 * 100.0 >= rate.percent() * whole as f64 - 1e-9
}

fn sentence(part: u64, whole: u64, noun: &str, did: &str, rate: Ratio) -> String {
    format!("{} of {} {did}; the limit is {}%", share(part, whole), count(whole, noun), rate.percent())
}

impl Breaker {
    pub fn state(&self) -> BreakerState {
        match self.phase {
            Phase::Closed => BreakerState::Closed,
            Phase::Open { .. } => BreakerState::Open,
            Phase::HalfOpen { .. } => BreakerState::HalfOpen,
        }
    }

    /// A breaker that leaves the policy forgets everything.
    pub fn adopt(&mut self, settings: Option<&Settings>, now: Tick) {
        match (settings, &self.phase) {
            (Some(settings), Phase::HalfOpen { back, .. }) if back.judged >= settings.probes.into() => {
                self.enter(Phase::Closed, format!("{} succeeded", count(back.judged, "probe")), now);
            }
            (Some(_), _) => self.results.prepare(),
            (None, Phase::Closed) => self.results.clear(),
            (None, _) => self.enter(Phase::Closed, "the policy no longer has a breaker".into(), now),
        }
    }

    #[cold]
    fn enter(&mut self, phase: Phase, why: String, now: Tick) {
        self.phase = phase;
        self.era += 1;
        self.results.clear();
        if self.recent.len() == TRANSITIONS_KEPT {
            self.recent.pop_front();
        }
        let uptime_ms = now.since(Tick::START).as_millis() as u64;
        self.recent.push_back(Transition { number: self.era, uptime_ms, to: self.state(), why });
    }

    /// Refuses with the time for which it stays open, or with none while its probes are out.
    #[inline]
    pub fn admit(&mut self, settings: &Settings, now: Tick) -> Result<Pass, Option<Duration>> {
        match &mut self.phase {
            Phase::Closed => {}
            Phase::Open { until } if now < *until => return Err(Some(until.since(now))),
            Phase::Open { .. } => {
                let phase = Phase::HalfOpen { out: 1, back: Tally::default() };
                self.enter(phase, "its time open has passed".into(), now);
            }
            Phase::HalfOpen { out, back } if u64::from(*out) + back.judged < settings.probes.into() => {
                *out += 1
            }
            Phase::HalfOpen { .. } => return Err(None),
        }
        Ok(Pass(Some(self.era)))
    }

    /// Ends an attempt that says nothing about the dependency.
    pub fn give_back(&mut self, pass: Pass) {
        if let Phase::HalfOpen { out, .. } = &mut self.phase
            && pass.0 == Some(self.era)
        {
            *out -= 1;
        }
    }

    /// `result` is one call's. `random` gives a number from 0 to 1.
    pub fn record(
        &mut self,
        settings: &Settings,
        pass: Pass,
        result: Tally,
        now: Tick,
        random: impl FnOnce() -> f64,
    ) {
        let Settings { failure_rate, slow_rate, min_calls, .. } = *settings;
        let why = match &mut self.phase {
            _ if pass.0 != Some(self.era) => return,
            Phase::Open { .. } => return,
            Phase::HalfOpen { .. } if result.judged == 0 => return self.give_back(pass),
            Phase::HalfOpen { .. } if result.failed > 0 => "a probe failed".into(),
            Phase::HalfOpen { out, back } => {
                (*out, *back) = (*out - 1, back.plus(result));
                let Tally { judged, slow, .. } = *back;
                if judged < settings.probes.into() || !reaches(slow, judged, slow_rate) {
                    return self.adopt(Some(settings), now);
                }
                sentence(slow, judged, "probe", "were slow", slow_rate)
            }
            Phase::Closed if result.timed == 0 => return,
            Phase::Closed => {
                self.results.record(settings.window, result, now);
                let Tally { judged, failed, timed, slow } = self.results.total;
                if reaches(failed, judged, failure_rate) && judged >= min_calls.into() {
                    sentence(failed, judged, "call", "failed", failure_rate)
                } else if reaches(slow, timed, slow_rate)
                    && timed >= min_calls.into()
                    && settings.slow_call.is_some()
                {
                    sentence(slow, timed, "call", "were slow", slow_rate)
                } else {
                    return;
                }
            }
        };
        self.enter(Phase::Open { until: now + settings.open_for.mul_f64(1.0 + random() / 10.0) }, why, now);
    }
}
