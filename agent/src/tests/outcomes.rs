//! These tests check which outcomes count as a success, as a failure, or as neither.

use fusebox_shared::{counters::Counter, protocol::BreakerState};

use super::rig::*;
use crate::{Cause, Class, Deadline};

const TOUCHY: &str = "breaker: { min_calls: 1, failure_rate: 1% }";

#[tokio::test(start_paused = true)]
async fn failures_open_a_breaker_and_real_answers_do_not() {
    let failures = [
        Class::CONNECT,
        Class::TIMEOUT,
        Class::TRANSIENT,
        Class::UNKNOWN,
        Class::status(500),
        Class::status(429),
    ];
    let answers = [Class::BUSINESS, Class::status(404), Class::status(401)];
    for (classes, state) in [
        (&failures[..], BreakerState::Open),
        (&answers, BreakerState::Closed),
    ] {
        for class in classes {
            let rig = Rig::with(TOUCHY);
            assert!(rig.call(&[(0, Some(*class))]).await.is_err());
            assert_eq!(rig.breaker(), state, "{class:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_nobody_classified_fails_and_is_not_retried() {
    let rig = Rig::with(
        "idempotent: true, retry: { errors: [transient, 5xx, connect] }, breaker: { min_calls: 1 }",
    );
    let error = rig.db.call(rig.upstream(&[BUSY])).run().await.unwrap_err();
    assert_eq!(
        (error.cause(), rig.sent().len(), rig.breaker()),
        (Cause::Unknown, 1, BreakerState::Open)
    );
}

#[tokio::test(start_paused = true)]
async fn neutral_outcomes_neither_open_a_breaker_nor_dilute_it() {
    let rig =
        Rig::with("breaker: { min_calls: 2, failure_rate: 100% }, bulkhead: { max_concurrent: 1 }");
    rig.repeat(1, BUSY).await;

    let (_, rejected) = tokio::join!(cancel_after(10, rig.call(&[HANG])), rig.call(&[OK]));
    let cut_short = Deadline::after(ms(100)).scope(rig.call(&[HANG])).await;

    assert_eq!(
        (rejected, cut_short, rig.breaker()),
        (FULL, Err(Cause::Timeout), BreakerState::Closed)
    );
    assert_eq!(
        rig.counts([
            Counter::Cancelled,
            Counter::RejectedByBulkhead,
            Counter::Timeouts
        ]),
        [1, 1, 1]
    );
    rig.repeat(1, BUSY).await;
    assert_eq!(rig.why(), "100% of 2 calls failed; the limit is 100%");
}

#[tokio::test(start_paused = true)]
async fn a_timeout_of_the_policys_own_is_a_failure() {
    for fields in [TOUCHY.to_owned(), format!("total_timeout: 100ms, {TOUCHY}")] {
        let rig = Rig::with(&fields);
        assert_eq!(
            Deadline::after(ms(5000)).scope(rig.call(&[HANG])).await,
            Err(Cause::Timeout)
        );
        assert_eq!(rig.breaker(), BreakerState::Open);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_cut_short_is_still_slow_if_it_was_past_slow_call() {
    let rig = Rig::with("breaker: { min_calls: 1, slow_call: 200ms }");
    let _ = Deadline::after(ms(200)).scope(rig.call(&[HANG])).await;
    assert_eq!(rig.breaker(), BreakerState::Closed);
    let _ = Deadline::after(ms(201)).scope(rig.call(&[HANG])).await;
    assert_eq!(rig.why(), "100% of 1 call were slow; the limit is 100%");
}

#[tokio::test(start_paused = true)]
async fn a_fallback_never_turns_a_failure_into_a_success() {
    let rig = Rig::with(&format!("{TOUCHY}, fallback: {{}}"));
    assert!(
        rig.db
            .call(rig.upstream(&[BUSY]))
            .classify(|class| *class)
            .run_or(|| ())
            .await
            .is_ok()
    );
    assert_eq!(
        rig.counts([
            Counter::Successes,
            Counter::ServerErrors,
            Counter::FallbacksForError
        ]),
        [0, 1, 1]
    );
    assert_eq!(rig.breaker(), BreakerState::Open);
}
