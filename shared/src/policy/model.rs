//! Models a valid policy with its defaults filled in, so that the code which enforces a policy
//! never has to validate it. A mechanism that is `None` is not in force.
//!
//! `docs/policy.md` says what each field means.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{RequestPattern, RouteMatch};
use crate::{
    Name,
    priority::Priority,
    quantity::{Rate, Ratio},
    slice, string_enum,
    switch::SwitchKind,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub service: Name,
    pub team: Option<Name>,
    pub owner: Option<String>,
    pub runbook: Option<String>,
    pub inbound: Inbound,
    pub dependencies: BTreeMap<Name, Dependency>,
    pub switches: BTreeMap<Name, Switch>,
    pub slos: BTreeMap<Name, Slo>,
    pub guards: Vec<Guard>,
    pub waive: Waivers,
}

/// How long a stream may be silent, unless the policy says otherwise.
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(300);

impl Policy {
    /// Whether agents do the same under both policies. Only the server acts on a team and guards.
    pub fn behaves_like(&self, other: &Self) -> bool {
        let for_agents = |policy: &Self| Self {
            team: None,
            guards: Vec::new(),
            ..policy.clone()
        };
        for_agents(self) == for_agents(other)
    }

    pub fn routes(&self) -> impl Iterator<Item = &Route> {
        let dependencies = self.dependencies.values();
        dependencies.flat_map(|dependency| &dependency.routes)
    }

    pub fn route(&self, full_name: &str) -> Option<&Route> {
        let (dependency, _) = full_name.rsplit_once('.')?;
        let mut routes = self.dependencies.get(dependency)?.routes.iter();
        routes.find(|route| route.full_name.as_str() == full_name)
    }

    /// Returns the switches that agents enforce through the policy, with no check in the service's
    /// code.
    pub fn enforced_switches(&self) -> BTreeSet<&Name> {
        let dependencies = self.dependencies.values();
        let calls = dependencies.flat_map(|dependency| dependency.with_routes());
        let inbound = self.inbound.routes.iter().map(|route| &route.switch);
        inbound
            .chain(calls.map(|settings| &settings.switch))
            .flatten()
            .collect()
    }

    /// Returns the settings of a dependency, or of one of its [slices](slice).
    pub fn call_settings(&self, name: &str) -> Option<&Dependency> {
        let owner = slice::without_partition(name);
        let route = || self.route(owner).map(|route| &route.settings);
        self.dependencies.get(owner).or_else(route)
    }

    /// Returns each quota with its dependency or route. The inbound one has none.
    pub fn quotas(&self) -> impl Iterator<Item = (Option<&Name>, &RateLimit)> {
        let dependencies = self.dependencies.iter();
        let own_routes = self.routes().filter(|route| route.has_own_rate_limit);
        let calls = dependencies.chain(own_routes.map(|route| (&route.full_name, &route.settings)));
        std::iter::once((None, &self.inbound.rate_limit))
            .chain(calls.map(|(name, settings)| (Some(name), &settings.rate_limit)))
            .filter_map(|(name, limit)| Some((name, limit.as_ref()?)))
            .filter(|(_, limit)| limit.is_quota())
    }

    /// Returns the dependency that a [slice] belongs to.
    pub fn dependency_of<'a>(&self, slice: &'a str) -> &'a str {
        slice::dependency_of(slice, |name| self.dependencies.contains_key(name))
    }
}

/// The reason for each lint rule that is waived.
pub type Waivers = BTreeMap<Rule, String>;

#[derive(Clone, Debug, PartialEq)]
pub struct Inbound {
    pub deadline: Option<Duration>,
    pub idle_timeout: Duration,
    pub max_concurrent: Option<u32>,
    pub adaptive: bool,
    pub rate_limit: Option<RateLimit>,
    /// How long the response to a keyed write is kept, if such writes are to run only once.
    pub idempotency_keep: Option<Duration>,
    pub routes: Vec<InboundRoute>,
}

impl Default for Inbound {
    fn default() -> Self {
        Self {
            deadline: None,
            idle_timeout: DEFAULT_IDLE_TIMEOUT,
            max_concurrent: None,
            adaptive: false,
            rate_limit: None,
            idempotency_keep: None,
            routes: Vec::new(),
        }
    }
}

impl Inbound {
    /// Returns the routes that a request can take. The settings of the first apply, and the
    /// switches of all.
    pub fn routes_for<'a>(
        &'a self,
        method: &str,
        path: &str,
    ) -> impl Iterator<Item = &'a InboundRoute> + use<'a> {
        let patterns = self.routes.iter().map(|route| &route.pattern);
        let found = RouteMatch::find(patterns, method, path);
        found.all().map(|position| &self.routes[position])
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct InboundRoute {
    pub name: Option<Name>,
    pub pattern: RequestPattern,
    pub priority: Option<Priority>,
    pub deadline: Option<Duration>,
    pub stream: bool,
    pub switch: Option<Name>,
    pub degraded_response: Option<DegradedResponse>,
}

/// The answer to a request that a route's switch degrades.
#[derive(Clone, Debug, PartialEq)]
pub struct DegradedResponse {
    pub status: u16,
    pub content_type: String,
    pub body: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RateLimit {
    pub rate: Rate,
    pub burst: u32,
    /// Only an inbound limit can be per key.
    pub per_key: bool,
    pub scope: Scope,
}

string_enum! {
    /// Whom a rate limit is for. One that is for the whole fleet is called a quota.
    pub enum Scope {
        Instance = "instance",
        Fleet = "fleet",
    }
}

impl RateLimit {
    /// A quota's default burst is this many seconds of its rate, which adds 4% to any 10 s.
    pub const QUOTA_BURST_SECONDS: f64 = 0.4;

    pub fn is_quota(&self) -> bool {
        self.scope == Scope::Fleet
    }

    /// Returns how many instances can hold a share of a quota at once. Each needs room for a whole
    /// token, and together they may save up no more than the burst.
    pub fn max_holders(&self) -> u32 {
        self.burst
            .max((self.rate.per_second() * Self::QUOTA_BURST_SECONDS) as u32)
    }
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
    pub stream: bool,
    pub idle_timeout: Duration,
    pub switch: Option<Name>,
    /// For a route that has a switch of its own, this is its dependency's, which still applies.
    pub inherited_switch: Option<Name>,
    pub coalesce: bool,
    pub cache: Option<Cache>,
    /// True for a route that itself says `idempotent: true`, which then covers a POST or a PATCH.
    pub declares_writes_idempotent: bool,
    pub routes: Vec<Route>,
    pub waive: Waivers,
}

/// Some of a dependency's calls, which have settings of their own.
#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    /// The dependency's name and the route's, as in `payments.charge`.
    pub full_name: Name,
    pub pattern: RequestPattern,
    /// The dependency's settings with the route's changes. They have no routes.
    pub settings: Dependency,
    pub has_own_breaker: bool,
    pub has_own_bulkhead: bool,
    pub has_own_rate_limit: bool,
}

impl Route {
    pub fn name(&self) -> &str {
        self.full_name.rsplit('.').next().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cache {
    pub fresh_for: Duration,
    /// For this long after `fresh_for`, an answer is still served while it is refreshed.
    pub stale_for: Duration,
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
            stream: false,
            idle_timeout: DEFAULT_IDLE_TIMEOUT,
            switch: None,
            inherited_switch: None,
            coalesce: false,
            cache: None,
            declares_writes_idempotent: false,
            routes: Vec::new(),
            waive: Waivers::new(),
        }
    }

    /// Returns the switches that can degrade a call with these settings.
    pub fn switches(&self) -> impl Iterator<Item = &Name> {
        self.inherited_switch.iter().chain(&self.switch)
    }

    /// Returns these settings, and then those of each route.
    pub fn with_routes(&self) -> impl Iterator<Item = &Self> {
        let routes = self.routes.iter().map(|route| &route.settings);
        std::iter::once(self).chain(routes)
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

impl Default for Retry {
    fn default() -> Self {
        use ErrorClass::{Connect, Status, Timeout};
        Self {
            max_attempts: 3,
            errors: vec![
                Connect,
                Timeout,
                Status(429),
                Status(502),
                Status(503),
                Status(504),
            ],
            backoff: Backoff::default(),
            budget: Some(Budget::default()),
            min_time_left: Duration::ZERO,
        }
    }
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
    pub per_partition: bool,
}

impl Default for Breaker {
    fn default() -> Self {
        Self {
            window: Window::Calls(100),
            min_calls: 20,
            failure_rate: Ratio(50.0),
            open_for: Duration::from_secs(10),
            probes: 5,
            slow_call: None,
            slow_rate: Ratio(100.0),
            enforce: true,
            per_partition: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Window {
    Calls(u32),
    Time(Duration),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Bulkhead {
    /// Only an adaptive bulkhead can do without this.
    pub max_concurrent: Option<u32>,
    pub adaptive: bool,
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

impl Default for Fallback {
    fn default() -> Self {
        use ErrorClass::{Connect, Rejected, ServerError, Status, Timeout, Transient};
        Self {
            errors: vec![
                Connect,
                Timeout,
                Status(429),
                ServerError,
                Transient,
                Rejected,
            ],
            max_staleness: None,
            keeps: None,
        }
    }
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

/// Limits how many of some switches and dependencies may be out of use at once.
#[derive(Clone, Debug, PartialEq)]
pub struct Guard {
    pub at_most: u32,
    pub of: Vec<Name>,
    pub because: String,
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
        QuotaTooSmall = "quota-too-small",
    }
}
