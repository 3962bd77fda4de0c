//! These tests check that a new version of the policy keeps the state of each mechanism.

use fusebox_shared::{counters::Counter, protocol::BreakerState};

use super::rig::*;
use crate::Cause;

#[tokio::test(start_paused = true)]
async fn an_open_breaker_stays_open_for_its_remaining_time() {
    let rig = Rig::with("breaker: { failure_rate: 50% }");
    rig.repeat(10, OK).await;
    rig.repeat(10, BUSY).await;

    rig.push("breaker: { failure_rate: 90%, open_for: 1ms }");

    pass(9_999).await;
    assert_eq!(
        (
            rig.call(&[OK]).await,
            rig.sent().len(),
            rig.counts([Counter::Calls])
        ),
        (OPEN, 20, [21])
    );
    pass(1_001).await;
    assert_eq!(rig.call(&[OK]).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn recorded_results_outlast_a_new_kind_of_window() {
    let rig = Rig::with("breaker: { window: 10s }");
    rig.repeat(10, BUSY).await;
    rig.push("breaker: { window: 50 calls }");
    rig.repeat(9, BUSY).await;
    rig.push("breaker: { window: 1m }");
    rig.repeat(1, BUSY).await;
    assert_eq!(rig.breaker(), BreakerState::Open);
}

#[tokio::test(start_paused = true)]
async fn fewer_probes_than_have_succeeded_close_it() {
    let rig = Rig::with("breaker: { min_calls: 1 }");
    rig.repeat(1, BUSY).await;
    pass(11_000).await;
    rig.repeat(3, OK).await;
    rig.push("breaker: { probes: 2 }");
    assert_eq!(rig.breaker(), BreakerState::Closed);
}

#[tokio::test(start_paused = true)]
async fn neither_the_budget_nor_the_rate_limit_is_refilled() {
    let retry = |burst| {
        format!(
            "idempotent: true, retry: {{ backoff: {{ base: 0ms }}, budget: {{ burst: {burst} }} }}"
        )
    };
    let rig = Rig::with(&retry(10));
    rig.repeat(9, BUSY).await;
    rig.push("");
    rig.push(&retry(100));
    rig.repeat(9, BUSY).await;
    assert_eq!(rig.counts([Counter::Retries]), [10]);

    let rig = Rig::with("rate_limit: { rate: 2/s }");
    rig.repeat(9, OK).await;
    pass(500).await;
    rig.push("rate_limit: { rate: 1000/s }");
    rig.repeat(9, OK).await;
    assert_eq!(rig.sent().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_smaller_bulkhead_drains_without_cancelling_anything() {
    let rig = Rig::with("bulkhead: { max_concurrent: 2 }");
    let newcomers = async {
        rig.push("bulkhead: { max_concurrent: 1 }");
        pass(150).await;
        let early = rig.call(&[OK]).await;
        pass(100).await;
        (early, rig.call(&[OK]).await)
    };
    let ended = tokio::join!(biased; rig.call(&[(100, None)]), rig.call(&[(200, None)]), newcomers);
    assert_eq!(ended, (Ok(()), Ok(()), (FULL, Ok(()))));
}

#[tokio::test(start_paused = true)]
async fn a_larger_bulkhead_lets_the_queue_in_at_once() {
    let rig = Rig::with("bulkhead: { max_concurrent: 1, max_queued: 2, max_wait: 1s }");
    let widen = async {
        pass(10).await;
        rig.push("bulkhead: { max_concurrent: 3 }");
    };
    tokio::join!(rig.together(3, (100, None)), widen);
    assert_eq!(rig.sent(), [0, 10, 10]);
}

#[tokio::test(start_paused = true)]
async fn a_call_in_flight_keeps_the_settings_it_began_with() {
    let rig = Rig::with("idempotent: true, retry: { max_attempts: 2, backoff: { jitter: none } }");
    let (ended, ()) =
        tokio::join!(biased; rig.call(&[HANG, (900, None)]), async { rig.push("timeout: 10ms") });
    assert_eq!((ended, rig.sent()), (Ok(()), vec![0, 1050]));
    assert_eq!(
        (rig.call(&[(900, None)]).await, rig.sent().len()),
        (Err(Cause::Timeout), 1)
    );
}
