//! These tests check when a slow request is hedged, and which request wins.

use fusebox_shared::{counters::Counter, protocol::BreakerState};

use super::rig::*;
use crate::{Cause, Class};

const HEDGE: &str = "idempotent: true, hedge: { after: 100ms }";
const SLOW: Step = (500, None);

#[tokio::test(start_paused = true)]
async fn the_first_real_answer_wins_and_the_loser_is_cancelled() {
    for (script, ended, took, won) in [
        ([HANG, (20, None)], Ok(()), 120, 1),
        ([(150, None), HANG], Ok(()), 150, 0),
        (
            [HANG, (20, Some(Class::status(404)))],
            Err(Cause::Status(404)),
            120,
            1,
        ),
    ] {
        let rig = Rig::with(HEDGE);
        assert_eq!(
            (rig.call(&script).await, rig.now(), rig.sent()),
            (ended, took, vec![0, 100])
        );
        assert_eq!(
            rig.counts([Counter::Hedges, Counter::HedgesWon, Counter::Cancelled]),
            [1, won, 1]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn when_one_fails_the_other_is_awaited() {
    let rig = Rig::with(HEDGE);
    assert_eq!((rig.call(&[SLOW, BUSY]).await, rig.now()), (Ok(()), 500));
    assert_eq!(rig.call(&[(150, BUSY.1), SLOW]).await, Ok(()));
    assert_eq!(rig.call(&[HANG, BUSY]).await, UNAVAILABLE);
}

#[tokio::test(start_paused = true)]
async fn a_hedge_shares_its_attempts_timeout_which_is_one_failure() {
    let rig = Rig::with(&format!(
        "{HEDGE}, breaker: {{ min_calls: 2 }}, retry: {{ max_attempts: 2, backoff: {{ jitter: none }} }}"
    ));
    assert_eq!(
        (rig.call(&[HANG]).await, rig.now(), rig.sent()),
        (Err(Cause::Timeout), 2050, vec![0, 100, 1050, 1150])
    );
    assert_eq!(rig.why(), "100% of 2 calls failed; the limit is 50%");
}

#[tokio::test(start_paused = true)]
async fn only_an_idempotent_call_with_room_and_a_token_is_hedged() {
    for fields in [
        "hedge: { after: 100ms }".to_owned(),
        "idempotent: keyed, hedge: { after: 100ms }".into(),
        format!("{HEDGE}, bulkhead: {{ max_concurrent: 1, max_queued: 1, max_wait: 1s }}"),
        format!("{HEDGE}, rate_limit: {{ rate: 1/s }}"),
    ] {
        let rig = Rig::with(&fields);
        let ended = rig.db.call(rig.upstream(&[SLOW])).keyed().run().await;
        assert_eq!((ended, rig.sent()), (Ok(()), vec![0]), "{fields}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_probe_is_not_hedged() {
    let rig = Rig::with(&format!("{HEDGE}, breaker: {{ min_calls: 1 }}"));
    rig.repeat(1, BUSY).await;
    pass(11_000).await;
    rig.repeat(1, SLOW).await;
    assert_eq!(
        (rig.breaker(), rig.sent().len()),
        (BreakerState::HalfOpen, 2)
    );
}

#[tokio::test(start_paused = true)]
async fn an_empty_budget_skips_the_hedge_and_fails_nothing() {
    let rig = Rig::with(HEDGE);
    assert_eq!(rig.together(30, SLOW).await, [Ok(()); 30]);
    assert_eq!(rig.counts([Counter::Hedges]), [10], "the default budget");
}

#[tokio::test(start_paused = true)]
async fn a_percentile_is_used_once_enough_calls_have_been_seen() {
    for (percentile, after) in [("p95", 95), ("p99", 99)] {
        let rig = Rig::with(&format!(
            "idempotent: true, hedge: {{ after: {percentile} }}"
        ));
        for millis in (1..=100).rev() {
            rig.repeat(1, (millis, None)).await;
        }
        assert_eq!(rig.sent().len(), 100);
        let began = rig.now();
        rig.repeat(1, SLOW).await;
        assert_eq!(rig.sent(), [began, began + after]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_waits_as_long_as_either_request_was_asked_to() {
    let rig = Rig::with(&format!("{HEDGE}, retry: {{}}"));
    let asks_to_wait = (0, Some(Class::status(503).retry_after(ms(5000))));
    assert_eq!(rig.call(&[(200, BUSY.1), asks_to_wait, OK]).await, Ok(()));
    assert_eq!(rig.sent(), [0, 100, 5200]);
}
