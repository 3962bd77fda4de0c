//! Cases in which a dependency's settings change while it is in use.

use super::*;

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
