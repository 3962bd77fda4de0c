//! One resolved instance as a dependency. Resilience4j's defaults are written out, since a policy's differ.

use std::{ops::RangeInclusive, time::Duration};

use fusebox_shared::{
    document::Diagnostic,
    policy::Dependency,
    quantity::{Rate, written},
};

use super::{
    bind::Bound,
    keys::Module,
    resolve::{Chain, Waits},
};

const MOST: f64 = 1_000_000.0;
const LONGEST: Duration = Duration::from_secs(365 * 86_400);
const MINUTE: Duration = Duration::from_secs(60);
const SHORTEST: Duration = Duration::from_micros(1);
const ASSUMED_CORES: f64 = 8.0;

#[derive(Default)]
pub struct Converted {
    /// Each path, with its value as YAML. Those of one block are together.
    pub fields: Vec<(&'static str, String)>,
    pub notes: Vec<String>,
}

pub fn dependency(bound: &Bound<'_>, instance: &str) -> Result<Converted, Diagnostic> {
    let (mut it, chain) = (Converted::default(), |module| bound.chain(module, instance));
    let timeout = match chain(Module::TimeLimiter)? {
        Some(limiter) => limiter.time("timeoutDuration").unwrap_or(Duration::from_secs(1)),
        None => {
            // An assumption must not put a slow call that the file speaks of out of reach.
            let slow = chain(Module::Breaker)?.and_then(|breaker| {
                breaker
                    .time("slowCallDurationThreshold")
                    .or(breaker.number("slowCallRateThreshold").map(|_| MINUTE))
            });
            let timeout = Dependency::undeclared().timeout.max(2 * slow.unwrap_or_default().min(LONGEST));
            it.note(format!(
                "Assumed: a timeout of {}, since it has no time limiter. Set your client's.",
                written(timeout)
            ));
            timeout
        }
    };
    let timeout = it.time("timeout", timeout, SHORTEST);
    chain(Module::Retry)?.inspect(|retry| it.retry(retry));
    chain(Module::Breaker)?.inspect(|breaker| it.breaker(breaker, timeout));
    match (chain(Module::Bulkhead)?, chain(Module::ThreadPool)?) {
        (Some(semaphore), pool) => it.semaphore(&semaphore, pool.as_ref()),
        (None, Some(pool)) => it.pool(&pool, timeout),
        (None, None) => {}
    }
    chain(Module::RateLimiter)?.inspect(|limiter| it.rate_limit(limiter));

    // Spring puts the retry around the other modules.
    let retries = chain(Module::Retry)?.is_some_and(|retry| retry.number("maxAttempts") != Some(1.0));
    let mut guards = Vec::new();
    for module in [Module::Breaker, Module::RateLimiter, Module::Bulkhead, Module::ThreadPool] {
        if bound.has(module, instance) {
            guards.push(module.as_str());
        }
    }
    if retries && !guards.is_empty() {
        it.note(format!(
            "Changed: Resilience4j also retries a call that its own {} rejects, unless its exception lists or its aspect order say otherwise. A policy never retries its own rejections.",
            guards.join(" or ")
        ));
    }
    Ok(it)
}

impl Converted {
    fn set(&mut self, path: &'static str, value: impl ToString) {
        self.fields.push((path, value.to_string()));
    }

    fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    fn nearest(&mut self, path: &str, exact: String, taken: String) {
        if exact != taken {
            self.note(format!(
                "Changed: {path} would be {exact}, and the nearest that a policy can have is {taken}."
            ));
        }
    }

    fn within(&mut self, path: &str, number: f64, range: RangeInclusive<f64>) -> f64 {
        let taken = number.clamp(*range.start(), *range.end());
        self.nearest(path, number.to_string(), taken.to_string());
        taken
    }

    fn count(&mut self, path: &'static str, number: f64, most: f64) -> f64 {
        let taken = self.within(path, number, 1.0..=most);
        self.set(path, taken);
        taken
    }

    fn percent(&mut self, path: &'static str, number: f64) {
        let taken = self.within(path, number, 0.001..=100.0);
        self.set(path, format!("{taken}%"));
    }

    fn time(&mut self, path: &'static str, time: Duration, least: Duration) -> Duration {
        let taken = Duration::from_micros(time.clamp(least, LONGEST).as_nanos().div_ceil(1000) as u64);
        self.nearest(path, format!("{time:?}"), format!("{taken:?}"));
        self.set(path, written(taken));
        taken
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
            if attempts > 1.0 { "[connect, timeout, transient, 429, 5xx]" } else { "[connect]" },
        );

        let Waits { base, multiplier, cap, jitter, idle } = retry.waits();
        idle.iter()
            .for_each(|(key, why)| self.note(format!("Ignored by Resilience4j: retry.{key}, since {why}.")));
        let base = self.time("retry.backoff.base", base.min(cap.unwrap_or(base)), Duration::ZERO);
        self.time(
            "retry.backoff.max",
            if multiplier.is_some() { cap.unwrap_or(LONGEST) } else { base },
            base,
        );
        if multiplier.is_some() && cap.is_none() {
            self.note(
                "Changed: its waits have no cap, so backoff.max is the longest that a policy can have.",
            );
        }
        let multiplier = self.within("retry.backoff.multiplier", multiplier.unwrap_or(1.0), 1.0..=100.0);
        self.set("retry.backoff.multiplier", multiplier);
        let jitter = jitter.filter(|factor| *factor > 0.0).map(|factor| {
            let [least, most] = [1.0 - factor, 1.0 + factor].map(|share| (100.0 * share).round());
            let (word, own) = if factor > 0.75 { ("full", 0) } else { ("equal", 50) };
            self.note(format!("Changed: Resilience4j waits {least}% to {most}% of each backoff, and {word} jitter {own}% to 100%."));
            word
        });
        self.set("retry.backoff.jitter", jitter.unwrap_or("none"));
        self.set("retry.budget", "none");
    }

    fn breaker(&mut self, breaker: &Chain<'_>, timeout: Duration) {
        let number = |key, default| breaker.number(key).unwrap_or(default);
        let (size, mut least) = (number("slidingWindowSize", 100.0), number("minimumNumberOfCalls", 100.0));
        if breaker.word("slidingWindowType") == Some("TIME_BASED") {
            self.time("breaker.window", Duration::from_secs(size as u64), SHORTEST);
        } else {
            let size = self.within("breaker.window", size, 1.0..=MOST);
            self.set("breaker.window", format!("{size} calls"));
            if least > size && breaker.number("minimumNumberOfCalls").is_some() {
                self.note(format!(
                    "Ignored by Resilience4j: minimumNumberOfCalls of {least}, since the window holds {size}."
                ));
            }
            least = least.min(size);
        }
        self.count("breaker.min_calls", least, MOST);
        self.percent("breaker.failure_rate", number("failureRateThreshold", 50.0));
        self.time("breaker.open_for", breaker.time("waitDurationInOpenState").unwrap_or(MINUTE), SHORTEST);
        self.count("breaker.probes", number("permittedNumberOfCallsInHalfOpenState", 10.0), MOST);

        let (slow, rate) =
            (breaker.time("slowCallDurationThreshold"), breaker.number("slowCallRateThreshold"));
        if slow.unwrap_or(MINUTE) < timeout {
            self.time("breaker.slow_call", slow.unwrap_or(MINUTE), SHORTEST);
            self.percent("breaker.slow_rate", rate.unwrap_or(100.0));
        } else if slow.is_some() || rate.is_some() {
            let (slow, rate) = (slow.unwrap_or(MINUTE), rate.unwrap_or(100.0));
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
        self.count("bulkhead.max_concurrent", semaphore.number("maxConcurrentCalls").unwrap_or(25.0), MOST);
        if let Some(wait) = semaphore.time("maxWaitDuration").filter(|wait| !wait.is_zero()) {
            self.set("bulkhead.max_queued", MOST);
            self.time("bulkhead.max_wait", wait, SHORTEST);
            self.note("Changed: any number of calls may wait, so bulkhead.max_queued is the most that a policy can have.");
        }
        if let Some(pool) = pool {
            let threads =
                pool.number("maxThreadPoolSize").map_or("one for each core".into(), |it| it.to_string());
            let queue = pool.number("queueCapacity").unwrap_or(100.0);
            self.note(format!("Not imported: its thread-pool-bulkhead (threads: {threads}; queue: {queue}), since it has a semaphore too."));
        }
    }

    fn pool(&mut self, pool: &Chain<'_>, timeout: Duration) {
        let threads = pool.number("maxThreadPoolSize").filter(|threads| *threads > 0.0);
        if threads.is_none() {
            self.note(format!("Assumed: {ASSUMED_CORES} cores, since its pool has a thread for each."));
        }
        self.count("bulkhead.max_concurrent", threads.unwrap_or(ASSUMED_CORES), MOST);
        let queue = pool.number("queueCapacity").unwrap_or(100.0);
        if queue > 0.0 {
            self.count("bulkhead.max_queued", queue, MOST);
            self.time("bulkhead.max_wait", timeout, SHORTEST);
            self.note("Assumed: a call waits in the pool's queue for no longer than the timeout.");
        }
    }

    fn rate_limit(&mut self, limiter: &Chain<'_>) {
        let limit = limiter.number("limitForPeriod").unwrap_or(50.0);
        let period = limiter.time("limitRefreshPeriod").unwrap_or(Duration::from_nanos(500));
        let rate = self.within("rate_limit.rate", limit * 1e9 / period.as_nanos() as f64, 0.0..=1e9);
        self.set("rate_limit.rate", Rate(rate));
        self.count("rate_limit.burst", limit, MOST);
        let wait = limiter.time("timeoutDuration").unwrap_or(Duration::from_secs(5));
        if !wait.is_zero() {
            self.note(format!(
                "Not imported: waiting up to {wait:?} for the rate limit. A call over it is rejected at once."
            ));
        }
    }

    /// Those of its fields that `other` does not have: "breaker.probes: 2, breaker.window: 6 calls".
    pub fn differences(&self, other: &Self) -> String {
        let own = self.fields.iter().filter(|field| !other.fields.contains(field));
        let lacking = other.fields.iter().filter(|(path, _)| self.fields.iter().all(|(own, _)| own != path));
        let own = own.map(|(path, value)| format!("{path}: {value}"));
        Vec::from_iter(own.chain(lacking.map(|(path, _)| format!("no {path}")))).join(", ")
    }
}
