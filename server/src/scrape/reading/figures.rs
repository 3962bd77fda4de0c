//! What a target says about its dependencies and its own requests. `None` always means not reported.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Observed {
    /// Sorted by name, then source. At most 500, and no two share both name and source.
    pub dependencies: Vec<ObservedDependency>,
    /// How many were left out: those past the 500th, and those whose name repeats another's once it is cut.
    pub dropped_names: u64,
    pub inbound: Option<ObservedInbound>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Resilience4j,
    MicroProfile,
    Envoy,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObservedDependency {
    pub source: Source,
    /// As the source spells it, cut to 128 characters. It may hold any character, control characters
    /// included.
    pub name: String,
    pub breaker: Option<ObservedBreaker>,
    /// Calls that the application made, not counting their retries.
    pub originals: Option<u64>,
    pub retries: Option<Range>,
    /// Retries that a budget or a limit held back.
    pub retries_skipped: Option<u64>,
    pub fallbacks: Option<u64>,
    /// Attempts that a breaker or a bulkhead turned away. Retries are among them, so it can exceed
    /// `originals`.
    pub rejected: Option<u64>,
    pub rejected_by_breaker: Option<u64>,
    pub rejected_by_bulkhead: Option<u64>,
    /// Original calls that ended with a good answer from the dependency.
    pub succeeded: Option<u64>,
    /// Original calls that did not, including those that were rejected or fell back.
    pub failed: Option<u64>,
    /// Attempts that were sent and failed, where a breaker counts them.
    pub failed_attempts: Option<u64>,
    pub hosts: Option<Hosts>,
    pub in_flight: Option<u64>,
    pub max_concurrent: Option<u64>,
    pub queued: Option<u64>,
}

impl ObservedDependency {
    pub(super) fn unreported(source: Source, name: String) -> Self {
        Self {
            source,
            name,
            breaker: None,
            originals: None,
            retries: None,
            retries_skipped: None,
            fallbacks: None,
            rejected: None,
            rejected_by_breaker: None,
            rejected_by_bulkhead: None,
            succeeded: None,
            failed: None,
            failed_attempts: None,
            hosts: None,
            in_flight: None,
            max_concurrent: None,
            queued: None,
        }
    }
}

/// Worst last: where several series share a name, the greatest is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ObservedBreaker {
    Closed,
    MetricsOnly,
    Disabled,
    HalfOpen,
    Open,
    ForcedOpen,
}

impl ObservedBreaker {
    pub fn word(self) -> &'static str {
        match self {
            Self::Closed => "closed",
            Self::MetricsOnly => "metrics_only",
            Self::Disabled => "disabled",
            Self::HalfOpen => "half_open",
            Self::Open => "open",
            Self::ForcedOpen => "forced_open",
        }
    }

    /// Reads one series of a gauge that is 1 for the current state and 0 for the others.
    pub(super) fn if_current(state: Option<&str>, count: Option<u64>) -> Option<Self> {
        match state.filter(|_| count.is_some_and(|count| count > 0))? {
            "closed" => Some(Self::Closed),
            "metrics_only" => Some(Self::MetricsOnly),
            "disabled" => Some(Self::Disabled),
            "half_open" | "halfOpen" => Some(Self::HalfOpen),
            "open" => Some(Self::Open),
            "forced_open" => Some(Self::ForcedOpen),
            _ => None,
        }
    }
}

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub min: u64,
    /// `None` if no upper end is known.
    pub max: Option<u64>,
}

impl Range {
    pub fn exactly(count: u64) -> Self {
        Self { min: count, max: Some(count) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hosts {
    pub ejected: u64,
    pub total: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ObservedInbound {
    pub total: u64,
    /// Answered with a 5xx.
    pub failed: u64,
    /// A bucket's bound in microseconds, and the requests that took at most that and were not 5xx. Shortest
    /// first, and only the finite bounds that every counted series has.
    pub good_within: Vec<(u64, u64)>,
}
