//! Flattens a policy into a list of settings, including its defaults, and compares two such lists.
//! A diff made this way shows what changes in behaviour, however the two files were written.

use std::{
    collections::{HashMap, HashSet},
    fmt::Display,
    time::Duration,
};

use super::{
    Dependency, ErrorClass, HedgeAfter, Idempotent, Inbound, Policy, RateLimit, Route, Waivers,
    Window,
};
use crate::{quantity::format_duration, wire};

/// Appends settings whose paths share a prefix.
struct Collector<'a> {
    settings: &'a mut Vec<Setting>,
    /// The path of the current block, with a final dot. It is empty at the top level.
    prefix: String,
}

impl Collector<'_> {
    fn block(&mut self, name: &str) -> Collector<'_> {
        Collector {
            settings: self.settings,
            prefix: format!("{}{name}.", self.prefix),
        }
    }

    fn put(&mut self, name: &str, value: &dyn Display) {
        self.settings.push(Setting {
            field: format!("{}{name}", self.prefix),
            value: value.to_string(),
        });
    }

    fn put_optional(&mut self, name: &str, value: Option<impl Display>) {
        if let Some(value) = value {
            self.put(name, &value);
        }
    }

    fn put_duration(&mut self, name: &str, value: impl Into<Option<Duration>>) {
        self.put_optional(name, value.into().map(format_duration));
    }

    /// Adds a list in sorted order, because the order that its items were written in has no
    /// meaning.
    fn put_list(&mut self, name: &str, items: &[impl Display]) {
        let mut texts: Vec<_> = items.iter().map(ToString::to_string).collect();
        texts.sort();
        texts.dedup();
        self.put(name, &format_args!("[{}]", texts.join(", ")));
    }

    fn rate_limit(&mut self, limit: &RateLimit) {
        self.put("rate_limit.rate", &limit.rate);
        self.put("rate_limit.burst", &limit.burst);
        self.put_optional("rate_limit.scope", limit.is_quota().then_some(limit.scope));
    }

    fn waivers(&mut self, waivers: &Waivers) {
        for (rule, reason) in waivers {
            self.block("waive").put(rule.as_str(), reason);
        }
    }

    fn dependency(&mut self, dependency: &Dependency) {
        self.put("service", &dependency.service);
        self.put("required", &dependency.required);
        self.put("idempotent", &dependency.idempotent);
        self.put_duration("timeout", dependency.timeout);
        self.put_duration("connect_timeout", dependency.connect_timeout);
        self.put_duration("total_timeout", dependency.total_timeout);
        self.put_optional("stream", dependency.stream.then_some(true));
        self.idle_timeout(dependency.idle_timeout);
        self.put_optional("switch", dependency.switch.as_ref());
        self.put_optional("coalesce", dependency.coalesce.then_some(true));
        if let Some(cache) = dependency.cache {
            self.put_duration("cache.fresh_for", cache.fresh_for);
            self.put_duration("cache.stale_for", cache.stale_for);
        }
        if let Some(retry) = &dependency.retry {
            let mut block = self.block("retry");
            block.put("max_attempts", &retry.max_attempts);
            block.put_list("errors", &retry.errors);
            block.put_duration("backoff.base", retry.backoff.base);
            block.put_duration("backoff.max", retry.backoff.max);
            block.put("backoff.multiplier", &retry.backoff.multiplier);
            block.put("backoff.jitter", &retry.backoff.jitter);
            match &retry.budget {
                Some(budget) => {
                    block.put("budget.ratio", &budget.ratio);
                    block.put("budget.floor", &budget.floor);
                    block.put("budget.burst", &budget.burst);
                }
                None => block.put("budget", &"none"),
            }
            block.put_duration("min_time_left", retry.min_time_left);
        }
        if let Some(breaker) = &dependency.breaker {
            let mut block = self.block("breaker");
            block.put("window", &breaker.window);
            block.put("min_calls", &breaker.min_calls);
            block.put("failure_rate", &breaker.failure_rate);
            block.put_duration("open_for", breaker.open_for);
            block.put("probes", &breaker.probes);
            block.put_duration("slow_call", breaker.slow_call);
            block.put_optional("slow_rate", breaker.slow_call.map(|_| breaker.slow_rate));
            block.put("enforce", &breaker.enforce);
            block.put_optional("per_partition", breaker.per_partition.then_some(true));
        }
        if let Some(bulkhead) = &dependency.bulkhead {
            self.put_optional("bulkhead.max_concurrent", bulkhead.max_concurrent);
            self.put_optional("bulkhead.adaptive", bulkhead.adaptive.then_some(true));
            self.put("bulkhead.max_queued", &bulkhead.max_queued);
            self.put_duration(
                "bulkhead.max_wait",
                Some(bulkhead.max_wait).filter(|wait| !wait.is_zero()),
            );
        }
        if let Some(limit) = &dependency.rate_limit {
            self.rate_limit(limit);
        }
        self.put_optional("hedge.after", dependency.hedge);
        if let Some(fallback) = &dependency.fallback {
            self.put_list("fallback.errors", &fallback.errors);
            self.put_duration("fallback.max_staleness", fallback.max_staleness);
            self.put_optional("fallback.keeps", fallback.keeps.as_ref());
        }
        self.put("fan_out", &dependency.fan_out);
        self.put_optional("parallel_group", dependency.parallel_group.as_ref());
        for (layer, attempts) in &dependency.other_attempts {
            self.block("other_attempts").put(layer, attempts);
        }
        self.waivers(&dependency.waive);
    }

    /// Most policies carry no streams, so the default is left out.
    fn idle_timeout(&mut self, timeout: Duration) {
        if timeout != Inbound::default().idle_timeout {
            self.put_duration("idle_timeout", timeout);
        }
    }

    /// The first route that matches wins, so their order is a setting too.
    fn route_order(&mut self, names: Vec<String>) {
        if !names.is_empty() {
            self.put("routes", &format_args!("[{}]", names.join(", ")));
        }
    }

    /// Adds the settings in which a route differs from its dependency, and those of the mechanisms
    /// that it does not share with it.
    fn route(&mut self, route: &Route, dependency: &Dependency) {
        self.put("match", &route.pattern);
        let [own, inherited] = [&route.settings, dependency].map(|dependency| {
            let mut settings = Vec::new();
            Collector {
                settings: &mut settings,
                prefix: String::new(),
            }
            .dependency(dependency);
            settings
        });
        for setting in &own {
            let is_own = match setting.field.split('.').next() {
                Some("breaker") => route.has_own_breaker,
                Some("bulkhead") => route.has_own_bulkhead,
                Some("rate_limit") => route.has_own_rate_limit,
                Some("idempotent") => route.settings.declares_writes_idempotent,
                _ => false,
            };
            if is_own || !inherited.contains(setting) {
                self.put(&setting.field, &setting.value);
            }
        }
        for Setting { field, .. } in &inherited {
            if !own.iter().any(|setting| setting.field == *field) {
                self.put(field, &"none");
            }
        }
    }

    fn inbound(&mut self, inbound: &Inbound) {
        self.put_duration("deadline", inbound.deadline);
        self.idle_timeout(inbound.idle_timeout);
        self.put_optional("max_concurrent", inbound.max_concurrent);
        self.put_optional("adaptive", inbound.adaptive.then_some(true));
        if let Some(limit) = &inbound.rate_limit {
            self.rate_limit(limit);
            self.put("rate_limit.per_key", &limit.per_key);
        }
        self.put_duration("idempotency.keep", inbound.idempotency_keep);
        let mut names = Vec::new();
        for route in &inbound.routes {
            let name = route
                .name
                .as_ref()
                .map_or(route.pattern.to_string(), ToString::to_string);
            let mut block = self.block(&format!("routes.{name}"));
            block.put("match", &route.pattern);
            block.put_optional("priority", route.priority);
            block.put_duration("deadline", route.deadline);
            block.put_optional("stream", route.stream.then_some(true));
            block.put_optional("switch", route.switch.as_ref());
            if let Some(response) = &route.degraded_response {
                block.put("degraded_response.status", &response.status);
                block.put("degraded_response.type", &response.content_type);
                block.put("degraded_response.body", &response.body);
            }
            names.push(name);
        }
        self.route_order(names);
    }
}

impl Policy {
    /// Returns every setting in force, including defaults.
    pub fn settings(&self) -> Vec<Setting> {
        let mut settings = Vec::new();
        let mut root = Collector {
            settings: &mut settings,
            prefix: String::new(),
        };
        root.put("service", &self.service);
        root.put_optional("team", self.team.as_ref());
        root.put_optional("owner", self.owner.as_ref());
        root.put_optional("runbook", self.runbook.as_ref());
        root.block("inbound").inbound(&self.inbound);
        for (name, dependency) in &self.dependencies {
            let mut block = root.block(&format!("dependencies.{name}"));
            block.dependency(dependency);
            for route in &dependency.routes {
                block
                    .block("routes")
                    .block(route.name())
                    .route(route, dependency);
            }
            block.route_order(
                dependency
                    .routes
                    .iter()
                    .map(|route| route.name().into())
                    .collect(),
            );
        }
        for (name, switch) in &self.switches {
            let mut block = root.block(&format!("switches.{name}"));
            block.put("kind", &switch.kind);
            block.put("tier", &switch.tier);
            block.put_optional("users_lose", switch.users_lose.as_ref());
            block.put_optional("keeps", switch.keeps.as_ref());
            block.put_list("relieves", &switch.relieves);
            block.put_optional("runbook", switch.runbook.as_ref());
        }
        for (name, slo) in &self.slos {
            let mut block = root.block(&format!("slos.{name}"));
            block.put("target", &slo.target);
            block.put_duration("period", slo.period);
            block.put_duration("under", slo.under);
            block.put("degraded", &slo.degraded);
        }
        for (guard, number) in self.guards.iter().zip(1..) {
            let mut block = root.block(&format!("guards.{number}"));
            block.put("at_most", &guard.at_most);
            block.put_list("of", &guard.of);
            block.put("because", &guard.because);
        }
        root.waivers(&self.waive);
        settings
    }
}

/// Returns the settings that differ. Those that `after` has come first, in its order, and then
/// those that it drops.
pub fn diff(before: Option<&Policy>, after: &Policy) -> Vec<FieldChange> {
    let before = before.map(Policy::settings).unwrap_or_default();
    let after = after.settings();
    let old_values: HashMap<_, _> = before
        .iter()
        .map(|setting| (&setting.field, &setting.value))
        .collect();
    let kept_fields: HashSet<_> = after.iter().map(|setting| &setting.field).collect();
    let change_to = |field: &String, value: Option<&String>| FieldChange {
        field: field.clone(),
        before: old_values.get(field).map(|value| (*value).clone()),
        after: value.cloned(),
    };

    let mut changes = Vec::new();
    for Setting { field, value } in &after {
        if old_values.get(field) != Some(&value) {
            changes.push(change_to(field, Some(value)));
        }
    }
    for Setting { field, .. } in &before {
        if !kept_fields.contains(field) {
            changes.push(change_to(field, None));
        }
    }
    changes
}

impl Display for Idempotent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::No => "false",
            Self::Yes => "true",
            Self::Keyed => "keyed",
        })
    }
}

impl Display for ErrorClass {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Connect => "connect",
            Self::Timeout => "timeout",
            Self::Status(status) => return status.fmt(f),
            Self::ServerError => "5xx",
            Self::Transient => "transient",
            Self::Rejected => "rejected",
        })
    }
}

impl Display for Window {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Calls(calls) => write!(f, "{calls} calls"),
            Self::Time(time) => f.write_str(&format_duration(*time)),
        }
    }
}

impl Display for HedgeAfter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Fixed(time) => f.write_str(&format_duration(*time)),
            Self::P95 => f.write_str("p95"),
            Self::P99 => f.write_str("p99"),
        }
    }
}

wire! {
    /// One value that is in force.
    pub struct Setting {
        /// The path of the field in the policy.
        pub field: String,
        pub value: String,
    }

    /// A setting that differs between two versions of a policy, after the defaults of both are
    /// filled in.
    pub struct FieldChange {
        pub field: String,
        /// The earlier value, or null if the setting was not in force.
        pub before: Option<String>,
        /// The later value, or null if the setting is no longer in force.
        pub after: Option<String>,
    }
}
