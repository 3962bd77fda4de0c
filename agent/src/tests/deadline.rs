//! These tests check timeouts and deadlines, and what a dependency with no policy gets.

use fusebox_shared::counters::Counter;

use super::rig::*;
use crate::{Cause, Deadline};

const RETRYING: &str = "timeout: 300ms, idempotent: true, retry: { max_attempts: 9, backoff: { base: 50ms, multiplier: 1, jitter: none } }";

#[tokio::test(start_paused = true)]
async fn each_attempt_gets_the_smaller_of_its_timeout_and_the_time_left() {
    for (fields, deadline) in [
        (RETRYING.to_owned(), 800),
        (format!("{RETRYING}, total_timeout: 800ms"), 9000),
    ] {
        let rig = Rig::with(&fields);
        let mut given = Vec::new();
        let call = rig.db.call(|attempt| {
            given.push((attempt.number, attempt.time_left.as_millis()));
            std::future::pending::<Result<(), ()>>()
        });
        assert_eq!(
            Deadline::after(ms(deadline))
                .scope(call.run())
                .await
                .unwrap_err()
                .cause(),
            Cause::Timeout
        );
        assert_eq!(
            (given, rig.now()),
            (vec![(1, 300), (2, 300), (3, 100)], 800)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn no_attempt_starts_without_time_and_an_inner_scope_cannot_add_any() {
    let rig = Rig::with(RETRYING);
    let ended = Deadline::after(ms(0))
        .scope(Deadline::after(ms(5000)).scope(rig.call(&[OK])))
        .await;
    assert_eq!(
        (ended, rig.sent(), rig.counts([Counter::RejectedByDeadline])),
        (LATE, vec![], [1])
    );
}

#[tokio::test(start_paused = true)]
async fn queued_work_that_has_expired_is_dropped() {
    let rig = Rig::with("bulkhead: { max_concurrent: 1, max_queued: 5, max_wait: 5s }");
    let impatient = |millis| Deadline::after(ms(millis)).scope(rig.call(&[OK]));
    let ended = tokio::join!(biased; rig.call(&[(500, None)]), impatient(100), impatient(500), impatient(501));
    assert_eq!(
        (ended, rig.sent()),
        ((Ok(()), LATE, LATE, Ok(())), vec![0, 500])
    );
}

#[tokio::test(start_paused = true)]
async fn an_undeclared_dependency_gets_30_seconds_and_no_retry() {
    let rig = Rig::with(RETRYING);
    rig.push_policy("");
    assert_eq!(
        (rig.call(&[HANG]).await, rig.now(), rig.sent()),
        (Err(Cause::Timeout), 30_000, vec![0])
    );
}

#[tokio::test(start_paused = true)]
async fn names_that_no_policy_can_reach_still_work_and_are_reported() {
    let rig = Rig::with("");
    assert_eq!(
        rig.agent
            .dependency("my db")
            .call(|_| async { Ok::<_, ()>(7) })
            .run()
            .await,
        Ok(7)
    );
    for n in 0..200 {
        rig.agent.dependency(&format!("user-{n}"));
    }
    let status = rig.agent.status();
    assert_eq!(status.dependencies.len(), 101);
    assert!(
        status.warnings[0].contains("\"my db\" is not a name"),
        "{:?}",
        status.warnings
    );
}
