//! These tests check the bulkhead and the rate limit.

use super::rig::*;
use crate::{CallError, Rejection};

#[tokio::test(start_paused = true)]
async fn a_bulkhead_runs_its_limit_queues_in_order_and_refuses_the_rest() {
    let rig = Rig::with(
        "timeout: 101ms, bulkhead: { max_concurrent: 2, max_queued: 3, max_wait: 150ms }",
    );
    assert_eq!(
        rig.together(6, (100, None)).await,
        [Ok(()), Ok(()), Ok(()), Ok(()), FULL, FULL]
    );
    assert_eq!(
        rig.sent(),
        [0, 0, 100, 100],
        "the timeout begins after the queue"
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_cancelled_in_the_queue_leaves_its_place_to_the_next() {
    let rig = Rig::with("bulkhead: { max_concurrent: 1, max_queued: 1, max_wait: 1s }");
    let fickle = async {
        cancel_after(10, rig.call(&[OK])).await;
        rig.call(&[OK]).await
    };
    assert_eq!(
        tokio::join!(biased; rig.call(&[(100, None)]), fickle),
        (Ok(()), Ok(()))
    );
    assert_eq!(rig.sent(), [0, 100]);
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_gives_its_burst_and_then_its_rate() {
    let rig = Rig::with("rate_limit: { rate: 10/s, burst: 5 }");
    rig.repeat(5, OK).await;
    assert_eq!(
        rig.try_call(&[OK]).await,
        Err(CallError::Rejected {
            by: Rejection::RateLimit,
            retry_after: Some(ms(100))
        })
    );
    for _ in 0..1000 {
        pass(1).await;
        rig.repeat(1, OK).await;
    }
    assert_eq!(rig.sent().len(), 15);
}

#[tokio::test(start_paused = true)]
async fn an_open_breaker_spends_no_token_of_the_rate_limit() {
    let rig =
        Rig::with("breaker: { min_calls: 1, open_for: 1s }, rate_limit: { rate: 1/h, burst: 2 }");
    rig.repeat(10, BUSY).await;
    pass(1100).await;
    assert_eq!(rig.call(&[OK]).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn a_breaker_that_opens_stops_the_calls_in_the_queue() {
    let rig = Rig::with(
        "bulkhead: { max_concurrent: 1, max_queued: 9, max_wait: 5s }, breaker: { min_calls: 2 }",
    );
    assert_eq!(
        rig.together(4, (100, BUSY.1)).await,
        [UNAVAILABLE, UNAVAILABLE, OPEN, OPEN]
    );
    assert_eq!(rig.sent(), [0, 100]);
}
