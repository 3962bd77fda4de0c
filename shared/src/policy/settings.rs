//! A policy as the flat list of the values in force, defaults included, and the difference between two such lists.

use std::{
    collections::{HashMap, HashSet},
    fmt::Display,
    time::Duration,
};

use super::{Dependency, ErrorClass, HedgeAfter, Idempotent, Policy, RateLimit, Waivers, Window};
use crate::{quantity::written, wire};

/// Collects the settings under one path.
struct Under<'a>(&'a mut Vec<Setting>, String);

impl Under<'_> {
    fn block(&mut self, name: &str) -> Under<'_> {
        Under(self.0, format!("{}{name}.", self.1))
    }

    fn put(&mut self, name: &str, value: &dyn Display) {
        self.0.push(Setting { field: format!("{}{name}", self.1), value: value.to_string() });
    }

    fn maybe(&mut self, name: &str, value: Option<impl Display>) {
        value.into_iter().for_each(|value| self.put(name, &value));
    }

    fn time(&mut self, name: &str, value: impl Into<Option<Duration>>) {
        self.maybe(name, value.into().map(written));
    }

    /// In the order of their names, since the order that they were written in means nothing.
    fn list(&mut self, name: &str, items: &[impl Display]) {
        let mut words: Vec<_> = items.iter().map(ToString::to_string).collect();
        words.sort();
        words.dedup();
        self.put(name, &format_args!("[{}]", words.join(", ")));
    }

    fn rate_limit(&mut self, limit: &RateLimit) {
        self.put("rate_limit.rate", &limit.rate);
        self.put("rate_limit.burst", &limit.burst);
    }

    fn waivers(&mut self, waivers: &Waivers) {
        waivers.iter().for_each(|(rule, reason)| self.block("waive").put(rule.as_str(), reason));
    }

    fn dependency(&mut self, it: &Dependency) {
        self.put("service", &it.service);
        self.put("required", &it.required);
        self.put("idempotent", &it.idempotent);
        self.time("timeout", it.timeout);
        self.time("connect_timeout", it.connect_timeout);
        self.time("total_timeout", it.total_timeout);
        if let Some(retry) = &it.retry {
            let mut under = self.block("retry");
            under.put("max_attempts", &retry.max_attempts);
            under.list("errors", &retry.errors);
            under.time("backoff.base", retry.backoff.base);
            under.time("backoff.max", retry.backoff.max);
            under.put("backoff.multiplier", &retry.backoff.multiplier);
            under.put("backoff.jitter", &retry.backoff.jitter);
            match &retry.budget {
                Some(budget) => {
                    under.put("budget.ratio", &budget.ratio);
                    under.put("budget.floor", &budget.floor);
                    under.put("budget.burst", &budget.burst);
                }
                None => under.put("budget", &"none"),
            }
            under.time("min_time_left", retry.min_time_left);
        }
        if let Some(breaker) = &it.breaker {
            let mut under = self.block("breaker");
            under.put("window", &breaker.window);
            under.put("min_calls", &breaker.min_calls);
            under.put("failure_rate", &breaker.failure_rate);
            under.time("open_for", breaker.open_for);
            under.put("probes", &breaker.probes);
            under.time("slow_call", breaker.slow_call);
            under.maybe("slow_rate", breaker.slow_call.map(|_| breaker.slow_rate));
            under.put("enforce", &breaker.enforce);
        }
        if let Some(bulkhead) = &it.bulkhead {
            self.put("bulkhead.max_concurrent", &bulkhead.max_concurrent);
            self.put("bulkhead.max_queued", &bulkhead.max_queued);
            self.time("bulkhead.max_wait", Some(bulkhead.max_wait).filter(|wait| !wait.is_zero()));
        }
        it.rate_limit.iter().for_each(|limit| self.rate_limit(limit));
        self.maybe("hedge.after", it.hedge);
        if let Some(fallback) = &it.fallback {
            self.list("fallback.errors", &fallback.errors);
            self.time("fallback.max_staleness", fallback.max_staleness);
            self.maybe("fallback.keeps", fallback.keeps.as_ref());
        }
        self.put("fan_out", &it.fan_out);
        self.maybe("parallel_group", it.parallel_group.as_ref());
        it.other_attempts.iter().for_each(|(layer, most)| self.block("other_attempts").put(layer, most));
        self.waivers(&it.waive);
    }
}

impl Policy {
    pub fn settings(&self) -> Vec<Setting> {
        let mut settings = Vec::new();
        let mut root = Under(&mut settings, String::new());
        root.put("service", &self.service);
        root.maybe("owner", self.owner.as_ref());
        root.maybe("runbook", self.runbook.as_ref());
        let mut inbound = root.block("inbound");
        inbound.time("deadline", self.inbound.deadline);
        inbound.maybe("max_concurrent", self.inbound.max_concurrent);
        if let Some(limit) = &self.inbound.rate_limit {
            inbound.rate_limit(limit);
            inbound.put("rate_limit.per_key", &limit.per_key);
        }
        for (name, dependency) in &self.dependencies {
            root.block("dependencies").block(name).dependency(dependency);
        }
        for (name, switch) in &self.switches {
            let mut under = root.block(&format!("switches.{name}"));
            under.put("kind", &switch.kind);
            under.put("tier", &switch.tier);
            under.maybe("users_lose", switch.users_lose.as_ref());
            under.maybe("keeps", switch.keeps.as_ref());
            under.list("relieves", &switch.relieves);
            under.maybe("runbook", switch.runbook.as_ref());
        }
        for (name, slo) in &self.slos {
            let mut under = root.block(&format!("slos.{name}"));
            under.put("target", &slo.target);
            under.time("period", slo.period);
            under.time("under", slo.under);
            under.put("degraded", &slo.degraded);
        }
        root.waivers(&self.waive);
        settings
    }
}

/// The settings that differ: those of `after` in its order, and then those that it drops.
pub fn diff(before: Option<&Policy>, after: &Policy) -> Vec<FieldChange> {
    let (before, after) = (before.map(Policy::settings).unwrap_or_default(), after.settings());
    let old: HashMap<_, _> = before.iter().map(|it| (&it.field, &it.value)).collect();
    let kept: HashSet<_> = after.iter().map(|it| &it.field).collect();
    let change = |it: &Setting, after: Option<&String>| FieldChange {
        field: it.field.clone(),
        before: old.get(&it.field).map(|value| (*value).clone()),
        after: after.cloned(),
    };
    let set = after.iter().map(|it| change(it, Some(&it.value))).filter(|it| it.before != it.after);
    set.chain(before.iter().filter(|it| !kept.contains(&it.field)).map(|it| change(it, None))).collect()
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
            Self::Time(time) => f.write_str(&written(*time)),
        }
    }
}

impl Display for HedgeAfter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Fixed(time) => f.write_str(&written(*time)),
            Self::P95 => f.write_str("p95"),
            Self::P99 => f.write_str("p99"),
        }
    }
}

wire! {
    pub struct Setting {
        /// Its path in the policy.
        pub field: String,
        pub value: String,
    }

    /// Between two versions, with the defaults of both filled in.
    pub struct FieldChange {
        pub field: String,
        /// Null where it is not in force.
        pub before: Option<String>,
        pub after: Option<String>,
    }
}
