use super::*;

fn method(samples: &[(&str, &str, u64)]) -> ObservedDependency {
    only(observe(&lines("ft_", "method", samples)))
}

#[test]
fn every_figure_is_exact_and_a_fallback_is_not_a_success() {
    let found = method(&[
        (
            "invocations_total",
            r#"fallback="notApplied",result="valueReturned""#,
            30,
        ),
        (
            "invocations_total",
            r#"fallback="notApplied",result="exceptionThrown""#,
            2,
        ),
        (
            "invocations_total",
            r#"fallback="applied",result="valueReturned""#,
            7,
        ),
        (
            "invocations_total",
            r#"fallback="applied",result="exceptionThrown""#,
            1,
        ),
        ("retry_retries_total", "", 13),
        ("circuitbreaker_state_current", r#"state="closed""#, 0),
        ("circuitbreaker_state_current", r#"state="halfOpen""#, 1),
        (
            "circuitbreaker_calls_total",
            r#"circuitBreakerResult="failure""#,
            12,
        ),
        (
            "circuitbreaker_calls_total",
            r#"circuitBreakerResult="circuitBreakerOpen""#,
            5,
        ),
        ("bulkhead_calls_total", r#"bulkheadResult="accepted""#, 42),
        ("bulkhead_calls_total", r#"bulkheadResult="rejected""#, 6),
        ("bulkhead_executionsRunning", "", 4),
        ("bulkhead_executionsWaiting", "", 3),
    ]);
    let expected = ObservedDependency {
        breaker: Some(ObservedBreaker::HalfOpen),
        originals: Some(40),
        retries: Some(Range::exactly(13)),
        fallbacks: Some(8),
        rejected: Some(11),
        rejected_by_breaker: Some(5),
        rejected_by_bulkhead: Some(6),
        succeeded: Some(30),
        failed: Some(10),
        in_flight: Some(4),
        queued: Some(3),
        ..stock(Source::MicroProfile)
    };
    assert_eq!(found, expected);
}

#[test]
fn time_spent_open_is_not_a_state_and_no_fallback_is_not_zero_fallbacks() {
    let found = method(&[
        (
            "invocations_total",
            r#"fallback="notDefined",result="valueReturned""#,
            9,
        ),
        ("circuitbreaker_state_total", r#"state="open""#, 1),
    ]);
    let expected = ObservedDependency {
        originals: Some(9),
        succeeded: Some(9),
        failed: Some(0),
        ..stock(Source::MicroProfile)
    };
    assert_eq!(found, expected);
}

#[test]
fn a_scope_in_front_of_the_name_changes_nothing() {
    let samples = [
        ("invocations_total", r#"result="exceptionThrown""#, 9),
        ("retry_retries_total", "", 4),
    ];
    for prefix in ["base_ft_", "application_ft_"] {
        assert_eq!(
            only(observe(&lines(prefix, "method", &samples))),
            method(&samples)
        );
    }
}

#[test]
fn before_version_3_the_method_is_part_of_the_name() {
    let version_2 = "application_ft_Pay_charge_invocations_total 40
        application_ft_Pay_charge_invocations_failed_total 2
        application_ft_Pay_charge_fallback_calls_total 8
        application_ft_Pay_charge_retry_retries_total 13
        application_ft_Pay_charge_circuitbreaker_callsPrevented_total 5
        application_ft_Pay_charge_bulkhead_callsRejected_total 1
        application_ft_Pay_charge_bulkhead_concurrentExecutions 4";
    let version_1 = version_2
        .replace("application_", "application:")
        .replace("Prevented", "_prevented")
        .replace("Rejected", "_rejected")
        .replace("Executions", "_executions");
    let expected = ObservedDependency {
        originals: Some(40),
        retries: Some(Range::exactly(13)),
        fallbacks: Some(8),
        rejected: Some(6),
        rejected_by_breaker: Some(5),
        rejected_by_bulkhead: Some(1),
        succeeded: Some(30),
        failed: Some(10),
        in_flight: Some(4),
        ..ObservedDependency::unreported(Source::MicroProfile, "Pay_charge".into())
    };
    assert_eq!(only(observe(version_2)), expected);
    assert_eq!(only(observe(&version_1)), expected);
}

#[test]
fn before_version_3_no_failure_is_assumed_only_if_other_outcomes_are_exported() {
    let calls = "application_ft_Pay_charge_invocations_total 40\n";
    assert_eq!(outcomes(&only(observe(calls))), (Some(40), None, None));
    let with_outcomes =
        format!("{calls}application_ft_Pay_charge_timeout_callsNotTimedOut_total 40");
    assert_eq!(
        outcomes(&only(observe(&with_outcomes))),
        (Some(40), Some(40), Some(0))
    );
}
