//! These tests check when a fallback answers, and with what.

use fusebox_shared::counters::Counter;
use futures_util::TryFutureExt;

use super::rig::*;
use crate::{Cause, Class, Fallback, LastGood, Rejection};

type Got = Result<(&'static str, Option<(Cause, Option<u128>)>), Cause>;

async fn get(rig: &Rig, step: Step, fallback: impl Fallback<&'static str>) -> Got {
    let script = [step];
    let upstream = rig.upstream(&script);
    let call = rig
        .db
        .call(|attempt| upstream(attempt).map_ok(|()| "live"))
        .classify(|class| *class);
    let answer = call.run_or(fallback).await.map_err(|error| error.cause())?;
    Ok((
        answer.value,
        answer
            .degraded
            .map(|degraded| (degraded.cause, degraded.age.map(|age| age.as_millis()))),
    ))
}

#[tokio::test(start_paused = true)]
async fn a_listed_error_falls_back_and_the_answer_says_why() {
    let rig = Rig::with("fallback: {}, breaker: { min_calls: 3 }");
    assert_eq!(get(&rig, OK, || "spare").await, Ok(("live", None)));
    for (step, cause) in [
        (BUSY, Cause::Status(503)),
        (HANG, Cause::Timeout),
        (OK, Cause::Rejected(Rejection::Breaker)),
    ] {
        assert_eq!(
            get(&rig, step, || "spare").await,
            Ok(("spare", Some((cause, None))))
        );
    }
    assert_eq!(
        rig.counts([
            Counter::FallbacksForError,
            Counter::FallbacksForTimeout,
            Counter::FallbacksForRejection
        ]),
        [1, 1, 1]
    );
}

#[tokio::test(start_paused = true)]
async fn nothing_else_falls_back_and_401_and_403_never_do() {
    let rig = Rig::with("fallback: { errors: [401, 403, timeout] }");
    for class in [
        Class::status(401),
        Class::status(403),
        Class::BUSINESS,
        Class::UNKNOWN,
        Class::status(503),
    ] {
        assert!(
            get(&rig, (0, Some(class)), || "spare").await.is_err(),
            "{class:?}"
        );
    }
    rig.push("");
    assert_eq!(get(&rig, HANG, || "spare").await, Err(Cause::Timeout));
}

#[tokio::test(start_paused = true)]
async fn a_fallback_comes_after_the_retries() {
    let rig = Rig::with("idempotent: true, retry: {}, fallback: {}");
    assert_eq!(
        (
            get(&rig, BUSY, || "spare").await.unwrap().0,
            rig.sent().len()
        ),
        ("spare", 3)
    );
}

#[tokio::test(start_paused = true)]
async fn a_last_good_answer_serves_its_own_key_until_it_is_too_old() {
    let rig = Rig::with("fallback: { max_staleness: 1m }");
    let kept = LastGood::new(10);
    get(&rig, OK, kept.slot(1)).await.unwrap();
    pass(60_000).await;
    assert_eq!(
        get(&rig, BUSY, (kept.slot(1), || "spare")).await,
        Ok(("live", Some((Cause::Status(503), Some(60_000)))))
    );
    assert_eq!(get(&rig, BUSY, kept.slot(2)).await, Err(Cause::Status(503)));
    pass(1).await;
    assert_eq!(
        get(&rig, BUSY, (kept.slot(1), || "spare")).await.unwrap().0,
        "spare"
    );
}

#[tokio::test(start_paused = true)]
async fn no_answer_is_kept_without_max_staleness_room_or_permission() {
    let rig = Rig::with("fallback: {}");
    let kept = LastGood::new(3);
    get(&rig, OK, kept.slot(0)).await.unwrap();
    rig.push("fallback: { max_staleness: 1m }");
    assert!(get(&rig, BUSY, kept.slot(0)).await.is_err());

    for key in 1..=4 {
        get(&rig, OK, kept.slot(key)).await.unwrap();
    }
    get(&rig, (0, Some(Class::status(403))), kept.slot(3))
        .await
        .unwrap_err();
    for (key, is_cached) in [(1, false), (2, true), (3, false), (4, true)] {
        assert_eq!(
            get(&rig, BUSY, kept.slot(key)).await.is_ok(),
            is_cached,
            "{key}"
        );
    }
}
