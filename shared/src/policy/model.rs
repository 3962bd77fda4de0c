//! Models a valid policy with its defaults filled in, so that the code which enforces a policy
//! never has to validate it. A mechanism that is `None` is not in force.
//!
//! `docs/policy.md` says what each field means.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    Name,
    quantity::{Rate, Ratio},
    string_enum,
    switch::SwitchKind,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub service: Name,
    pub owner: Option<String>,
    pub runbook: Option<String>,
    pub inbound: Inbound,
    pub dependencies: BTreeMap<Name, Dependency>,
    pub switches: BTreeMap<Name, Switch>,
    pub slos: BTreeMap<Name, Slo>,
    pub waive: Waivers,
}

/// The reason for each lint rule that is waived.
pub type Waivers = BTreeMap<Rule, String>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inbound {
    pub deadline: Option<Duration>,
    pub max_concurrent: Option<u32>,
    pub rate_limit: Option<RateLimit>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RateLimit {
    pub rate: Rate,
    pub burst: u32,
    /// Only an inbound limit can be per key.
    pub per_key: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Dependency {
    pub service: Name,
    pub required: bool,
    pub idempotent: Idempotent,
    pub fan_out: u32,
    pub parallel_group: Option<Name>,
    pub other_attempts: BTreeMap<Name, u32>,
    pub timeout: Duration,
    pub connect_timeout: Option<Duration>,
    pub total_timeout: Option<Duration>,
    pub retry: Option<Retry>,
    pub breaker: Option<Breaker>,
    pub bulkhead: Option<Bulkhead>,
    pub rate_limit: Option<RateLimit>,
    pub hedge: Option<HedgeAfter>,
    pub fallback: Option<Fallback>,
    pub waive: Waivers,
}

impl Dependency {
    /// Returns the settings for a dependency that the policy does not name: a 30 s timeout, and
    /// nothing else.
    pub fn undeclared() -> Self {
        Self {
            service: Name::literal("undeclared"),
            required: true,
            idempotent: Idempotent::No,
            fan_out: 1,
            parallel_group: None,
            other_attempts: BTreeMap::new(),
            timeout: Duration::from_secs(30),
            connect_timeout: None,
            total_timeout: None,
            retry: None,
            breaker: None,
            bulkhead: None,
            rate_limit: None,
            hedge: None,
            fallback: None,
            waive: Waivers::new(),
        }
    }

    /// Returns the budget that retries and hedges share. A dependency that has a hedge but no
    /// `retry` block gets the default budget.
    pub fn budget(&self) -> Option<Budget> {
        match &self.retry {
            Some(retry) => retry.budget.clone(),
            None => self.hedge.map(|_| Budget::default()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Idempotent {
    No,
    Yes,
    Keyed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Retry {
    pub max_attempts: u32,
    pub errors: Vec<ErrorClass>,
    pub backoff: Backoff,
    pub budget: Option<Budget>,
    pub min_time_left: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorClass {
    Connect,
    Timeout,
    Status(u16),
    /// Any status from 500 to 599, which a policy writes as `5xx`.
    ServerError,
    Transient,
    /// The caller's own breaker, bulkhead or rate limit refused the call.
    Rejected,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Backoff {
    pub base: Duration,
    pub max: Duration,
    pub multiplier: f64,
    pub jitter: Jitter,
}

impl Default for Backoff {
    fn default() -> Self {
        Self {
            base: Duration::from_millis(50),
            max: Duration::from_secs(1),
            multiplier: 2.0,
            jitter: Jitter::Full,
        }
    }
}

string_enum! {
    pub enum Jitter {
        Full = "full",
        Equal = "equal",
        Decorrelated = "decorrelated",
        None = "none",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    pub ratio: Ratio,
    pub floor: Rate,
    pub burst: u32,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            ratio: Ratio(10.0),
            floor: Rate(1.0),
            burst: 10,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Breaker {
    pub window: Window,
    pub min_calls: u32,
    pub failure_rate: Ratio,
    pub open_for: Duration,
    pub probes: u32,
    pub slow_call: Option<Duration>,
    pub slow_rate: Ratio,
    pub enforce: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Window {
    Calls(u32),
    Time(Duration),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Bulkhead {
    pub max_concurrent: u32,
    pub max_queued: u32,
    pub max_wait: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HedgeAfter {
    Fixed(Duration),
    P95,
    P99,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fallback {
    pub errors: Vec<ErrorClass>,
    pub max_staleness: Option<Duration>,
    pub keeps: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Switch {
    pub kind: SwitchKind,
    pub tier: u32,
    pub users_lose: Option<String>,
    pub keeps: Option<String>,
    pub relieves: Vec<Name>,
    pub runbook: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Slo {
    pub target: Ratio,
    pub period: Duration,
    pub under: Option<Duration>,
    pub degraded: Degraded,
}

string_enum! {
    /// How an SLO counts a degraded answer.
    pub enum Degraded {
        Good = "good",
        Bad = "bad",
    }
}

string_enum! {
    /// The lint rules that a policy can waive.
    pub enum Rule {
        RetryAmplification = "retry-amplification",
        RetryOwner = "retry-owner",
        CallCycle = "call-cycle",
        DeadlineOverrun = "deadline-overrun",
        UnreachableRetry = "unreachable-retry",
        ChildOutlivesParent = "child-outlives-parent",
        UnsafeRetry = "unsafe-retry",
        RetryWithoutJitter = "retry-without-jitter",
        RetryWithoutBudget = "retry-without-budget",
        BreakerCannotTrip = "breaker-cannot-trip",
        MissingIsolation = "missing-isolation",
        NoDegradedMode = "no-degraded-mode",
        UnsafeFallback = "unsafe-fallback",
        BulkheadTooSmall = "bulkhead-too-small",
        TightTimeout = "tight-timeout",
    }
}
