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
    observe(&parts.concat()).inbound.unwrap()
}

#[test]
fn only_5xx_fail_and_the_actuator_is_left_out() {
    let found = inbound(&[
        requests("/carts", 200, 70),
        requests("/carts/{cart}", 404, 6),
        requests("/carts/{cart}", 502, 4),
        requests("/actuator/health", 503, 1000),
    ]);
    assert_eq!(found, ObservedInbound { total: 80, failed: 4, good_within: vec![] });
}

#[test]
fn a_service_that_has_only_been_probed_has_had_no_requests() {
    assert_eq!(inbound(&[requests("/actuator/health", 200, 9)]), ObservedInbound::default());
}

#[test]
fn requests_with_no_status_are_not_reported() {
    assert_eq!(observe("http_server_requests_seconds_count{code=\"500\"} 3").inbound, None);
}

#[test]
fn a_fast_5xx_is_not_good_and_only_bounds_that_every_series_has_are_given() {
    let found = inbound(&[
        timer("/a", 200, 50, &[("0.05", 20), ("0.3", 40), ("1.0", 49), ("+Inf", 50)]),
        timer("/b", 200, 8, &[("0.30", 5), ("1", 8), ("+Inf", 8)]),
        timer("/b", 500, 3, &[("0.3", 3), ("1", 3), ("+Inf", 3)]),
        requests("/actuator/health", 200, 9),
    ]);
    assert_eq!(found.good_within, [(300_000, 45), (1_000_000, 57)]);
}

#[test]
fn one_series_without_buckets_leaves_latency_not_reported() {
    assert_eq!(inbound(&[timer("/a", 200, 5, &[("0.3", 4)]), requests("/b", 200, 2)]).good_within, []);
}

#[test]
fn a_bucket_never_holds_more_than_its_count() {
    assert_eq!(inbound(&[timer("/a", 200, 5, &[("0.3", 9)])]).good_within, [(300_000, 5)]);
}
