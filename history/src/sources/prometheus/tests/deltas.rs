use super::*;

/// Scrapes each body in turn, and returns the deltas of all requests and of failed requests.
fn deltas(bodies: &[String]) -> Vec<(u64, u64)> {
    let mut previous = CounterDeltas::default();
    let scrape = |body: &String| {
        let observed = previous
            .advance(read(body.as_bytes()).unwrap())
            .observed(Context::default());
        observed
            .inbound
            .first()
            .map_or((0, 0), |inbound| (inbound.total, inbound.failed))
    };
    bodies.iter().map(scrape).collect()
}

fn ok(count: impl std::fmt::Display) -> String {
    requests("/cart", 200, count)
}

#[test]
fn the_first_scrape_is_the_baseline() {
    assert_eq!(
        deltas(&[ok(900), ok(912), ok(912)]),
        [(0, 0), (12, 0), (0, 0)]
    );
}

#[test]
fn the_first_5xx_is_counted_although_its_series_is_new() {
    assert_eq!(
        deltas(&[ok(900), ok(901) + &requests("/cart", 503, 2)]),
        [(0, 0), (3, 2)]
    );
    assert_eq!(deltas(&["jvm_threads 9\n".into(), ok(4)]), [(0, 0), (4, 0)]);
}

#[test]
fn a_reset_in_one_series_is_seen_although_the_sum_grew() {
    let bodies = [
        ok(10) + &requests("/cart", 500, 40),
        ok(110) + &requests("/cart", 500, 3),
    ];
    assert_eq!(deltas(&bodies), [(0, 0), (103, 3)]);
}

fn failed(count: u64) -> String {
    requests("/cart", 500, count)
}

#[test]
fn a_series_that_was_missing_comes_back_with_only_what_it_gained() {
    let damaged = format!("up 1\n{}", ok("9x"));
    for gap in [String::new(), ok(900), "jvm_threads 9\n".into(), damaged] {
        let bodies = [
            ok(900) + &failed(5000),
            gap.clone(),
            gap,
            ok(900) + &failed(5002),
        ];
        assert_eq!(deltas(&bodies)[3], (2, 2));
    }
}

#[test]
fn a_first_scrape_without_the_application_is_not_its_baseline() {
    for first in ["", "envoy_server_uptime 5\nistio_agent_scrapes_total 1\n"] {
        assert_eq!(
            deltas(&[first.into(), failed(5000), failed(5001)]),
            [(0, 0), (0, 0), (1, 1)]
        );
    }
}

#[test]
fn what_a_series_gained_in_a_long_gap_is_not_shown_as_happening_now() {
    let mut bodies = vec![ok(1) + &failed(10)];
    bodies.extend(vec![ok(1); 100]);
    bodies.extend([ok(1) + &failed(5000), ok(1) + &failed(5001)]);
    assert_eq!(deltas(&bodies)[101..], [(0, 0), (1, 1)]);
}

#[test]
fn after_a_restart_a_series_that_comes_back_counts_from_zero() {
    assert_eq!(
        deltas(&[ok(900) + &failed(3), ok(5), ok(5) + &failed(4)]),
        [(0, 0), (5, 0), (4, 4)]
    );
}

#[test]
fn series_that_keep_changing_are_not_remembered_for_ever() {
    let mut previous = CounterDeltas::default();
    for scrape in 0..30 {
        let mut exposition = exposition(&ok(1));
        for route in 0..1000 {
            let labels = vec![("uri", format!("/{scrape}/{route}"))];
            exposition.samples.insert(
                Series::new("http_server_requests_seconds_count", labels),
                1.0,
            );
        }
        previous.advance(exposition);
    }
    assert!(
        (12_000..14_000).contains(&previous.remembered()),
        "{}",
        previous.remembered()
    );
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn whichever_scrapes_lack_a_series_its_deltas_add_up_to_what_happened(
        steps in proptest::collection::vec((0..50_u64, proptest::bool::ANY, proptest::bool::ANY), 0..30),
    ) {
        let mut failures = 5000;
        let mut bodies = vec![ok(7) + &failed(failures)];
        for (more, has_ok, has_failed) in steps {
            failures += more;
            let parts = [has_ok.then(|| ok(7)), has_failed.then(|| failed(failures))];
            bodies.push(parts.into_iter().flatten().collect());
        }
        bodies.push(failed(failures));
        let counted: u64 = deltas(&bodies).iter().map(|(total, _)| total).sum();
        proptest::prop_assert_eq!(counted, failures - 5000);
    }
}

#[test]
fn a_value_that_is_not_a_count_is_neither_a_delta_nor_a_reset() {
    for value in ["NaN", "-3", "+Inf"] {
        assert_eq!(
            deltas(&[ok(900), ok(value), ok(905)]),
            [(0, 0), (0, 0), (5, 0)]
        );
        assert_eq!(
            deltas(&[ok(value), ok(900), ok(905)]),
            [(0, 0), (0, 0), (5, 0)]
        );
    }
}

#[test]
fn fractions_add_up_over_scrapes() {
    assert_eq!(
        deltas(&[ok(0.0), ok(0.6), ok(1.2)]),
        [(0, 0), (0, 0), (1, 0)]
    );
}

#[test]
fn the_order_of_labels_does_not_make_a_new_series() {
    let reordered =
        "http_server_requests_seconds_count{uri=\"/cart\",status=\"200\"} 901".to_owned();
    assert_eq!(deltas(&[ok(900), reordered])[1], (1, 0));
}

#[test]
fn gauges_pass_through_even_when_named_total() {
    let body = r#"
        envoy_cluster_membership_total{envoy_cluster_name="stock"} 6
        envoy_cluster_outlier_detection_ejections_active{envoy_cluster_name="stock"} 2
        envoy_cluster_upstream_rq_retry{envoy_cluster_name="stock"} 70"#;
    let mut previous = CounterDeltas::default();
    for _ in 0..2 {
        let stock = only(
            previous
                .advance(exposition(body))
                .observed(Context::default()),
        );
        assert_eq!(
            (stock.hosts, stock.retries),
            (
                Some(Hosts {
                    ejected: 2,
                    total: 6
                }),
                Some(Range::exactly(0))
            )
        );
    }
}

#[test]
fn a_later_start_is_a_restart_until_an_earlier_one_shows_that_there_are_several_processes() {
    let mut previous = CounterDeltas::default();
    let noticed = [100, 99, 500, 100, 100, 500].map(|start_time| {
        previous.notice_other_process(&exposition(&format!(
            "process_start_time_seconds {start_time}"
        )))
    });
    assert_eq!(noticed, [false, false, false, true, false, true]);
}
