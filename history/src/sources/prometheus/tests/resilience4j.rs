use super::*;

fn body(samples: &[(&str, &str, u64)]) -> String {
    lines("resilience4j_", "name", samples)
}

fn retry_calls(first_time: u64, recovered: u64, exhausted: u64, stopped: u64) -> String {
    body(&[
        (
            "retry_calls_total",
            r#"kind="successful_without_retry""#,
            first_time,
        ),
        (
            "retry_calls_total",
            r#"kind="successful_with_retry""#,
            recovered,
        ),
        (
            "retry_calls_total",
            r#"kind="failed_with_retry""#,
            exhausted,
        ),
        (
            "retry_calls_total",
            r#"kind="failed_without_retry""#,
            stopped,
        ),
    ])
}

fn breaker_calls() -> String {
    body(&[
        (
            "circuitbreaker_calls_seconds_count",
            r#"kind="successful""#,
            60,
        ),
        ("circuitbreaker_calls_seconds_count", r#"kind="failed""#, 9),
        ("circuitbreaker_calls_seconds_count", r#"kind="ignored""#, 1),
        ("circuitbreaker_not_permitted_calls_total", "", 7),
    ])
}

fn retries(body: &str, max_attempts: Option<u32>) -> (u64, Option<u64>) {
    let policy = max_attempts.map(policy_with_attempts);
    let observed = exposition(body).observed(Context {
        policy: policy.as_ref(),
        path: "",
    });
    let range = only(observed).retries.unwrap();
    (range.min, range.max)
}

#[test]
fn the_breaker_is_in_the_state_whose_gauge_is_one() {
    let states = [
        "closed",
        "open",
        "half_open",
        "forced_open",
        "disabled",
        "metrics_only",
    ];
    for current in states {
        let gauge = |state| {
            body(&[(
                "circuitbreaker_state",
                &format!("state=\"{state}\""),
                (state == current).into(),
            )])
        };
        assert_eq!(
            only(observe(&states.map(gauge).concat()))
                .breaker
                .unwrap()
                .word(),
            current
        );
    }
}

#[test]
fn the_worst_of_several_breakers_with_one_name_is_shown() {
    let body = body(&[
        ("circuitbreaker_state", r#"pod="a",state="open""#, 1),
        ("circuitbreaker_state", r#"pod="b",state="closed""#, 1),
    ]);
    assert_eq!(only(observe(&body)).breaker, Some(ObservedBreaker::Open));
}

#[test]
fn with_no_retry_the_originals_are_the_breakers_calls_and_rejections() {
    let expected = ObservedDependency {
        originals: Some(77),
        rejected: Some(7),
        rejected_by_breaker: Some(7),
        succeeded: Some(60),
        ignored: Some(1),
        failed_attempts: Some(9),
        ..stock(Source::Resilience4j)
    };
    assert_eq!(only(observe(&breaker_calls())), expected);
}

#[test]
fn with_a_retry_the_breakers_attempts_are_not_originals() {
    let found = only(observe(&(breaker_calls() + &retry_calls(55, 5, 3, 2))));
    assert_eq!(outcomes(&found), (Some(65), Some(60), Some(9)));
}

fn breaker(successful: u64, failed: u64) -> String {
    body(&[
        (
            "circuitbreaker_calls_seconds_count",
            r#"kind="successful""#,
            successful,
        ),
        (
            "circuitbreaker_calls_seconds_count",
            r#"kind="failed""#,
            failed,
        ),
        ("circuitbreaker_not_permitted_calls_total", "", 0),
    ])
}

fn time_limiter(successful: u64, timeouts: u64) -> String {
    body(&[
        (
            "timelimiter_calls_total",
            r#"kind="successful""#,
            successful,
        ),
        ("timelimiter_calls_total", r#"kind="timeout""#, timeouts),
    ])
}

#[test]
fn whichever_part_is_unused_or_has_a_fallback_40_percent_of_200_calls_failed() {
    for (case, parts) in [
        ("unused retry", [breaker(120, 80), retry_calls(0, 0, 0, 0)]),
        (
            "fallback on the breaker",
            [breaker(120, 80), retry_calls(200, 0, 0, 0)],
        ),
        (
            "retry on only some calls",
            [breaker(120, 80), retry_calls(10, 0, 0, 0)],
        ),
        (
            "unused breaker",
            [breaker(0, 0), retry_calls(120, 0, 0, 80)],
        ),
        (
            "fallback on a retry inside the breaker",
            [breaker(200, 0), retry_calls(120, 0, 80, 0)],
        ),
        ("time limiter alone", [String::new(), time_limiter(120, 80)]),
        (
            "fallback on the time limiter",
            [breaker(200, 0), time_limiter(120, 80)],
        ),
        (
            "time limiter inside the breaker",
            [breaker(120, 80), time_limiter(120, 80)],
        ),
    ] {
        assert_eq!(
            outcomes(&only(observe(&parts.concat()))),
            (Some(200), Some(120), Some(80)),
            "{case}"
        );
    }
}

#[test]
fn an_error_that_is_not_retried_and_that_the_breaker_accepts_is_not_a_failure() {
    let found = only(observe(&(breaker(200, 0) + &retry_calls(120, 0, 0, 80))));
    assert_eq!(outcomes(&found), (Some(200), Some(200), Some(0)));
}

#[test]
fn older_versions_and_the_prometheus_module_are_read() {
    let found = only(observe(&body(&[
        ("circuitbreaker_state", "", 1),
        ("circuitbreaker_calls_count", r#"kind="successful""#, 6),
        ("circuitbreaker_calls_count", r#"kind="failed""#, 4),
        ("circuitbreaker_calls_count", r#"kind="not_permitted""#, 5),
    ])));
    assert_eq!(outcomes(&found), (Some(15), Some(6), Some(4)));
    assert_eq!(
        (found.breaker, found.rejected),
        (Some(ObservedBreaker::Open), Some(5))
    );

    let current = retry_calls(50, 5, 3, 2);
    assert_eq!(
        observe(&current.replace("calls_total", "calls")),
        observe(&current)
    );
}

#[test]
fn retries_are_a_range_that_the_policy_narrows() {
    assert_eq!(retries(&retry_calls(50, 5, 3, 2), None), (5, None));
    assert_eq!(retries(&retry_calls(50, 5, 3, 2), Some(4)), (14, Some(30)));
    assert_eq!(retries(&retry_calls(50, 0, 3, 0), Some(1)), (0, Some(0)));
}

#[test]
fn a_policy_that_the_counts_contradict_is_not_used() {
    assert_eq!(retries(&retry_calls(50, 5, 3, 2), Some(1)), (5, None));
    assert_eq!(retries(&retry_calls(50, 5, 3, 2), Some(0)), (5, None));
}

#[test]
fn rejections_are_read_from_versions_before_1_5() {
    let found = only(observe(&body(&[(
        "circuitbreaker_calls_total",
        r#"kind="not_permitted""#,
        4,
    )])));
    assert_eq!((found.rejected, found.originals), (Some(4), None));
}

#[test]
fn both_kinds_of_bulkhead_show_how_full_they_are() {
    let load = |samples| {
        let found = only(observe(&body(samples)));
        (
            found.in_flight,
            found.max_concurrent,
            found.queued,
            found.rejected,
        )
    };
    let permits = [
        ("bulkhead_max_allowed_concurrent_calls", "", 25),
        ("bulkhead_available_concurrent_calls", "", 19),
    ];
    let threads = [
        ("bulkhead_max_thread_pool_size", "", 8),
        ("bulkhead_active_thread_count", "", 8),
        ("bulkhead_queue_depth", "", 3),
    ];
    assert_eq!(load(&permits[..]), (Some(6), Some(25), None, None));
    assert_eq!(load(&threads[..]), (Some(8), Some(8), Some(3), None));
}
