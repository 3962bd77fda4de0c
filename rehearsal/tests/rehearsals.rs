//! These tests compare a rehearsal's figures with what queueing theory, probability or the engine's
//! own rules predict.
#![cfg(test)]

mod common;

use common::{calling_db, compare, start};
use fusebox_api::{Flow, Observed};
use fusebox_authoring::lint::Observations;
use fusebox_rehearsal::{Basis, Outcome, Scenario};
use proptest::{prelude::*, test_runner::RngSeed};

fn outcome(draft: &str, scenario: Scenario, assume: &str) -> Outcome {
    compare(draft, None, scenario, assume).unwrap().draft
}

#[track_caller]
fn near(figure: impl Into<Option<f64>>, wanted: f64, within: f64) {
    let figure = figure.into().unwrap();
    assert!(
        (figure - wanted).abs() <= within * wanted,
        "{figure} is not near {wanted}"
    );
}

const NO_BUDGET: &str = "timeout: 300ms, retry: { budget: none }";

#[test]
fn three_layers_of_retries_make_27_times_the_load_unless_budgeted() {
    let layers = |budget: &str| {
        let calls = [
            ("gateway", "quotes", "5s"),
            ("quotes", "pricing", "1500ms"),
            ("pricing", "catalog", "400ms"),
        ];
        let policy = |(from, to, timeout)| {
            format!(
                "service: {from}\ndependencies: {{ {to}: {{ idempotent: true, timeout: {timeout}, retry: {{ {budget} }} }} }}"
            )
        };
        calls.map(policy).join("\n---\n")
    };

    let rehearsal = compare(
        &layers(""),
        Some(&layers("budget: none")),
        Scenario::Errors100,
        "seeds=1",
    )
    .unwrap();

    assert_eq!(rehearsal.target.as_str(), "catalog");
    near(rehearsal.draft.load, 1.03, 0.03);
    near(rehearsal.against.unwrap().load, 27.0, 0.03);
    assert!(
        rehearsal
            .verdict
            .starts_with("Better: when catalog fails 100% of requests, ")
            && rehearsal.verdict.contains("catalog is 1.1× instead of 3")
            && rehearsal
                .verdict
                .contains("useful answers are 0% with the draft and 0% without"),
        "{}",
        rehearsal.verdict
    );
}

#[test]
fn retries_on_independent_errors_come_to_what_probability_says() {
    let free = outcome(&calling_db(NO_BUDGET), Scenario::Errors50, "");
    near(free.attempts_per_call, 1.75, 0.02);
    near(free.useful, 0.875, 0.02);

    // Each success earns a tenth of a retry, and the floor a hundredth for each call: a = 1 + 0.05a
    // + 0.01.
    let bounded = outcome(
        &calling_db("timeout: 300ms, retry: {}"),
        Scenario::Errors50,
        "",
    );
    near(bounded.attempts_per_call, 1.065, 0.01);
    near(bounded.useful, 0.5325, 0.03);
}

#[test]
fn a_retry_storm_outlasts_its_outage_without_a_budget_or_a_breaker() {
    let storm = calling_db(NO_BUDGET);
    let rehearsal = compare(
        &calling_db("timeout: 300ms, retry: {}"),
        Some(&storm),
        Scenario::Recovery,
        "",
    )
    .unwrap();
    let with_breaker = outcome(
        &calling_db(&format!("{NO_BUDGET}, breaker: {{ open_for: 5s }}")),
        Scenario::Recovery,
        "",
    );

    assert!(
        rehearsal.verdict.contains(" s instead of never")
            && rehearsal
                .verdict
                .ends_with("not in the 60 s that followed."),
        "{}",
        rehearsal.verdict
    );
    assert!(
        with_breaker.recovers_in_s.unwrap() < rehearsal.draft.recovers_in_s.unwrap()
            && with_breaker.load < 0.5
    );
    let open = &with_breaker.series.breakers_open["shop → db"];
    assert_eq!([open[19], open[40], open[119]], [0.0, 1.0, 0.0]);
    let late = |side: Outcome| side.series.useful[100..].iter().sum::<u64>();
    assert!(
        late(rehearsal.against.unwrap()) == 0
            && late(outcome(&storm, Scenario::Recovery, "db/abandoned=dropped")) > 0
    );
}

#[test]
fn a_queue_of_one_worker_waits_as_theory_says() {
    // With fixed work at half load, half of the requests find the worker free, and 99% wait under
    // 3.3 times the work.
    let assume = "rate=50/s shop/instances=1 shop/workers=1 shop/latency=10ms shop/p99=10ms contention=0% trouble=600s";
    near(
        outcome("service: shop", Scenario::Steady, assume).p99_ms,
        43.0,
        0.15,
    );
    // With no queue, a request is lost while the worker is busy: ρ / (1 + ρ).
    near(
        outcome(
            "service: shop",
            Scenario::Steady,
            &format!("{assume} shop/queue=0"),
        )
        .useful,
        2.0 / 3.0,
        0.02,
    );
}

#[test]
fn in_a_spike_only_a_service_with_a_limit_keeps_serving() {
    let [none, bulkhead] = [
        "",
        ", bulkhead: { max_concurrent: 10, max_queued: 5, max_wait: 50ms }",
    ]
    .map(|limit| {
        outcome(
            &calling_db(&format!("timeout: 500ms{limit}")),
            Scenario::Spike,
            "",
        )
    });
    let limited = outcome(
        &(calling_db("timeout: 500ms") + "inbound: { rate_limit: { rate: 150/s } }"),
        Scenario::Spike,
        "rate=100/s",
    );

    assert!(
        none.useful.unwrap() < 0.1 && bulkhead.useful.unwrap() > 0.6,
        "{:?} {:?}",
        none.useful,
        bulkhead.useful
    );
    near(limited.useful, 0.5, 0.05);
}

#[test]
fn an_adaptive_limit_serves_a_spike_as_well_as_one_that_was_tuned() {
    let [tuned, adaptive] = [
        "max_concurrent: 10, max_queued: 5, max_wait: 50ms",
        "adaptive: true",
    ]
    .map(|limit| {
        let draft = calling_db(&format!("timeout: 500ms, bulkhead: {{ {limit} }}"));
        outcome(&draft, Scenario::Spike, "").useful.unwrap()
    });
    assert!(adaptive > 0.9 * tuned, "{adaptive} {tuned}");
}

#[test]
fn a_quota_is_shared_by_the_instances() {
    let quota = "rate_limit: { rate: 150/s, scope: fleet }";
    for draft in [
        calling_db(&format!("timeout: 500ms, {quota}")),
        calling_db("timeout: 500ms") + &format!("inbound: {{ {quota} }}"),
    ] {
        near(
            outcome(&draft, Scenario::Steady, "rate=100/s").useful,
            0.5,
            0.05,
        );
    }
}

#[test]
fn a_hedge_cuts_the_tail_and_a_deadline_ends_the_wait() {
    let assume = "db/p99=400ms db/workers=100";
    let [plain, hedged] = ["", ", hedge: { after: p95 }"].map(|hedge| {
        outcome(
            &calling_db(&format!("timeout: 5s{hedge}")),
            Scenario::Steady,
            assume,
        )
    });
    assert!(hedged.p99_ms.unwrap() < 0.7 * plain.p99_ms.unwrap());
    near(hedged.attempts_per_call, 1.05, 0.02);

    let slow = |more: &str| outcome(&(calling_db("timeout: 5s") + more), Scenario::Latency, "");
    near(slow("").useful, 1.0, 0.001);
    assert!(slow("inbound: { deadline: 500ms }").useful.unwrap() < 0.01);
}

#[test]
fn a_fallback_or_a_brownout_turns_failures_into_degraded_answers() {
    let fallback = outcome(
        &calling_db("timeout: 1s, fallback: {}"),
        Scenario::Errors50,
        "",
    );
    near(fallback.useful, 1.0, 0.001);
    near(fallback.degraded, 0.5, 0.03);

    let policy =
        calling_db("timeout: 1s") + "switches: { extras: { kind: brownout, relieves: [db] } }";
    let relieved = outcome(
        &policy,
        Scenario::Errors100,
        "brownout=shop/extras brownout_share=80%",
    );
    near(relieved.degraded, 0.8 * 30.0 / 40.0, 0.03);
    near(relieved.load, 1.0 - 0.8 * 30.0 / 40.0, 0.05);
}

#[test]
fn calls_of_one_group_run_side_by_side_and_a_cycle_is_cut() {
    let two = |group: &str| {
        format!(
            "service: shop\ndependencies: {{ a: {{ timeout: 1s, {group} }}, b: {{ timeout: 1s, fan_out: 3, {group} }}, shop: {{ timeout: 1s }} }}"
        )
    };
    let assume = "target=b a/latency=100ms a/p99=100ms b/latency=100ms b/p99=100ms";
    let rehearsal = compare(
        &two("parallel_group: g"),
        Some(&two("")),
        Scenario::Steady,
        assume,
    )
    .unwrap();

    assert!(
        rehearsal.draft.p99_ms.unwrap() <= 125.0
            && rehearsal.against.unwrap().p99_ms.unwrap() > 200.0
    );
    near(
        rehearsal.draft.series.load.iter().sum::<u64>() as f64,
        3.0 * 300.0 * 120.0,
        0.02,
    );
    assert_eq!(
        rehearsal.left_out,
        ["shop → shop closes a cycle, and is not called."]
    );
}

#[test]
fn one_seed_gives_one_result_and_the_same_users_on_both_sides() {
    let (draft, against) = (
        calling_db("timeout: 300ms, breaker: {}"),
        calling_db(NO_BUDGET),
    );
    let seeded = |seed: &str| {
        start(
            &draft,
            Some(&against),
            Scenario::Spike,
            seed,
            &Observations::new(),
        )
    };
    let (whole, mut stepped) = (seeded("seed=5").finish().unwrap(), seeded("seed=5"));
    while stepped.advance(777).unwrap() < 1.0 {}

    assert_eq!(stepped.finish().unwrap(), whole);
    assert_ne!(seeded("seed=6").finish().unwrap().draft, whole.draft);
    assert_eq!(
        whole.draft.series.requests,
        whole.against.unwrap().series.requests
    );
}

#[test]
fn assumptions_come_from_observed_traffic_and_scale_a_large_fleet() {
    let flow = |per_instance, mean_ms| Flow {
        per_instance,
        mean_ms,
        buckets: [(50_000, 980), (200_000, 20)].into(),
    };
    let dependencies = [("db".into(), flow(20.0, 48.0))].into();
    let observed = [(
        "shop".parse().unwrap(),
        Observed {
            instances: 400,
            requests: Some(flow(40.0, 30.0)),
            dependencies,
        },
    )]
    .into();

    let all = start(
        &calling_db("timeout: 1s"),
        None,
        Scenario::Steady,
        "db/queue=9",
        &observed,
    )
    .assumptions;

    let of = |key: &str| {
        all.iter()
            .find(|assumption| assumption.key == key)
            .map(|assumption| (assumption.value.as_str(), assumption.basis))
            .unwrap()
    };
    let seen = [
        "rate",
        "shop/instances",
        "shop/db/calls",
        "shop/latency",
        "db/latency",
        "db/p99",
    ]
    .map(of);
    assert_eq!(
        seen,
        ["40/s", "20", "0.5", "6ms", "45ms", "175ms"].map(|value| (value, Basis::Observed))
    );
    assert_eq!(
        [of("db/instances"), of("db/queue")],
        [("3", Basis::Default), ("9", Basis::Given)]
    );
}

#[test]
fn a_verdict_is_honest_about_refusals_long_waits_and_chance() {
    let [hasty, plain, patient] =
        ["1ms", "1s", "30s"].map(|timeout| calling_db(&format!("timeout: {timeout}")));
    let verdict = |draft: &str, against: &str, scenario, assume| {
        compare(draft, Some(against), scenario, assume)
            .unwrap()
            .verdict
    };

    for scenario in [Scenario::Steady, Scenario::Recovery, Scenario::Spike] {
        let [worse, better] = [
            verdict(&hasty, &plain, scenario, ""),
            verdict(&plain, &hasty, scenario, ""),
        ];
        assert!(
            worse.starts_with("Worse: ") && worse.contains("0% instead of 100%"),
            "{worse}"
        );
        assert!(
            better.starts_with("Better: ") && !better.contains("chance"),
            "{better}"
        );
    }
    let waiting = compare(&patient, Some(&plain), Scenario::Recovery, "trouble=8s").unwrap();
    assert!(
        waiting.draft.p99_ms.unwrap() > 7000.0 && waiting.verdict.contains(" s instead of 1."),
        "{}",
        waiting.verdict
    );
    let thin = compare(&plain, None, Scenario::Steady, "rate=0.2/s").unwrap();
    assert!(
        thin.verdict.contains("much of this is chance") && thin.draft.peak_load < 2.0,
        "{}",
        thin.verdict
    );
}

#[test]
fn without_telemetry_normal_traffic_fits_the_rate_limits_that_are_live() {
    let (free, limited) = (
        calling_db("timeout: 1s"),
        calling_db("timeout: 1s, fan_out: 2, rate_limit: { rate: 40/s }"),
    );
    let rate = |draft: &str, against| {
        let all = start(draft, against, Scenario::Steady, "", &Observations::new()).assumptions;
        all.into_iter()
            .find(|assumption| assumption.key == "rate")
            .unwrap()
            .value
    };

    assert_eq!(
        [rate(&limited, None), rate(&limited, Some(&free))],
        ["10/s", "100/s"]
    );
}

#[test]
fn a_wrong_assumption_is_named_and_too_much_is_refused() {
    for (assume, why) in [
        ("rate=100", "rate: \"100\" needs a unit"),
        ("db/latncy=5ms", "did you mean \"db/latency\"?"),
        ("target=dv", "target: \"dv\" is not known"),
        ("db/p99=5ms", "is below its median latency"),
        ("db/instances=501", "from 1 to 500"),
        ("trouble=1.5s", "whole seconds"),
        ("delay=soon", "delay: "),
        ("shop/db/calls=0", "no request reaches db"),
        ("rate=25700/s", "over 20 million requests"),
        (
            "rate=20000/s db/latency=10m db/workers=1000000 db/queue=1000000",
            "more requests than can be simulated",
        ),
    ] {
        let said = compare(&calling_db("timeout: 9m"), None, Scenario::Steady, assume).unwrap_err();
        assert!(said.contains(why), "{assume}: {said}");
    }
}

fn any_dependency() -> impl Strategy<Value = String> {
    let parts = vec![
        "retry: { backoff: { base: 0ms } }",
        "breaker: { window: 5 calls, min_calls: 2, open_for: 300ms, probes: 2 }",
        "bulkhead: { max_concurrent: 2, max_queued: 3, max_wait: 40ms }",
        "hedge: { after: 5ms }",
        "rate_limit: { rate: 30/s }",
        "total_timeout: 70ms",
        "fan_out: 2",
        "required: false",
    ];
    prop::sample::subsequence(parts, 0..=8)
        .prop_map(|parts| format!("idempotent: true, timeout: 50ms, {}", parts.join(", ")))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default() })]

    /// A permit that leaked in the trouble would leave its bulkhead or its breaker shut for good.
    #[test]
    fn whatever_the_policies_nobody_is_counted_twice_and_service_comes_back(
        upper in any_dependency(),
        lower in any_dependency(),
        scenario in prop::sample::select(Scenario::ALL.to_vec()),
        inbound in prop::sample::select(vec!["", "inbound: { deadline: 45ms, max_concurrent: 3 }"]),
    ) {
        let policies = format!("service: a\ndependencies: {{ b: {{ {upper} }} }}\n---\nservice: b\n{inbound}\ndependencies: {{ c: {{ {lower} }} }}");
        let assume = "rate=5/s c/latency=3ms c/queue=3 spike=40 before=2s trouble=5s after=10s patience=1s";

        let series = outcome(&policies, scenario, assume).series;

        prop_assert!(series.useful.iter().zip(&series.requests).all(|(useful, asked)| useful <= asked));
        let late = |counts: &[u64]| counts[12..].iter().sum::<u64>() as f64;
        prop_assert!(late(&series.useful) - late(&series.degraded) > 0.8 * late(&series.requests), "{series:?}");
    }
}
