//! The keys that Resilience4j has, as of 2.4.

use Kind::{Classes, Flag, Foreign, Name, Number, Old, Time, Whole, Word};
use fusebox_shared::words;

pub const ROOT: &str = "resilience4j";

/// Spring compares a key's letters and digits, and nothing else.
pub fn canonical(key: &str) -> String {
    key.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

words! {
    pub enum Module {
        TimeLimiter = "timelimiter",
        Retry = "retry",
        Breaker = "circuitbreaker",
        Bulkhead = "bulkhead",
        ThreadPool = "thread-pool-bulkhead",
        RateLimiter = "ratelimiter",
    }
}

#[derive(Clone, Copy)]
pub enum Kind {
    /// With the least that it may be, in nanoseconds.
    Time(i128),
    /// With the least that it may be.
    Whole(u32),
    /// With the most that it may be.
    Number(f64),
    Flag,
    Word(&'static [&'static str]),
    Name,
    /// A whole number that only 1.x reads, with the keys that it stands for.
    Old(&'static [&'static str]),
    /// Java classes.
    Classes,
    /// What a policy has no field for.
    Foreign,
}

const EVERYWHERE: &[(&str, Kind)] = &[
    ("baseConfig", Name),
    ("eventConsumerBufferSize", Foreign),
    ("writableStackTraceEnabled", Foreign),
    ("registerHealthIndicator", Foreign),
    ("allowHealthIndicatorToFail", Foreign),
];

impl Module {
    pub fn keys(self) -> impl Iterator<Item = (&'static str, Kind)> {
        let own: &[_] = match self {
            Self::TimeLimiter => &[("timeoutDuration", Time(0)), ("cancelRunningFuture", Foreign)],
            Self::Retry => &[
                ("maxAttempts", Whole(1)),
                ("maxRetryAttempts", Old(&["maxAttempts"])),
                ("waitDuration", Time(0)),
                ("enableExponentialBackoff", Flag),
                ("exponentialBackoffMultiplier", Number(f64::MAX)),
                ("exponentialMaxWaitDuration", Time(0)),
                ("enableRandomizedWait", Flag),
                ("randomizedWaitFactor", Number(1.0)),
                ("retryExceptions", Classes),
                ("ignoreExceptions", Classes),
                ("retryExceptionPredicate", Classes),
                ("resultPredicate", Classes),
                ("intervalBiFunction", Classes),
                ("consumeResultBeforeRetryAttempt", Classes),
                ("failAfterMaxAttempts", Foreign),
            ],
            Self::Breaker => &[
                ("slidingWindowType", Word(&["COUNT_BASED", "TIME_BASED"])),
                ("slidingWindowSize", Whole(1)),
                ("minimumNumberOfCalls", Whole(1)),
                ("ringBufferSizeInClosedState", Old(&["slidingWindowSize", "minimumNumberOfCalls"])),
                ("permittedNumberOfCallsInHalfOpenState", Whole(1)),
                ("ringBufferSizeInHalfOpenState", Old(&["permittedNumberOfCallsInHalfOpenState"])),
                ("failureRateThreshold", Number(100.0)),
                ("slowCallRateThreshold", Number(100.0)),
                ("slowCallDurationThreshold", Time(1)),
                ("waitDurationInOpenState", Time(1_000_000)),
                (
                    "initialState",
                    Word(&["CLOSED", "OPEN", "HALF_OPEN", "DISABLED", "METRICS_ONLY", "FORCED_OPEN"]),
                ),
                ("recordExceptions", Classes),
                ("ignoreExceptions", Classes),
                ("recordFailurePredicate", Classes),
                ("recordResultPredicate", Classes),
                ("ignoreExceptionPredicate", Classes),
                ("automaticTransitionFromOpenToHalfOpenEnabled", Foreign),
                ("maxWaitDurationInHalfOpenState", Foreign),
                ("transitionToStateAfterWaitDuration", Foreign),
                ("enableExponentialBackoff", Foreign),
                ("exponentialBackoffMultiplier", Foreign),
                ("exponentialMaxWaitDurationInOpenState", Foreign),
                ("enableRandomizedWait", Foreign),
                ("randomizedWaitFactor", Foreign),
                ("slidingWindowSynchronizationStrategy", Foreign),
                ("ignoreClassBindingExceptions", Foreign),
            ],
            Self::Bulkhead => &[("maxConcurrentCalls", Whole(0)), ("maxWaitDuration", Time(0))],
            Self::ThreadPool => &[
                ("maxThreadPoolSize", Whole(0)),
                ("queueCapacity", Whole(0)),
                ("coreThreadPoolSize", Foreign),
                ("keepAliveDuration", Foreign),
                ("contextPropagators", Classes),
            ],
            Self::RateLimiter => &[
                ("limitForPeriod", Whole(1)),
                ("limitRefreshPeriod", Time(1)),
                ("timeoutDuration", Time(0)),
                ("subscribeForEvents", Foreign),
            ],
        };
        own.iter().chain(EVERYWHERE).copied()
    }
}
