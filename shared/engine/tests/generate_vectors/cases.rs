//! The cases from which the vectors are generated. A case gives only policies and traffic. What the
//! engine does with them is recorded.

use fusebox_engine::Outcome;
use fusebox_shared::{Time, counters::Served, priority::Priority};
use serde_json::{Value, json};

use crate::recorder::{Action, CallPlan, Case, Reply};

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

/// Lists each mechanism with the settings that turn it on. The caller's deadline needs none.
fn all_mechanisms() -> [(&'static str, Value); 9] {
    [
        ("deadline", json!({})),
        ("total_timeout", json!({ "total_timeout": "160ms" })),
        ("budget", budget()),
        ("retry", retry()),
        ("breaker", breaker()),
        ("rate_limit", rate_limit()),
        ("bulkhead", bulkhead()),
        ("hedge", hedge()),
        ("fallback", json!({ "fallback": {} })),
    ]
}

/// Runs the same traffic under any mechanisms: a burst of slow calls, an outage, and a recovery.
fn under(mechanisms: &[&(&str, Value)]) -> Case {
    let (names, settings): (Vec<&str>, Vec<Value>) = mechanisms.iter().copied().cloned().unzip();
    let options = if names.contains(&"deadline") {
        json!({ "allowed": 90 })
    } else {
        json!({})
    };
    let traffic: [(u64, &[Reply]); 9] = [
        (0, &[SLOW, OK]),
        (1, &[HANG, BUSY, OK]),
        (2, &[OK]),
        (3, &[BUSY, OK]),
        (600, &[BUSY]),
        (620, &[UNREACHABLE]),
        (640, &[BUSY, OK]),
        (2000, &[SLOW]),
        (2001, &[OK]),
    ];
    let mut case = Case::new(names.join(" + "), policy(&settings));
    for (at, replies) in traffic {
        case = case.call_with(at, options.clone(), replies);
    }
    case
}

pub fn pairs() -> Vec<Case> {
    let mechanisms = all_mechanisms();
    let mut cases = Vec::new();
    for (index, first) in mechanisms.iter().enumerate() {
        for second in &mechanisms[index + 1..] {
            cases.push(under(&[first, second]));
        }
    }
    cases
}

pub fn mechanisms() -> Vec<Case> {
    let mut cases: Vec<Case> = all_mechanisms()
        .iter()
        .map(|mechanism| under(&[mechanism]))
        .collect();
    cases.extend(retry_cases());
    cases.extend(breaker_cases());
    cases.extend(hedge_cases());
    cases.extend(body_cases());
    let listed = json!({ "fallback": { "errors": [401, "timeout", "transient"] } });
    cases.extend([
        Case::new("an undeclared dependency", json!({ "service": "shop" })).call(0, &[HANG]),
        Case::new("no time left", policy(&[])).call_with(0, json!({ "allowed": 0 }), &[OK]),
        Case::new(
            "a call that is cancelled in flight or in the queue",
            policy(&[bulkhead()]),
        )
        .call(0, &[SLOW])
        .planned(
            0,
            CallPlan {
                cancel_after: Some(50),
                ..plan(&[HANG])
            },
        )
        .planned(
            1,
            CallPlan {
                cancel_after: Some(10),
                ..plan(&[OK])
            },
        )
        .call(20, &[OK]),
        Case::new(
            "only listed errors fall back, and 401 never does",
            policy(&[listed]),
        )
        .call(0, &[reply(1, Outcome::Status(401))])
        .call(10, &[reply(1, Outcome::Transient)])
        .call(20, &[reply(1, Outcome::Business)])
        .call(30, &[reply(1, Outcome::Unclassified)])
        .call(40, &[BUSY]),
    ]);
    cases
}

fn retry_cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for jitter in ["none", "full", "equal", "decorrelated"] {
        let backoff = json!({ "base": "160ms", "max": "480ms", "jitter": jitter });
        let settings = json!({ "retry": { "max_attempts": 4, "backoff": backoff } });
        cases.push(Case {
            random: 0.25,
            ..Case::new(format!("jitter {jitter}"), policy(&[settings])).call(0, &[BUSY])
        });
    }
    for idempotent in [json!(false), json!(true), json!("keyed")] {
        let settings = json!({ "idempotent": idempotent });
        cases.push(
            Case::new(
                format!("idempotent: {idempotent}"),
                policy(&[retry(), settings]),
            )
            .call(0, &[BUSY, OK])
            .call(100, &[UNREACHABLE, OK])
            .call_with(200, json!({ "idempotent": false }), &[BUSY, OK])
            .call_with(300, json!({ "keyed": true }), &[BUSY, OK])
            .call_with(400, json!({ "replayable": false }), &[UNREACHABLE, OK]),
        );
    }
    let throttled = |retry_after| Reply {
        retry_after,
        ..reply(5, Outcome::Status(429))
    };
    let needs_time = json!({ "total_timeout": "250ms", "retry": { "min_time_left": "200ms" } });
    cases.extend([
        Case::new("retry_after", policy(&[retry()]))
            .call(0, &[throttled(1), OK])
            .call(100, &[throttled(30_000), OK])
            .call(200, &[throttled(30_001), OK])
            .call_with(300, json!({ "allowed": 500 }), &[throttled(500), OK]),
        Case::new("min_time_left", policy(&[retry(), needs_time])).call(0, &[BUSY]),
        Case::new("the choice of error", policy(&[retry()]))
            .call(0, &[BUSY, reply(5, Outcome::Status(502)), HANG])
            .call(1000, &[HANG, UNREACHABLE])
            .call(2000, &[UNREACHABLE, HANG]),
        Case::new(
            "the budget's floor",
            policy(&[
                budget(),
                json!({ "retry": { "budget": { "floor": "2/s" } } }),
            ]),
        )
        .calls([0, 400, 600], &[BUSY]),
    ]);
    cases
}

fn breaker_cases() -> Vec<Case> {
    let with = |fields: Value| policy(&[breaker(), json!({ "breaker": fields })]);
    vec![
        Case::new("a window of time", with(json!({ "window": "1s" })))
            .calls([0, 500, 1000, 1100, 1200], &[BUSY]),
        Case::new(
            "slow calls and slow probes",
            with(json!({ "slow_call": "100ms", "slow_rate": "60%" })),
        )
        .call(0, &[OK])
        .calls([20, 200, 400, 1500, 1700], &[SLOW]),
        Case::new(
            "probes that fail, are cancelled, and succeed",
            with(json!({ "probes": 2 })),
        )
        .calls([0, 10, 20, 1100], &[BUSY])
        .planned(
            2200,
            CallPlan {
                cancel_after: Some(5),
                ..plan(&[HANG])
            },
        )
        .calls([2201, 2202, 2206, 2300], &[OK]),
        Case::new(
            "a result from before a transition",
            policy(&[breaker(), json!({ "timeout": "5s" })]),
        )
        .call(0, &[reply(1200, Outcome::Status(503))])
        .calls([1, 10, 20], &[BUSY])
        .call(1100, &[SLOW]),
        Case::new(
            "a breaker that is not enforced",
            with(json!({ "enforce": false })),
        )
        .calls([0, 10, 20, 30], &[BUSY]),
    ]
}

fn hedge_cases() -> Vec<Case> {
    let mut percentile = Case::new(
        "a hedge after the p95",
        policy(&[json!({ "hedge": { "after": "p95" } })]),
    );
    for millis in 1..=20 {
        percentile = percentile.call(millis * 100, &[reply(millis, Outcome::Success)]);
    }
    vec![
        percentile.call(3000, &[SLOW, OK]),
        Case::new("the hedge race", policy(&[hedge()]))
            .call(0, &[HANG, reply(10, Outcome::Status(404))])
            .call(
                1000,
                &[reply(60, Outcome::Status(503)), reply(30, Outcome::Success)],
            )
            .call(2000, &[HANG])
            .call_with(3000, json!({ "idempotent": false }), &[SLOW]),
        Case::new(
            "a retry waits as long as either leg was asked to",
            policy(&[hedge(), retry()]),
        )
        .call(
            0,
            &[
                reply(100, Outcome::Status(503)),
                Reply {
                    retry_after: 5000,
                    ..BUSY
                },
                OK,
            ],
        ),
    ]
}

fn body_cases() -> Vec<Case> {
    let touchy =
        json!({ "total_timeout": "250ms", "breaker": { "min_calls": 1, "open_for": "1s" } });
    let upload = |takes, replies| CallPlan {
        upload: Some(takes),
        ..plan(replies)
    };
    let stream = |outcome| CallPlan {
        stream: Some((50, outcome)),
        ..plan(&[OK])
    };
    vec![
        Case::new(
            "a slow caller is not the dependency's fault",
            policy(&[touchy]),
        )
        .planned(0, upload(20, &[OK]))
        .planned(1000, upload(5000, &[OK]))
        .planned(2000, upload(200, &[HANG]))
        .planned(
            3000,
            CallPlan {
                waits_for_caller: true,
                ..plan(&[HANG])
            },
        )
        .planned(4000, upload(100, &[OK]))
        .call(4010, &[BUSY]),
        Case::new(
            "a streamed answer holds its permit until it ends",
            policy(&[bulkhead()]),
        )
        .planned(0, stream(Outcome::Success))
        .planned(1, stream(Outcome::Transient))
        .call(20, &[OK]),
    ]
}

pub fn settings() -> Vec<Case> {
    let concurrent = |limit: u32| json!({ "bulkhead": { "max_concurrent": limit } });
    vec![
        Case::new(
            "a call keeps the settings that it began with",
            policy(&[retry()]),
        )
        .call(0, &[HANG, SLOW])
        .change(10, &[json!({ "timeout": "20ms" })])
        .call(20, &[SLOW]),
        Case::new(
            "an open breaker stays open until it is removed",
            policy(&[breaker()]),
        )
        .calls([0, 10, 20], &[BUSY])
        .change(
            100,
            &[
                breaker(),
                json!({ "breaker": { "failure_rate": "100%", "open_for": "10ms" } }),
            ],
        )
        .call(200, &[OK])
        .change(300, &[])
        .change(400, &[breaker()])
        .call(500, &[OK]),
        Case::new("results survive a new kind of window", policy(&[breaker()]))
            .calls([0, 10], &[BUSY])
            .change(100, &[breaker(), json!({ "breaker": { "window": "10s" } })])
            .call(200, &[BUSY]),
        Case::new(
            "fewer probes close the breaker",
            policy(&[breaker(), json!({ "breaker": { "probes": 3 } })]),
        )
        .calls([0, 10, 20], &[BUSY])
        .call(1100, &[OK])
        .change(1200, &[breaker()])
        .call(1300, &[OK]),
        Case::new("the budget is not refilled", policy(&[budget()]))
            .call(0, &[BUSY])
            .change(100, &[])
            .change(
                200,
                &[budget(), json!({ "retry": { "budget": { "burst": 100 } } })],
            )
            .call(300, &[BUSY]),
        Case::new("the rate limit is not refilled", policy(&[rate_limit()]))
            .calls([0; 4], &[OK])
            .change(
                200,
                &[json!({ "rate_limit": { "rate": "100/s", "burst": 100 } })],
            )
            .calls([200, 200, 210], &[OK]),
        Case::new("a smaller bulkhead drains", policy(&[]))
            .calls([0, 20], &[SLOW])
            .change(30, &[concurrent(1)])
            .calls([160, 180], &[OK]),
        Case::new("a larger bulkhead admits the queue", policy(&[bulkhead()]))
            .calls([0, 1, 2], &[SLOW])
            .change(30, &[bulkhead(), concurrent(3)]),
        Case::new(
            "a rejected policy leaves the last one in force",
            policy(&[]),
        )
        .change(10, &[json!({ "timeout": "soon" })])
        .call(20, &[HANG]),
    ]
}

pub fn overrides() -> Vec<Case> {
    let mut force_closed = engaged("force_closed", "db", 100);
    let without_end = force_closed.clone();
    force_closed["until"] = json!(Time(500));
    let old_snapshot = Action::Snapshot {
        revision: 1,
        policy: policy(&[]),
        overrides: json!([]),
    };
    vec![
        Case::new("force_open wins over force_closed", policy(&[]))
            .engage(10, json!([force_closed, engaged("force_open", "db", 100)]))
            .call(20, &[OK])
            .engage(30, json!([]))
            .call(40, &[OK]),
        Case::new(
            "force_closed ends by the agent's own clock",
            policy(&[breaker()]),
        )
        .calls([0, 10, 20], &[BUSY])
        .engage(100, json!([force_closed]))
        .calls([499, 500], &[OK]),
        Case::new(
            "stop_retries stops hedges and retries that already wait",
            policy(&[retry(), hedge()]),
        )
        .call(0, &[BUSY])
        .engage(10, json!([engaged("stop_retries", "db", 100)]))
        .call(100, &[SLOW])
        .call(400, &[BUSY]),
        Case::new("a bad override is rejected alone", policy(&[]))
            .engage(
                10,
                json!([
                    engaged("quarantine", "db", 100),
                    without_end,
                    engaged("force_open", "db", 100)
                ]),
            )
            .call(20, &[OK]),
        Case::new("an older revision is rejected whole", policy(&[]))
            .engage(10, json!([engaged("force_open", "db", 100)]))
            .at(20, old_snapshot)
            .call(30, &[OK]),
    ]
}

pub fn inbound() -> Vec<Case> {
    let with = |inbound: Value| json!({ "service": "shop", "inbound": inbound });
    let request = |cost, key, allowed, served| Action::Request {
        priority: Priority::P0,
        cost,
        key,
        allowed,
        takes: 5,
        served,
    };

    let mut priorities = Case::new(
        "each priority leaves room for those above it",
        with(json!({ "max_concurrent": 10 })),
    );
    for (priority, count) in [
        (Priority::P3, 8),
        (Priority::P2, 2),
        (Priority::P1, 2),
        (Priority::P0, 2),
    ] {
        for _ in 0..count {
            priorities = priorities.request(0, priority, 100);
        }
    }

    let mut reserve = Case::new(
        "a starved priority gets a reserve for 10 s",
        with(json!({ "max_concurrent": 3 })),
    );
    for at in [0, 200, 10_300] {
        for priority in [Priority::P0, Priority::P0, Priority::P0, Priority::P3] {
            reserve = reserve.request(at, priority, 100);
        }
    }

    let mut shed =
        Case::new("shed", with(json!({}))).engage(0, json!([engaged("shed", "p2", 100)]));
    for priority in Priority::ALL {
        shed = shed.request(10, *priority, 5);
    }

    let limit = |rate: &str, per_key| {
        with(json!({ "rate_limit": { "rate": rate, "burst": 2, "per_key": per_key } }))
    };
    let mut cases = vec![priorities, reserve, shed];
    for per_key in [false, true] {
        let mut case = Case::new(
            format!("a rate limit with per_key: {per_key}"),
            limit("2/s", per_key),
        );
        for (at, cost, key) in [
            (0, 1, Some(1)),
            (0, 2, Some(1)),
            (0, 9, Some(2)),
            (0, 1, None),
            (500, 2, Some(1)),
        ] {
            case = case.at(at, request(cost, key, None, Served::Full));
        }
        cases.push(
            case.snapshot(750, limit("10/s", per_key), json!([]))
                .at(800, request(1, Some(1), None, Served::Full)),
        );
    }
    cases.push(
        Case::new(
            "the sooner deadline holds",
            with(json!({ "deadline": "500ms" })),
        )
        .at(0, request(1, None, None, Served::Full))
        .at(10, request(1, None, Some(100), Served::Degraded))
        .at(20, request(1, None, Some(900), Served::Failed))
        .at(30, request(1, None, Some(0), Served::Full)),
    );
    cases
}

pub fn switches() -> Vec<Case> {
    let new = |name: &str| Case::new(name, json!({ "service": "shop" }));

    // XXH3 has a separate path for each of these ranges of length.
    let mut hashing =
        new("the hashing of keys").engage(0, json!([engaged("brownout", "recommendations", 50)]));
    for length in [0, 1, 3, 4, 8, 9, 16, 17, 128, 129, 240, 241, 1100] {
        let key: String = ('a'..='z').cycle().take(length).collect();
        hashing = hashing
            .check(1, "recommendations", &key)
            .check(1, "search", &key);
    }

    let mut shares = new("a smaller share degrades a subset of the keys");
    for (at, percent) in [(10, 100), (20, 33), (30, 32), (40, 8), (50, 7)] {
        shares = shares.engage(at, json!([engaged("brownout", "recommendations", percent)]));
        for key in ["user-1", "user-2", "user-3"] {
            shares = shares.check(at, "recommendations", key);
        }
    }

    let mut unkeyed = new("a check without a key is random")
        .engage(0, json!([engaged("brownout", "search", 25)]));
    for random in [0.0, 0.249, 0.25, 0.999] {
        unkeyed = unkeyed.at(
            1,
            Action::Check {
                switch: "search",
                key: None,
                random,
            },
        );
    }

    let strongest = new("the strongest override wins, and a damaged one releases nothing")
        .engage(
            10,
            json!([
                engaged("kill", "search", 100),
                engaged("brownout", "search", 1)
            ]),
        )
        .check(10, "search", "user-1")
        .engage(20, json!([engaged("kill", "search", 0)]))
        .check(20, "search", "user-1")
        .engage(30, json!([]))
        .check(30, "search", "user-1");

    vec![
        hashing.check(1, "recommendations", "zoë/東京/🙂"),
        shares,
        unkeyed,
        strongest,
    ]
}
