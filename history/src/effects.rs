//! Estimates what overrides may have done to a service's traffic.
//!
//! An SLO counts a request that an override refused as bad, like any other. Agents do not say which
//! requests those were, but they do count each refusal. This module keeps those counts for as long
//! as a paging alert looks back, so that an override's own harm can be told from other trouble.

use std::{collections::BTreeMap, ops::Range};

use fusebox_api::{Figure, Reporter};
use fusebox_shared::counters::Counter;

use crate::{HOUR, Key, MINUTE, MetricValues, Subject, floor};

/// Steps that are older than this are merged into minutes, as the steps of SLOs are.
const FINE_FOR: i64 = 6 * MINUTE;
/// The longest window of a paging alert.
const KEPT_FOR: i64 = 6 * HOUR;

/// The counts for one period of time.
#[derive(Clone, Default, PartialEq)]
pub struct Effects {
    /// Checks of any switch that said not to run the feature.
    pub switch_refusals: u64,
    /// Requests that were answered, but with something left out.
    pub degraded: u64,
    pub fallbacks: u64,
    /// Attempts at any dependency that failed or were rejected.
    failed_attempts: u64,
    /// Retries, and hedges that won. Each may stand for a failed attempt that did not end its call.
    further_attempts: u64,
    /// Requests that were shed, by an override or by a limit.
    pub shed: u64,
    /// Retries that were not made because an override had stopped them.
    pub skipped_retries: u64,
    /// The calls that each dependency's breaker rejected, whether it was forced open or had opened
    /// by itself.
    pub breaker_rejections: BTreeMap<String, u64>,
}

impl Effects {
    /// Counts the calls whose callers got an error, because neither another attempt nor a fallback
    /// saved them.
    pub fn failed_calls(&self) -> u64 {
        self.failed_attempts
            .saturating_sub(self.further_attempts)
            .saturating_sub(self.fallbacks)
    }

    fn of(subject: &Subject, values: &MetricValues) -> Self {
        let mut effects = Self::default();
        match subject {
            Subject::Presence => effects.switch_refusals = values.or_zero(Figure::SwitchRefusals),
            Subject::Requests => {
                effects.degraded = values.or_zero(Figure::Degraded);
                effects.shed = values.or_zero(Figure::Shed);
            }
            Subject::Dependency(name) => {
                effects.fallbacks = values
                    .sum(Counter::FALLBACKS, Figure::OtherFallbacks)
                    .unwrap_or(0);
                let failures = values
                    .sum(Counter::FAILURES, Figure::OtherFailures)
                    .unwrap_or(0);
                let rejected = values
                    .sum(Counter::REJECTIONS, Figure::OtherRejections)
                    .unwrap_or(0);
                effects.failed_attempts = failures.saturating_add(rejected);
                effects.further_attempts = values
                    .or_zero(Counter::Retries)
                    .saturating_add(values.or_zero(Counter::HedgesWon));
                effects.skipped_retries = values.or_zero(Counter::RetriesSkippedForOverride);
                let rejections = values.or_zero(Counter::RejectedByBreaker);
                if rejections > 0 {
                    effects.breaker_rejections.insert(name.clone(), rejections);
                }
            }
            Subject::Slice(name) => {
                let rejections = values.or_zero(Counter::RejectedByBreaker);
                if rejections > 0 {
                    effects.breaker_rejections.insert(name.clone(), rejections);
                }
            }
            Subject::Slo(_) => {}
        }
        effects
    }

    fn add(&mut self, other: &Self) {
        self.switch_refusals = self.switch_refusals.saturating_add(other.switch_refusals);
        self.degraded = self.degraded.saturating_add(other.degraded);
        self.fallbacks = self.fallbacks.saturating_add(other.fallbacks);
        self.failed_attempts = self.failed_attempts.saturating_add(other.failed_attempts);
        self.further_attempts = self.further_attempts.saturating_add(other.further_attempts);
        self.shed = self.shed.saturating_add(other.shed);
        self.skipped_retries = self.skipped_retries.saturating_add(other.skipped_retries);
        for (dependency, rejections) in &other.breaker_rejections {
            let sum = self
                .breaker_rejections
                .entry(dependency.clone())
                .or_default();
            *sum = sum.saturating_add(*rejections);
        }
    }
}

/// One service's effects over time. A step with no effects is not stored.
#[derive(Default)]
pub struct EffectLog {
    /// The steps, keyed by their start times.
    steps: BTreeMap<i64, Effects>,
    /// Before this time, counts may be missing.
    complete_since: i64,
}

impl EffectLog {
    /// Records the 5 s steps of one series. Only agents obey overrides, so other reporters are
    /// ignored.
    pub fn record(&mut self, (subject, reporter): &Key, steps: &BTreeMap<i64, MetricValues>) {
        if *reporter != Reporter::Agent {
            return;
        }
        for (start, values) in steps {
            // History that an earlier release saved has no count of refusals.
            if *subject == Subject::Presence && values.get(Figure::SwitchRefusals).is_none() {
                self.mark_incomplete_before(*start);
            }
            let effects = Effects::of(subject, values);
            if effects != Effects::default() {
                self.steps.entry(*start).or_default().add(&effects);
            }
        }
    }

    pub fn mark_incomplete_before(&mut self, time: i64) {
        self.complete_since = self.complete_since.max(time);
    }

    pub fn complete_since(&self) -> i64 {
        self.complete_since
    }

    /// Merges old steps into minutes, and drops those that no alert looks at.
    pub fn compact(&mut self, now: i64) {
        self.steps.retain(|start, _| *start >= now - KEPT_FOR);
        let old: Vec<_> = self
            .steps
            .extract_if(..now - FINE_FOR, |start, _| start % MINUTE != 0)
            .collect();
        for (start, effects) in old {
            self.steps
                .entry(floor(start, MINUTE))
                .or_default()
                .add(&effects);
        }
    }

    /// Sums the steps that start within `range`.
    pub fn sum(&self, range: Range<i64>) -> Effects {
        let mut sum = Effects::default();
        for (_, effects) in self
            .steps
            .range(range.start..)
            .take_while(|(start, _)| **start < range.end)
        {
            sum.add(effects);
        }
        sum
    }
}
