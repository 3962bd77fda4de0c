//! Tests lint's rules on policies as users write them.
#![cfg(test)]

use std::collections::BTreeSet;

use fusebox_api::{Finding, Flow, Level, Observed, Phase};
use fusebox_authoring::lint::{Observations, lint, review, waterfall};
use fusebox_shared::{
    policy,
    policy::{Policy, PolicyFile, Rule},
};
use proptest::{prelude::*, test_runner::RngSeed};

fn policies(text: &str) -> Vec<Policy> {
    let written = policy::parse_files(&[PolicyFile {
        name: "p.yaml".into(),
        text: text.into(),
    }]);
    written
        .unwrap()
        .into_iter()
        .map(|written| written.policy)
        .collect()
}

/// Each instance of `a` makes 10 calls a second to `b` that take 100 ms on average. 1% take over
/// 200 ms.
fn observed() -> Observations {
    let flow = Flow {
        per_instance: 10.0,
        mean_ms: 100.0,
        buckets: [(100_000, 900), (200_000, 90), (300_000, 10)].into(),
    };
    let seen = Observed {
        instances: 3,
        requests: None,
        dependencies: [("b".into(), flow)].into(),
    };
    [("a".parse().unwrap(), seen)].into()
}

fn all(text: &str) -> Vec<Finding> {
    lint(&Vec::from_iter(&policies(text)), &observed())
}

fn standing(text: &str) -> Vec<String> {
    all(text)
        .iter()
        .filter(|finding| finding.needs_action())
        .map(|finding| format!("{} {} {}", finding.level, finding.rule, finding.place()))
        .collect()
}

#[test]
fn an_adaptive_bulkhead_isolates_calls_but_not_streams() {
    let with = |fields: &str| {
        standing(&format!(
            "service: a\ndependencies: {{ b: {{ timeout: 1s, breaker: {{}}, {fields} }} }}"
        ))
    };
    assert_eq!(with("bulkhead: { adaptive: true }"), [""; 0]);
    assert_eq!(
        with("stream: true, bulkhead: { adaptive: true }"),
        ["warning missing-isolation a → b"]
    );
    assert_eq!(
        with("stream: true, bulkhead: { adaptive: true, max_concurrent: 50 }"),
        [""; 0]
    );
}

fn of_rule(text: &str, rule: Rule) -> Vec<Finding> {
    all(text)
        .into_iter()
        .filter(|finding| finding.rule == rule && finding.needs_action())
        .collect()
}

/// `a` calls `b` with these fields.
fn call(fields: &str) -> String {
    let timeout = if fields.contains(" timeout:") || fields.starts_with("timeout:") {
        ""
    } else {
        "timeout: 1s, "
    };
    format!("service: a\ndependencies:\n  b: {{ {timeout}{fields} }}\n")
}

fn retried(service: &str, callee: &str, attempts: u32) -> String {
    let fields = format!("timeout: 1s, idempotent: true, retry: {{ max_attempts: {attempts} }}");
    format!("---\nservice: {service}\ndependencies:\n  {callee}: {{ {fields} }}\n")
}

#[test]
fn the_shop_has_no_error_and_no_warning() {
    assert_eq!(
        standing(include_str!("../../../examples/shop.yaml")),
        [""; 0]
    );
}

#[test]
fn three_layers_of_three_attempts_are_twenty_seven() {
    let text = [
        retried("edge", "quotes", 3),
        retried("quotes", "pricing", 3),
        retried("pricing", "catalog", 3),
    ]
    .concat();
    let [found] = &of_rule(&text, Rule::RetryAmplification)[..] else {
        panic!("{:?}", all(&text))
    };
    assert_eq!(
        found.to_string(),
        "error[retry-amplification] edge → quotes: 3 × 3 × 3 = 27 attempts reach catalog for one request, along \
         edge → quotes → pricing → catalog. Under budgets 1.33× is sustained, plus their floors of up to 1/s an instance."
    );
}

#[test]
fn each_rule_has_a_case_that_fires_and_one_that_just_does_not() {
    use Level::*;
    use Rule::*;
    let chain = |first, second| retried("a", "b", first) + &retried("b", "c", second);
    let ring = |attempts| retried("a", "b", attempts) + &retried("b", "a", 1);
    let within = |deadline: &str, fields: &str| {
        call(fields) + &format!("inbound: {{ deadline: {deadline} }}")
    };
    let pair = |deadline: &str, group: &str| {
        let fields = format!("{{ timeout: 600ms{group} }}");
        format!(
            "service: a\ninbound: {{ deadline: {deadline} }}\ndependencies: {{ b: {fields}, c: {fields} }}"
        )
    };
    let callee =
        |deadline| call("") + &format!("---\nservice: b\ninbound: {{ deadline: {deadline} }}");
    let slow = "timeout: 500ms, idempotent: true, retry: { backoff: { base: 100ms } }";
    let queued = "bulkhead: { max_concurrent: 9, max_queued: 1, max_wait: 50ms }";
    let safe = |fields: &str| call(&format!("idempotent: true, {fields}"));
    let cases = [
        (
            RetryAmplification,
            Warning,
            chain(2, 2),
            chain(3, 1),
            "2 × 2 = 4 attempts",
        ),
        (
            RetryAmplification,
            Error,
            chain(5, 2),
            chain(3, 3),
            "5 × 2 = 10 attempts",
        ),
        (
            RetryAmplification,
            Warning,
            safe("hedge: { after: p95 }, other_attempts: { mesh: 2 }"),
            safe("hedge: { after: p95 }, fan_out: 50"),
            "(1 × 2 hedged × 2 mesh) = 4",
        ),
        (
            RetryOwner,
            Warning,
            chain(2, 2),
            chain(2, 1),
            "a and b each retry",
        ),
        (
            RetryOwner,
            Warning,
            safe("retry: {}, other_attempts: { sdk: 2 }"),
            safe("retry: {}, other_attempts: { sdk: 1 }"),
            "a's sdk",
        ),
        (CallCycle, Error, ring(2), ring(1), "a → b → a is a cycle"),
        (
            DeadlineOverrun,
            Error,
            within("1799ms", slow),
            within("1800ms", slow),
            "3 × 500 + 100 + 200 = 1,800 ms",
        ),
        (
            DeadlineOverrun,
            Error,
            within("1049ms", queued),
            within("1050ms", queued),
            "50 + 1,000 = 1,050 ms",
        ),
        (
            DeadlineOverrun,
            Error,
            within("1s", slow),
            within("1s", &format!("{slow}, total_timeout: 1s")),
            "1,800 ms",
        ),
        (
            DeadlineOverrun,
            Warning,
            pair("1199ms", ""),
            pair("1200ms", ""),
            "600 + 600 = 1,200 ms",
        ),
        (
            DeadlineOverrun,
            Warning,
            pair("600ms", ""),
            pair("600ms", ", parallel_group: g"),
            "1,200 ms",
        ),
        (
            UnreachableRetry,
            Warning,
            safe("retry: {}, total_timeout: 1s"),
            safe("retry: {}, total_timeout: 1001ms"),
            "0 ms of the total",
        ),
        (
            ChildOutlivesParent,
            Warning,
            callee("1001ms"),
            callee("1s"),
            "b may work for 1,001 ms",
        ),
        (
            UnsafeRetry,
            Error,
            call("retry: { errors: [connect, 503] }"),
            call("retry: { errors: [connect] }"),
            "retried on 503",
        ),
        (
            UnsafeRetry,
            Error,
            call("retry: {}"),
            call("retry: {}, idempotent: keyed"),
            "not idempotent",
        ),
        (
            UnsafeRetry,
            Error,
            call("hedge: { after: p95 }"),
            safe("hedge: { after: p95 }"),
            "hedged",
        ),
        (
            UnsafeRetry,
            Error,
            safe("retry: { errors: [404] }"),
            safe("retry: { errors: [408] }"),
            "retried on 404",
        ),
        (
            RetryWithoutJitter,
            Warning,
            safe("retry: { backoff: { jitter: none } }"),
            safe("retry: { backoff: { jitter: equal } }"),
            "no jitter",
        ),
        (
            RetryWithoutBudget,
            Warning,
            safe("retry: { budget: none }"),
            safe("retry: { budget: { ratio: 100% } }"),
            "3× its load",
        ),
        (
            BreakerCannotTrip,
            Error,
            call("breaker: { window: 19 calls }"),
            call("breaker: { window: 20 calls }"),
            "waits for 20 calls",
        ),
        (
            BreakerCannotTrip,
            Error,
            call("breaker: { slow_call: 1s }"),
            call("breaker: { slow_call: 999ms }"),
            "1,000 ms slow",
        ),
        (
            BreakerCannotTrip,
            Warning,
            call("breaker: { window: 2s, min_calls: 21 }"),
            call("breaker: { window: 2s }"),
            "10 calls a second × 2 s = 20",
        ),
        (
            MissingIsolation,
            Warning,
            call("breaker: {}"),
            call(&format!("breaker: {{}}, {queued}")),
            "no bulkhead",
        ),
        (
            MissingIsolation,
            Warning,
            call(queued),
            call(&format!("breaker: {{}}, {queued}")),
            "no breaker",
        ),
        (
            NoDegradedMode,
            Warning,
            call("required: false"),
            call("required: false, fallback: {}"),
            "no fallback",
        ),
        (
            NoDegradedMode,
            Warning,
            call("required: false"),
            call("required: false") + "switches: { s: { kind: kill, relieves: [b] } }",
            "no switch",
        ),
        (
            UnsafeFallback,
            Error,
            call("fallback: { errors: [403] }"),
            call("fallback: { errors: [404] }"),
            "fallback on 403",
        ),
        (
            TightTimeout,
            Warning,
            call("timeout: 199ms"),
            call("timeout: 200ms"),
            "below the observed p99 of 200 ms",
        ),
        (
            TightTimeout,
            Warning,
            call("timeout: 100ms"),
            call("timeout: 200ms"),
            "10% of the last 1,000 attempts",
        ),
    ];
    for (rule, level, fires, does_not, words) in &cases {
        let at_level = |text| {
            Vec::from_iter(
                of_rule(text, *rule)
                    .into_iter()
                    .filter(|finding| finding.level <= *level),
            )
        };
        assert!(
            at_level(fires)
                .iter()
                .any(|finding| finding.level == *level && finding.message.contains(words)),
            "{fires}\n{:#?}",
            all(fires)
        );
        assert_eq!(at_level(does_not), [], "{does_not}");
    }
    let untested: Vec<_> = Rule::ALL
        .iter()
        .filter(|rule| cases.iter().all(|case| case.0 != **rule))
        .collect();
    assert_eq!(
        untested,
        [&BulkheadTooSmall, &QuotaTooSmall],
        "which the next tests have"
    );
}

#[test]
fn a_quota_is_too_small_only_if_its_instances_must_take_turns() {
    let messages = |limit: &str| {
        let text = format!("service: a\ninbound: {{ rate_limit: {{ {limit} }} }}");
        Vec::from_iter(
            of_rule(&text, Rule::QuotaTooSmall)
                .into_iter()
                .map(|finding| finding.message),
        )
    };
    assert_eq!(
        messages("rate: 5/s, scope: fleet"),
        [
            "Its quota of 5/s can be shared by 2 instances at once, and 3 run. They will take turns, and the others will refuse every call. Raise burst to 3."
        ]
    );
    for limit in [
        "rate: 5/s",
        "rate: 5/s, scope: fleet, burst: 3",
        "rate: 8/s, scope: FLEET",
    ] {
        assert_eq!(messages(limit), [""; 0], "{limit}");
    }
}

#[test]
fn a_bulkhead_is_too_small_only_above_rate_times_latency() {
    let policies = policies(&call("bulkhead: { max_concurrent: 1 }"));
    let at = |rate| {
        let mut seen = observed();
        for flow in seen
            .values_mut()
            .flat_map(|traffic| traffic.dependencies.values_mut())
        {
            flow.per_instance = rate;
        }
        lint(&[&policies[0]], &seen)
            .into_iter()
            .find(|finding| finding.rule == Rule::BulkheadTooSmall)
            .map(|finding| finding.message)
    };
    assert!(
        at(11.0)
            .unwrap()
            .starts_with("11 calls a second × 100 ms = 1.1 in flight")
    );
    assert_eq!(at(10.0), None);
}

#[test]
fn a_rule_that_lacks_an_input_is_not_checked() {
    let policies = policies(&call(
        "breaker: { window: 10s }, bulkhead: { max_concurrent: 1 }",
    ));
    let found = lint(&[&policies[0]], &Observations::new());
    assert!(
        found
            .iter()
            .all(|finding| finding.level == Level::NotChecked)
    );
    let rules = [
        "breaker-cannot-trip",
        "bulkhead-too-small",
        "child-outlives-parent",
        "deadline-overrun",
        "tight-timeout",
    ];
    assert_eq!(
        BTreeSet::from_iter(found.iter().map(|finding| finding.rule.as_str())),
        rules.into()
    );
}

#[test]
fn only_a_new_or_worse_error_that_is_not_waived_blocks() {
    let blocking = |live: &str, changed: &str| {
        let (live, changed) = (policies(live), policies(changed));
        let found = review(
            &Vec::from_iter(&live),
            &Vec::from_iter(&changed),
            &Observations::new(),
        );
        Vec::from_iter(
            found
                .iter()
                .filter(|finding| finding.blocks())
                .map(Finding::place),
        )
    };
    let (mild, bad) = (
        retried("a", "b", 3) + &retried("b", "c", 3),
        retried("a", "b", 3) + &retried("b", "c", 5),
    );
    assert_eq!(
        blocking(&mild, &retried("b", "c", 4)),
        ["a → b"],
        "it is caused upstream"
    );
    assert_eq!(blocking(&bad, &retried("b", "c", 6)), ["a → b"]);
    for changed in [
        retried("b", "c", 5),
        retried("b", "c", 4),
        "service: z".into(),
        retried("b", "c", 9) + "waive: { retry-amplification: It is a batch job. }",
    ] {
        assert_eq!(blocking(&bad, &changed), [""; 0], "{changed}");
    }
}

#[test]
fn the_waterfall_draws_what_lint_adds_up() {
    let text = "service: a\ninbound: { deadline: 2s }\ndependencies:
      b: { timeout: 300ms, total_timeout: 500ms, retry: { backoff: { base: 100ms } }, parallel_group: g }
      c: { timeout: 200ms, parallel_group: g }
      d: { timeout: 100ms }";
    let drawn = waterfall(&policies(text)[0]);
    let stretches = Vec::from_iter(
        drawn
            .bars
            .iter()
            .flat_map(|bar| &bar.stretches)
            .map(|segment| (segment.phase, segment.from_ms, segment.until_ms)),
    );
    use Phase::*;
    let wanted = [
        (Attempt, 0.0, 300.0),
        (Backoff, 300.0, 400.0),
        (Attempt, 400.0, 500.0),
        (Attempt, 0.0, 200.0),
        (Attempt, 500.0, 600.0),
    ];
    assert_eq!(
        (&stretches[..], drawn.total_ms, drawn.deadline_ms),
        (&wanted[..], 600.0, Some(2000.0))
    );
}

/// There are 2^249 paths, so this ends only if none is walked.
#[test]
fn five_hundred_services_in_diamonds_are_linted_by_their_edges() {
    let fields = "{ timeout: 1s, idempotent: true, retry: { max_attempts: 2 } }";
    let service = |layer: u32, side| {
        let next = layer + 1;
        format!(
            "---\nservice: {side}{layer}\ndependencies: {{ a{next}: {fields}, b{next}: {fields} }}\n"
        )
    };
    let text =
        String::from_iter((0..250).flat_map(|layer| [service(layer, 'a'), service(layer, 'b')]));
    let found = of_rule(&text, Rule::RetryAmplification);
    assert_eq!(found.len(), 4);
    assert!(
        found
            .iter()
            .all(|finding| finding.level == Level::Error && finding.message.len() < 500),
        "{found:#?}"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 200, ..Default::default() })]

    /// Every service calls the next, so the first is the only entry and the last is the only end.
    #[test]
    fn amplification_is_the_sum_over_every_path(edges in prop::collection::vec((0..4u32, 1..4u32), 15)) {
        let pairs = (0..6usize).flat_map(|from| (from + 1..6).map(move |to| (from, to)));
        let edges: Vec<_> = pairs.zip(edges).map(|((from, to), (attempts, fan))| (from, to, attempts.max((to == from + 1).into()), fan)).collect();
        let edges: Vec<_> = edges.into_iter().filter(|edge| edge.2 > 0).collect();
        fn walk(edges: &[(usize, usize, u32, u32)], at: usize, retries: bool) -> f64 {
            let onward = edges.iter().filter(|edge| edge.0 == at);
            let each = onward.map(|(_, to, attempts, fan)| f64::from(fan * if retries { *attempts } else { 1 }) * walk(edges, *to, retries));
            if at == 5 { 1.0 } else { each.sum() }
        }
        let text = String::from_iter((0..5).map(|service| {
            let calls = edges.iter().filter(|edge| edge.0 == service).map(|(_, to, attempts, fan)| {
                format!("  s{to}: {{ timeout: 1s, fan_out: {fan}, retry: {{ max_attempts: {attempts} }} }}\n")
            });
            format!("---\nservice: s{service}\ndependencies:\n{}", String::from_iter(calls))
        }));
        let ratio = walk(&edges, 0, true) / walk(&edges, 0, false);
        let found = of_rule(&text, Rule::RetryAmplification).into_iter().find(|finding| finding.message.contains("reach s5 "));
        prop_assert_eq!(found.as_ref().map(|finding| finding.level), [(9.0, Level::Error), (3.0, Level::Warning)].into_iter().find(|(threshold, _)| ratio > *threshold).map(|(_, level)| level));
        let shown = (ratio * 100.0).round() / 100.0;
        let forms = [format!(" {shown}×."), format!("= {shown} attempts")];
        prop_assert!(found.is_none_or(|finding| forms.iter().any(|form| finding.message.contains(form))));
    }
}

#[test]
fn a_route_is_checked_by_its_own_settings_and_an_inherited_finding_is_not_repeated() {
    let places = |fields: &str, rule| {
        let findings = of_rule(&call(fields), rule);
        Vec::from_iter(findings.iter().map(|finding| finding.place().to_string()))
    };
    let route = |own: &str| format!("routes: [{{ name: c, match: /c, {own} }}]");

    let own = format!(
        "idempotent: true, retry: {{}}, {}",
        route("idempotent: false")
    );
    assert_eq!(places(&own, Rule::UnsafeRetry), ["a → b.c"]);
    let inherited = format!("retry: {{}}, {}", route("stream: true"));
    assert_eq!(places(&inherited, Rule::UnsafeRetry), ["a → b"]);
    let amplified = format!("idempotent: true, {}", route("retry: { max_attempts: 10 }"));
    assert_eq!(places(&amplified, Rule::RetryAmplification), ["a → b"]);
}

#[test]
fn a_routes_slow_calls_are_held_against_its_own_timeout_and_not_its_dependencys() {
    let mut observed = observed();
    let slow = Flow {
        per_instance: 1.0,
        mean_ms: 200.0,
        buckets: [(200_000, 90), (300_000, 10)].into(),
    };
    observed
        .get_mut("a")
        .unwrap()
        .dependencies
        .insert("b.c".into(), slow);
    let tight = |timeout: &str| {
        let policies = policies(&call(&format!(
            "timeout: 110ms, routes: [{{ name: c, match: /c, timeout: {timeout} }}]"
        )));
        let findings = lint(&Vec::from_iter(&policies), &observed).into_iter();
        Vec::from_iter(
            findings
                .filter(|finding| finding.rule == Rule::TightTimeout)
                .map(|finding| finding.place()),
        )
    };

    assert_eq!(tight("1s"), [""; 0]);
    assert_eq!(tight("120ms"), ["a → b.c"]);
}

#[test]
fn a_routes_timeout_is_held_against_its_callees_deadline_and_drawn_if_it_is_longer() {
    let text = "service: a
dependencies:
  b:
    timeout: 1s
    routes:
      - { name: hasty, match: /hasty, timeout: 100ms }
      - { name: quick, match: /quick, timeout: 100ms }
      - { name: slow, match: /slow, timeout: 2s }
---
service: b
inbound: { deadline: 1s, routes: [{ match: /quick, deadline: 100ms }] }";

    let findings = of_rule(text, Rule::ChildOutlivesParent);
    let drawn = waterfall(&policies(text)[0]);

    assert_eq!(
        Vec::from_iter(findings.iter().map(|finding| finding.place())),
        ["a → b.hasty"]
    );
    let bars = Vec::from_iter(drawn.bars.iter().map(|bar| bar.dependency.as_str()));
    assert_eq!((bars, drawn.total_ms), (vec!["b", "b.slow"], 2000.0));
}
