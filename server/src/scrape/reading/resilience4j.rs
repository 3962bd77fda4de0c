//! Resilience4j, through Micrometer. A breaker, a retry and a bulkhead with one `name` are one dependency.

use std::collections::BTreeMap;

use super::{Exposition, Kind, ObservedBreaker, ObservedDependency, Range, Source, series::Series, sum::Sum};

const STATE: &str = "resilience4j_circuitbreaker_state";
const BREAKER_CALLS: &str = "resilience4j_circuitbreaker_calls_seconds_count";
const NOT_PERMITTED: &str = "resilience4j_circuitbreaker_not_permitted_calls_total";
const NOT_PERMITTED_BEFORE_1_5: &str = "resilience4j_circuitbreaker_calls_total";
const RETRY_CALLS: &str = "resilience4j_retry_calls_total";
const PERMITS: &str = "resilience4j_bulkhead_max_allowed_concurrent_calls";
const FREE_PERMITS: &str = "resilience4j_bulkhead_available_concurrent_calls";
const THREADS: &str = "resilience4j_bulkhead_max_thread_pool_size";
const BUSY_THREADS: &str = "resilience4j_bulkhead_active_thread_count";
const QUEUED: &str = "resilience4j_bulkhead_queue_depth";

pub(super) fn kind(name: &str) -> Option<Kind> {
    match name {
        BREAKER_CALLS | NOT_PERMITTED | NOT_PERMITTED_BEFORE_1_5 | RETRY_CALLS => Some(Kind::Counter),
        STATE | PERMITS | FREE_PERMITS | THREADS | BUSY_THREADS | QUEUED => Some(Kind::Gauge),
        _ => None,
    }
}

pub fn dependencies(
    exposition: &Exposition,
    max_attempts: impl Fn(&str) -> Option<u32>,
) -> impl ExactSizeIterator<Item = ObservedDependency> {
    let mut instances = BTreeMap::<&str, Instance>::new();
    for (series, count) in exposition.counts() {
        if let Some(name) = kind(series.name()).and_then(|_| series.label("name")) {
            instances.entry(name).or_default().add(series, count);
        }
    }
    instances.into_iter().map(move |(name, instance)| instance.figures(name, max_attempts(name)))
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
    permits: Sum,
    free_permits: Sum,
    threads: Sum,
    busy_threads: Sum,
    queued: Sum,
}

impl Instance {
    fn add(&mut self, series: &Series, count: Option<u64>) {
        match (series.name(), series.label("kind").unwrap_or_default()) {
            (STATE, _) => {
                self.breaker = self.breaker.max(ObservedBreaker::if_current(series.label("state"), count));
            }
            (BREAKER_CALLS, "successful") => self.breaker_successful += count,
            (BREAKER_CALLS, "failed") => self.breaker_failed += count,
            (BREAKER_CALLS, "ignored") => self.breaker_ignored += count,
            (NOT_PERMITTED, _) => self.not_permitted += count,
            (NOT_PERMITTED_BEFORE_1_5, "not_permitted") => self.not_permitted_before_1_5 += count,
            (RETRY_CALLS, "successful_without_retry") => self.successful_without_retry += count,
            (RETRY_CALLS, "successful_with_retry") => self.successful_with_retry += count,
            (RETRY_CALLS, "failed_without_retry") => self.failed_without_retry += count,
            (RETRY_CALLS, "failed_with_retry") => self.failed_with_retry += count,
            (PERMITS, _) => self.permits += count,
            (FREE_PERMITS, _) => self.free_permits += count,
            (THREADS, _) => self.threads += count,
            (BUSY_THREADS, _) => self.busy_threads += count,
            (QUEUED, _) => self.queued += count,
            _ => {}
        }
    }

    fn figures(&self, name: &str, max_attempts: Option<u32>) -> ObservedDependency {
        let rejected = self.not_permitted.or(self.not_permitted_before_1_5);
        let succeeded = self.successful_without_retry + self.successful_with_retry;
        let failed = self.failed_without_retry + self.failed_with_retry;
        let retry_calls = succeeded + failed;
        let breaker_calls = self.breaker_successful + self.breaker_failed + self.breaker_ignored;

        // The retry wraps the breaker, which therefore counts attempts. They are calls only with no retry.
        let (originals, succeeded, failed) = match (retry_calls, breaker_calls) {
            (Sum::Absent, Sum::Absent) => (Sum::Absent, Sum::Absent, Sum::Absent),
            (Sum::Absent, _) => {
                (breaker_calls + rejected, self.breaker_successful, self.breaker_failed + rejected)
            }
            _ => (retry_calls, succeeded, failed),
        };
        let permits = self.permits.get().zip(self.free_permits.get());

        ObservedDependency {
            breaker: self.breaker,
            originals: originals.get(),
            retries: self.retries(retry_calls, max_attempts),
            rejected: rejected.get(),
            rejected_by_breaker: rejected.get(),
            succeeded: succeeded.part_of(originals),
            failed: failed.part_of(originals),
            failed_attempts: self.breaker_failed.get(),
            in_flight: match self.permits {
                Sum::Absent => self.busy_threads.get(),
                _ => permits.map(|(all, free)| all.saturating_sub(free)),
            },
            max_concurrent: self.permits.or(self.threads).get(),
            queued: self.queued.get(),
            ..ObservedDependency::unreported(Source::Resilience4j, name.to_owned())
        }
    }

    /// Resilience4j counts calls and not attempts, so retries are a range. A call that succeeded with retry
    /// had at least one. One that failed with retry had all that are allowed, which may be none. One that
    /// "failed without retry" ended on an error that is not retried, after any number of them.
    fn retries(&self, calls: Sum, max_attempts: Option<u32>) -> Option<Range> {
        let recovered = self.successful_with_retry.part_of(calls)?;
        let exhausted = self.failed_with_retry.part_of(calls)?;
        let stopped = self.failed_without_retry.part_of(calls)?;

        // A policy that allows no retry, when some succeeded, is not the one that the service runs.
        let allowed = max_attempts.and_then(|attempts| attempts.checked_sub(1));
        let Some(allowed) = allowed.filter(|&allowed| allowed > 0 || recovered == 0).map(u64::from) else {
            return Some(Range { min: recovered, max: None });
        };
        Some(Range {
            min: recovered.saturating_add(exhausted.saturating_mul(allowed)),
            max: Some(recovered.saturating_add(exhausted).saturating_add(stopped).saturating_mul(allowed)),
        })
    }
}
