use super::*;

#[test]
fn a_value_that_is_not_a_count_leaves_its_figure_not_reported() {
    for value in ["NaN", "-1", "+Inf", "-Inf", "1.8e19"] {
        let body = format!(
            "ft_retry_retries_total{{method=\"stock\",pod=\"a\"}} {value}\n\
             ft_retry_retries_total{{method=\"stock\",pod=\"b\"}} 4\n\
             ft_circuitbreaker_state_current{{method=\"stock\",state=\"open\"}} {value}\n{}",
            requests("/cart", 500, value)
        );
        assert_eq!(observe(&body).inbound, []);
        assert_eq!(only(observe(&body)), stock(Source::MicroProfile));
    }
}

#[test]
fn dependencies_are_sorted_by_name_then_source() {
    let observed = observe(
        r#"envoy_cluster_upstream_rq_retry{cluster_name="b"} 1
           resilience4j_bulkhead_queue_depth{name="b"} 1
           ft_retry_retries_total{method="a"} 1"#,
    );
    let order: Vec<_> = observed
        .dependencies
        .iter()
        .map(|found| (found.name.as_str(), found.source))
        .collect();
    assert_eq!(
        order,
        [
            ("a", Source::MicroProfile),
            ("b", Source::Resilience4j),
            ("b", Source::Envoy)
        ]
    );
}

#[test]
fn past_500_dependencies_the_failing_and_then_the_busiest_are_kept() {
    let line = |method: &str, result: &str, calls: u64| {
        format!("ft_invocations_total{{method=\"{method}\",result=\"{result}\"}} {calls}\n")
    };
    let body: String = (0..502)
        .map(|n| line(&format!("m{n:03}"), "valueReturned", 10 + n))
        .collect();
    let mut observed = observe(&(body + &line("z", "exceptionThrown", 1)));
    observed.keep_busiest(&Observed::default());
    let kept = names(&observed);
    assert_eq!(
        (kept[0], kept[499], kept.len(), observed.dropped_names),
        ("m003", "z", 500, 3)
    );
}

#[test]
fn among_idle_dependencies_those_called_most_in_the_past_are_kept() {
    let body: String = (0..501)
        .map(|n| format!("ft_invocations_total{{method=\"m{n:03}\"}} {n}\n"))
        .collect();
    let mut baseline = CounterDeltas::default()
        .advance(exposition(&body))
        .observed(Context::default());
    baseline.keep_busiest(&observe(&body));
    assert_eq!(names(&baseline)[0], "m001");
}

#[test]
fn long_names_are_cut_and_never_merged() {
    let long = "ü".repeat(128);
    let observed = observe(
        &[1, 2]
            .map(|n| format!("ft_retry_retries_total{{method=\"{long}{n}\"}} {n}\n"))
            .concat(),
    );
    let kept = names(&observed);
    assert_ne!(kept[0], kept[1]);
    assert!(
        kept.iter().all(|name| name.chars().count() == 128),
        "{kept:?}"
    );

    assert_eq!(
        only(observe(&format!(
            "ft_retry_retries_total{{method=\"{long}1\"}} 1"
        )))
        .name,
        long
    );
}
