//! Reads MicroProfile Fault Tolerance metrics. Each guarded method is one dependency.
//!
//! # Spellings
//! - From version 3 the method is a label: `ft_invocations_total{method="com.acme.Pay.charge"}`.
//! - Before that it is part of the name: `ft_com_acme_Pay_charge_invocations_total`.
//! - MicroProfile Metrics 2 to 4 put a scope in front of either: `base_` or `application_`. Version
//!   1 writes `application:`, and turns `callsRejected` into `calls_rejected`.

use std::collections::BTreeMap;

use super::{
    Exposition, Kind, ObservedBreaker, ObservedDependency, Range, Source, series::Series, sum::Sum,
};

const PREFIXES: [&str; 5] = [
    "ft_",
    "base_ft_",
    "application_ft_",
    "base:ft_",
    "application:ft_",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Metric {
    State,
    Invocations,
    Retries,
    BreakerCalls,
    BulkheadCalls,
    Running,
    Waiting,
    /// This metric and those that follow are from before version 3, when each outcome had a counter
    /// of its own.
    Failures,
    Fallbacks,
    PreventedCalls,
    RejectedCalls,
    /// This metric is used only as a sign that the method's outcomes are exported.
    GoodCalls,
}

/// The metrics that have a `method` label.
const LABELLED: [(&str, Metric); 7] = [
    // SmallRye exports the current state from version 6.2. `circuitbreaker_state_total` cannot
    // replace it, because that is the time spent in each state.
    ("circuitbreaker_state_current", Metric::State),
    ("invocations_total", Metric::Invocations),
    ("retry_retries_total", Metric::Retries),
    ("circuitbreaker_calls_total", Metric::BreakerCalls),
    ("bulkhead_calls_total", Metric::BulkheadCalls),
    ("bulkhead_executionsRunning", Metric::Running),
    ("bulkhead_executionsWaiting", Metric::Waiting),
];

/// The metrics whose names follow the method's name.
const SUFFIXES: &[(&str, Metric)] = &[
    ("_invocations_total", Metric::Invocations),
    ("_invocations_failed_total", Metric::Failures),
    ("_fallback_calls_total", Metric::Fallbacks),
    ("_retry_retries_total", Metric::Retries),
    (
        "_circuitbreaker_callsPrevented_total",
        Metric::PreventedCalls,
    ),
    (
        "_circuitbreaker_calls_prevented_total",
        Metric::PreventedCalls,
    ),
    ("_bulkhead_callsRejected_total", Metric::RejectedCalls),
    ("_bulkhead_calls_rejected_total", Metric::RejectedCalls),
    ("_bulkhead_concurrentExecutions", Metric::Running),
    ("_bulkhead_concurrent_executions", Metric::Running),
    ("_bulkhead_waitingQueue_population", Metric::Waiting),
    ("_bulkhead_waiting_queue_population", Metric::Waiting),
    ("_retry_callsSucceededNotRetried_total", Metric::GoodCalls),
    (
        "_retry_calls_succeeded_not_retried_total",
        Metric::GoodCalls,
    ),
    ("_circuitbreaker_callsSucceeded_total", Metric::GoodCalls),
    ("_circuitbreaker_calls_succeeded_total", Metric::GoodCalls),
    ("_timeout_callsNotTimedOut_total", Metric::GoodCalls),
    ("_timeout_calls_not_timed_out_total", Metric::GoodCalls),
    ("_bulkhead_callsAccepted_total", Metric::GoodCalls),
    ("_bulkhead_calls_accepted_total", Metric::GoodCalls),
];

/// Recognises a metric, and also returns the method if it is part of the name.
fn split(name: &str) -> Option<(Metric, Option<&str>)> {
    let rest = PREFIXES
        .iter()
        .find_map(|prefix| name.strip_prefix(*prefix))?;
    if let Some((_, metric)) = LABELLED.iter().find(|(labelled, _)| *labelled == rest) {
        return Some((*metric, None));
    }
    SUFFIXES
        .iter()
        .find_map(|&(suffix, metric)| Some((metric, Some(rest.strip_suffix(suffix)?))))
}

pub(super) fn kind(name: &str) -> Option<Kind> {
    match split(name)? {
        (Metric::State | Metric::Running | Metric::Waiting, _) => Some(Kind::Gauge),
        _ => Some(Kind::Counter),
    }
}

pub fn dependencies(exposition: &Exposition) -> Vec<ObservedDependency> {
    let mut methods = BTreeMap::<&str, Method>::new();
    for (series, count) in exposition.counts() {
        let Some((metric, in_name)) = split(series.name()) else {
            continue;
        };
        if let Some(name) = in_name
            .or_else(|| series.label("method"))
            .filter(|name| !name.is_empty())
        {
            methods.entry(name).or_default().add(metric, series, count);
        }
    }
    methods
        .into_iter()
        .map(|(name, method)| method.figures(name))
        .collect()
}

#[derive(Default)]
struct Method {
    breaker: Option<ObservedBreaker>,
    invocations: Sum,
    succeeded: Sum,
    failed: Sum,
    /// The calls that threw plus the calls that fell back, as reported before version 3. A call
    /// whose fallback threw is counted twice.
    bad_before_3: Sum,
    fallbacks: Sum,
    retries: Sum,
    rejected_by_breaker: Sum,
    rejected_by_bulkhead: Sum,
    running: Sum,
    waiting: Sum,
}

impl Method {
    fn add(&mut self, metric: Metric, series: &Series, count: Option<u64>) {
        // A series for another outcome adds nothing, but shows that the outcome is reported.
        let count_if = |label, value| {
            if series.label(label) == Some(value) {
                count
            } else {
                Some(0)
            }
        };
        match metric {
            Metric::State => {
                self.breaker = self
                    .breaker
                    .max(ObservedBreaker::if_current(series.label("state"), count))
            }
            Metric::Invocations => {
                self.invocations += count;
                let fallback = series.label("fallback");
                if matches!(fallback, Some("applied" | "notApplied")) {
                    self.fallbacks += count_if("fallback", "applied");
                }
                // A value that came from the fallback is not the dependency's success.
                match (series.label("result"), fallback) {
                    (Some("exceptionThrown"), _) | (_, Some("applied")) => self.failed += count,
                    (Some("valueReturned"), _) => self.succeeded += count,
                    _ => {}
                }
            }
            Metric::Retries => self.retries += count,
            Metric::BreakerCalls => {
                self.rejected_by_breaker += count_if("circuitBreakerResult", "circuitBreakerOpen")
            }
            Metric::BulkheadCalls => {
                self.rejected_by_bulkhead += count_if("bulkheadResult", "rejected")
            }
            Metric::Running => self.running += count,
            Metric::Waiting => self.waiting += count,
            Metric::Failures => self.bad_before_3 += count,
            Metric::Fallbacks => {
                self.fallbacks += count;
                self.bad_before_3 += count;
            }
            Metric::PreventedCalls => self.rejected_by_breaker += count,
            Metric::RejectedCalls => self.rejected_by_bulkhead += count,
            // SmallRye creates the counter of failures only at the first failure.
            Metric::GoodCalls => self.bad_before_3 += Some(0),
        }
    }

    fn figures(&self, name: &str) -> ObservedDependency {
        let ended = self.succeeded + self.failed;
        let (succeeded, failed) = match (self.invocations.get(), self.bad_before_3.get()) {
            (Some(calls), Some(bad)) => (Some(calls.saturating_sub(bad)), Some(bad.min(calls))),
            _ => (self.succeeded.part_of(ended), self.failed.part_of(ended)),
        };
        ObservedDependency {
            breaker: self.breaker,
            originals: self.invocations.get(),
            retries: self.retries.get().map(Range::exactly),
            fallbacks: self.fallbacks.get(),
            rejected: (self.rejected_by_breaker + self.rejected_by_bulkhead).get(),
            rejected_by_breaker: self.rejected_by_breaker.get(),
            rejected_by_bulkhead: self.rejected_by_bulkhead.get(),
            succeeded,
            failed,
            in_flight: self.running.get(),
            queued: self.waiting.get(),
            ..ObservedDependency::unreported(Source::MicroProfile, name.to_owned())
        }
    }
}
