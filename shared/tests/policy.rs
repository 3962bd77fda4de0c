//! Tests that policy files are read as users write them, and that each mistake is reported with its
//! location and a remedy.
#![cfg(test)]

use std::time::Duration;

use fusebox_shared::{
    policy,
    policy::{
        ErrorClass, HedgeAfter, Idempotent, Jitter, ParsedPolicy, Policy, PolicyFile, Rule, Window,
    },
    switch::SwitchKind,
};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

const SHOP: &str = include_str!("../../examples/shop.yaml");

fn parse(text: &str) -> Result<Vec<ParsedPolicy>, Vec<String>> {
    policy::parse_files(&[PolicyFile {
        name: "p.yaml".into(),
        text: text.into(),
    }])
    .map_err(|mistakes| mistakes.iter().map(ToString::to_string).collect())
}

fn policies(text: &str) -> Vec<Policy> {
    parse(text)
        .unwrap()
        .into_iter()
        .map(|parsed| parsed.policy)
        .collect()
}

fn with_dependency(fields: &str) -> String {
    format!("service: a\ndependencies:\n  db:\n    timeout: 1s\n    {fields}\n")
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[test]
fn the_example_is_read_field_by_field() {
    let [checkout, pricing] = &policies(SHOP)[..] else {
        panic!("two services")
    };
    assert_eq!(checkout.owner.as_deref(), Some("team-payments"));
    assert_eq!(
        (checkout.inbound.deadline, checkout.inbound.max_concurrent),
        (Some(ms(2000)), Some(200))
    );
    let priced = &checkout.dependencies["pricing"];
    assert_eq!(
        (priced.timeout, priced.total_timeout),
        (ms(300), Some(ms(800)))
    );
    assert_eq!(
        priced
            .retry
            .as_ref()
            .map(|retry| (retry.max_attempts, retry.backoff.max)),
        Some((2, ms(200)))
    );
    assert_eq!(
        priced
            .breaker
            .as_ref()
            .map(|breaker| (breaker.slow_call, breaker.slow_rate.percent())),
        Some((Some(ms(200)), 60.0))
    );
    let suggested = &checkout.dependencies["recommendations"];
    assert_eq!(
        (suggested.required, suggested.hedge),
        (false, Some(HedgeAfter::P95))
    );
    assert_eq!(
        suggested.breaker.as_ref().unwrap().window,
        Window::Time(ms(10_000))
    );
    assert_eq!(
        suggested
            .bulkhead
            .as_ref()
            .map(|bulkhead| (bulkhead.max_queued, bulkhead.max_wait)),
        Some((10, ms(50)))
    );
    assert_eq!(
        suggested.fallback.as_ref().unwrap().max_staleness,
        Some(ms(600_000))
    );
    assert_eq!(
        checkout.dependencies["payments"].idempotent,
        Idempotent::Keyed
    );
    let orders = &checkout.switches["new-orders"];
    assert_eq!(
        (orders.kind, orders.tier, orders.relieves.len()),
        (SwitchKind::Kill, 3, 2)
    );
    assert_eq!(checkout.slos["latency"].under, Some(ms(500)));
    let limit = pricing.inbound.rate_limit.as_ref().unwrap();
    assert_eq!(
        (limit.rate.per_second(), limit.burst, limit.per_key),
        (500.0, 100, true)
    );
}

#[test]
fn the_fields_that_the_example_leaves_out_are_read_too() {
    let fields = "service: store\n    fan_out: 4\n    parallel_group: reads\n    other_attempts: { mesh: 2 }\n    \
        connect_timeout: 50ms\n    waive: { retry-owner: The mesh is off. }\n    breaker: { enforce: false }\n    \
        retry: { errors: [5xx, 409, transient], budget: none, min_time_left: 20ms, backoff: { multiplier: 1.5 } }";
    let db = &policies(&with_dependency(fields))[0].dependencies["db"];
    assert_eq!(
        (db.service.as_str(), db.fan_out, db.other_attempts["mesh"]),
        ("store", 4, 2)
    );
    assert_eq!(
        (db.parallel_group.as_deref(), db.connect_timeout),
        (Some("reads"), Some(ms(50)))
    );
    assert_eq!(db.waive[&Rule::RetryOwner], "The mesh is off.");
    assert!(!db.breaker.as_ref().unwrap().enforce);
    let retry = db.retry.as_ref().unwrap();
    assert_eq!(
        retry.errors,
        [
            ErrorClass::ServerError,
            ErrorClass::Status(409),
            ErrorClass::Transient
        ]
    );
    assert_eq!(
        (&retry.budget, retry.min_time_left, retry.backoff.multiplier),
        (&None, ms(20), 1.5)
    );
}

#[test]
fn an_empty_block_has_the_defaults_and_an_absent_one_is_not_in_force() {
    let spelt_out = with_dependency(
        "retry: { max_attempts: 3, errors: [connect, timeout, 429, 502, 503, 504], min_time_left: 0ms,
          backoff: { base: 50ms, max: 1s, multiplier: 2, jitter: full }, budget: { ratio: 10%, floor: 1/s, burst: 10 } }
    breaker: { window: 100 calls, min_calls: 20, failure_rate: 50%, open_for: 10s, probes: 5, enforce: true }
    fallback: { errors: [connect, timeout, 429, 5xx, transient, rejected] }
    rate_limit: { rate: 200/s, burst: 200 }
    service: db\n    required: true\n    idempotent: false\n    fan_out: 1",
    );
    let brief = with_dependency(
        "retry: {}\n    breaker: {}\n    fallback: {}\n    rate_limit: { rate: 200/s }",
    );
    assert_eq!(policies(&brief), policies(&spelt_out));
    assert_eq!(
        policies(&brief)[0].dependencies["db"]
            .retry
            .as_ref()
            .unwrap()
            .backoff
            .jitter,
        Jitter::Full
    );
    let bare = &policies(&with_dependency(""))[0].dependencies["db"];
    assert!(bare.retry.is_none() && bare.breaker.is_none() && bare.fallback.is_none());
}

#[test]
fn a_file_gives_the_same_policies_however_it_was_saved() {
    let variants = [
        SHOP.replace('\n', "\r\n"),
        format!("\u{feff}{SHOP}"),
        SHOP.replace("---\n", "\u{feff}---\n"),
        SHOP.replace('\n', "  \n\n"),
        format!("%YAML 1.2\n---\n{SHOP}...\n"),
        format!("---\n---\n{SHOP}\n---\n# the end\n"),
        SHOP.replace("---\n", "...\n---\n"),
        SHOP.replace("0ms", "0 MS")
            .replace("/s", " / S")
            .replace("0%", "0 %")
            .replace(" calls", "Calls"),
        SHOP.replace("kind: kill", "Kind: KILL")
            .replace("true", "True")
            .replace("p95", "P95"),
    ];
    for variant in variants {
        assert_eq!(policies(&variant), policies(SHOP), "{variant}");
    }
    assert!(policy::same_text(
        SHOP,
        &format!("\u{feff}---\r\n{}", SHOP.replace('\n', " \r\n"))
    ));
    assert!(!policy::same_text(
        SHOP,
        &format!("# a new comment\n{SHOP}")
    ));
}

#[test]
fn each_document_keeps_its_own_text_and_survives_as_json() {
    let parsed = parse(SHOP).unwrap();
    assert_eq!(format!("{}{}", parsed[0].text, parsed[1].text), SHOP);
    for ParsedPolicy {
        policy, document, ..
    } in parsed
    {
        assert_eq!(
            Policy::from_document(&document),
            Ok((policy.clone(), vec![]))
        );
        let tabbed = serde_json::to_string_pretty(&document)
            .unwrap()
            .replace("  ", "\t");
        assert_eq!(policies(&tabbed), [policy]);
    }
}

#[test]
fn anchors_and_merges_share_settings() {
    let text = "service: a\ndependencies:\n  x: &base { timeout: 1s, fan_out: 2 }\n  y: { <<: *base, fan_out: 3 }";
    let y = &policies(text)[0].dependencies["y"];
    assert_eq!((y.timeout, y.fan_out), (ms(1000), 3));
}

#[test]
fn a_mistake_gets_its_file_line_field_and_remedy() {
    let cases = [
        (
            "total_timeout: 400",
            "5:20: dependencies.db.total_timeout: \"400\" needs a unit: write 400ms or 400s",
        ),
        (
            "timeout: 2s",
            "5:5: dependencies.db.timeout: repeats line 4: keep one of them",
        ),
        (
            "retries: {}",
            "5:5: dependencies.db.retries: unknown field \"retries\": did you mean \"retry\"?",
        ),
        (
            "breaker:",
            "5:5: dependencies.db.breaker: is empty: write {} for the defaults, or remove the line",
        ),
        (
            "breaker: { window: 100 }",
            "5:24: dependencies.db.breaker.window: \"100\" needs a unit: write 100 calls or 100s",
        ),
        (
            "bulkhead: { max_concurrent: 1, max_queued: 1 }",
            "5:5: dependencies.db.bulkhead: max_wait is required: add \"max_wait: 50ms\"",
        ),
        (
            "retry: { backoff: { base: 2s } }",
            "5:14: dependencies.db.retry.backoff: base (2s) is longer than max (1s): raise max or lower base",
        ),
        (
            "waive: { retry-ownr: x }",
            "5:14: dependencies.db.waive.retry-ownr: \"retry-ownr\" is not known: did you mean \"retry-owner\"?",
        ),
        (
            "service: 1.10",
            "5:14: dependencies.db.service: would not be read as text: put it in quotes",
        ),
    ];
    for (fields, expected) in cases {
        assert_eq!(
            parse(&with_dependency(fields)).unwrap_err(),
            [format!("p.yaml:{expected}")]
        );
    }
}

#[test]
fn every_mistake_is_reported_once_with_its_line_in_the_whole_file() {
    let text = "service: a\n---\nservice: b\ndependencies:\n  db: { timout: 1s }\nswitches:\n  s: { kind: kill, \
        relieves: [db, bd] }\nslos:\n  up: { target: 100% }\n---\nservice: a\n---\nservice: [\n";
    let mistakes = parse(text).unwrap_err();
    let places: Vec<_> = mistakes
        .iter()
        .map(|mistake| mistake.split(": ").next().unwrap())
        .collect();
    assert_eq!(
        places[..4],
        ["p.yaml:5:9", "p.yaml:7:35", "p.yaml:9:17", "p.yaml:11:1"],
        "{mistakes:#?}"
    );
    assert!(
        mistakes[3].ends_with("a is also at p.yaml:1: keep one of them"),
        "{mistakes:#?}"
    );
    assert!(
        mistakes[4].starts_with("p.yaml:13:") && mistakes[4].contains("not valid YAML"),
        "{mistakes:#?}"
    );
    assert_eq!(mistakes.len(), 5);
}

#[test]
fn limits_hold_just_under_and_refuse_just_over() {
    let many = |block: &str, entry: &str, n: usize| {
        (0..n).fold(format!("service: a\n{block}:\n"), |text, n| {
            text + &format!("  n{n}: {entry}\n")
        })
    };
    let padded = |bytes: usize| format!("service: a\n#{}", "x".repeat(bytes - 12));
    for (block, entry) in [
        ("dependencies", "{ timeout: 1s }"),
        ("switches", "{ kind: kill }"),
    ] {
        assert!(parse(&many(block, entry, 500)).is_ok());
        assert!(parse(&many(block, entry, 501)).unwrap_err()[0].contains("the limit is 500"));
    }
    assert!(parse(&padded(1 << 20)).is_ok());
    assert!(parse(&padded((1 << 20) + 1)).unwrap_err()[0].contains("limit of 1 MiB"));
}

#[test]
fn aliases_cannot_blow_a_document_up() {
    let wide = (1..12).fold("service: a\nx0: &x0 [a, a]\n".to_owned(), |text, n| {
        text + &format!(
            "x{n}: &x{n} [{}]\n",
            vec![format!("*x{}", n - 1); 9].join(", ")
        )
    });
    let long = format!(
        "service: a\nowner: &o {}\nx: [{}]",
        "x".repeat(100_000),
        ["*o"; 100].join(", ")
    );
    for text in [wide, long] {
        let mistakes = parse(&text).unwrap_err();
        assert!(mistakes[0].contains("fewer aliases"), "{mistakes:?}");
    }
}

#[test]
fn a_delivered_document_may_have_fields_from_a_later_release() {
    let document = json!({"service": "a", "dependencies": {"db": {"timeout": "1s", "quorum": 2}}});
    assert_eq!(
        Policy::from_document(&document).unwrap().1,
        ["dependencies.db.quorum"]
    );
    let broken = json!({"service": "a", "dependencies": {"db": {"timeout": "soon"}}});
    assert!(
        Policy::from_document(&broken)
            .unwrap_err()
            .starts_with("dependencies.db.timeout: \"soon\"")
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 500, ..Default::default() })]

    #[test]
    fn a_damaged_file_is_refused_with_a_line_or_means_the_same_to_agents(
        at in 0..SHOP.len(),
        cut in 0..12usize,
        inserted in "[-:#&*!|>{}\\[\\],'\"%. \t\n0-9a-zé\u{feff}]{0,4}",
    ) {
        let text = format!("{}{inserted}{}", &SHOP[..at], &SHOP[(at + cut).min(SHOP.len())..]);
        match policy::parse_files(&[PolicyFile { name: "p".into(), text: text.clone() }]) {
            Ok(parsed) => for ParsedPolicy { policy, document, .. } in parsed {
                prop_assert_eq!(Policy::from_document(&document), Ok((policy, vec![])));
            },
            Err(mistakes) => {
                prop_assert!(!mistakes.is_empty());
                for mistake in mistakes {
                    prop_assert!((1..=text.lines().count() as u64 + 1).contains(&mistake.line), "{}", mistake);
                }
            }
        }
    }
}
