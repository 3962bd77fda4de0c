//! Tests how canaries are chosen and replaced, and when a stage moves on.

use fusebox_api::RolloutState::*;
use fusebox_shared::Name;
use fusebox_telemetry::traffic_totals::TrafficTotals;
use proptest::{prelude::*, test_runner::RngSeed};

use super::world::{World, name, traffic};

fn calm(_: usize, _: bool) -> TrafficTotals {
    traffic(100, 0, 0)
}

fn started(instances: u32) -> (World, Name) {
    let world = World::new(instances, &calm(0, false));
    let canary = world.canaries().pop_first().unwrap();
    (world, canary)
}

fn ticks(world: &mut World, count: u32) {
    for _ in 0..count {
        world.tick(calm);
    }
}

#[test]
fn stages_grow_and_keep_their_canaries() {
    let (mut world, first) = started(20);
    let mut sizes = Vec::new();
    while world.state() == Running {
        assert!(world.canaries().contains(&first));
        sizes.push(world.canaries().len());
        world.tick(calm);
    }
    assert_eq!(sizes, [[1; 60], [5; 60], [20; 60]].concat());
    assert_eq!(world.state(), Complete);
}

#[test]
fn a_canary_that_restarts_is_kept_and_one_that_leaves_is_replaced() {
    let (mut world, first) = started(4);
    world.instances.0.remove(&first);
    ticks(&mut world, 2);
    world.join(first.clone());
    ticks(&mut world, 10);
    assert_eq!(
        (world.canaries(), world.observation.baked_ms),
        ([first.clone()].into(), 50_000)
    );

    world.instances.0.remove(&first);
    ticks(&mut world, 3);
    assert!(world.canaries().len() == 1 && !world.canaries().contains(&first));
}

#[test]
fn one_that_joins_waits_for_a_stage_to_take_it() {
    let (mut world, _) = started(1);
    world.join(name("late"));
    ticks(&mut world, 59);
    assert!(!world.current.is_canary(&name("late")));
    ticks(&mut world, 1);
    assert!(world.current.is_canary(&name("late")));
}

#[test]
fn a_silent_canary_never_promotes_and_resuming_replaces_it() {
    let (mut world, first) = started(4);
    ticks(&mut world, 59);
    world.instances.0.get_mut(&first).unwrap().is_live = false;
    assert_eq!((world.run(calm), world.state()), (0, Paused));
    assert_eq!(
        world.why,
        format!("There has been no report from {first} for 5 min.")
    );

    world.act(|transition| transition.resume());
    assert!(!world.canaries().contains(&first) && world.observation.baked_ms == 0);
    world.run(calm);
    assert_eq!(world.state(), Complete);
}

#[test]
fn a_canarys_rejection_rolls_back_even_while_paused() {
    let (mut world, first) = started(4);
    world.act(|transition| transition.pause());
    world.instances.0.get_mut(&first).unwrap().rejection = Some("it is too new".into());
    world.tick(calm);
    assert_eq!(
        (world.state(), world.why),
        (RolledBack, format!("{first} rejected it: it is too new."))
    );
}

#[test]
fn with_no_instance_it_waits_for_one_and_pauses_at_the_deadline() {
    let mut world = World::new(0, &TrafficTotals::default());
    world.run(calm);
    assert!(
        world.state() == Paused && world.why.contains("an instance to connect"),
        "{}",
        world.why
    );
    world.act(|transition| transition.resume());
    world.join(name("first"));
    world.run(calm);
    assert_eq!(world.state(), Complete);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 100, ..Default::default() })]

    #[test]
    fn whatever_instances_and_people_do_cohorts_stay_sound(moves in prop::collection::vec((0..9u8, 0..8u32), 1..60)) {
        let (mut world, _) = started(5);
        for (kind, number) in moves {
            let before = world.current.clone();
            let instance = name(format!("i{number}"));
            let state = world.state();
            let canaries = world.canaries();
            let baked = world.observation.baked_ms;
            let all_live = canaries.iter().all(|name| world.instances.0.get(name).is_some_and(|status| status.is_live));
            match (kind, state) {
                (0, _) => world.join(instance),
                (1, _) => drop(world.instances.0.remove(&instance)),
                (2, _) => {
                    if let Some(status) = world.instances.0.get_mut(&instance) {
                        status.is_live = false;
                    }
                }
                (3, Running) => world.act(|transition| transition.pause()),
                (3 | 4, Paused) => world.act(|transition| transition.resume()),
                (5, _) => {
                    world.tick(calm);
                    prop_assert!(world.observation.baked_ms <= baked || (all_live && state == Running));
                    prop_assert!(world.state() != Complete || all_live);
                    prop_assert!(state != Paused || world.current.revision == before.revision);
                }
                _ => ticks(&mut world, 4 * number),
            }
            let Some(open) = world.open() else { break };
            let now = world.canaries();
            prop_assert!(!now.is_empty() && now.len() as u32 <= open.record.stage.size);
            prop_assert!(now == canaries || world.current.revision.number > before.revision.number);
            prop_assert!(now.difference(&canaries).all(|added| world.instances.0[added].is_live));
            prop_assert!(canaries.difference(&now).all(|left| world.instances.0.get(left).is_none_or(|status| !status.is_live)));
        }
        prop_assert_ne!(world.state(), RolledBack);
    }
}
