//! Tests which traffic makes the gates pass, pause or roll back.

use fusebox_api::{Figure, RolloutState::*};
use fusebox_shared::counters::Counter;
use fusebox_telemetry::traffic_totals::TrafficTotals;

use super::world::{World, traffic};
use crate::rollouts::decide::Evaluation;

fn healthy() -> TrafficTotals {
    traffic(1000, 10, 0)
}

fn with(counter: Counter, count: u64) -> TrafficTotals {
    let mut figures = healthy();
    figures.calls.get_mut("db").unwrap().add(counter, count);
    figures
}

fn ended(
    instances: u32,
    before: TrafficTotals,
    canary: TrafficTotals,
    control: TrafficTotals,
) -> World {
    let mut world = World::new(instances, &before);
    world.run(|_, is_canary| {
        if is_canary {
            canary.clone()
        } else {
            control.clone()
        }
    });
    world
}

#[test]
fn each_measure_rolls_back_at_its_minimum_effect_and_not_below() {
    let shed = |count| {
        let mut figures = traffic(1000 - count, 0, 0);
        figures.requests.add(Figure::Shed, count);
        figures
    };
    for (harmful, harmless, words) in [
        (
            traffic(1000, 21, 0),
            traffic(1000, 19, 0),
            "On the canaries, 2.1% of",
        ),
        (shed(11), shed(9), "requests were shed, against 0% of"),
        (
            with(Counter::RejectedByBulkhead, 11),
            with(Counter::RejectedByBulkhead, 9),
            "calls to db were rejected",
        ),
        (
            with(Counter::FallbacksForError, 11),
            with(Counter::FallbacksForError, 9),
            "calls to db got a fallback",
        ),
        (
            with(Counter::Retries, 101),
            with(Counter::Retries, 99),
            "On the canaries, retries and hedges came to 10% of",
        ),
        (traffic(1000, 10, 101), traffic(1000, 10, 99), "over 80 ms"),
    ] {
        let world = ended(4, healthy(), harmful, healthy());
        assert!(
            world.state() == RolledBack && world.why.contains(words),
            "{words}: {}",
            world.why
        );
        assert_eq!(
            ended(4, healthy(), harmless, healthy()).state(),
            Complete,
            "{words}"
        );
    }
}

#[test]
fn a_busy_services_small_difference_is_no_harm_even_if_it_is_tenfold() {
    let usual = traffic(1_000_000, 500, 0);
    assert_eq!(
        ended(4, usual.clone(), traffic(1_000_000, 5000, 0), usual).state(),
        Complete
    );
}

#[test]
fn an_outage_in_both_groups_pauses_even_if_one_breaker_opened_first() {
    let failing = |rejected| {
        let mut figures = traffic(1000, 150, 0);
        figures
            .calls
            .get_mut("db")
            .unwrap()
            .add(Counter::RejectedByBreaker, rejected);
        figures
    };
    let world = ended(4, healthy(), failing(500), failing(0));
    assert!(
        world.state() == Paused && world.why.starts_with("The other instances are doing badly"),
        "{}",
        world.why
    );
    assert_eq!(
        ended(
            4,
            TrafficTotals::default(),
            traffic(10, 3, 0),
            traffic(10, 3, 0)
        )
        .state(),
        Paused
    );
    assert_eq!(
        ended(4, failing(0), failing(0), failing(0)).state(),
        Complete
    );
}

#[test]
fn with_no_control_it_is_compared_with_the_time_before_and_says_so() {
    let world = ended(1, healthy(), traffic(1000, 100, 0), healthy());
    assert!(
        world.state() == RolledBack
            && world
                .why
                .ends_with("1% of 1,000 earlier, on the stable version."),
        "{}",
        world.why
    );
    let world = ended(
        2,
        healthy(),
        traffic(1000, 100, 0),
        TrafficTotals::default(),
    );
    assert!(
        world.why.ends_with("earlier, on the stable version."),
        "{}",
        world.why
    );
}

#[test]
fn with_nothing_to_compare_with_only_a_clean_canary_passes() {
    let none = TrafficTotals::default;
    let world = ended(1, none(), traffic(1000, 100, 0), none());
    assert!(
        world.state() == Paused && world.why.contains("too little other traffic to compare"),
        "{}",
        world.why
    );
    assert_eq!(
        ended(1, none(), traffic(1000, 0, 0), none()).state(),
        Complete
    );
}

#[test]
fn too_few_calls_pause_at_the_deadline() {
    let mut world = World::new(4, &healthy());
    let mut calls_left = 299;
    world.run(|_, is_canary| {
        traffic(
            if is_canary {
                std::mem::take(&mut calls_left)
            } else {
                100
            },
            0,
            0,
        )
    });
    let why = "The stage reached its deadline of 30 min while it waited for 300 calls through the canaries, which have had 299.";
    assert_eq!(
        (world.state(), world.why.as_str(), world.now.0),
        (Paused, why, 1_800_000)
    );
}

#[test]
fn it_says_what_the_canaries_did_not_show() {
    let mut world = World::new(4, &healthy());
    let mut unshown = |figures: TrafficTotals| {
        world.tick(|_, _| figures.clone());
        let World {
            current,
            observation,
            instances,
            now,
            ..
        } = &world;
        Evaluation {
            current,
            open: world.open().unwrap(),
            observation,
            instances,
            now: *now,
        }
        .evidence(false)
        .unwrap()
        .unshown
    };
    assert_eq!(unshown(TrafficTotals::default()), ["db: called 0 times"]);
    assert_eq!(
        unshown(healthy()),
        ["db: retry path exercised 0 times, timeout reached 0 times, fallback used 0 times"]
    );
    assert_eq!(
        unshown(with(Counter::Retries, 1)),
        ["db: timeout reached 0 times, fallback used 0 times"]
    );
}

/// Returns healthy traffic with these slices, each of which has 20 calls and so many failures.
fn with_slices(slices: &[(&str, u64)]) -> TrafficTotals {
    let mut figures = healthy();
    for (name, failed) in slices {
        let calls = traffic(20, *failed, 0).calls.remove("db").unwrap();
        figures.slices.insert((*name).into(), calls);
    }
    figures
}

#[test]
fn harm_to_one_route_rolls_back_even_during_an_outage_of_a_partition() {
    for in_outage in [0, 20] {
        let charges = |failed| with_slices(&[("db.charge", failed), ("db[ap]", in_outage)]);

        let world = ended(4, charges(0), charges(20), charges(0));

        assert!(
            world.state() == RolledBack && world.why.contains("db.charge"),
            "{}",
            world.why
        );
    }
}

#[test]
fn a_new_route_is_judged_with_its_dependency() {
    let world = ended(4, healthy(), with_slices(&[("db.charge", 1)]), healthy());
    assert_eq!(world.state(), Complete, "{}", world.why);
}
