//! Judges whether a service's calls to one dependency are going wrong, and in which way.

use fusebox_api::{Edge, Figure, Reporter};
use fusebox_shared::{Time, counters::Counter};

use super::{Episode, MIN_BAD, RequestSymptoms, SHORT_SPAN, Series, Span, hysteresis, is_trouble};
use crate::{MetricValues, STEP, Subject, health, window::RollingWindows};

/// The share of bad attempts from which a dependency is in trouble.
const TROUBLE_SHARE: f64 = 0.1;

#[derive(Clone)]
pub struct CallSymptoms {
    pub span: Span,
    pub attempts: Attempts,
    /// The latest counts that show how the dependency answers. They are older than `attempts` while
    /// open breakers let almost nothing through.
    pub last_sent: Attempts,
    /// True if no call was made in the last 10 s.
    pub is_idle: bool,
    pub episode: Option<Episode>,
    /// When the dependency was last in trouble, or was what made the service slow.
    pub last_suspected: Option<Time>,
    /// When its calls last became much quicker. That shows that they had been slow, even if no SLO
    /// says how slow they may be.
    pub sped_up_at: Option<Time>,
}

/// What became of the attempts at one dependency.
#[derive(Clone, Copy, Default)]
pub struct Attempts {
    /// The calls that the service made.
    pub originals: u64,
    /// The retries and hedges.
    pub extra: u64,
    /// The attempts that were answered, failed or were rejected. This is the base of every share.
    pub ended: u64,
    pub errors: u64,
    pub unreachable: u64,
    pub timeouts: u64,
    pub throttled: u64,
    pub rejected_by_breaker: u64,
    /// The attempts that the caller's own bulkhead or rate limit rejected.
    pub rejected_by_limit: u64,
    /// The attempts for which the request had no time left. They say nothing of the dependency.
    pub rejected_by_deadline: u64,
    /// The attempts that were still waiting for an answer when their request ended.
    pub abandoned: u64,
    pub fallbacks: u64,
    /// The time that the answered and failed attempts took together, if the source reports it.
    pub time_ms: Option<u64>,
}

/// The way in which most of the failed attempts failed.
#[derive(Clone, Copy, PartialEq)]
pub enum FailureMode {
    Errors,
    Unreachable,
    Timeouts,
    Throttled,
}

fn sum<const N: usize>(counts: [u64; N]) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}

impl Attempts {
    fn of(reporter: Reporter, values: &MetricValues) -> Self {
        let calls = health::calls((reporter, values.clone()));
        let count = |counter: Counter| values.or_zero(counter);
        let hedges = count(Counter::Hedges);
        Self {
            originals: count(Counter::Calls),
            extra: sum([count(Counter::Retries), hedges]),
            ended: calls.trouble().map_or(0, |(_, all)| all),
            errors: sum([
                count(Counter::ServerErrors),
                count(Counter::OtherErrors),
                values.or_zero(Figure::OtherFailures),
            ]),
            unreachable: count(Counter::ConnectErrors),
            timeouts: count(Counter::Timeouts),
            throttled: count(Counter::Throttled),
            rejected_by_breaker: count(Counter::RejectedByBreaker),
            rejected_by_limit: sum([
                count(Counter::RejectedByBulkhead),
                count(Counter::RejectedByRateLimit),
                values.or_zero(Figure::OtherRejections),
            ]),
            rejected_by_deadline: count(Counter::RejectedByDeadline),
            // Each hedge cancels the attempt that loses the race.
            abandoned: count(Counter::Cancelled).saturating_sub(hedges),
            fallbacks: calls.fallbacks.unwrap_or(0),
            time_ms: values.get(Figure::LatencySumMs),
        }
    }

    pub fn failed(&self) -> u64 {
        sum([self.errors, self.unreachable, self.timeouts, self.throttled])
    }

    /// Counts the attempts that went wrong because of the dependency or its guards.
    pub fn bad(&self) -> u64 {
        sum([
            self.failed(),
            self.rejected_by_breaker,
            self.rejected_by_limit,
        ])
    }

    /// Counts the attempts that were sent, and were then answered or failed.
    pub fn sent(&self) -> u64 {
        self.ended.saturating_sub(sum([
            self.rejected_by_breaker,
            self.rejected_by_limit,
            self.rejected_by_deadline,
        ]))
    }

    /// Estimates the calls that gave their caller an error, after retries and fallbacks.
    pub fn lost(&self) -> u64 {
        self.bad().saturating_sub(sum([self.extra, self.fallbacks]))
    }

    /// Returns how many attempts reach the dependency for each original call.
    pub fn amplification(&self) -> f64 {
        sum([self.sent(), self.abandoned]) as f64 / self.originals.max(1) as f64
    }

    pub fn mean_ms(&self) -> Option<f64> {
        let sent = Some(self.sent()).filter(|sent| *sent >= MIN_BAD)?;
        Some(self.time_ms? as f64 / sent as f64)
    }

    /// Returns `None` if the dependency's own answers explain little of what went wrong.
    pub fn failure_mode(&self) -> Option<FailureMode> {
        let failed = self.failed();
        let is_failing = failed as f64 >= self.sent() as f64 * TROUBLE_SHARE;
        if failed == 0 || (!is_failing && failed < self.bad().div_ceil(2)) {
            return None;
        }
        let modes = [
            (self.errors, FailureMode::Errors),
            (self.unreachable, FailureMode::Unreachable),
            (self.throttled, FailureMode::Throttled),
            (self.timeouts, FailureMode::Timeouts),
        ];
        let (_, mode) = modes.into_iter().max_by_key(|(count, _)| *count)?;
        Some(mode)
    }

    /// Whether the attempts fail in the ways that too much load causes. Errors do not show that.
    pub fn suggests_load(&self) -> bool {
        let from_load = sum([self.timeouts, self.throttled, self.abandoned]);
        from_load >= sum([self.errors, self.unreachable]).div_ceil(2)
    }

    /// Whether open breakers let so little through that the dependency's state cannot be seen.
    pub fn is_blocked(&self) -> bool {
        self.rejected_by_breaker > 0 && self.sent() < MIN_BAD
    }
}

impl CallSymptoms {
    /// Whether waiting for these calls can be why `requests` take longer than `limit_ms`. The calls
    /// must be slow themselves, and must take a third or more of the requests' time.
    pub fn takes_the_time(&self, requests: &RequestSymptoms, limit_ms: f64) -> bool {
        let (Some(mean), Some(own), Some(all)) = (
            self.attempts.mean_ms(),
            self.attempts.time_ms,
            requests.time_ms,
        ) else {
            return false;
        };
        mean >= limit_ms / 2.0 && self.span.rate(own) >= requests.span.rate(all) / 3.0
    }
}

pub(super) fn find(
    windows: &RollingWindows,
    edge: &Edge,
    requests: Option<&RequestSymptoms>,
    before: Option<&CallSymptoms>,
) -> Option<CallSymptoms> {
    let reporter = edge.calls?.reported_by;
    let series = Series {
        windows,
        key: (Subject::Dependency(edge.dependency.clone()), reporter),
    };
    let earlier = before.map(|before| before.episode);
    let threshold = TROUBLE_SHARE * hysteresis(earlier.flatten());
    let (span, values) = series.enough(|values| {
        let attempts = Attempts::of(reporter, values);
        sum([attempts.ended, attempts.abandoned])
    })?;
    let attempts = Attempts::of(reporter, &values);

    let is_troubled = is_trouble(attempts.bad(), attempts.ended, threshold);
    let is_bad = |start: i64| {
        series.between(start..start + STEP).is_some_and(|values| {
            let step = Attempts::of(reporter, &values);
            step.bad() as f64 > step.ended as f64 * threshold
        })
    };
    let was_bad = |start| Some(series.earlier_bad_share(start)? > threshold);
    // Errors make callers further up retry, which would look like a surge of demand.
    let demand = if attempts.suggests_load() {
        attempts.originals
    } else {
        0
    };
    let mut found = CallSymptoms {
        span,
        attempts,
        last_sent: match before {
            Some(before) if attempts.is_blocked() => before.last_sent,
            _ => attempts,
        },
        is_idle: series
            .last(SHORT_SPAN)
            .is_some_and(|(_, values)| values.get(Counter::Calls) == Some(0)),
        episode: series.follow((span, demand), is_troubled, is_bad, was_bad, earlier),
        last_suspected: before.and_then(|before| before.last_suspected),
        sped_up_at: before.and_then(|before| before.sped_up_at),
    };
    if let Some(earlier_mean) = before.and_then(|before| before.attempts.mean_ms())
        && let Some(mean) = attempts.mean_ms()
        && earlier_mean >= (mean * 2.0).max(mean + 100.0)
    {
        found.sped_up_at = Some(span.until);
    }
    let is_slow = requests.is_some_and(|requests| {
        let slowness = requests.slowness;
        slowness.is_some_and(|slowness| found.takes_the_time(requests, slowness.limit_ms))
    });
    if is_troubled || is_slow || attempts.abandoned > attempts.ended {
        found.last_suspected = Some(span.until);
    }
    Some(found)
}
