//! These tests check what a report says about latency, the bulkhead's load and the breaker's
//! transitions.

use super::rig::*;

#[tokio::test(start_paused = true)]
async fn time_in_flight_and_in_the_queue_is_counted_as_it_passes() {
    let rig =
        Rig::with("timeout: 300ms, bulkhead: { max_concurrent: 1, max_queued: 1, max_wait: 1s }");
    let status = || rig.agent.status().dependencies.remove("db").unwrap();
    let midway = async {
        pass(100).await;
        (status().busy_ms, status().waited_ms)
    };
    assert_eq!(tokio::join!(rig.together(2, HANG), midway).1, (100, 100));
    cancel_after(50, rig.call(&[HANG])).await;

    let status = status();
    assert_eq!(
        (status.busy_ms, status.waited_ms, status.counts["queued"]),
        (650, 300, 1)
    );
    assert_eq!(
        status.latency.buckets,
        [(300_000, 2)].into(),
        "a timeout is at its limit, and a cancellation nowhere"
    );
}

#[tokio::test(start_paused = true)]
async fn transitions_are_repeated_for_a_minute_and_the_last_for_good() {
    let rig = Rig::with("breaker: { min_calls: 1, open_for: 1s, probes: 1 }");
    let told = || {
        Vec::from_iter(
            rig.agent.status().dependencies["db"]
                .transitions
                .iter()
                .map(|transition| (transition.number, transition.uptime_ms)),
        )
    };
    rig.repeat(1, BUSY).await;
    pass(2000).await;
    rig.repeat(1, OK).await;
    assert_eq!(told(), [(1, 0), (2, 2000), (3, 2000)]);
    pass(60_000).await;
    assert_eq!(told(), [(3, 2000)]);
}
