//! Diagnoses the rehearsal's outages. Their figures come from the real engine, with its breakers,
//! retries and deadlines, and their true cause is known.

use std::collections::BTreeMap;

use fusebox_api::{Incident, LikelyCause};
use fusebox_authoring::lint::Observations;
use fusebox_rehearsal::{Rehearsing, Scenario, SimulationInput};
use serde_json::json;

use super::{
    shop::summarise,
    world::{INTERVAL, World, parse},
};

const TROUBLE_FROM: u64 = 60;
const TROUBLE_UNTIL: u64 = 120;

/// A chain of three services and a database, in which `guards` are the settings of every call.
fn chain(guards: &str) -> String {
    format!(
        "
service: web
inbound: {{ deadline: 3s }}
dependencies:
  cart: {{ idempotent: true, timeout: 2500ms, breaker: {{}} }}
slos: {{ up: {{ target: 99.9% }}, fast: {{ target: 99%, under: 400ms }} }}
---
service: cart
dependencies:
  price: {{ idempotent: true, timeout: 2s, breaker: {{}} }}
  stock: {{ idempotent: true, timeout: 300ms, {guards} }}
---
service: price
dependencies:
  db: {{ idempotent: true, timeout: 400ms, {guards} }}
"
    )
}

/// Returns the incidents at each report, by its second.
fn rehearse(policies: &str, scenario: Scenario, assume: &str) -> BTreeMap<u64, Vec<Incident>> {
    let parsed = parse(policies);
    let draft: Vec<_> = parsed.iter().map(|written| &written.policy).collect();
    let assume = format!("rate=15/s before=60s trouble=60s after=120s {assume}");
    let pairs = assume.split_whitespace().map(|pair| pair.split_once('='));
    let given = pairs
        .flatten()
        .map(|(key, value)| (key.into(), value.into()));
    let mut rehearsing = Rehearsing::new(SimulationInput {
        draft: &draft,
        against: None,
        entry: None,
        observed: &Observations::new(),
        scenario,
        given: &given.collect(),
    });

    let mut world = World::new(policies);
    let mut timeline = BTreeMap::new();
    while world.seconds < 240 {
        world.seconds += INTERVAL;
        for report in rehearsing.reports_at(world.seconds as u32).unwrap() {
            let status = json!({ "inbound": report.inbound, "dependencies": report.dependencies });
            world.report(&report.service, report.instance, status);
        }
        world.aggregate();
        timeline.insert(world.seconds, world.incidents());
    }
    timeline
}

/// Lists the seconds at which the active incidents were not exactly one with this root and cause.
fn mistakes(
    timeline: &BTreeMap<u64, Vec<Incident>>,
    seconds: std::ops::RangeInclusive<u64>,
    expected: Option<(&str, LikelyCause)>,
) -> Vec<String> {
    let mut mistakes = Vec::new();
    for (second, incidents) in timeline.range(seconds) {
        let active = incidents.iter().filter(|incident| incident.is_active());
        let found = active.map(|incident| (&*incident.root, incident.cause));
        if !found.eq(expected) {
            let found: Vec<_> = incidents.iter().map(summarise).collect();
            mistakes.push(format!("at {second} s: {found:?}"));
        }
    }
    mistakes
}

#[test]
fn each_outage_is_traced_to_its_target_while_it_lasts_and_to_nothing_before_or_long_after() {
    let guarded = "retry: {}, breaker: {}";
    let unguarded = "retry: { max_attempts: 3, budget: none }";
    let table = [
        (guarded, Scenario::Errors50, "db"),
        (guarded, Scenario::Errors100, "db"),
        (guarded, Scenario::Errors100, "stock"),
        (guarded, Scenario::Errors100, "price"),
        (guarded, Scenario::Latency, "db"),
        (guarded, Scenario::Latency, "price"),
        (guarded, Scenario::Recovery, "db"),
        (unguarded, Scenario::Errors100, "db"),
    ];
    let mut wrong = Vec::new();
    for (guards, scenario, target) in table {
        for seed in 1..=3 {
            let assume = format!("target={target} seed={seed}");
            let timeline = rehearse(&chain(guards), scenario, &assume);
            let during = TROUBLE_FROM + 15..=TROUBLE_UNTIL;
            let mut found = mistakes(&timeline, 0..=TROUBLE_FROM, None);
            found.extend(mistakes(
                &timeline,
                during,
                Some((target, LikelyCause::FailingDependency)),
            ));
            // While the services recover, the blame must not move to any of the others.
            for (second, incidents) in timeline.range(TROUBLE_UNTIL..) {
                let mut active = incidents.iter().filter(|incident| incident.is_active());
                if let Some(other) = active.find(|incident| incident.root != target) {
                    found.push(format!("at {second} s: {}", summarise(other)));
                }
            }
            found.extend(mistakes(&timeline, 230..=240, None));
            if !found.is_empty() {
                wrong.push(format!("{scenario:?} {assume} ({guards}): {found:#?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_spike_is_overload_of_the_service_that_gives_way() {
    for seed in 1..=3 {
        let assume = format!("target=db spike=5 seed={seed} stock/workers=50");
        let timeline = rehearse(
            &chain("bulkhead: { max_concurrent: 500 }"),
            Scenario::Spike,
            &assume,
        );
        let during = TROUBLE_FROM + 15..=TROUBLE_UNTIL;
        let found = mistakes(&timeline, during, Some(("db", LikelyCause::Overload)));
        assert_eq!(found, [""; 0], "seed {seed}");
    }
}

#[test]
fn retries_that_keep_a_healed_dependency_down_are_a_storm() {
    for seed in 1..=3 {
        let policies = chain("retry: { max_attempts: 4, budget: none }");
        let policies = policies.replace(", breaker: {}", "");
        let assume = format!("target=db seed={seed} rate=60/s db/queue=100000");
        let timeline = rehearse(&policies, Scenario::Recovery, &assume);
        let after = TROUBLE_UNTIL + 15..=240;
        let found = mistakes(&timeline, after, Some(("db", LikelyCause::RetryStorm)));
        assert_eq!(found, [""; 0], "seed {seed}");
    }
}
