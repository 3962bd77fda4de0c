//! The import reads both file formats, profiles and names as Spring does.

use super::*;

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
