//! Reads Resilience4j's metrics. A breaker, a retry, a time limiter and a bulkhead that share a
//! `name` are one dependency.
//!
//! Each of the first three counts the calls that pass through it, and they can disagree. One may be
//! configured and never used, and a fallback on an inner one makes a failure look like a success to
//! those outside it. So successes and failures always come from the same one: the breaker, unless
//! it has missed calls or failures that another saw.

use std::collections::BTreeMap;

use fusebox_shared::policy::Policy;

use super::{
    Exposition, Kind, ObservedBreaker, ObservedDependency, Range, Source, series::Series, sum::Sum,
};

#[derive(Clone, Copy)]
enum Metric {
    State,
    BreakerCalls,
    NotPermitted,
    NotPermittedBefore1_5,
    RetryCalls,
    TimeLimiterCalls,
    Permits,
    FreePermits,
    Threads,
    BusyThreads,
    Queued,
}

/// The names are those of `resilience4j-micrometer`, and then those of `resilience4j-prometheus`
/// where they differ.
fn metric(name: &str) -> Option<Metric> {
    Some(match name.strip_prefix("resilience4j_")? {
        "circuitbreaker_state" => Metric::State,
        "circuitbreaker_calls_seconds_count" | "circuitbreaker_calls_count" => Metric::BreakerCalls,
        "circuitbreaker_not_permitted_calls_total" => Metric::NotPermitted,
        "circuitbreaker_calls_total" => Metric::NotPermittedBefore1_5,
        // Before 1.3, Micrometer too gave this counter as a gauge, and so without `_total`.
        "retry_calls_total" | "retry_calls" => Metric::RetryCalls,
        "timelimiter_calls_total" | "timelimiter_calls" => Metric::TimeLimiterCalls,
        "bulkhead_max_allowed_concurrent_calls" => Metric::Permits,
        "bulkhead_available_concurrent_calls" => Metric::FreePermits,
        "bulkhead_max_thread_pool_size" => Metric::Threads,
        "bulkhead_active_thread_count" => Metric::BusyThreads,
        "bulkhead_queue_depth" => Metric::Queued,
        _ => return None,
    })
}

pub(super) fn kind(name: &str) -> Option<Kind> {
    Some(match metric(name)? {
        Metric::BreakerCalls
        | Metric::NotPermitted
        | Metric::NotPermittedBefore1_5
        | Metric::RetryCalls
        | Metric::TimeLimiterCalls => Kind::Counter,
        _ => Kind::Gauge,
    })
}

pub fn dependencies(exposition: &Exposition, policy: Option<&Policy>) -> Vec<ObservedDependency> {
    let mut instances = BTreeMap::<&str, Instance>::new();
    for (series, count) in exposition.counts() {
        let Some(metric) = metric(series.name()) else {
            continue;
        };
        if let Some(name) = series.label("name") {
            instances
                .entry(name)
                .or_default()
                .add(metric, series, count);
        }
    }
    let max_attempts =
        |name: &str| Some(policy?.dependencies.get(name)?.retry.as_ref()?.max_attempts);
    instances
        .into_iter()
        .map(|(name, instance)| instance.figures(name, max_attempts(name)))
        .collect()
}

#[derive(Default)]
struct Instance {
    breaker: Option<ObservedBreaker>,
    breaker_successful: Sum,
    breaker_failed: Sum,
    breaker_ignored: Sum,
    not_permitted: Sum,
    not_permitted_before_1_5: Sum,
    successful_without_retry: Sum,
    successful_with_retry: Sum,
    failed_without_retry: Sum,
    failed_with_retry: Sum,
    limiter_successful: Sum,
    limiter_failed: Sum,
    limiter_timeouts: Sum,
    permits: Sum,
    free_permits: Sum,
    threads: Sum,
    busy_threads: Sum,
    queued: Sum,
}

/// The part of Resilience4j whose counts say how calls ended.
enum OutcomeSource {
    Breaker,
    Retry,
    TimeLimiter,
}

/// Reads the state as versions before 0.15 export it: one gauge, whose value is the state's number.
fn numbered_state(number: Option<u64>) -> Option<ObservedBreaker> {
    match number? {
        0 => Some(ObservedBreaker::Closed),
        1 => Some(ObservedBreaker::Open),
        2 => Some(ObservedBreaker::HalfOpen),
        3 => Some(ObservedBreaker::Disabled),
        4 => Some(ObservedBreaker::ForcedOpen),
        _ => None,
    }
}

impl Instance {
    fn add(&mut self, metric: Metric, series: &Series, count: Option<u64>) {
        match (metric, series.label("kind").unwrap_or_default()) {
            (Metric::State, _) => {
                let state = match series.label("state") {
                    Some(state) => ObservedBreaker::if_current(Some(state), count),
                    None => numbered_state(count),
                };
                self.breaker = self.breaker.max(state);
            }
            (Metric::BreakerCalls, "successful") => self.breaker_successful += count,
            (Metric::BreakerCalls, "failed") => self.breaker_failed += count,
            (Metric::BreakerCalls, "ignored") => self.breaker_ignored += count,
            (Metric::NotPermitted, _) => self.not_permitted += count,
            (Metric::NotPermittedBefore1_5 | Metric::BreakerCalls, "not_permitted") => {
                self.not_permitted_before_1_5 += count
            }
            (Metric::RetryCalls, "successful_without_retry") => {
                self.successful_without_retry += count
            }
            (Metric::RetryCalls, "successful_with_retry") => self.successful_with_retry += count,
            (Metric::RetryCalls, "failed_without_retry") => self.failed_without_retry += count,
            (Metric::RetryCalls, "failed_with_retry") => self.failed_with_retry += count,
            (Metric::TimeLimiterCalls, "successful") => self.limiter_successful += count,
            (Metric::TimeLimiterCalls, "failed") => self.limiter_failed += count,
            (Metric::TimeLimiterCalls, "timeout") => self.limiter_timeouts += count,
            (Metric::Permits, _) => self.permits += count,
            (Metric::FreePermits, _) => self.free_permits += count,
            (Metric::Threads, _) => self.threads += count,
            (Metric::BusyThreads, _) => self.busy_threads += count,
            (Metric::Queued, _) => self.queued += count,
            _ => {}
        }
    }

    fn rejected(&self) -> Sum {
        self.not_permitted.or(self.not_permitted_before_1_5)
    }

    /// Counts the attempts that reached the breaker, including those that it rejected.
    fn breaker_attempts(&self) -> Sum {
        match self.breaker_successful + self.breaker_failed + self.breaker_ignored {
            Sum::Absent => Sum::Absent,
            permitted => permitted + self.rejected(),
        }
    }

    fn retry_calls(&self) -> Sum {
        self.successful_without_retry
            + self.successful_with_retry
            + self.failed_without_retry
            + self.failed_with_retry
    }

    fn limiter_calls(&self) -> Sum {
        self.limiter_successful + self.limiter_failed + self.limiter_timeouts
    }

    fn witness(&self) -> OutcomeSource {
        let attempts = self.breaker_attempts().or_zero();
        let retry_calls = self.retry_calls().or_zero();
        let breaker_errors =
            (self.breaker_failed + self.breaker_ignored + self.rejected()).or_zero();
        let retry_errors = retry_calls.saturating_sub(self.successful_without_retry.or_zero());

        let only_limiter_is_used =
            self.limiter_calls().or_zero() > 0 && attempts == 0 && retry_calls == 0;
        if only_limiter_is_used
            || self.limiter_timeouts.or_zero() > breaker_errors.max(retry_errors)
        {
            return OutcomeSource::TimeLimiter;
        }
        // An error that is not retried may be one that the breaker has been told to count as a
        // success, so only the calls that ran out of attempts are compared.
        let breaker_saw_all =
            attempts >= retry_calls / 2 && breaker_errors >= self.failed_with_retry.or_zero();
        let breaker_is_used = attempts > 0 || retry_calls == 0;
        if self.breaker_attempts() != Sum::Absent && breaker_is_used && breaker_saw_all {
            OutcomeSource::Breaker
        } else if self.retry_calls() != Sum::Absent {
            OutcomeSource::Retry
        } else {
            OutcomeSource::TimeLimiter
        }
    }

    /// Counts the original calls. The retry wraps the other parts, so it counts calls and they
    /// count attempts. Attempts that its retries cannot explain are calls that did not pass through
    /// it.
    fn originals(&self, retries: Option<Range>) -> Option<u64> {
        let attempts = self
            .breaker_attempts()
            .get()
            .max(self.limiter_calls().get());
        if self.retry_calls() == Sum::Absent {
            return attempts;
        }
        let calls = self.retry_calls().get()?;
        let most_retries = if calls == self.successful_without_retry.or_zero() {
            Some(0)
        } else {
            retries?.max
        };
        let unexplained = attempts
            .zip(most_retries)
            .map_or(0, |(all, retries)| all.saturating_sub(retries));
        Some(calls.max(unexplained))
    }

    fn figures(&self, name: &str, max_attempts: Option<u32>) -> ObservedDependency {
        let retries = self.retries(self.retry_calls(), max_attempts);
        let permits = self.permits.get().zip(self.free_permits.get());
        let mut figures = ObservedDependency {
            breaker: self.breaker,
            originals: self.originals(retries),
            retries,
            rejected: self.rejected().get(),
            rejected_by_breaker: self.rejected().get(),
            in_flight: match self.permits {
                Sum::Absent => self.busy_threads.get(),
                _ => permits.map(|(all, free)| all.saturating_sub(free)),
            },
            max_concurrent: self.permits.or(self.threads).get(),
            queued: self.queued.get(),
            ..ObservedDependency::unreported(Source::Resilience4j, name.to_owned())
        };
        match self.witness() {
            OutcomeSource::Breaker => {
                let attempts = self.breaker_attempts();
                figures.succeeded = self.breaker_successful.part_of(attempts);
                figures.ignored = self.breaker_ignored.get();
                figures.failed_attempts = self.breaker_failed.part_of(attempts);
            }
            OutcomeSource::Retry => {
                let calls = self.retry_calls();
                figures.succeeded =
                    (self.successful_without_retry + self.successful_with_retry).part_of(calls);
                figures.failed =
                    (self.failed_without_retry + self.failed_with_retry).part_of(calls);
            }
            OutcomeSource::TimeLimiter => {
                let attempts = self.limiter_calls();
                figures.succeeded = self.limiter_successful.part_of(attempts);
                figures.failed_attempts =
                    (self.limiter_failed + self.limiter_timeouts).part_of(attempts);
            }
        }
        figures
    }

    /// Estimates the retries as a range, because Resilience4j's retry counts calls and not
    /// attempts. A call that succeeded with retry had at least one. One that failed with retry had
    /// all that are allowed, which may be none. One that "failed without retry" ended on an error
    /// that is not retried, after any number of them.
    fn retries(&self, calls: Sum, max_attempts: Option<u32>) -> Option<Range> {
        let recovered = self.successful_with_retry.part_of(calls)?;
        let exhausted = self.failed_with_retry.part_of(calls)?;
        let stopped = self.failed_without_retry.part_of(calls)?;

        // If the policy allows no retry but some retries succeeded, the service does not run that
        // policy, so its limit is ignored.
        let allowed = max_attempts.and_then(|attempts| attempts.checked_sub(1));
        let Some(allowed) = allowed
            .filter(|&allowed| allowed > 0 || recovered == 0)
            .map(u64::from)
        else {
            return Some(Range {
                min: recovered,
                max: None,
            });
        };
        Some(Range {
            min: recovered.saturating_add(exhausted.saturating_mul(allowed)),
            max: Some(
                recovered
                    .saturating_add(exhausted)
                    .saturating_add(stopped)
                    .saturating_mul(allowed),
            ),
        })
    }
}
