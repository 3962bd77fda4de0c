//! Tests the import against known results. The expected settings are what Resilience4j 2.4.0
//! resolves, and the expected durations are what Spring Boot's parser gives.

use std::time::Duration;

use fusebox_engine::backoff;
use fusebox_shared::policy::{Breaker, Dependency, Policy, Window};
use proptest::{prelude::*, test_runner::RngSeed};

use super::{duration::nanoseconds, *};
use crate::lint::{Observations, lint};

fn options() -> Options {
    Options {
        service: Name::literal("shop"),
        profiles: Vec::new(),
        release: None,
        values: BTreeMap::new(),
    }
}

fn attempt(text: &str, options: &Options) -> Result<(Policy, String), String> {
    let file = |text: &str| {
        [PolicyFile {
            name: String::new(),
            text: text.into(),
        }]
    };
    let Imported { policy, notes } =
        resilience4j(&file(text), options).map_err(|all| format!("{} {}", all[0].line, all[0]))?;
    assert_eq!(
        policy
            .lines()
            .filter(|line| line.starts_with("  # "))
            .count(),
        notes.len()
    );
    Ok((
        policy::parse_files(&file(&policy))
            .unwrap()
            .remove(0)
            .policy,
        notes.join("\n"),
    ))
}

fn of(text: &str, options: &Options, name: &str) -> (Dependency, String) {
    let (mut policy, notes) = attempt(text, options).unwrap();
    (policy.dependencies.remove(name).unwrap(), notes)
}

fn breaker(text: &str, release: Option<Release>, name: &str) -> (Breaker, String) {
    let (dependency, notes) = of(
        text,
        &Options {
            release,
            ..options()
        },
        name,
    );
    (dependency.breaker.unwrap(), notes)
}

#[test]
fn durations_are_read_as_spring_reads_them() {
    let ms = |ms: i128| Some(ms * 1_000_000);
    for (texts, wanted) in [
        (
            &[
                "7s", "7S", "7000", "+7s", "7000MS", "PT7S", "pt7s", "PT7.S", "PT1M-53S",
            ][..],
            ms(7000),
        ),
        (&["PT0.25S", "PT0,25S", "250000us"], ms(250)),
        (&["3m", "3M", "PT2M60S"], ms(180_000)),
        (&["2d", "48h", "P2D", "P1DT24H"], ms(172_800_000)),
        (&["-2s", "-PT2S", "PT-2S"], ms(-2000)),
        (&["700ns", "PT0.0000007S"], Some(700)),
        (&["0"], Some(0)),
        (
            &[
                "", "2.5s", "2m5s", "7 s", " 7s", "7sec", "2w", "2.0", "2e3", "2_000", "s",
            ],
            None,
        ),
        (
            &[
                "P",
                "PT",
                "P2DT",
                "P2W",
                "P2M",
                "PT1.5M",
                "PT5S2M",
                "PT.5S",
                "PT0.0123456789S",
            ],
            None,
        ),
    ] {
        for text in texts {
            assert_eq!(nanoseconds(text), wanted, "{text:?}");
        }
    }
}

#[test]
fn waits_are_built_only_where_the_wait_is_set() {
    const GROWS: &str = "enableExponentialBackoff: true";
    const DOUBLES: &str = "enableExponentialBackoff: true, exponentialBackoffMultiplier: 2";
    const CAP: &str = "exponentialMaxWaitDuration: 2s";
    for (default, own, attempts, waits, note) in [
        (String::new(), String::new(), 3, [500; 4], ""),
        (
            String::new(),
            GROWS.into(),
            3,
            [500; 4],
            "enableExponentialBackoff, since it is not set beside",
        ),
        (
            String::new(),
            format!("waitDuration: 1s, {GROWS}, {CAP}"),
            3,
            [1000, 1500, 2250, 3375],
            "no multiplier",
        ),
        (
            String::new(),
            format!("waitDuration: 1s, {DOUBLES}, {CAP}"),
            3,
            [1000, 2000, 2000, 2000],
            "",
        ),
        (
            String::new(),
            format!("waitDuration: 1s, {DOUBLES}, {CAP}, enableRandomizedWait: true"),
            3,
            [1000, 2000, 4000, 8000],
            "no randomizedWaitFactor",
        ),
        (
            String::new(),
            "waitDuration: 1s, exponentialBackoffMultiplier: 2".into(),
            3,
            [1000; 4],
            "Backoff is not true",
        ),
        (
            "waitDuration: 1s, maxAttempts: 5".into(),
            DOUBLES.into(),
            5,
            [1000; 4],
            "Multiplier, since it is not set beside",
        ),
        (
            format!("waitDuration: 1s, {DOUBLES}"),
            "waitDuration: 100ms".into(),
            3,
            [100, 200, 400, 800],
            "",
        ),
        (
            format!("waitDuration: 1s, {DOUBLES}"),
            "enableExponentialBackoff: false".into(),
            3,
            [1000, 2000, 4000, 8000],
            "not set beside",
        ),
    ] {
        let text = format!(
            "resilience4j.retry: {{ configs.default: {{ {default} }}, instances.a: {{ {own} }} }}"
        );
        let (dependency, notes) = of(&text, &options(), "a");
        let retry = dependency.retry.unwrap();

        let longest = [1, 2, 3, 4]
            .map(|number| backoff::wait(&retry.backoff, number, Duration::ZERO, 1.0).as_millis());

        assert_eq!(
            (retry.max_attempts, longest, retry.budget),
            (attempts, waits, None),
            "{text}"
        );
        assert!(
            notes.contains(note) && notes.contains("Ignored") != note.is_empty(),
            "{text}\n{notes}"
        );
    }
}

#[test]
fn a_breakers_base_depends_on_the_version_and_the_notes_say_so() {
    let text = "resilience4j.circuitbreaker:
  configs: { default.slidingWindowSize: 7, shared.failureRateThreshold: 20, deeper.baseConfig: shared }
  backends: { plain: {}, viaBase.baseConfig: deeper, shared: }";
    for (release, wanted) in [
        (None, [(7, 50.0), (100, 20.0), (100, 20.0)]),
        (Some(Release::Two), [(7, 50.0), (7, 20.0), (7, 50.0)]),
        (Some(Release::One), [(100, 50.0), (100, 20.0), (100, 50.0)]),
    ] {
        for (name, (size, rate)) in ["plain", "viaBase", "shared"].into_iter().zip(wanted) {
            let (imported, notes) = breaker(text, release, name);
            assert_eq!(
                (
                    imported.window,
                    imported.min_calls,
                    imported.failure_rate.percent()
                ),
                (Window::Calls(size), size, rate),
                "{name}"
            );
            assert_eq!(
                (
                    imported.open_for.as_secs(),
                    imported.probes,
                    imported.slow_call
                ),
                (60, 10, None)
            );
            let warning =
                "plain: Depends on the version: Resilience4j 1.x gives breaker.window: 100 calls";
            assert_eq!(notes.contains(warning), release.is_none(), "{notes}");
        }
    }
}

#[test]
fn keys_of_version_one_are_ignored_by_later_ones_and_the_notes_say_so() {
    let text = "resilience4j.circuitbreaker.instances.a: { ringBufferSizeInClosedState: 6, ringBufferSizeInHalfOpenState: 2 }";
    let [(new, notes), (old, _)] =
        [None, Some(Release::One)].map(|release| breaker(text, release, "a"));

    assert_eq!(
        (
            new.window,
            new.probes,
            old.window,
            old.min_calls,
            old.probes
        ),
        (Window::Calls(100), 10, Window::Calls(6), 6, 2)
    );
    assert!(
        notes.contains("only 1.x has them: circuitbreaker.ringBufferSizeInClosedState = 6"),
        "{notes}"
    );
}

const YAML: &str = "resilience4j:
  timelimiter.instances.Pay_ments.timeout-duration: 2500
  circuitBreaker:
    instances:
      Pay_ments:
        sliding_window_type: time-based
        slidingWindowSize: 30
        slowCallDurationThreshold: PT1S
        ignoreExceptions: [a.NotFound, b.Conflict]
        registerHealthIndicator: true
        failureRateTreshold: 10
  ratelimiter.limiters.Pay_ments: { limitForPeriod: 6, limitRefreshPeriod: 500ms }
  thread-pool-bulkhead.instances.Pay_ments: { maxThreadPoolSize: 4 }
  retry.instances.Pay_ments.maxAttempts: ${TRIES:${MORE:4}}
other: ${NO_DEFAULT}
";

const PROPERTIES: &str = r"# A comment.
resilience4j.timelimiter.instances.Pay_ments.timeoutDuration = 2500
resilience4j.circuitbreaker.instances[Pay_ments].slidingWindowType:TIME_BASED
resilience4j.circuitbreaker.instances.Pay_ments.slidingWindowSize 30
resilience4j.circuitbreaker.instances.Pay_ments.slowCallDurationThreshold=\
    \u0031s
resilience4j.circuitbreaker.instances.Pay_ments.ignoreExceptions[0]=a.NotFound
resilience4j.circuitbreaker.instances.Pay_ments.ignoreExceptions[1]=b.Conflict
resilience4j.ratelimiter.instances.Pay_ments.limit-for-period=6
resilience4j.ratelimiter.instances.Pay_ments.limit-refresh-period=500ms
resilience4j.thread-pool-bulkhead.instances.Pay_ments.max-thread-pool-size=4
resilience4j.retry.instances.Pay_ments.max-attempts=${tries}
tries=4
";

#[test]
fn both_formats_give_one_policy_and_the_notes_name_what_is_left_out() {
    let (policy, notes) = attempt(YAML, &options()).unwrap();

    let settings = Vec::from_iter(
        policy
            .settings()
            .into_iter()
            .map(|setting| format!("{}={}", setting.field, setting.value)),
    )
    .join("\n");
    for wanted in [
        "timeout=2500ms",
        "max_attempts=4",
        "window=30s",
        "min_calls=100",
        "slow_call=1s",
        "rate=12/s",
        "burst=6",
        "max_concurrent=4",
        "max_queued=100",
    ] {
        assert!(settings.contains(wanted), "{wanted}\n{settings}");
    }
    for wanted in [
        "a.NotFound, b.Conflict",
        "registerHealthIndicator = true",
        "The nearest is failureRateThreshold",
        "waiting up to 5s",
        "MORE is not set",
        "it is idempotent",
    ] {
        assert!(notes.contains(wanted), "{wanted}\n{notes}");
    }
    assert!(
        lint(&[&policy], &Observations::new())
            .iter()
            .all(|finding| !finding.blocks())
    );
    for text in [YAML, PROPERTIES] {
        for saved in [
            text.into(),
            format!("\u{feff}{text}"),
            text.replace('\n', " \r\n"),
            format!("\n\n{text}\n\n"),
        ] {
            let (same, notes) = attempt(&saved, &options()).unwrap();
            assert!(
                same == policy && notes.contains("a.NotFound, b.Conflict"),
                "{saved}"
            );
        }
    }
}

#[test]
fn later_documents_of_the_active_profiles_win() {
    let attempts = |number| format!("resilience4j.retry.instances.a.maxAttempts: {number}\n");
    let yaml = format!(
        "spring.profiles: {{ active: '${{P:dev}}', group.live: [prod, eu] }}\n{}---\nspring.profiles: dev\n{}---\nspring.config.activate.on-profile: 'prod & !(eu | us)'\n{}---\nspring.config.activate.on-profile: [eu, us]\n{}",
        attempts(2),
        attempts(3),
        attempts(4),
        attempts(5)
    );
    let under = |text: &str, profiles: &[&str]| {
        let (imported, notes) = of(
            text,
            &Options {
                profiles: profiles.iter().map(|profile| (*profile).into()).collect(),
                ..options()
            },
            "a",
        );
        (imported.retry.unwrap().max_attempts, notes)
    };

    let chosen = [&[][..], &["other"], &["prod"], &["prod", "us"], &["live"]]
        .map(|profiles| under(&yaml, profiles));

    assert_eq!(
        chosen.clone().map(|(attempts, _)| attempts),
        [3, 2, 4, 5, 5]
    );
    assert!(
        chosen[1]
            .1
            .contains("no document names the profile \"other\"")
            && chosen[1].1.contains("the settings for \"dev\" at line 4")
    );
    let properties = format!(
        "a=b\n{}#---\nspring.config.activate.on-profile=prod\n{}",
        attempts(2),
        attempts(6)
    );
    assert_eq!(
        [under(&properties, &[]).0, under(&properties, &["prod"]).0],
        [2, 6]
    );
}

#[test]
fn a_file_named_for_a_profile_applies_under_it_in_any_order() {
    let files = [
        ("application-prod.yml", 9),
        ("application-test.yml", 1),
        ("application.yml", 4),
    ]
    .map(|(name, number)| PolicyFile {
        name: format!("config/{name}"),
        text: format!("resilience4j.retry.instances.a.maxAttempts: {number}"),
    });
    for (files, profiles, attempts) in [
        (&files[..], "prod", 9),
        (&files, "", 4),
        (&files, "test prod", 9),
        (&files[1..2], "", 1),
    ] {
        let profiles = profiles.split_whitespace().map(String::from).collect();
        let Imported { policy, .. } = resilience4j(
            files,
            &Options {
                profiles,
                ..options()
            },
        )
        .unwrap();
        assert!(
            policy.contains(&format!("max_attempts: {attempts}\n"))
                && !policy.contains("No effect"),
            "{policy}"
        );
    }
}

#[test]
fn nothing_is_chosen_dropped_or_invented_in_silence() {
    const A: &str = "resilience4j.retry.instances.a.maxAttempts: 4\n";
    let profiled =
        |active| format!("spring.profiles.active: {active}\n{A}---\nspring.profiles: dev\n{A}");
    let given = Options {
        values: [("TYPO".into(), "1".into())].into(),
        ..options()
    };
    for (text, names, note) in [
        (profiled("${P:dev}"), "a", "P is not set"),
        (
            format!("spring:\n  application.name: @project.name@\n{A}"),
            "a",
            "no placeholder asks for \"TYPO\"",
        ),
        (
            format!("{A}resilience4j.retry.instances.maxAttempts: 5"),
            "a",
            "instances.maxAttempts, which is not",
        ),
        (
            "resilience4j: { retry.configs.default: {}, bulkhead.configs.pay: {} }".into(),
            "default pay",
            "no retry for pay",
        ),
    ] {
        let (policy, notes) = attempt(&text, &given).unwrap();
        assert_eq!(
            Vec::from_iter(policy.dependencies.keys().map(Name::as_str)).join(" "),
            names
        );
        assert!(notes.contains(note), "{notes}");
    }
    assert!(
        attempt(&profiled("@env@"), &given)
            .unwrap_err()
            .contains("spring.profiles.active: the placeholder \"env\"")
    );
    let (slow, _) = breaker(
        "resilience4j.circuitbreaker.instances.a.slowCallDurationThreshold: 40s",
        None,
        "a",
    );
    assert_eq!(slow.slow_call, Some(Duration::from_secs(40)));
}

#[test]
fn a_mistake_names_its_key() {
    for (key, value, why) in [
        ("baseConfig", "nope", "there is no retry config \"nope\""),
        ("baseConfig", "round", "without end"),
        ("waitDuration", "1.5s", "not a duration that Spring reads"),
        ("waitDuration", "-5s", "0ns or more"),
        ("maxAttempts", "many", "a whole number from 1"),
        ("maxAttempts", "${TRIES}", "\"TRIES\" has no value"),
        ("maxAttempts", "${a}", "without end"),
    ] {
        let text = format!(
            "a=${{a}}${{a}}\nresilience4j.retry.instances.x.{key}={value}\nresilience4j.retry.configs.round.baseConfig=round"
        );
        let said = attempt(&text, &options()).unwrap_err();
        assert!(
            said.contains(why)
                && said.contains(&format!(".{key}: "))
                && said.starts_with(['2', '3']),
            "{said}"
        );
    }
    for text in [
        "",
        "server.port: 80",
        "resilience4j:",
        "resilience4j.retyr.instances.a.maxAttempts: 2",
    ] {
        assert!(
            attempt(text, &options())
                .unwrap_err()
                .contains("no Resilience4j settings"),
            "{text}"
        );
    }
    let values = [("TRIES".into(), "7".into())].into();
    let (given, _) = of(
        "resilience4j.retry.instances.x.maxAttempts=${TRIES}",
        &Options {
            values,
            ..options()
        },
        "x",
    );
    assert_eq!(given.retry.unwrap().max_attempts, 7);
}

#[test]
fn outside_brackets_a_name_loses_the_characters_that_spring_drops() {
    for (written, read) in [
        ("Client#get(String,int)", "ClientgetStringint"),
        ("pay/v2 api", "payv2api"),
        ("-Pay_ments-é", "Pay_ments-"),
    ] {
        let yaml = format!("resilience4j.retry.instances:\n  \"{written}\": {{ maxAttempts: 7 }}");
        let properties = format!(
            "resilience4j.retry.instances.{}.maxAttempts=7",
            written.replace(' ', "\\ ")
        );
        for text in [yaml, properties] {
            let (dependency, notes) = of(&text, &options(), read);
            assert_eq!(dependency.retry.unwrap().max_attempts, 7);
            assert!(
                notes.contains(&format!("Spring reads {written:?} as {read:?}")),
                "{notes}"
            );
        }
    }
}

#[test]
fn two_spellings_that_spring_reads_as_one_name_are_merged() {
    let text = "resilience4j.retry:
  configs: { 'slow#1': { waitDuration: 2s } }
  instances: { 'a#b': { maxAttempts: 7, baseConfig: slow1 }, 'ab()': { maxAttempts: 4 } }";
    let (policy, _) = attempt(text, &options()).unwrap();
    let retry = policy.dependencies["ab"].retry.as_ref().unwrap();
    assert_eq!(
        (
            policy.dependencies.len(),
            retry.max_attempts,
            retry.backoff.base.as_secs()
        ),
        (1, 4, 2)
    );

    assert!(
        attempt(&text.replace("slow1", "'slow#1'"), &options())
            .unwrap_err()
            .contains("no retry config")
    );
}

#[test]
fn retries_of_its_own_rejections_are_noted_only_where_there_can_be_some() {
    let is_noted = |attempts: u32, other: &str| {
        let text = format!(
            "resilience4j: {{ retry.instances.a.maxAttempts: {attempts}, {other}.instances.a: {{}} }}"
        );
        of(&text, &options(), "a")
            .1
            .contains(&format!("retries a call that its own {other} rejects"))
    };
    for guard in [
        "circuitbreaker",
        "ratelimiter",
        "bulkhead",
        "thread-pool-bulkhead",
    ] {
        assert!(is_noted(3, guard) && !is_noted(1, guard), "{guard}");
    }
    assert!(!is_noted(3, "timelimiter"));
}

#[test]
fn the_state_after_a_long_half_open_wait_is_a_key_that_a_policy_lacks() {
    let text =
        "resilience4j.circuitbreaker.instances.a.transition-to-state-after-wait-duration: CLOSED";
    let (_, notes) = breaker(text, None, "a");
    assert!(
        notes.contains("no such field: circuitbreaker.transitionToStateAfterWaitDuration = CLOSED"),
        "{notes}"
    );
    assert!(!notes.contains("Ignored"), "{notes}");
}

#[test]
fn names_and_values_stay_text_and_configs_alone_are_imported() {
    let text = r#"resilience4j.retry.instances: { "[Client#get(a.B)]": { resultPredicate: "x\nservice: other\u2028y" }, Client-get-a-B: {}, "404": {} }"#;
    let (policy, notes) = attempt(text, &options()).unwrap();
    assert_eq!(
        Vec::from_iter(policy.dependencies.keys().map(Name::as_str)),
        ["404", "Client-get-a-B", "Client-get-a-B-2"]
    );
    assert!(notes.contains("Renamed: \"Client#get(a.B)\""), "{notes}");

    let (only, notes) = of(
        "resilience4j.timelimiter.configs.default.timeoutDuration: 4s",
        &options(),
        "default",
    );
    assert!(only.timeout.as_secs() == 4 && notes.contains("each config stands for one"));
}

fn any_line() -> impl Strategy<Value = String> {
    let keys = Module::ALL
        .iter()
        .flat_map(|module| module.keys().map(move |(key, _)| (*module, key)));
    let values = [
        "0",
        "1",
        "7",
        "2147483647",
        "0.5",
        "1ns",
        "9999d",
        "true",
        "TIME_BASED",
        "a",
        "default",
        "${X:2}",
        "",
    ];
    let places = ["instances.a", "instances.b", "configs.a", "configs.default"];
    let pick = |words: &[&'static str]| prop::sample::select(words.to_vec());
    (
        prop::sample::select(Vec::from_iter(keys)),
        pick(&places),
        pick(&values),
    )
        .prop_map(|((module, key), place, value)| {
            format!("resilience4j.{module}.{place}.{key}={value}")
        })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_settings_give_a_policy_that_passes_lint_or_name_a_bad_key(lines in prop::collection::vec(any_line(), 1..30)) {
        let is_read = |line: &&String| !attempt(line, &options()).is_err_and(|why| why.contains("will not do") || why.contains("Spring reads"));
        match attempt(&Vec::from_iter(lines.iter().filter(is_read).cloned()).join("\n"), &options()) {
            Ok((policy, _)) => {
                let findings = lint(&[&policy], &Observations::new());
                prop_assert!(findings.iter().all(|finding| !finding.blocks() || finding.rule == policy::Rule::RetryAmplification), "{findings:?}");
            }
            Err(why) => prop_assert!(why.contains(".baseConfig: ") || why.contains("no Resilience4j settings"), "{why}"),
        }
    }

    #[test]
    fn no_text_makes_it_panic(parts in prop::collection::vec(prop::sample::select(vec![
        "resilience4j", ".retry", ".instances", ".", "[", "]", "=", ": ", "\n", "  ", "\\", "\\u", "${", "}", "é", "#---", "---", "a", "spring.profiles", "(", "!",
    ]), 0..30)) {
        let _ = attempt(&parts.concat(), &options());
    }
}
