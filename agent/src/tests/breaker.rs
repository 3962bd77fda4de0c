//! These tests check how a breaker opens, probes and closes.

use std::panic::AssertUnwindSafe;

use fusebox_shared::protocol::BreakerState::{Closed, HalfOpen, Open};
use futures_util::FutureExt;

use super::rig::*;
use crate::{CallError, Cause, Rejection};

/// Returns a rig whose breaker has been open long enough to allow probes.
async fn rested(more: &str) -> Rig {
    let rig = Rig::with(more);
    rig.repeat(20, BUSY).await;
    pass(11_000).await;
    rig.sent();
    rig
}

#[tokio::test(start_paused = true)]
async fn ten_failures_of_twenty_open_it_and_nineteen_of_nineteen_do_not() {
    for (failures, successes, state) in [(10, 10, Open), (9, 11, Closed), (19, 0, Closed)] {
        let rig = Rig::with("breaker: {}");
        rig.repeat(failures, BUSY).await;
        rig.repeat(successes, OK).await;
        assert_eq!(
            rig.breaker(),
            state,
            "{failures} of {}",
            failures + successes
        );
    }
}

#[tokio::test(start_paused = true)]
async fn old_results_leave_a_window_of_calls_or_of_time() {
    let rig = Rig::with("breaker: { window: 100 calls }");
    rig.repeat(1000, OK).await;
    rig.repeat(60, BUSY).await;
    assert_eq!(
        (rig.sent().len(), rig.why().as_str()),
        (1050, "50% of 100 calls failed; the limit is 50%")
    );

    let rig = Rig::with("breaker: { window: 10s }");
    rig.repeat(19, BUSY).await;
    pass(10_000).await;
    rig.repeat(19, BUSY).await;
    assert_eq!(rig.breaker(), Closed);
    pass(9_999).await;
    rig.repeat(1, BUSY).await;
    assert_eq!(rig.breaker(), Open);
}

#[tokio::test(start_paused = true)]
async fn it_stays_open_for_its_time_and_up_to_a_tenth_more() {
    let rig = Rig::with("breaker: { min_calls: 1 }");
    let mut waits = Vec::new();
    for _ in 0..50 {
        rig.repeat(1, BUSY).await;
        let Err(CallError::Rejected {
            retry_after: Some(wait),
            ..
        }) = rig.try_call(&[OK]).await
        else {
            panic!("not open")
        };
        waits.push(wait.as_millis());
        pass(wait.as_millis() as u64 - 1).await;
        assert_eq!(rig.call(&[OK]).await, OPEN);
        pass(2).await;
    }
    waits.sort();
    assert!(
        (10_000..10_100).contains(&waits[0]) && (10_900..=11_000).contains(&waits[49]),
        "{waits:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn five_probes_pass_and_their_success_closes_it_with_a_fresh_window() {
    let rig = rested("breaker: {}").await;
    assert_eq!(
        rig.together(7, (100, None)).await,
        [&[Ok(()); 5][..], &[OPEN; 2]].concat()
    );
    assert_eq!(
        (rig.breaker(), rig.why().as_str()),
        (Closed, "5 probes succeeded")
    );
    rig.repeat(19, BUSY).await;
    assert_eq!(rig.breaker(), Closed);
}

#[tokio::test(start_paused = true)]
async fn one_failed_probe_reopens_it() {
    let rig = rested("breaker: {}").await;
    rig.repeat(4, OK).await;
    assert_eq!(rig.breaker(), HalfOpen);
    rig.repeat(2, BUSY).await;
    assert_eq!(
        (rig.breaker(), rig.why().as_str(), rig.sent().len()),
        (Open, "a probe failed", 5)
    );
}

#[tokio::test(start_paused = true)]
async fn slow_calls_open_it_and_slow_probes_reopen_it() {
    let rig = Rig::with("breaker: { min_calls: 5, slow_call: 200ms, slow_rate: 60%, probes: 2 }");
    rig.repeat(2, (200, None)).await;
    rig.repeat(3, (201, None)).await;
    assert_eq!(rig.why(), "60% of 5 calls were slow; the limit is 60%");
    pass(11_000).await;
    rig.repeat(2, (201, None)).await;
    assert_eq!(rig.why(), "100% of 2 probes were slow; the limit is 60%");
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_is_cancelled_or_panics_gives_its_permit_back() {
    let rig = rested("breaker: { probes: 1 }, bulkhead: { max_concurrent: 1 }").await;
    cancel_after(10, rig.call(&[HANG])).await;
    let panicking = rig
        .db
        .call(|_| async { std::panic::resume_unwind(Box::new(())) as Result<(), ()> });
    assert!(
        AssertUnwindSafe(panicking.run())
            .catch_unwind()
            .await
            .is_err()
    );
    assert_eq!((rig.call(&[OK]).await, rig.breaker()), (Ok(()), Closed));
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_is_rejected_further_in_gives_its_permit_back() {
    let rig = rested("breaker: { probes: 2 }, bulkhead: { max_concurrent: 1 }").await;
    assert_eq!(rig.together(3, (10, None)).await, [Ok(()), FULL, FULL]);
    assert_eq!((rig.call(&[OK]).await, rig.breaker()), (Ok(()), Closed));

    let rig = rested("breaker: { probes: 1 }, rate_limit: { rate: 3/m, burst: 20 }").await;
    assert_eq!(
        rig.call(&[OK]).await,
        Err(Cause::Rejected(Rejection::RateLimit))
    );
    pass(9_000).await;
    assert_eq!((rig.call(&[OK]).await, rig.breaker()), (Ok(()), Closed));
}

#[tokio::test(start_paused = true)]
async fn results_of_calls_begun_before_a_transition_do_not_cause_the_next() {
    for straggler in [(12_000, None), (12_000, BUSY.1)] {
        let rig = Rig::with("timeout: 1m, breaker: { min_calls: 1, probes: 1 }");
        let outage = async {
            rig.repeat(1, BUSY).await;
            pass(11_000).await;
            cancel_after(5_000, rig.call(&[HANG])).await;
        };
        tokio::join!(biased; rig.repeat(1, straggler), outage);
        assert_eq!(
            (rig.breaker(), rig.why().as_str()),
            (HalfOpen, "its time open has passed")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn one_that_is_not_enforced_measures_and_rejects_nothing() {
    let rig = Rig::with("breaker: { enforce: false }");
    rig.repeat(50, BUSY).await;
    assert_eq!((rig.breaker(), rig.sent().len()), (Open, 50));
}
