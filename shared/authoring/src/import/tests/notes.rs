//! The import says what it left out or assumed, and names the key of each mistake.

use super::*;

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
