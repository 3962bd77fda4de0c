use super::*;

fn timer(uri: &str, status: u16, count: u64, buckets: &[(&str, u64)]) -> String {
    let bucket = |(le, within): &(_, _)| {
        format!(
            "http_server_requests_seconds_bucket{{le=\"{le}\",status=\"{status}\",uri=\"{uri}\"}} {within}\n"
        )
    };
    requests(uri, status, count) + &buckets.iter().map(bucket).collect::<String>()
}

fn inbound(parts: &[String]) -> ObservedInbound {
    observe(&parts.concat()).inbound.remove(0)
}

#[test]
fn only_5xx_fail_and_the_actuator_is_left_out() {
    let found = inbound(&[
        requests("/carts", 200, 70),
        requests("/carts/{cart}", 404, 6),
        requests("/carts/{cart}", 502, 4),
        requests("/actuator/health", 503, 1000),
    ]);
    assert_eq!(
        found,
        ObservedInbound {
            total: 80,
            failed: 4,
            timed: 80,
            ..ObservedInbound::empty(Source::Spring)
        }
    );
}

#[test]
fn a_service_that_has_only_been_probed_has_had_no_requests() {
    assert_eq!(
        inbound(&[requests("/actuator/health", 200, 9)]),
        ObservedInbound::empty(Source::Spring)
    );
}

#[test]
fn requests_with_no_status_are_not_reported() {
    assert_eq!(
        observe("http_server_requests_seconds_count{code=\"500\"} 3").inbound,
        []
    );
}

#[test]
fn a_fast_5xx_is_not_good_and_only_bounds_that_every_series_has_are_given() {
    let found = inbound(&[
        timer(
            "/a",
            200,
            50,
            &[("0.05", 20), ("0.3", 40), ("1.0", 49), ("+Inf", 50)],
        ),
        timer("/b", 200, 8, &[("0.30", 5), ("1", 8), ("+Inf", 8)]),
        timer("/b", 500, 3, &[("0.3", 3), ("1", 3), ("+Inf", 3)]),
        requests("/actuator/health", 200, 9),
    ]);
    assert_eq!(found.good_within, [(300_000, 45), (1_000_000, 57)]);
}

#[test]
fn one_series_without_buckets_leaves_latency_not_reported() {
    assert_eq!(
        inbound(&[timer("/a", 200, 5, &[("0.3", 4)]), requests("/b", 200, 2)]).good_within,
        []
    );
}

#[test]
fn a_bucket_never_holds_more_than_its_count() {
    assert_eq!(
        inbound(&[timer("/a", 200, 5, &[("0.3", 9)])]).good_within,
        [(300_000, 5)]
    );
}

#[test]
fn probes_and_scrapes_are_left_out_wherever_they_are_served() {
    for probes in [
        &["/health", "/prometheus", "/info", "/metrics"][..],
        &[
            "/manage/health",
            "/manage/health/**",
            "/manage/health/{*path}",
            "/manage/prometheus",
            "/manage/info",
        ],
        &["/q/health/live", "/q/health/ready", "/q/metrics"],
        &["/livez", "/readyz", "/healthz", "/ping"],
        &["/shop/actuator/loggers/{name}"],
        &["/internal/health/", "/internal/metrics"],
    ] {
        let mut parts: Vec<String> = probes.iter().map(|uri| requests(uri, 200, 100)).collect();
        parts.push(requests("/carts", 500, 3));
        assert_eq!(inbound(&parts).total, 3, "{probes:?}");
    }
}

#[test]
fn routes_that_only_look_like_probes_are_counted() {
    for uri in [
        "/actuators/{id}",
        "/valves/{id}/actuator",
        "/patients/{id}/health",
        "/health/records",
        "/api/metrics",
        "/info",
        "/",
    ] {
        assert_eq!(
            inbound(&[requests(uri, 500, 3), requests("/health", 200, 9)]).failed,
            3,
            "{uri}"
        );
    }
    let posted =
        r#"http_server_requests_seconds_count{method="POST",status="500",uri="/metrics"} 3"#;
    assert_eq!(inbound(&[posted.into()]).failed, 3);
}

#[test]
fn requests_for_the_scraped_path_are_scrapes() {
    let exposition = exposition(&(requests("/ops/stats", 200, 9) + &requests("/carts", 200, 3)));
    assert_eq!(
        exposition
            .observed(Context {
                policy: None,
                path: "/shop/ops/stats"
            })
            .inbound[0]
            .total,
        3
    );
}

#[test]
fn other_versions_and_frameworks_spell_the_same_requests_differently() {
    for pattern in [
        r#"http_server_requests_duration_seconds_count{status="STATUS",uri="/ROUTE"}"#,
        r#"http_server_request_duration_seconds_count{http_response_status_code="STATUS",http_route="/ROUTE"}"#,
        r#"http_server_duration_milliseconds_count{http_status_code="STATUS",http_route="/ROUTE"}"#,
        "counter_status_STATUS_ROUTE",
    ] {
        let line = |status: &str, route: &str, count: u64| {
            format!(
                "{} {count}\n",
                pattern.replace("STATUS", status).replace("ROUTE", route)
            )
        };
        let found = inbound(&[
            line("200", "carts", 7),
            line("503", "carts", 2),
            line("200", "health", 90),
        ]);
        assert_eq!((found.total, found.failed), (9, 2), "{pattern}");
    }
}

#[test]
fn a_request_that_two_libraries_count_is_counted_once() {
    let other = r#"http_server_request_duration_seconds_count{http_response_status_code="200"} 7"#;
    assert_eq!(
        inbound(&[requests("/carts", 200, 7), other.into()]).total,
        7
    );
}
