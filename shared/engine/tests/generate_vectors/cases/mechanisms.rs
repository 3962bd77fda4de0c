//! Cases for each mechanism that protects a call, alone and in pairs.

use super::*;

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
