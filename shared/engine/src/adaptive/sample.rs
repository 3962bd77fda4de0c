//! An adaptive limit must react quickly, and must not react to chance. This module collects calls
//! until their mean latency can be trusted. The more that latencies vary, the more calls that takes.

use std::time::Duration;

use crate::tick::Tick;

/// The first calls to end are the fast ones, so they would give a baseline that is too low.
const WARM_UP: Duration = Duration::from_secs(1);
const MIN_CALLS: u32 = 20;
const MIN_DURATION: Duration = Duration::from_millis(100);
/// After this long, a sample ends however much its latencies vary.
const PATIENCE: Duration = Duration::from_secs(3);
/// This many calls for each unit of relative variance give a standard error of 5%.
const CALLS_PER_VARIANCE: f64 = 400.0;
/// A timeout wastes all of its work, so it counts as this many times the time that it took.
const TIMEOUT_WEIGHT: f64 = 3.0;
/// Differences below this many seconds are noise, so every call counts as at least this slow.
const MIN_LATENCY: f64 = 0.001;

/// How a call ended, as far as an adaptive limit cares.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Answered,
    /// It used all the time that the policy allows.
    TimedOut,
    /// It failed in another way, or its caller gave up.
    Failed,
}

#[derive(Clone, Copy, Default)]
pub struct Sample {
    starts_at: Tick,
    /// Calls that began before this are left out.
    cut_at: Tick,
    last_call_at: Tick,
    calls: u32,
    unanswered: u32,
    /// The sum of the latencies, in seconds.
    elapsed: f64,
    /// The sums of the weighted latencies, and of their squares.
    sum: f64,
    squares: f64,

    /// A few calls can miss the rare slow ones, so earlier samples' variance counts too.
    earlier_variance: f64,
    pub peak_in_flight: u32,
    pub refusals: u32,
}

impl Sample {
    /// The first sample begins a while after the first call, and expects latencies to vary.
    pub fn first() -> Self {
        Self::starting_at(Tick::NEVER, 1.0)
    }

    fn starting_at(starts_at: Tick, earlier_variance: f64) -> Self {
        Self {
            starts_at,
            earlier_variance,
            ..Self::default()
        }
    }

    /// Returns the sample that follows this one. After a cut, it leaves out the calls that are in
    /// flight, and begins when the queue has had time to drain.
    pub fn next(&self, now: Tick, is_after_cut: bool) -> Self {
        // The variance that an outage adds would only slow the recovery from it.
        let variance = match self.unanswered {
            0 => self.earlier_variance.midpoint(self.variance()),
            _ => self.earlier_variance,
        };
        let mut next = Self::starting_at(now, variance);
        if is_after_cut {
            next.starts_at =
                now + Duration::from_secs_f64(2.0 * self.elapsed / f64::from(self.calls));
            next.cut_at = now;
        }
        next
    }

    #[inline]
    pub fn add(
        &mut self,
        latency: Duration,
        ending: Ending,
        in_flight: u32,
        baseline: Option<f64>,
        now: Tick,
    ) {
        if self.starts_at == Tick::NEVER {
            self.starts_at = now + WARM_UP;
        }
        let seconds = latency.as_secs_f64().max(MIN_LATENCY);
        // Quick failures would make a service that is broken look fast.
        let is_quick_failure =
            ending == Ending::Failed && seconds <= baseline.map_or(1.0, |usual| 2.0 * usual);
        if now < self.starts_at || now < self.cut_at + latency || is_quick_failure {
            return;
        }
        let weighted = match ending {
            Ending::TimedOut => seconds * TIMEOUT_WEIGHT,
            Ending::Answered | Ending::Failed => seconds,
        };
        self.calls += 1;
        self.unanswered += u32::from(ending != Ending::Answered);
        self.elapsed += seconds;
        self.sum += weighted;
        self.squares += weighted * weighted;
        self.last_call_at = now;
        self.peak_in_flight = self.peak_in_flight.max(in_flight);
    }

    /// Returns whether the sample is large enough to be judged at all.
    #[inline]
    pub fn is_usable(&self) -> bool {
        self.calls >= MIN_CALLS && self.length() >= MIN_DURATION
    }

    /// Returns whether its mean is exact enough to measure a baseline by.
    pub fn is_precise(&self) -> bool {
        let calls = f64::from(self.calls);
        let variance = self.variance().max(self.earlier_variance);
        let has_enough_calls = calls >= CALLS_PER_VARIANCE * variance || self.length() >= PATIENCE;
        has_enough_calls && self.length().as_secs_f64() >= 2.0 * self.elapsed / calls
    }

    /// Returns whether its mean is above `latency` by more than chance could explain.
    pub fn is_plainly_above(&self, latency: f64) -> bool {
        self.latency() * (1.0 - 3.0 * self.standard_error()) > latency
    }

    /// Returns the mean of the weighted latencies, in seconds.
    pub fn latency(&self) -> f64 {
        self.sum / f64::from(self.calls)
    }

    /// Returns the standard error of the mean latency, as a share of it.
    pub fn standard_error(&self) -> f64 {
        (self.variance().max(self.earlier_variance) / f64::from(self.calls)).sqrt()
    }

    /// Returns the variance of the latencies, relative to the square of their mean.
    fn variance(&self) -> f64 {
        (self.squares * f64::from(self.calls) / (self.sum * self.sum) - 1.0).max(0.0)
    }

    /// This comes from Little's law. A count would run ahead of the latency while a queue grows.
    pub fn mean_in_flight(&self) -> f64 {
        self.elapsed / self.length().as_secs_f64()
    }

    #[inline]
    pub fn length(&self) -> Duration {
        self.last_call_at.since(self.starts_at)
    }

    pub fn has_many_refusals(&self) -> bool {
        self.refusals > self.calls / 10
    }

    pub fn is_mostly_unanswered(&self) -> bool {
        2 * self.unanswered > self.calls
    }
}
