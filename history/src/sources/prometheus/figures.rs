//! Describes what a target reports about its dependencies and its own requests, in the same form
//! for every exporter. `None` always means that a value was not reported.

use std::{cmp::Reverse, collections::HashMap};

use fusebox_api::BlindSpot;

const MAX_DEPENDENCIES: usize = 500;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Observed {
    /// The dependencies, sorted by name and then by source. No two share both name and source.
    pub dependencies: Vec<ObservedDependency>,
    /// How many dependencies were left out because there were more than the limit.
    pub dropped_names: u64,
    /// The proxy's count and then the framework's, if there are both. They count the same requests.
    pub inbound: Vec<ObservedInbound>,
    /// Whether the target is a proxy. A proxy that has carried no call yet reports no other
    /// figures.
    pub is_proxy: bool,
}

impl Observed {
    /// Keeps 500 dependencies: first those in trouble, then the busiest. `totals` has the target's
    /// counts since it started, which break ties.
    pub fn keep_busiest(&mut self, totals: &Observed) {
        if self.dependencies.len() <= MAX_DEPENDENCIES {
            return;
        }
        let lifetime_calls: HashMap<(&str, Source), Option<u64>> = totals
            .dependencies
            .iter()
            .map(|total| ((total.name.as_str(), total.source), total.originals))
            .collect();
        self.dependencies.sort_by_cached_key(|dependency| {
            let lifetime = lifetime_calls
                .get(&(dependency.name.as_str(), dependency.source))
                .copied()
                .flatten();
            Reverse((dependency.is_in_trouble(), dependency.originals, lifetime))
        });
        self.dropped_names += (self.dependencies.len() - MAX_DEPENDENCIES) as u64;
        self.dependencies.truncate(MAX_DEPENDENCIES);
        self.dependencies
            .sort_by(|a, b| (&a.name, a.source).cmp(&(&b.name, b.source)));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Resilience4j,
    MicroProfile,
    /// Envoy, including Istio's proxies.
    Envoy,
    /// Any framework that counts inbound requests.
    Spring,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObservedDependency {
    pub source: Source,
    /// The name as the source spells it, cut to 128 characters. It may hold any character,
    /// including control characters.
    pub name: String,
    pub breaker: Option<ObservedBreaker>,
    /// Calls that the application made, not counting their retries.
    pub originals: Option<u64>,
    pub retries: Option<Range>,
    /// Retries that a budget or a limit held back.
    pub retries_skipped: Option<u64>,
    pub fallbacks: Option<u64>,
    /// Attempts that a breaker or a bulkhead rejected. They include retries, so this count can
    /// exceed `originals`.
    pub rejected: Option<u64>,
    pub rejected_by_breaker: Option<u64>,
    pub rejected_by_bulkhead: Option<u64>,
    /// Attempts that got a good answer from the dependency.
    pub succeeded: Option<u64>,
    /// Attempts that ended with an error that the application has told its breaker to ignore.
    pub ignored: Option<u64>,
    /// Original calls that got no good answer, including those that were rejected or fell back.
    pub failed: Option<u64>,
    /// Attempts that were sent and failed. A source gives either this or `failed`.
    pub failed_attempts: Option<u64>,
    /// This is set if there was traffic whose failures the source cannot show.
    pub blind_spot: Option<BlindSpot>,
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
            ignored: None,
            failed: None,
            failed_attempts: None,
            blind_spot: None,
            hosts: None,
            in_flight: None,
            max_concurrent: None,
            queued: None,
        }
    }

    /// Returns the number of attempts that were sent and failed, whether the source counts attempts
    /// or calls.
    pub fn failures(&self) -> Option<u64> {
        // Each retry follows a bad attempt, and each failed call ends with one. Some of those
        // attempts were rejections, which were never sent.
        let retries = self.retries.map_or(0, |range| range.min);
        let attempts = |failed: u64| {
            failed
                .saturating_add(retries)
                .saturating_sub(self.rejected.unwrap_or(0))
        };
        self.failed_attempts.or(self.failed.map(attempts))
    }

    fn is_in_trouble(&self) -> bool {
        let bad = self
            .failures()
            .unwrap_or(0)
            .saturating_add(self.rejected.unwrap_or(0));
        (bad > 0 && bad >= self.originals.unwrap_or(0) / 10)
            || self.breaker >= Some(ObservedBreaker::HalfOpen)
            || self.hosts.is_some_and(|hosts| hosts.ejected > 0)
    }
}

/// A breaker's state. The variants are ordered from best to worst, and the worst is shown where
/// several series share a name.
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

/// A range that includes both of its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub min: u64,
    /// The upper end, or `None` if none is known.
    pub max: Option<u64>,
}

impl Range {
    pub fn exactly(count: u64) -> Self {
        Self {
            min: count,
            max: Some(count),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hosts {
    pub ejected: u64,
    pub total: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObservedInbound {
    pub source: Source,
    pub total: u64,
    /// The requests that were answered with a 5xx, or with a gRPC code that stands for one.
    pub failed: u64,
    /// This is set if more requests may have failed than the source can show.
    pub blind_spot: Option<BlindSpot>,
    /// The requests that the latency histogram counted.
    pub timed: u64,
    /// Each bucket's bound in microseconds, with the number of requests that took at most that long
    /// and did not fail. The shortest bound comes first. Only finite bounds that every counted
    /// series has are listed.
    pub good_within: Vec<(u64, u64)>,
}

impl ObservedInbound {
    pub(super) fn empty(source: Source) -> Self {
        Self {
            source,
            total: 0,
            failed: 0,
            blind_spot: None,
            timed: 0,
            good_within: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, requests: u64, have_failed: bool) {
        self.total = self.total.saturating_add(requests);
        if have_failed {
            self.failed = self.failed.saturating_add(requests);
        }
    }
}
