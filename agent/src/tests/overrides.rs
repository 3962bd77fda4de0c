//! These tests check the overrides that force a breaker or stop retries.

use fusebox_shared::{counters::Counter, protocol::Origin};

use super::rig::*;

#[tokio::test(start_paused = true)]
async fn forced_open_refuses_every_call_however_long_the_server_is_away() {
    let rig = Rig::with("");
    rig.engage(&[("force_closed", "db"), ("force_open", "db")]);
    assert_eq!(rig.call(&[OK]).await, OPEN);
    pass(86_400_000).await;
    assert_eq!(rig.call(&[OK]).await, OPEN);
    assert!(
        rig.agent.switch("db").allows(),
        "a switch of the same name is another thing"
    );
    rig.engage(&[("kill", "db")]);
    assert_eq!(rig.call(&[OK]).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn forced_closed_ends_by_the_agents_own_clock_and_at_a_restart() {
    let rig = Rig::with("breaker: { min_calls: 1, open_for: 1h }");
    rig.repeat(1, BUSY).await;
    rig.engage(&[("force_closed", "db")]);
    pass(59_999).await;
    assert_eq!(rig.call(&[OK]).await, Ok(()));

    let restarted = lone_agent();
    restarted
        .state
        .restore(&rig.snapshot.borrow(), Origin::Disk, restarted.clock.now())
        .unwrap();
    let db = restarted.dependency("db");
    let _ = db.call(|_| async { Err::<(), _>(()) }).run().await;
    assert!(db.call(|_| async { Ok::<_, ()>(()) }).run().await.is_err());

    pass(1).await;
    assert_eq!(rig.call(&[OK]).await, OPEN);
}

#[tokio::test(start_paused = true)]
async fn stopping_retries_stops_hedges_and_the_retries_that_already_wait() {
    let rig =
        Rig::with("idempotent: true, retry: { backoff: { jitter: none } }, hedge: { after: 10ms }");
    let (ended, ()) =
        tokio::join!(biased; rig.call(&[BUSY]), async { rig.engage(&[("stop_retries", "db")]) });
    assert_eq!(
        (ended, rig.call(&[(100, BUSY.1)]).await),
        (UNAVAILABLE, UNAVAILABLE)
    );
    assert_eq!(
        rig.counts([Counter::Attempts, Counter::RetriesSkippedForOverride]),
        [2, 2]
    );
}
