//! Converts one resolved Resilience4j instance to the fields of a dependency. Resilience4j's
//! defaults are written out, because a policy's defaults are different. A value that a policy
//! cannot hold is replaced by the nearest one that it can, with a note.

use std::{ops::RangeInclusive, time::Duration};

use fusebox_shared::{
    document::Diagnostic,
    policy::Dependency,
    quantity::{Rate, format_duration},
};

use super::{
    bind::Bindings,
    keys::Module,
    resolve::{Chain, Waits},
};

const MAX_COUNT: f64 = 1_000_000.0;
const MAX_DURATION: Duration = Duration::from_secs(365 * 86_400);
const MINUTE: Duration = Duration::from_secs(60);
const MIN_DURATION: Duration = Duration::from_micros(1);
const ASSUMED_CORES: f64 = 8.0;

/// The fields of one dependency, and the notes about them.
#[derive(Default)]
pub struct Converted {
    /// The path of each field, with its value as YAML. The fields of one block are next to each
    /// other.
    pub fields: Vec<(&'static str, String)>,
    pub notes: Vec<String>,
}

pub fn dependency(bindings: &Bindings<'_>, instance: &str) -> Result<Converted, Diagnostic> {
    let mut converted = Converted::default();
    let chain = |module| bindings.chain(module, instance);
    let timeout = match chain(Module::TimeLimiter)? {
        Some(limiter) => limiter
            .time("timeoutDuration")
            .unwrap_or(Duration::from_secs(1)),
        None => {
            // The assumed timeout must be long enough for calls to reach the breaker's slow-call
            // threshold.
            let slow = chain(Module::Breaker)?.and_then(|breaker| {
                breaker
                    .time("slowCallDurationThreshold")
                    .or(breaker.number("slowCallRateThreshold").map(|_| MINUTE))
            });
            let timeout = Dependency::undeclared()
                .timeout
                .max(2 * slow.unwrap_or_default().min(MAX_DURATION));
            converted.note(format!(
                "Assumed: a timeout of {}, since it has no time limiter. Set your client's.",
                format_duration(timeout)
            ));
            timeout
        }
    };
    let timeout = converted.time("timeout", timeout, MIN_DURATION);
    if let Some(retry) = chain(Module::Retry)? {
        converted.retry(&retry);
    }
    if let Some(breaker) = chain(Module::Breaker)? {
        converted.breaker(&breaker, timeout);
    }
    match (chain(Module::Bulkhead)?, chain(Module::ThreadPool)?) {
        (Some(semaphore), pool) => converted.semaphore(&semaphore, pool.as_ref()),
        (None, Some(pool)) => converted.pool(&pool, timeout),
        (None, None) => {}
    }
    if let Some(limiter) = chain(Module::RateLimiter)? {
        converted.rate_limit(&limiter);
    }

    // Spring puts the retry around the other modules.
    let retries =
        chain(Module::Retry)?.is_some_and(|retry| retry.number("maxAttempts") != Some(1.0));
    let mut guards = Vec::new();
    for module in [
        Module::Breaker,
        Module::RateLimiter,
        Module::Bulkhead,
        Module::ThreadPool,
    ] {
        if bindings.has(module, instance) {
            guards.push(module.as_str());
        }
    }
    if retries && !guards.is_empty() {
        converted.note(format!(
            "Changed: Resilience4j also retries a call that its own {} rejects, unless its exception lists or its aspect order say otherwise. A policy never retries its own rejections.",
            guards.join(" or ")
        ));
    }
    Ok(converted)
}

impl Converted {
    fn set(&mut self, path: &'static str, value: impl ToString) {
        self.fields.push((path, value.to_string()));
    }

    fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    fn note_if_changed(&mut self, path: &str, exact: String, allowed: String) {
        if exact != allowed {
            self.note(format!(
                "Changed: {path} would be {exact}, and the nearest that a policy can have is {allowed}."
            ));
        }
    }

    fn clamped(&mut self, path: &str, number: f64, range: RangeInclusive<f64>) -> f64 {
        let allowed = number.clamp(*range.start(), *range.end());
        self.note_if_changed(path, number.to_string(), allowed.to_string());
        allowed
    }

    fn count(&mut self, path: &'static str, number: f64, max: f64) -> f64 {
        let allowed = self.clamped(path, number, 1.0..=max);
        self.set(path, allowed);
        allowed
    }

    fn percent(&mut self, path: &'static str, number: f64) {
        let allowed = self.clamped(path, number, 0.001..=100.0);
        self.set(path, format!("{allowed}%"));
    }

    fn time(&mut self, path: &'static str, time: Duration, min: Duration) -> Duration {
        let allowed =
            Duration::from_micros(time.clamp(min, MAX_DURATION).as_nanos().div_ceil(1000) as u64);
        self.note_if_changed(path, format!("{time:?}"), format!("{allowed:?}"));
        self.set(path, format_duration(allowed));
        allowed
    }

    fn retry(&mut self, retry: &Chain<'_>) {
        let attempts = retry.number("maxAttempts").unwrap_or(3.0);
        if attempts > 1.0 {
            self.set("idempotent", true);
            self.note("Assumed: it is idempotent, since it is retried. If it is not, these retries can repeat a write.");
            self.note(
                "Assumed: errors, timeouts, 429 and 5xx are retried. Resilience4j goes by Java exceptions.",
            );
        }
        self.count("retry.max_attempts", attempts, 100.0);
        self.set(
            "retry.errors",
            if attempts > 1.0 {
                "[connect, timeout, transient, 429, 5xx]"
            } else {
                "[connect]"
            },
        );

        let Waits {
            base,
            multiplier,
            cap,
            jitter,
            ignored,
        } = retry.waits();
        for (key, why) in ignored {
            self.note(format!(
                "Ignored by Resilience4j: retry.{key}, since {why}."
            ));
        }
        let base = self.time(
            "retry.backoff.base",
            base.min(cap.unwrap_or(base)),
            Duration::ZERO,
        );
        self.time(
            "retry.backoff.max",
            if multiplier.is_some() {
                cap.unwrap_or(MAX_DURATION)
            } else {
                base
            },
            base,
        );
        if multiplier.is_some() && cap.is_none() {
            self.note(
                "Changed: its waits have no cap, so backoff.max is the longest that a policy can have.",
            );
        }
        let multiplier = self.clamped(
            "retry.backoff.multiplier",
            multiplier.unwrap_or(1.0),
            1.0..=100.0,
        );
        self.set("retry.backoff.multiplier", multiplier);
        let jitter = jitter.filter(|factor| *factor > 0.0).map(|factor| {
            let [min, max] = [1.0 - factor, 1.0 + factor].map(|share| (100.0 * share).round());
            let (word, own) = if factor > 0.75 { ("full", 0) } else { ("equal", 50) };
            self.note(format!("Changed: Resilience4j waits {min}% to {max}% of each backoff, and {word} jitter {own}% to 100%."));
            word
        });
        self.set("retry.backoff.jitter", jitter.unwrap_or("none"));
        self.set("retry.budget", "none");
    }

    fn breaker(&mut self, breaker: &Chain<'_>, timeout: Duration) {
        let number = |key, default| breaker.number(key).unwrap_or(default);
        let size = number("slidingWindowSize", 100.0);
        let mut min_calls = number("minimumNumberOfCalls", 100.0);
        if breaker.word("slidingWindowType") == Some("TIME_BASED") {
            self.time(
                "breaker.window",
                Duration::from_secs(size as u64),
                MIN_DURATION,
            );
        } else {
            let size = self.clamped("breaker.window", size, 1.0..=MAX_COUNT);
            self.set("breaker.window", format!("{size} calls"));
            if min_calls > size && breaker.number("minimumNumberOfCalls").is_some() {
                self.note(format!(
                    "Ignored by Resilience4j: minimumNumberOfCalls of {min_calls}, since the window holds {size}."
                ));
            }
            min_calls = min_calls.min(size);
        }
        self.count("breaker.min_calls", min_calls, MAX_COUNT);
        self.percent("breaker.failure_rate", number("failureRateThreshold", 50.0));
        self.time(
            "breaker.open_for",
            breaker.time("waitDurationInOpenState").unwrap_or(MINUTE),
            MIN_DURATION,
        );
        self.count(
            "breaker.probes",
            number("permittedNumberOfCallsInHalfOpenState", 10.0),
            MAX_COUNT,
        );

        let slow = breaker.time("slowCallDurationThreshold");
        let rate = breaker.number("slowCallRateThreshold");
        if slow.unwrap_or(MINUTE) < timeout {
            self.time("breaker.slow_call", slow.unwrap_or(MINUTE), MIN_DURATION);
            self.percent("breaker.slow_rate", rate.unwrap_or(100.0));
        } else if slow.is_some() || rate.is_some() {
            let slow = slow.unwrap_or(MINUTE);
            let rate = rate.unwrap_or(100.0);
            self.note(format!("Not imported: opening when {rate}% of calls take over {slow:?}, since a call times out first."));
        }
        match breaker.word("initialState") {
            None | Some("CLOSED") => {}
            Some("METRICS_ONLY" | "DISABLED") => self.set("breaker.enforce", false),
            Some(state) => self.note(format!(
                "Not imported: the initial state {state}. An override can force a breaker open."
            )),
        }
    }

    fn semaphore(&mut self, semaphore: &Chain<'_>, pool: Option<&Chain<'_>>) {
        self.count(
            "bulkhead.max_concurrent",
            semaphore.number("maxConcurrentCalls").unwrap_or(25.0),
            MAX_COUNT,
        );
        if let Some(wait) = semaphore
            .time("maxWaitDuration")
            .filter(|wait| !wait.is_zero())
        {
            self.set("bulkhead.max_queued", MAX_COUNT);
            self.time("bulkhead.max_wait", wait, MIN_DURATION);
            self.note("Changed: any number of calls may wait, so bulkhead.max_queued is the most that a policy can have.");
        }
        if let Some(pool) = pool {
            let threads = pool
                .number("maxThreadPoolSize")
                .map_or("one for each core".into(), |size| size.to_string());
            let queue = pool.number("queueCapacity").unwrap_or(100.0);
            self.note(format!("Not imported: its thread-pool-bulkhead (threads: {threads}; queue: {queue}), since it has a semaphore too."));
        }
    }

    fn pool(&mut self, pool: &Chain<'_>, timeout: Duration) {
        let threads = pool
            .number("maxThreadPoolSize")
            .filter(|threads| *threads > 0.0);
        if threads.is_none() {
            self.note(format!(
                "Assumed: {ASSUMED_CORES} cores, since its pool has a thread for each."
            ));
        }
        self.count(
            "bulkhead.max_concurrent",
            threads.unwrap_or(ASSUMED_CORES),
            MAX_COUNT,
        );
        let queue = pool.number("queueCapacity").unwrap_or(100.0);
        if queue > 0.0 {
            self.count("bulkhead.max_queued", queue, MAX_COUNT);
            self.time("bulkhead.max_wait", timeout, MIN_DURATION);
            self.note("Assumed: a call waits in the pool's queue for no longer than the timeout.");
        }
    }

    fn rate_limit(&mut self, limiter: &Chain<'_>) {
        let limit = limiter.number("limitForPeriod").unwrap_or(50.0);
        let period = limiter
            .time("limitRefreshPeriod")
            .unwrap_or(Duration::from_nanos(500));
        let rate = self.clamped(
            "rate_limit.rate",
            limit * 1e9 / period.as_nanos() as f64,
            0.0..=1e9,
        );
        self.set("rate_limit.rate", Rate(rate));
        self.count("rate_limit.burst", limit, MAX_COUNT);
        let wait = limiter
            .time("timeoutDuration")
            .unwrap_or(Duration::from_secs(5));
        if !wait.is_zero() {
            self.note(format!(
                "Not imported: waiting up to {wait:?} for the rate limit. A call over it is rejected at once."
            ));
        }
    }

    /// Lists the fields in which this differs from `other`, as in "breaker.probes: 2,
    /// breaker.window: 6 calls".
    pub fn differences(&self, other: &Self) -> String {
        let own = self
            .fields
            .iter()
            .filter(|field| !other.fields.contains(field));
        let lacking = other
            .fields
            .iter()
            .filter(|(path, _)| self.fields.iter().all(|(own, _)| own != path));
        let own = own.map(|(path, value)| format!("{path}: {value}"));
        Vec::from_iter(own.chain(lacking.map(|(path, _)| format!("no {path}")))).join(", ")
    }
}
