use super::*;

fn clusters(samples: &[(&str, &str, u64)]) -> Observed {
    observe(&lines("envoy_cluster_", "envoy_cluster_name", samples))
}

#[test]
fn originals_are_completed_requests_and_a_full_bulkhead_is_not_a_breaker() {
    let found = only(clusters(&[
        ("upstream_rq_completed", "", 25),
        ("upstream_rq_total", "", 3),
        ("upstream_rq", r#"envoy_response_code="503""#, 21),
        ("upstream_rq_xx", r#"envoy_response_code_class="5""#, 21),
        ("upstream_rq_xx", r#"envoy_response_code_class="4""#, 1),
        ("upstream_rq_xx", r#"envoy_response_code_class="2""#, 3),
        ("upstream_rq_retry", "", 14),
        ("upstream_rq_retry_overflow", "", 6),
        ("upstream_rq_pending_overflow", "", 2),
        ("upstream_rq_active_overflow", "", 5),
        ("upstream_rq_active", "", 8),
        ("upstream_rq_pending_active", "", 9),
        ("circuit_breakers_default_rq_open", "", 1),
        ("outlier_detection_ejections_active", "", 1),
        ("membership_total", "", 4),
    ]));
    let expected = ObservedDependency {
        originals: Some(25),
        retries: Some(Range::exactly(14)),
        retries_skipped: Some(6),
        rejected: Some(7),
        rejected_by_bulkhead: Some(7),
        succeeded: Some(4),
        failed: Some(21),
        hosts: Some(Hosts {
            ejected: 1,
            total: 4,
        }),
        in_flight: Some(8),
        queued: Some(9),
        ..stock(Source::Envoy)
    };
    assert_eq!(found, expected);
}

#[test]
fn without_outlier_detection_ejections_are_not_reported() {
    assert_eq!(
        only(clusters(&[("membership_total", "", 4)])),
        stock(Source::Envoy)
    );
}

#[test]
fn breakdowns_of_a_cluster_are_neither_clusters_nor_added_to_it() {
    let found = only(clusters(&[
        ("upstream_rq_completed", "", 25),
        ("external_upstream_rq_completed", "", 25),
        ("retry_upstream_rq_completed", "", 14),
        (
            "zone_east_west_upstream_rq_xx",
            r#"envoy_response_code_class="5""#,
            2,
        ),
    ]));
    assert_eq!(
        found,
        ObservedDependency {
            originals: Some(25),
            ..stock(Source::Envoy)
        }
    );
}

#[test]
fn a_name_that_leaked_into_the_metrics_name_is_put_back_together() {
    let observed = clusters(&[
        ("eu_test_upstream_rq_completed", "", 11),
        ("eu_test_external_upstream_rq_completed", "", 11),
        ("eu_test_upstream_rq_total", "", 12),
        ("internal_upstream_rq_completed", "", 5),
        ("internal_upstream_rq_retry", "", 0),
    ]);
    assert_eq!(names(&observed), ["stock.eu.test", "stock.internal"]);
    assert_eq!(
        (
            observed.dependencies[0].originals,
            observed.dependencies[1].originals
        ),
        (Some(11), Some(5))
    );
}

#[test]
fn a_503_is_one_failure_under_any_tag_rules() {
    let spellings = [
        ("upstream_rq", r#"response_code_class="5xx""#, 9),
        ("upstream_rq", r#"response_code="503""#, 9),
        ("upstream_rq_xx", r#"envoy_response_code_class="5""#, 9),
        ("upstream_rq", r#"envoy_response_code="503""#, 9),
        ("upstream_rq_5xx", "", 9),
        ("upstream_rq_503", "", 9),
    ];
    for pair in spellings.chunks(2) {
        for samples in [pair, &pair[..1], &pair[1..]] {
            assert_eq!(
                outcomes(&only(clusters(samples))),
                (Some(9), Some(0), Some(9)),
                "{samples:?}"
            );
        }
    }
}

#[test]
fn a_429_is_a_failure_and_a_404_is_not() {
    let found = only(clusters(&[
        ("upstream_rq_xx", r#"envoy_response_code_class="4""#, 9),
        ("upstream_rq", r#"envoy_response_code="429""#, 7),
        ("upstream_rq", r#"envoy_response_code="404""#, 2),
    ]));
    assert_eq!(outcomes(&found), (Some(9), Some(2), Some(7)));
}

#[test]
fn calls_with_no_series_for_their_outcome_neither_succeeded_nor_failed() {
    let unknown = (Some(9), None, None);
    assert_eq!(
        outcomes(&only(clusters(&[("upstream_rq_completed", "", 9)]))),
        unknown
    );
    assert_eq!(
        outcomes(&only(clusters(&[("upstream_rq_total", "", 9)]))),
        unknown
    );
    assert_eq!(
        outcomes(&only(clusters(&[
            ("upstream_rq_2xx", "", 9),
            ("grpc_total", "", 9)
        ]))),
        unknown
    );
}

#[test]
fn if_only_5xx_is_exported_the_other_responses_succeeded() {
    let found = only(clusters(&[
        ("upstream_rq_completed", "", 1000),
        ("upstream_rq_5xx", "", 30),
    ]));
    assert_eq!(outcomes(&found), (Some(1000), Some(970), Some(30)));
}

#[test]
fn calls_that_are_given_up_before_any_response_are_still_calls() {
    let found = only(clusters(&[
        ("upstream_rq_completed", "", 0),
        ("upstream_rq_total", "", 50),
        ("upstream_rq_retry", "", 0),
        ("upstream_rq_active", "", 10),
    ]));
    assert_eq!(found.originals, Some(40));
}

#[test]
fn a_grpc_failure_counts_once_whether_the_dependency_or_envoy_answered() {
    // 3 OK, 2 NOT_FOUND and 4 UNAVAILABLE from the dependency, and 1 UNAVAILABLE for a refused
    // connection.
    for method in ["", "shop_v1_Pay_Charge_"] {
        let grpc = [
            ("0", 3),
            ("5", 2),
            ("14", 5),
            ("success", 3),
            ("failure", 7),
            ("total", 10),
        ]
        .map(|(ending, count)| (format!("grpc_{method}{ending}"), count));
        let mut samples = vec![("upstream_rq_2xx", "", 9), ("upstream_rq_5xx", "", 1)];
        samples.extend(grpc.iter().map(|(name, count)| (name.as_str(), "", *count)));
        assert_eq!(
            outcomes(&only(clusters(&samples))),
            (Some(10), Some(5), Some(5))
        );
    }
}

#[test]
fn a_grpc_error_whose_code_is_not_exported_is_a_failure() {
    let found = only(clusters(&[
        ("upstream_rq_2xx", "", 9),
        ("grpc_failure", "", 9),
    ]));
    assert_eq!(outcomes(&found), (Some(9), Some(0), Some(9)));
}

#[test]
fn grpc_in_a_clusters_name_is_not_taken_for_a_grpc_counter() {
    let found = only(clusters(&[
        ("grpc_test_upstream_rq_2xx", "", 9),
        ("grpc_test_update_failure", "", 70),
        ("grpc_test_grpc_14", "", 2),
    ]));
    assert_eq!(
        (found.name.as_str(), outcomes(&found)),
        ("stock.grpc.test", (Some(9), Some(7), Some(2)))
    );
}

#[test]
fn an_http_2_connection_from_before_the_last_scrape_may_still_carry_grpc() {
    let body = |responses| {
        let samples = [
            ("upstream_cx_http2_total", "", 1),
            ("upstream_rq_2xx", "", responses),
        ];
        exposition(&lines("envoy_cluster_", "envoy_cluster_name", &samples))
    };
    let mut previous = CounterDeltas::default();
    previous.advance(body(5));
    let found = only(previous.advance(body(14)).observed(Context::default()));
    assert_eq!(
        (outcomes(&found), found.blind_spot),
        ((Some(9), None, Some(0)), Some(BlindSpot::Grpc))
    );
}

#[test]
fn a_hosts_errors_add_only_the_failures_that_had_status_200() {
    // Of the 9 errors, 4 were gRPC's, 2 were final 503s and 3 were retried.
    let found = only(clusters(&[
        ("upstream_cx_http2_total", "", 1),
        ("upstream_rq_2xx", "", 10),
        ("upstream_rq_5xx", "", 2),
        ("upstream_rq_retry", "", 3),
        ("endpoint_rq_success", "", 6),
        ("endpoint_rq_error", "", 9),
    ]));
    assert_eq!(
        (outcomes(&found), found.blind_spot),
        ((Some(12), Some(6), Some(9)), None)
    );
}

#[test]
fn a_tcp_cluster_with_no_host_or_no_room_fails() {
    assert_eq!(
        outcomes(&only(clusters(&[("upstream_cx_none_healthy", "", 9)]))),
        (Some(9), None, Some(9))
    );
    assert_eq!(
        only(clusters(&[("upstream_cx_overflow", "", 9)])).rejected,
        Some(9)
    );
}

#[test]
fn a_failure_to_connect_counts_once_in_a_cluster_with_both_http_and_tcp() {
    let found = only(clusters(&[
        ("upstream_cx_http1_total", "", 2),
        ("upstream_rq_5xx", "", 2),
        ("upstream_cx_connect_attempts_exceeded", "", 7),
        ("upstream_cx_connect_fail", "", 9),
    ]));
    assert_eq!(outcomes(&found), (Some(9), Some(0), Some(9)));
}
