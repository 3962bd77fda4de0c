//! Tests how the canaries of a paused rollout are watched.

use fastrand::Rng;
use fusebox_api::{AtExpiry, Override, RolloutState::*};
use fusebox_shared::{
    Name, Time, audience::Audience, control::OverrideKind, counters::Counter, switch::Percent,
};

use super::{
    simulation::binomial,
    world::{TICK_MS, World, name, traffic},
};
use crate::audit::system_source;

const MINUTE: u64 = 60_000 / TICK_MS;

fn paused(instances: u32) -> World {
    let mut world = World::new(instances, &traffic(10_000, 100, 0));
    world.act(|transition| transition.pause());
    world
}

/// Each instance makes 100 calls a tick, and this many of them fail.
fn serve(world: &mut World, ticks: u64, on_canary: u64, on_control: u64) {
    for _ in 0..ticks {
        world.tick(|_, is_canary| traffic(100, if is_canary { on_canary } else { on_control }, 0));
    }
}

fn kill_switch() -> Override {
    Override {
        id: "o".into(),
        version: 1,
        environment: Name::production(),
        service: name("a"),
        kind: OverrideKind::Kill,
        target: name("orders"),
        percent: Percent::ALL,
        audience: Audience::default(),
        source: system_source(),
        reason: "A test".into(),
        engaged_at: Time(0),
        until: Time(0),
        at_expiry: AtExpiry::Hold,
        overdue: false,
        release_at: None,
        revision: 1,
    }
}

#[test]
fn harm_that_begins_hours_into_a_pause_is_rolled_back() {
    for instances in [1, 4] {
        let mut world = paused(instances);
        serve(&mut world, 122 * MINUTE, 1, 1);
        assert_eq!(world.state(), Paused);

        serve(&mut world, 2 * MINUTE, 30, 1);
        assert_eq!(world.state(), RolledBack);
        assert!(
            world
                .why
                .starts_with("A gate found harm while it was paused."),
            "{}",
            world.why
        );
    }
}

#[test]
fn the_canaries_are_watched_under_the_override_that_paused_them() {
    let mut world = paused(4);
    world.current.overrides.push(kill_switch());
    serve(&mut world, MINUTE, 50, 10);
    assert_eq!(world.state(), RolledBack);
}

/// One instance runs a candidate with these settings under an override of this kind on `db`. For
/// three minutes, half its calls are counted by `counter`.
fn alone_under(kind: OverrideKind, db: &str, counter: Counter) -> World {
    let mut world = World::with_candidate(1, &traffic(10_000, 100, 0), db);
    world.act(|transition| transition.pause());
    world.current.overrides.push(Override {
        kind,
        target: name("db"),
        ..kill_switch()
    });
    let mut report = traffic(100, 0, 0);
    report.calls.get_mut("db").unwrap().add(counter, 50);
    for _ in 0..3 * MINUTE {
        world.tick(|_, _| report.clone());
    }
    world
}

#[test]
fn with_no_fair_reference_only_a_changed_setting_causes_a_rollback() {
    for (db, counter) in [
        ("timeout: 10ms", Counter::Timeouts),
        ("timeout: 1s, breaker: {}", Counter::RejectedByBreaker),
        (
            "timeout: 1s, rate_limit: { rate: 1/s }",
            Counter::RejectedByRateLimit,
        ),
        (
            "timeout: 1s, bulkhead: { max_concurrent: 1 }",
            Counter::RejectedByBulkhead,
        ),
        (
            "timeout: 1s, total_timeout: 2s",
            Counter::RejectedByDeadline,
        ),
        (
            "timeout: 1s, idempotent: true, hedge: { after: 1ms }",
            Counter::Hedges,
        ),
    ] {
        assert_eq!(
            alone_under(OverrideKind::Kill, db, counter).state(),
            RolledBack,
            "{db}"
        );
        assert_eq!(
            alone_under(OverrideKind::Kill, db, Counter::ServerErrors).state(),
            Paused,
            "{db}"
        );
        assert_eq!(
            alone_under(OverrideKind::Kill, "timeout: 2s", counter).state(),
            Paused,
            "{counter}"
        );
    }
    let forced = alone_under(
        OverrideKind::ForceOpen,
        "timeout: 1s, breaker: {}",
        Counter::RejectedByBreaker,
    );
    assert_eq!(forced.state(), Paused);
}

#[test]
fn a_pause_says_what_the_gates_cannot_see() {
    let blind_spot = |world: World| {
        world
            .observation
            .pause
            .blind_spot(&world.current, world.open().unwrap())
    };
    assert_eq!(blind_spot(paused(1)), None);
    assert_eq!(blind_spot(paused(4)), None);

    let partly = blind_spot(alone_under(
        OverrideKind::Kill,
        "timeout: 10ms",
        Counter::Successes,
    ))
    .unwrap();
    assert!(
        partly.contains("watched only for") && partly.contains("overrides"),
        "{partly}"
    );
    let unwatched = blind_spot(alone_under(
        OverrideKind::Kill,
        "timeout: 2s",
        Counter::Successes,
    ))
    .unwrap();
    assert!(
        unwatched.contains("not being watched") && unwatched.contains("overrides"),
        "{unwatched}"
    );
}

#[test]
fn what_an_override_or_an_outage_does_is_not_blamed_on_the_candidate() {
    let mut alone = paused(1);
    alone.current.overrides.push(kill_switch());
    serve(&mut alone, 3 * MINUTE, 50, 50);
    alone.current.overrides.clear();
    serve(&mut alone, 1, 50, 50);
    serve(&mut alone, 10 * MINUTE, 1, 1);
    assert_eq!(alone.state(), Paused);

    // The canary's report of the outage comes first, at each moment between two looks.
    for delay in 0..2 {
        let mut world = paused(4);
        serve(&mut world, MINUTE + delay, 1, 1);
        serve(&mut world, 1, 90, 1);
        serve(&mut world, 10 * MINUTE, 90, 90);
        assert_eq!(world.state(), Paused, "{}", world.why);
    }
}

#[test]
fn a_harmless_candidate_lasts_through_a_days_pause() {
    for calls in [5, 250] {
        let mut random = Rng::with_seed(calls);
        let mut world = paused(2);
        for _ in 0..24 * 60 * MINUTE {
            world.tick(|_, _| {
                traffic(
                    calls,
                    binomial(&mut random, calls, 0.01),
                    binomial(&mut random, calls, 0.05),
                )
            });
        }
        assert_eq!(world.state(), Paused, "{}", world.why);
    }
}
