//! MicroProfile Fault Tolerance, as SmallRye exports it. Each guarded `method` is one dependency.

use std::collections::BTreeMap;

use super::{Exposition, Kind, ObservedBreaker, ObservedDependency, Range, Source, series::Series, sum::Sum};

/// From SmallRye 6.2. `ft_circuitbreaker_state_total` is the time spent in each state, and no substitute.
const STATE: &str = "ft_circuitbreaker_state_current";
const INVOCATIONS: &str = "ft_invocations_total";
const RETRIES: &str = "ft_retry_retries_total";
const BREAKER_CALLS: &str = "ft_circuitbreaker_calls_total";
const BULKHEAD_CALLS: &str = "ft_bulkhead_calls_total";
const RUNNING: &str = "ft_bulkhead_executionsRunning";
const WAITING: &str = "ft_bulkhead_executionsWaiting";

pub(super) fn kind(name: &str) -> Option<Kind> {
    match name {
        INVOCATIONS | RETRIES | BREAKER_CALLS | BULKHEAD_CALLS => Some(Kind::Counter),
        STATE | RUNNING | WAITING => Some(Kind::Gauge),
        _ => None,
    }
}

pub fn dependencies(exposition: &Exposition) -> impl ExactSizeIterator<Item = ObservedDependency> {
    let mut methods = BTreeMap::<&str, Method>::new();
    for (series, count) in exposition.counts() {
        if let Some(name) = kind(series.name()).and_then(|_| series.label("method")) {
            methods.entry(name).or_default().add(series, count);
        }
    }
    methods.into_iter().map(|(name, method)| method.figures(name))
}

#[derive(Default)]
struct Method {
    breaker: Option<ObservedBreaker>,
    invocations: Sum,
    succeeded: Sum,
    failed: Sum,
    fallbacks: Sum,
    retries: Sum,
    rejected_by_breaker: Sum,
    rejected_by_bulkhead: Sum,
    running: Sum,
    waiting: Sum,
}

impl Method {
    fn add(&mut self, series: &Series, count: Option<u64>) {
        // A series for another outcome adds nothing, but shows that the outcome is reported.
        let count_if = |label, value| if series.label(label) == Some(value) { count } else { Some(0) };
        match series.name() {
            STATE => {
                self.breaker = self.breaker.max(ObservedBreaker::if_current(series.label("state"), count))
            }
            INVOCATIONS => {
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
            RETRIES => self.retries += count,
            BREAKER_CALLS => {
                self.rejected_by_breaker += count_if("circuitBreakerResult", "circuitBreakerOpen")
            }
            BULKHEAD_CALLS => self.rejected_by_bulkhead += count_if("bulkheadResult", "rejected"),
            RUNNING => self.running += count,
            WAITING => self.waiting += count,
            _ => {}
        }
    }

    fn figures(&self, name: &str) -> ObservedDependency {
        let ended = self.succeeded + self.failed;
        ObservedDependency {
            breaker: self.breaker,
            originals: self.invocations.get(),
            retries: self.retries.get().map(Range::exactly),
            fallbacks: self.fallbacks.get(),
            rejected: (self.rejected_by_breaker + self.rejected_by_bulkhead).get(),
            rejected_by_breaker: self.rejected_by_breaker.get(),
            rejected_by_bulkhead: self.rejected_by_bulkhead.get(),
            succeeded: self.succeeded.part_of(ended),
            failed: self.failed.part_of(ended),
            in_flight: self.running.get(),
            queued: self.waiting.get(),
            ..ObservedDependency::unreported(Source::MicroProfile, name.to_owned())
        }
    }
}
