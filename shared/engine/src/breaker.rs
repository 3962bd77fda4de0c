//! A circuit breaker stops calls to a dependency that keeps failing. Callers then fail quickly, and
//! the dependency gets room to recover.
//!
//! The breaker opens when its window holds at least `min_calls`, and the share of failed calls or
//! of slow calls has reached its limit. After `open_for`, and up to a tenth more so that instances
//! do not all return at once, it becomes half-open and lets `probes` calls through. One failed
//! probe opens it again, and so do too many slow ones. Otherwise it closes with an empty window.
//!
//! # When settings change
//! The recorded results are kept, and an open breaker stays open for its remaining time.

use std::{collections::VecDeque, time::Duration};

use fusebox_shared::{
    policy::Breaker as Settings,
    protocol::{BreakerState, Transition},
    quantity::Ratio,
    text::{count, share},
};

use crate::{
    tick::Tick,
    window::{SlidingWindow, WindowCounts},
};

const MAX_TRANSITIONS: usize = 8;

#[derive(Default)]
enum Phase {
    #[default]
    Closed,
    Open {
        until: Tick,
    },
    HalfOpen {
        probes_in_flight: u32,
        results: WindowCounts,
    },
}

/// A permit for one request. Its result is ignored if the breaker has changed state since.
#[derive(Debug)]
#[must_use]
pub struct BreakerPermit {
    generation: u64,
}

impl BreakerPermit {
    /// Stands for a request that the breaker did not let through, or would not have. No breaker
    /// reaches this generation.
    pub const UNCOUNTED: Self = Self {
        generation: u64::MAX,
    };
}

#[derive(Default)]
pub struct Breaker {
    phase: Phase,
    /// The number of transitions so far.
    pub generation: u64,
    window: SlidingWindow,
    /// The most recent transitions, with the oldest first.
    pub transitions: VecDeque<Transition>,
}

#[inline]
fn reaches(part: u64, whole: u64, limit: Ratio) -> bool {
    part > 0 && part as f64 * 100.0 >= limit.percent() * whole as f64 - 1e-9
}

#[cold]
fn explain(part: u64, whole: u64, noun: &str, verb: &str, limit: Ratio) -> String {
    format!(
        "{} of {} {verb}; the limit is {}%",
        share(part, whole),
        count(whole, noun),
        limit.percent()
    )
}

impl Breaker {
    #[inline]
    pub fn state(&self) -> BreakerState {
        match self.phase {
            Phase::Closed => BreakerState::Closed,
            Phase::Open { .. } => BreakerState::Open,
            Phase::HalfOpen { .. } => BreakerState::HalfOpen,
        }
    }

    /// Applies new settings. A breaker that is removed from the policy forgets its results.
    pub fn reconfigure(&mut self, settings: Option<&Settings>, now: Tick) {
        match (settings, &self.phase) {
            (Some(settings), _) => {
                self.window.reserve();
                self.close_if_probes_succeeded(settings, now);
            }
            (None, Phase::Closed) => self.window.clear(),
            (None, _) => self.enter(
                Phase::Closed,
                "the policy no longer has a breaker".into(),
                now,
            ),
        }
    }

    fn close_if_probes_succeeded(&mut self, settings: &Settings, now: Tick) {
        if let Phase::HalfOpen { results, .. } = &self.phase
            && results.counted >= settings.probes.into()
        {
            self.enter(
                Phase::Closed,
                format!("{} succeeded", count(results.counted, "probe")),
                now,
            );
        }
    }

    #[cold]
    fn enter(&mut self, phase: Phase, why: String, now: Tick) {
        self.phase = phase;
        self.generation += 1;
        self.window.clear();
        if self.transitions.len() == MAX_TRANSITIONS {
            self.transitions.pop_front();
        }
        let to = self.state();
        self.transitions.push_back(Transition {
            number: self.generation,
            uptime_ms: now.uptime_ms(),
            to,
            why,
        });
    }

    /// Asks to send a request. The error holds the time for which the breaker will stay open, or
    /// `None` if it is waiting for its probes.
    #[inline]
    pub fn try_acquire(
        &mut self,
        settings: &Settings,
        now: Tick,
    ) -> Result<BreakerPermit, Option<Duration>> {
        match &mut self.phase {
            Phase::Closed => {}
            Phase::Open { until } if now < *until => return Err(Some(until.since(now))),
            Phase::Open { .. } => {
                let phase = Phase::HalfOpen {
                    probes_in_flight: 1,
                    results: WindowCounts::default(),
                };
                self.enter(phase, "its time open has passed".into(), now);
            }
            Phase::HalfOpen {
                probes_in_flight,
                results,
            } => {
                if u64::from(*probes_in_flight) + results.counted >= settings.probes.into() {
                    return Err(None);
                }
                *probes_in_flight += 1;
            }
        }
        Ok(BreakerPermit {
            generation: self.generation,
        })
    }

    /// Takes back the permit of a request that says nothing about the dependency.
    pub fn release(&mut self, permit: BreakerPermit) {
        if let Phase::HalfOpen {
            probes_in_flight, ..
        } = &mut self.phase
            && permit.generation == self.generation
        {
            *probes_in_flight -= 1;
        }
    }

    /// Records the result of one request. `random` is called only if the breaker opens.
    #[inline]
    pub fn record(
        &mut self,
        settings: &Settings,
        permit: BreakerPermit,
        result: WindowCounts,
        now: Tick,
        random: impl FnOnce() -> f64,
    ) {
        if permit.generation != self.generation {
            return;
        }
        let reason_to_open = match self.phase {
            Phase::Closed => self.record_call(settings, result, now),
            _ => self.record_probe(settings, result, now),
        };
        if let Some(why) = reason_to_open {
            let until = now + settings.open_for.mul_f64(1.0 + random() / 10.0);
            self.enter(Phase::Open { until }, why, now);
        }
    }

    /// Returns the reason to open, if there is one.
    #[inline]
    fn record_call(
        &mut self,
        settings: &Settings,
        result: WindowCounts,
        now: Tick,
    ) -> Option<String> {
        if result.timed == 0 {
            return None;
        }
        self.window.record(settings.window, result, now);
        let WindowCounts {
            counted,
            failed,
            timed,
            slow,
        } = self.window.total;
        let min_calls = u64::from(settings.min_calls);
        if reaches(failed, counted, settings.failure_rate) && counted >= min_calls {
            Some(explain(
                failed,
                counted,
                "call",
                "failed",
                settings.failure_rate,
            ))
        } else if reaches(slow, timed, settings.slow_rate)
            && timed >= min_calls
            && settings.slow_call.is_some()
        {
            Some(explain(
                slow,
                timed,
                "call",
                "were slow",
                settings.slow_rate,
            ))
        } else {
            None
        }
    }

    /// Returns the reason to open again, if there is one.
    fn record_probe(
        &mut self,
        settings: &Settings,
        result: WindowCounts,
        now: Tick,
    ) -> Option<String> {
        let Phase::HalfOpen {
            probes_in_flight,
            results,
        } = &mut self.phase
        else {
            return None;
        };
        *probes_in_flight -= 1;
        if result.counted == 0 {
            return None;
        }
        if result.failed > 0 {
            return Some("a probe failed".into());
        }
        *results = results.plus(result);
        let WindowCounts { counted, slow, .. } = *results;
        if counted >= settings.probes.into() && reaches(slow, counted, settings.slow_rate) {
            return Some(explain(
                slow,
                counted,
                "probe",
                "were slow",
                settings.slow_rate,
            ));
        }
        self.close_if_probes_succeeded(settings, now);
        None
    }
}
