//! The cases from which the vectors are generated. A case gives only policies and traffic. What the
//! engine does with them is recorded. This module has the parts that the cases are built from.

mod adaptive;
mod audiences;
mod inbound;
mod mechanisms;
mod overrides;
mod quotas;
mod routes;
mod settings;
mod switches;

use fusebox_engine::Outcome;
use fusebox_shared::{Time, counters::Served, priority::Priority};
use serde_json::{Value, json};

pub use self::{
    adaptive::adaptive,
    audiences::audiences,
    inbound::inbound,
    mechanisms::{mechanisms, pairs},
    overrides::overrides,
    quotas::quotas,
    routes::routes,
    settings::settings,
    switches::switches,
};
use crate::case::{Action, CallPlan, Case, Reply};

const OK: Reply = reply(10, Outcome::Success);
const SLOW: Reply = reply(150, Outcome::Success);
const HANG: Reply = reply(60_000, Outcome::Success);
const BUSY: Reply = reply(5, Outcome::Status(503));
const UNREACHABLE: Reply = reply(1, Outcome::Connect);

const fn reply(after: u64, outcome: Outcome) -> Reply {
    Reply {
        after,
        outcome,
        retry_after: 0,
    }
}

fn plan(replies: &[Reply]) -> CallPlan {
    CallPlan {
        replies: replies.to_vec(),
        ..CallPlan::default()
    }
}

fn merge(into: &mut Value, more: &Value) {
    match more.as_object() {
        Some(fields) if into.is_object() => {
            for (key, value) in fields {
                merge(&mut into[key], value);
            }
        }
        _ => *into = more.clone(),
    }
}

/// Returns a policy whose one dependency has these settings, on top of some common ones.
fn policy(settings: &[Value]) -> Value {
    let mut db = json!({ "timeout": "200ms", "idempotent": true });
    for more in settings {
        merge(&mut db, more);
    }
    json!({ "service": "shop", "dependencies": { "db": db } })
}

fn engaged(kind: &str, target: &str, percent: u8) -> Value {
    json!({ "id": format!("{kind}-{target}"), "kind": kind, "target": target, "percent": percent })
}

impl Case {
    fn new(name: impl Into<String>, policy: Value) -> Self {
        Self {
            name: name.into(),
            random: 0.5,
            actions: Vec::new(),
        }
        .snapshot(0, policy, json!([]))
    }

    fn at(mut self, at: u64, action: Action) -> Self {
        self.actions.push((at, action));
        self
    }

    fn snapshot(self, at: u64, policy: Value, overrides: Value) -> Self {
        let earlier = self
            .actions
            .iter()
            .filter(|(_, action)| matches!(action, Action::Snapshot { .. }));
        let revision = earlier.count() as u64 + 1;
        self.at(
            at,
            Action::Snapshot {
                revision,
                policy,
                overrides,
            },
        )
    }

    fn change(self, at: u64, settings: &[Value]) -> Self {
        self.snapshot(at, policy(settings), json!([]))
    }

    /// Delivers the first policy again, with these overrides.
    fn engage(self, at: u64, overrides: Value) -> Self {
        let Action::Snapshot { policy, .. } = self.actions[0].1.clone() else {
            unreachable!()
        };
        self.snapshot(at, policy, overrides)
    }

    fn planned(self, at: u64, plan: CallPlan) -> Self {
        self.at(at, Action::Call(plan))
    }

    fn call(self, at: u64, replies: &[Reply]) -> Self {
        self.planned(at, plan(replies))
    }

    fn calls(self, times: impl IntoIterator<Item = u64>, replies: &[Reply]) -> Self {
        times
            .into_iter()
            .fold(self, |case, at| case.call(at, replies))
    }

    fn call_with(self, at: u64, options: Value, replies: &[Reply]) -> Self {
        self.planned(
            at,
            CallPlan {
                options,
                ..plan(replies)
            },
        )
    }

    fn request(self, at: u64, priority: Priority, takes: u64) -> Self {
        self.at(
            at,
            Action::Request {
                priority,
                cost: 1,
                key: None,
                allowed: None,
                takes,
                served: Served::Full,
            },
        )
    }

    fn check(self, at: u64, switch: &'static str, key: &str) -> Self {
        self.at(
            at,
            Action::Check {
                switch,
                key: Some(key.into()),
                random: 0.0,
            },
        )
    }
}

fn retry() -> Value {
    json!({ "retry": { "backoff": { "base": "40ms" } } })
}

fn budget() -> Value {
    json!({ "retry": { "backoff": { "base": "0ms" }, "budget": { "ratio": "50%", "floor": "0/s", "burst": 2 } } })
}

fn breaker() -> Value {
    json!({ "breaker": { "window": "4 calls", "min_calls": 3, "open_for": "1s", "probes": 1 } })
}

fn rate_limit() -> Value {
    json!({ "rate_limit": { "rate": "5/s", "burst": 4 } })
}

fn bulkhead() -> Value {
    json!({ "bulkhead": { "max_concurrent": 2, "max_queued": 1, "max_wait": "100ms" } })
}

fn hedge() -> Value {
    json!({ "hedge": { "after": "50ms" } })
}
