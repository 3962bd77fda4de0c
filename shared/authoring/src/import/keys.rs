//! Lists the configuration keys that Resilience4j has as of 2.4, so that the import can tell a
//! setting that a policy lacks from one that is misspelt.

use Kind::{Classes, Flag, Name, Number, Time, Unsupported, VersionOne, Whole, Word};
use fusebox_shared::string_enum;

pub const ROOT: &str = "resilience4j";

/// Reduces a key to its letters and digits in lower case, which is all that Spring compares.
pub fn canonical(key: &str) -> String {
    key.chars()
        .filter(char::is_ascii_alphanumeric)
        .map(|c| c.to_ascii_lowercase())
        .collect()
}

string_enum! {
    pub enum Module {
        TimeLimiter = "timelimiter",
        Retry = "retry",
        Breaker = "circuitbreaker",
        Bulkhead = "bulkhead",
        ThreadPool = "thread-pool-bulkhead",
        RateLimiter = "ratelimiter",
    }
}

/// The kind of value that a key takes.
#[derive(Clone, Copy)]
pub enum Kind {
    /// A duration, with its minimum in nanoseconds.
    Time(i128),
    /// A whole number, with its minimum.
    Whole(u32),
    /// A number from 0 to this maximum.
    Number(f64),
    Flag,
    Word(&'static [&'static str]),
    Name,
    /// A whole number that only 1.x reads, with the newer keys that it stands for.
    VersionOne(&'static [&'static str]),
    /// The names of Java classes, which cannot be imported.
    Classes,
    /// A setting that a policy has no field for.
    Unsupported,
}

const COMMON_KEYS: &[(&str, Kind)] = &[
    ("baseConfig", Name),
    ("eventConsumerBufferSize", Unsupported),
    ("writableStackTraceEnabled", Unsupported),
    ("registerHealthIndicator", Unsupported),
    ("allowHealthIndicatorToFail", Unsupported),
];

impl Module {
    pub fn keys(self) -> impl Iterator<Item = (&'static str, Kind)> {
        let own: &[_] = match self {
            Self::TimeLimiter => &[
                ("timeoutDuration", Time(0)),
                ("cancelRunningFuture", Unsupported),
            ],
            Self::Retry => &[
                ("maxAttempts", Whole(1)),
                ("maxRetryAttempts", VersionOne(&["maxAttempts"])),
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
                ("failAfterMaxAttempts", Unsupported),
            ],
            Self::Breaker => &[
                ("slidingWindowType", Word(&["COUNT_BASED", "TIME_BASED"])),
                ("slidingWindowSize", Whole(1)),
                ("minimumNumberOfCalls", Whole(1)),
                (
                    "ringBufferSizeInClosedState",
                    VersionOne(&["slidingWindowSize", "minimumNumberOfCalls"]),
                ),
                ("permittedNumberOfCallsInHalfOpenState", Whole(1)),
                (
                    "ringBufferSizeInHalfOpenState",
                    VersionOne(&["permittedNumberOfCallsInHalfOpenState"]),
                ),
                ("failureRateThreshold", Number(100.0)),
                ("slowCallRateThreshold", Number(100.0)),
                ("slowCallDurationThreshold", Time(1)),
                ("waitDurationInOpenState", Time(1_000_000)),
                (
                    "initialState",
                    Word(&[
                        "CLOSED",
                        "OPEN",
                        "HALF_OPEN",
                        "DISABLED",
                        "METRICS_ONLY",
                        "FORCED_OPEN",
                    ]),
                ),
                ("recordExceptions", Classes),
                ("ignoreExceptions", Classes),
                ("recordFailurePredicate", Classes),
                ("recordResultPredicate", Classes),
                ("ignoreExceptionPredicate", Classes),
                ("automaticTransitionFromOpenToHalfOpenEnabled", Unsupported),
                ("maxWaitDurationInHalfOpenState", Unsupported),
                ("transitionToStateAfterWaitDuration", Unsupported),
                ("enableExponentialBackoff", Unsupported),
                ("exponentialBackoffMultiplier", Unsupported),
                ("exponentialMaxWaitDurationInOpenState", Unsupported),
                ("enableRandomizedWait", Unsupported),
                ("randomizedWaitFactor", Unsupported),
                ("slidingWindowSynchronizationStrategy", Unsupported),
                ("ignoreClassBindingExceptions", Unsupported),
            ],
            Self::Bulkhead => &[
                ("maxConcurrentCalls", Whole(0)),
                ("maxWaitDuration", Time(0)),
            ],
            Self::ThreadPool => &[
                ("maxThreadPoolSize", Whole(0)),
                ("queueCapacity", Whole(0)),
                ("coreThreadPoolSize", Unsupported),
                ("keepAliveDuration", Unsupported),
                ("contextPropagators", Classes),
            ],
            Self::RateLimiter => &[
                ("limitForPeriod", Whole(1)),
                ("limitRefreshPeriod", Time(1)),
                ("timeoutDuration", Time(0)),
                ("subscribeForEvents", Unsupported),
            ],
        };
        own.iter().chain(COMMON_KEYS).copied()
    }
}
