//! Tests a service's assessment, on a clock that the test moves.

use fusebox_api::ServiceState;
use fusebox_shared::{Name, Time};
use serde_json::{Value, json};

use crate::{
    DAY, HOUR, MINUTE, STEP, charts::Axis, service_telemetry::ServiceTelemetry, sources::agent,
};

const START: i64 = 20_000 * DAY;

/// Each instance reports `totals(instance, beat)` as its calls to db. It sends `beats` reports, 5 s
/// apart.
fn watched(instances: u64, beats: u64, totals: impl Fn(u64, u64) -> Value) -> ServiceTelemetry {
    watched_serving(instances, beats, totals, |_| Value::Null)
}

fn watched_serving(
    instances: u64,
    beats: u64,
    totals: impl Fn(u64, u64) -> Value,
    inbound: impl Fn(u64) -> Value,
) -> ServiceTelemetry {
    let watch = ServiceTelemetry::default();
    let name: Name = "checkout".parse().unwrap();
    for beat in 1..=beats {
        let now = Time(START + beat as i64 * STEP);
        for instance in 0..instances {
            let agent = crate::Instance {
                name: format!("i{instance}"),
                boot: "b".into(),
            };
            let status = json!({
                "boot": "b", "sequence": beat, "uptime_ms": beat * 5000, "agent_version": "1", "origin": "server",
                "dependencies": { "db": totals(instance, beat) }, "inbound": inbound(beat),
            });
            watch.hear(agent::reading(
                agent,
                &serde_json::from_value(status).unwrap(),
                now,
            ));
            watch.settle(
                super::ServiceInfo {
                    name: &name,
                    policy: None,
                },
                now,
            );
        }
    }
    watch
}

fn calls(well: u64, failed: u64, millis: u64) -> Value {
    let all = well + failed;
    json!({
        "counts": { "calls": all, "successes": well, "timeouts": failed },
        "latency": { "total_us": all * millis * 1000, "buckets": { (millis * 1000).to_string(): all } },
    })
}

#[test]
fn no_traffic_too_few_calls_healthy_and_strained_are_kept_apart() {
    let condition = |well, failed| {
        watched(1, 24, |_, beat| calls(well * beat, failed * beat, 1))
            .assessment()
            .health
            .condition
    };
    let conditions = [
        condition(0, 0),
        condition(0, 1),
        condition(10, 1),
        condition(9, 1),
    ];
    assert_eq!(
        conditions,
        [
            ServiceState::NoTraffic,
            ServiceState::TooFew,
            ServiceState::Normal,
            ServiceState::Strained
        ]
    );
}

#[test]
fn the_figures_are_those_of_the_last_minute_summed_over_instances() {
    let assessment = watched(3, 24, |_, beat| {
        calls(100 * beat.min(12) + 10 * beat.saturating_sub(12), 0, 1)
    })
    .assessment();
    let calls = assessment.health.calls.unwrap();
    assert_eq!(
        (calls.originals, calls.seconds, calls.per_second().as_str()),
        (Some(360), 60.0, "6")
    );
    assert_eq!(
        assessment.health.sparkline.all[25..],
        [None, Some(60.0), Some(60.0), Some(6.0), Some(6.0)]
    );
}

#[test]
fn time_that_several_instances_cover_counts_once() {
    let sparkline = watched(3, 2, |_, beat| calls(50 * beat, 0, 1))
        .assessment()
        .health
        .sparkline
        .clone();
    assert_eq!(sparkline.all.last(), Some(&Some(30.0)));
}

#[test]
fn an_instance_that_fails_or_lags_far_more_than_its_peers_is_named() {
    let totals = |instance, beat| match instance {
        0 => calls(6 * beat, 4 * beat, 10),
        1 => calls(10 * beat, 0, 200),
        _ => calls(10 * beat, 0, 10),
    };
    let told: Vec<_> = watched(9, 11, totals)
        .assessment()
        .outliers
        .iter()
        .map(|outlier| outlier.sentence())
        .collect();
    assert_eq!(
        told,
        [
            "i0 differs from its peers, calling db: 40% of its 100 attempts failed, and 0% of its peers'",
            "i1 differs from its peers, calling db: its attempts took 200 ms on average, and its peers' 10 ms",
        ]
    );
    assert_eq!(
        watched(2, 11, totals).assessment().outliers,
        [],
        "one peer is no measure"
    );
}

#[test]
fn a_few_failed_requests_are_not_made_healthy_by_many_good_calls() {
    let inbound =
        |beat| json!({ "keyed": false, "served": { "failed": beat }, "shed": {}, "slos": {} });
    let health = watched_serving(1, 24, |_, beat| calls(10 * beat, 0, 1), inbound)
        .assessment()
        .health
        .clone();
    assert_eq!(
        (health.condition, &*health.why),
        (
            ServiceState::TooFew,
            "12 of 12 requests failed in the last minute, too few to judge by."
        )
    );
}

#[test]
fn a_range_gets_the_finest_steps_that_history_has_for_it() {
    let steps = |length, ago| {
        let axis = Axis::covering(length, START - ago, START + STEP);
        (axis.width, axis.steps())
    };
    assert_eq!(
        [steps(5 * MINUTE, 0), steps(15 * MINUTE, 0)],
        [(STEP, 60), (STEP, 180)]
    );
    assert_eq!(
        [steps(5 * MINUTE, HOUR), steps(5 * MINUTE, 9 * DAY)],
        [(MINUTE, 5), (HOUR, 1)]
    );
    assert_eq!(
        [steps(3 * DAY, 0), steps(30 * DAY, 0)],
        [(HOUR, 72), (3 * HOUR, 240)]
    );
}

#[test]
fn a_dependency_that_never_succeeds_is_not_healthy_however_well_requests_go() {
    let health = |counts: fn(u64) -> Value| {
        let inbound = |beat: u64| json!({ "keyed": false, "served": { "full": 100 * beat }, "shed": {}, "slos": {} });
        watched_serving(1, 24, |_, beat| json!({ "counts": counts(beat) }), inbound)
            .assessment()
            .health
            .clone()
    };

    let seldom_called = health(|beat| json!({ "calls": beat, "timeouts": beat }));
    assert_eq!(seldom_called.condition, ServiceState::TooFew);
    assert!(
        seldom_called
            .why
            .starts_with("12 of 12 attempts at db failed"),
        "{}",
        seldom_called.why
    );

    let always_given_up = health(|beat| json!({ "calls": 10 * beat, "cancelled": 10 * beat }));
    assert_eq!(always_given_up.condition, ServiceState::Stale);

    let some_in_flight = health(|beat| json!({ "calls": 10 * beat, "successes": 8 * beat }));
    assert_eq!(some_in_flight.condition, ServiceState::Normal);
}
