//! Counts what happened to the calls to one dependency. The agent, the server and the stored
//! history all use this one list of counters, so that a name means the same thing everywhere.

use std::{
    collections::BTreeMap,
    ops::{Index, IndexMut},
};

use crate::string_enum;

string_enum! {
    /// An event that an agent counts for each dependency. History stores counters by their position
    /// in this list, so a new one must go at the end.
    pub enum Counter {
        /// Calls that the service made, whatever their outcome. Retries and hedges are not
        /// included.
        Calls = "calls",
        /// Requests that were sent: first attempts, retries and hedges.
        Attempts = "attempts",
        Successes = "successes",
        /// Errors that the service classed as business errors, and statuses from 400 to 499 other
        /// than 429.
        BusinessErrors = "business_errors",
        ServerErrors = "server_errors",
        /// Responses with status 429.
        Throttled = "throttled",
        ConnectErrors = "connect_errors",
        Timeouts = "timeouts",
        /// Transient and unclassified errors.
        OtherErrors = "other_errors",
        Cancelled = "cancelled",
        RejectedByBreaker = "rejected_by_breaker",
        RejectedByRateLimit = "rejected_by_rate_limit",
        RejectedByBulkhead = "rejected_by_bulkhead",
        RejectedByDeadline = "rejected_by_deadline",
        Retries = "retries",
        RetriesSucceeded = "retries_succeeded",
        /// Calls that used all their attempts.
        RetriesExhausted = "retries_exhausted",
        RetriesSkippedForBudget = "retries_skipped_for_budget",
        RetriesSkippedForTime = "retries_skipped_for_time",
        RetriesSkippedForOverride = "retries_skipped_for_override",
        Hedges = "hedges",
        HedgesWon = "hedges_won",
        FallbacksForConnect = "fallbacks_for_connect",
        FallbacksForTimeout = "fallbacks_for_timeout",
        FallbacksForError = "fallbacks_for_error",
        FallbacksForRejection = "fallbacks_for_rejection",
        /// Attempts that had to wait for the bulkhead.
        Queued = "queued",
        /// Reads that the cache answered. They are not counted as calls.
        CacheHits = "cache_hits",
        /// Reads that shared the answer to an identical one. They are not counted as calls.
        Coalesced = "coalesced",
        /// Attempts that were answered with the head of a stream. Each gets its outcome when it ends.
        Streams = "streams",
    }
}

impl Counter {
    pub const FAILURES: &[Self] = &[
        Self::ServerErrors,
        Self::Throttled,
        Self::ConnectErrors,
        Self::Timeouts,
        Self::OtherErrors,
    ];

    pub const REJECTIONS: &[Self] = &[
        Self::RejectedByBreaker,
        Self::RejectedByRateLimit,
        Self::RejectedByBulkhead,
        Self::RejectedByDeadline,
    ];

    pub const FALLBACKS: &[Self] = &[
        Self::FallbacksForConnect,
        Self::FallbacksForTimeout,
        Self::FallbacksForError,
        Self::FallbacksForRejection,
    ];
}

/// The value of every [`Counter`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counts([u64; Counter::ALL.len()]);

impl Counts {
    /// Returns the counts by name, as a report carries them. Zeros are left out.
    pub fn named(&self) -> BTreeMap<String, u64> {
        let counted = Counter::ALL.iter().filter(|counter| self[**counter] > 0);
        counted
            .map(|counter| (counter.to_string(), self[*counter]))
            .collect()
    }

    /// Adds a report's counts. Names that only a later release knows are ignored.
    pub fn plus(mut self, named: &BTreeMap<String, u64>) -> Self {
        for (name, count) in named {
            if let Some(counter) = Counter::ALL.iter().find(|counter| counter.as_str() == name) {
                self[*counter] = self[*counter].saturating_add(*count);
            }
        }
        self
    }

    pub fn sum(&self, counters: &[Counter]) -> u64 {
        counters
            .iter()
            .fold(0, |sum, counter| sum.saturating_add(self[*counter]))
    }
}

impl Index<Counter> for Counts {
    type Output = u64;

    fn index(&self, counter: Counter) -> &u64 {
        &self.0[counter as usize]
    }
}

impl IndexMut<Counter> for Counts {
    #[inline]
    fn index_mut(&mut self, counter: Counter) -> &mut u64 {
        &mut self.0[counter as usize]
    }
}

string_enum! {
    /// How a service answered an inbound request.
    pub enum Served {
        Full = "full",
        Degraded = "degraded",
        Failed = "failed",
        Shed = "shed",
    }
}
