//! The import resolves each setting as the original would. The expected settings are what
//! Resilience4j 2.4.0 resolves, and the expected durations are what Spring Boot's parser gives.

use super::*;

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
