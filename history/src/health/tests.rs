//! Tests a service's assessment, on a clock that the test moves.

use fusebox_api::ServiceState;
use fusebox_shared::{Name, Time};
use serde_json::{Value, json};

use crate::{
    DAY, HOUR, MINUTE, STEP, charts::Axis, service_telemetry::ServiceTelemetry, sources::agent,
};

const START: i64 = 20_000 * DAY;

/// Each instance reports `totals(instance, round)` as its calls to db. It sends `rounds` reports, 5
/// s apart.
fn reported(instances: u64, rounds: u64, totals: impl Fn(u64, u64) -> Value) -> ServiceTelemetry {
    reported_serving(instances, rounds, totals, |_| Value::Null)
}

fn reported_serving(
    instances: u64,
    rounds: u64,
    totals: impl Fn(u64, u64) -> Value,
    inbound: impl Fn(u64) -> Value,
) -> ServiceTelemetry {
    let telemetry = ServiceTelemetry::default();
    let name: Name = "checkout".parse().unwrap();
    for round in 1..=rounds {
        let now = Time(START + round as i64 * STEP);
        for instance in 0..instances {
            let agent = crate::Instance {
                name: format!("i{instance}"),
                boot: "b".into(),
            };
            let status = json!({
                "boot": "b", "sequence": round, "uptime_ms": round * 5000, "agent_version": "1", "origin": "server",
                "dependencies": { "db": totals(instance, round) }, "inbound": inbound(round),
            });
            telemetry.ingest(agent::reading(
                agent,
                &serde_json::from_value(status).unwrap(),
                now,
            ));
            telemetry.aggregate(
                super::ServiceInfo {
                    name: &name,
                    policy: None,
                },
                now,
            );
        }
    }
    telemetry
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
        reported(1, 24, |_, round| calls(well * round, failed * round, 1))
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
    let assessment = reported(3, 24, |_, round| {
        calls(100 * round.min(12) + 10 * round.saturating_sub(12), 0, 1)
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
    let sparkline = reported(3, 2, |_, round| calls(50 * round, 0, 1))
        .assessment()
        .health
        .sparkline
        .clone();
    assert_eq!(sparkline.all.last(), Some(&Some(30.0)));
}

#[test]
fn an_instance_that_fails_or_lags_far_more_than_its_peers_is_named() {
    let totals = |instance, round| match instance {
        0 => calls(6 * round, 4 * round, 10),
        1 => calls(10 * round, 0, 200),
        _ => calls(10 * round, 0, 10),
    };
    let told: Vec<_> = reported(9, 11, totals)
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
        reported(2, 11, totals).assessment().outliers,
        [],
        "one peer is no measure"
    );
}

#[test]
fn a_few_failed_requests_are_not_made_healthy_by_many_good_calls() {
    let inbound =
        |round| json!({ "keyed": false, "served": { "failed": round }, "shed": {}, "slos": {} });
    let health = reported_serving(1, 24, |_, round| calls(10 * round, 0, 1), inbound)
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
        let inbound = |round: u64| json!({ "keyed": false, "served": { "full": 100 * round }, "shed": {}, "slos": {} });
        reported_serving(
            1,
            24,
            |_, round| json!({ "counts": counts(round) }),
            inbound,
        )
        .assessment()
        .health
        .clone()
    };

    let seldom_called = health(|round| json!({ "calls": round, "timeouts": round }));
    assert_eq!(seldom_called.condition, ServiceState::TooFew);
    assert!(
        seldom_called
            .why
            .starts_with("12 of 12 attempts at db failed"),
        "{}",
        seldom_called.why
    );

    let always_given_up = health(|round| json!({ "calls": 10 * round, "cancelled": 10 * round }));
    assert_eq!(always_given_up.condition, ServiceState::Stale);

    let some_in_flight = health(|round| json!({ "calls": 10 * round, "successes": 8 * round }));
    assert_eq!(some_in_flight.condition, ServiceState::Normal);
}

#[test]
fn a_failing_slice_is_not_hidden_by_its_dependency_or_counted_twice() {
    let name: Name = "checkout".parse().unwrap();
    for (slice, failed, breaker, expected) in [
        ("db.charge", 0, "closed", ServiceState::Normal),
        ("db.charge", 1, "closed", ServiceState::TooFew),
        ("db.charge", 5, "closed", ServiceState::Strained),
        ("db[eu]", 5, "open", ServiceState::Tripped),
    ] {
        let telemetry = ServiceTelemetry::default();
        for round in 1..=24u64 {
            let now = Time(START + round as i64 * STEP);
            let mut own = calls(0, failed * round, 1);
            own["breaker"] = breaker.into();
            let status = json!({
                "boot": "b", "sequence": round, "uptime_ms": round * 5000, "agent_version": "1", "origin": "server",
                "dependencies": { "db": calls(1000 * round, failed * round, 1) }, "slices": { slice: own },
            });
            let instance = crate::Instance {
                name: "i".into(),
                boot: "b".into(),
            };
            telemetry.ingest(agent::reading(
                instance,
                &serde_json::from_value(status).unwrap(),
                now,
            ));
            telemetry.aggregate(
                super::ServiceInfo {
                    name: &name,
                    policy: None,
                },
                now,
            );
        }
        let health = telemetry.assessment().health.clone();
        assert_eq!(health.condition, expected, "{}", health.why);
        assert_eq!(health.why.contains(slice), failed > 0, "{}", health.why);
        assert_eq!(health.calls.unwrap().originals, Some(12 * (1000 + failed)));
    }
}
