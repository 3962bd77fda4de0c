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
        hosts: Some(Hosts { ejected: 1, total: 4 }),
        in_flight: Some(8),
        queued: Some(9),
        ..stock(Source::Envoy)
    };
    assert_eq!(found, expected);
}

#[test]
fn without_outlier_detection_ejections_are_not_reported() {
    assert_eq!(only(clusters(&[("membership_total", "", 4)])), stock(Source::Envoy));
}

#[test]
fn breakdowns_of_a_cluster_are_neither_clusters_nor_added_to_it() {
    let found = only(clusters(&[
        ("upstream_rq_completed", "", 25),
        ("external_upstream_rq_completed", "", 25),
        ("retry_upstream_rq_completed", "", 14),
        ("zone_east_west_upstream_rq_xx", r#"envoy_response_code_class="5""#, 2),
    ]));
    assert_eq!(found, ObservedDependency { originals: Some(25), ..stock(Source::Envoy) });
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
    assert_eq!((observed.dependencies[0].originals, observed.dependencies[1].originals), (Some(11), Some(5)));
}

#[test]
fn istios_clusters_are_read_and_its_control_plane_is_not() {
    let observed = observe(
        r#"envoy_cluster_upstream_rq_completed{cluster_name="outbound|80||stock.shop.svc"} 3
           envoy_cluster_upstream_rq_completed{cluster_name="xds-grpc"} 1"#,
    );
    assert_eq!(names(&observed), ["outbound|80||stock.shop.svc"]);
}
