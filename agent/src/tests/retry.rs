//! These tests check when a call is tried again, and which error its caller gets.

use fusebox_shared::{counters::Counter, protocol::BreakerState};

use super::rig::*;
use crate::{Cause, Class, Deadline};

const RETRY: &str = "retry: { backoff: { jitter: none } }";

fn idempotent(more: &str) -> Rig {
    Rig::with(&format!("idempotent: true, {RETRY}, {more}"))
}

#[tokio::test(start_paused = true)]
async fn three_attempts_are_made_with_doubling_waits() {
    let rig = idempotent("");
    assert_eq!(
        (rig.call(&[BUSY]).await, rig.sent()),
        (UNAVAILABLE, vec![0, 50, 150])
    );
    assert_eq!(
        (rig.call(&[BUSY, OK]).await, rig.sent()),
        (Ok(()), vec![150, 200])
    );
    let counters = [
        Counter::Calls,
        Counter::Attempts,
        Counter::Retries,
        Counter::RetriesExhausted,
        Counter::RetriesSucceeded,
    ];
    assert_eq!(rig.counts(counters), [2, 5, 3, 1, 1]);
}

#[tokio::test(start_paused = true)]
async fn only_listed_errors_are_retried() {
    let classes = [
        Class::status(502),
        Class::status(500),
        Class::TRANSIENT,
        Class::status(409),
        Class::BUSINESS,
    ];
    for (errors, expected) in [
        ("", [3, 1, 1, 1, 1]),
        ("errors: [5xx, transient, 409], ", [3, 3, 3, 3, 1]),
    ] {
        let rig = Rig::with(&format!(
            "idempotent: true, retry: {{ {errors}budget: none }}"
        ));
        for (class, attempts) in classes.into_iter().zip(expected) {
            rig.repeat(1, (0, Some(class))).await;
            assert_eq!(rig.sent().len(), attempts, "{errors} {class:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_not_idempotent_is_retried_only_if_it_never_connected() {
    let rig = Rig::with(RETRY);
    for (step, attempts) in [(BUSY, 1), (HANG, 1), ((0, Some(Class::CONNECT)), 3)] {
        rig.repeat(1, step).await;
        assert_eq!(rig.sent().len(), attempts);
    }
}

#[tokio::test(start_paused = true)]
async fn a_keyed_call_is_retried_only_if_its_code_promises_a_key() {
    let rig = Rig::with(&format!("idempotent: keyed, {RETRY}"));
    rig.repeat(1, BUSY).await;
    assert_eq!(rig.sent().len(), 1);
    let _ = rig
        .db
        .call(rig.upstream(&[BUSY]))
        .classify(|class| *class)
        .keyed()
        .run()
        .await;
    assert_eq!(rig.sent().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_honoured_unless_it_is_past_the_time_left_or_30_seconds() {
    for (asked, deadline, sent) in [
        (30_000, 99_000, vec![0, 30_000]),
        (30_001, 99_000, vec![0]),
        (2000, 2000, vec![0]),
        (10, 2000, vec![0, 50]),
    ] {
        let rig = idempotent("");
        let script = [(0, Some(Class::status(429).retry_after(ms(asked)))), OK];
        let ended = Deadline::after(ms(deadline)).scope(rig.call(&script)).await;
        assert_eq!(
            (ended.is_ok(), rig.now()),
            (sent.len() == 2, sent[sent.len() - 1]),
            "giving up takes no time"
        );
        assert_eq!(rig.sent(), sent);
    }
}

#[tokio::test(start_paused = true)]
async fn no_retry_starts_with_less_than_min_time_left() {
    let rig = Rig::with(
        "idempotent: true, total_timeout: 250ms, retry: { backoff: { jitter: none }, min_time_left: 200ms }",
    );
    assert_eq!(
        (rig.call(&[BUSY]).await, rig.sent()),
        (UNAVAILABLE, vec![0, 50])
    );
    assert_eq!(rig.counts([Counter::RetriesSkippedForTime]), [1]);
}

#[tokio::test(start_paused = true)]
async fn the_caller_gets_the_last_real_answer() {
    let rig = idempotent("");
    let gateway = (0, Some(Class::status(502)));
    assert_eq!(
        rig.call(&[BUSY, gateway, HANG]).await,
        Err(Cause::Status(502))
    );
    assert_eq!(
        rig.call(&[(0, Some(Class::CONNECT)), HANG]).await,
        Err(Cause::Timeout)
    );
}

#[tokio::test(start_paused = true)]
async fn the_breaker_sees_each_attempt_and_its_rejection_ends_the_retries() {
    let rig = idempotent("breaker: { min_calls: 2 }");
    assert_eq!(
        (rig.call(&[BUSY]).await, rig.sent().len(), rig.breaker()),
        (UNAVAILABLE, 2, BreakerState::Open)
    );
    assert_eq!((rig.call(&[OK]).await, rig.now()), (OPEN, 150));
    assert_eq!(
        rig.counts([Counter::Retries, Counter::RejectedByBreaker]),
        [1, 2]
    );
}

#[tokio::test(start_paused = true)]
async fn no_permit_is_held_while_waiting() {
    let rig = idempotent("bulkhead: { max_concurrent: 1 }");
    let ended = tokio::join!(biased; rig.call(&[BUSY, OK]), rig.call(&[(20, None)]));
    assert_eq!((ended, rig.sent()), ((Ok(()), Ok(())), vec![0, 0, 50]));
}

#[tokio::test(start_paused = true)]
async fn each_attempt_takes_a_token_of_the_rate_limit() {
    let rig = idempotent("rate_limit: { rate: 1/s, burst: 2 }");
    assert_eq!(
        (rig.call(&[BUSY]).await, rig.sent().len()),
        (UNAVAILABLE, 2)
    );
    assert_eq!(rig.counts([Counter::RejectedByRateLimit]), [1]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_may_have_arrived_does_not_end_as_one_that_never_connected() {
    let rig = Rig::with("idempotent: true, retry: {}");
    assert_eq!(
        rig.call(&[HANG, (0, Some(Class::CONNECT))]).await,
        Err(Cause::Timeout)
    );
    assert_eq!(rig.sent().len(), 3);
}
