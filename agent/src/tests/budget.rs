//! These tests check that the retry budget limits retries.

use fusebox_shared::counters::Counter;

use super::rig::*;

fn budgeted(budget: &str) -> Rig {
    Rig::with(&format!(
        "idempotent: true, retry: {{ backoff: {{ base: 0ms }}, budget: {budget} }}"
    ))
}

#[tokio::test(start_paused = true)]
async fn ten_thousand_calls_that_fail_within_ten_seconds_cause_twenty_retries() {
    let rig = budgeted("{}");
    for _ in 0..10_000 {
        pass(1).await;
        rig.repeat(1, BUSY).await;
    }
    // The bucket was already full during the first millisecond, so the twentieth token is just
    // short.
    assert_eq!(
        (rig.now(), rig.counts([Counter::Calls, Counter::Retries])),
        (10_000, [10_000, 19])
    );
    pass(1).await;
    rig.repeat(1, BUSY).await;
    assert_eq!(rig.counts([Counter::Retries]), [20]);
}

#[tokio::test(start_paused = true)]
async fn a_lone_failure_on_an_idle_service_is_retried() {
    let rig = budgeted("{}");
    rig.repeat(20, BUSY).await;
    assert_eq!(rig.call(&[BUSY, OK]).await, UNAVAILABLE);
    pass(1000).await;
    assert_eq!(rig.call(&[BUSY, OK]).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn ten_successes_earn_one_retry_and_the_bucket_holds_only_its_burst() {
    let rig = budgeted("{ floor: 0/s, burst: 2 }");
    for (successes, retries_so_far) in [(1000, 2), (9, 2), (1, 3)] {
        rig.repeat(successes, OK).await;
        rig.repeat(5, BUSY).await;
        assert_eq!(rig.counts([Counter::Retries]), [retries_so_far]);
    }
    assert_eq!(rig.counts([Counter::RetriesSkippedForBudget]), [14]);
}

#[tokio::test(start_paused = true)]
async fn with_no_budget_every_call_is_retried() {
    let rig = budgeted("none");
    rig.repeat(100, BUSY).await;
    assert_eq!(rig.sent().len(), 300);
}
