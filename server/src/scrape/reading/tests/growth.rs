use super::*;

/// Scrapes each body in turn, and gives the growth in all and in failed requests.
fn growth(bodies: &[String]) -> Vec<(u64, u64)> {
    let mut previous = Previous::default();
    let scrape = |body: &String| {
        let observed = previous.advance(read(body.as_bytes()).unwrap()).observed(|_| None);
        let inbound = observed.inbound.unwrap_or_default();
        (inbound.total, inbound.failed)
    };
    bodies.iter().map(scrape).collect()
}

fn ok(count: impl std::fmt::Display) -> String {
    requests("/cart", 200, count)
}

#[test]
fn the_first_scrape_is_the_baseline() {
    assert_eq!(growth(&[ok(900), ok(912), ok(912)]), [(0, 0), (12, 0), (0, 0)]);
}

#[test]
fn the_first_5xx_is_counted_although_its_series_is_new() {
    assert_eq!(growth(&[ok(900), ok(901) + &requests("/cart", 503, 2)]), [(0, 0), (3, 2)]);
    assert_eq!(growth(&[String::new(), ok(4)]), [(0, 0), (4, 0)]);
}

#[test]
fn a_reset_in_one_series_is_seen_although_the_sum_grew() {
    let bodies = [ok(10) + &requests("/cart", 500, 40), ok(110) + &requests("/cart", 500, 3)];
    assert_eq!(growth(&bodies), [(0, 0), (103, 3)]);
}

#[test]
fn a_series_that_went_away_is_forgotten() {
    assert_eq!(growth(&[ok(5), String::new(), ok(7)]), [(0, 0), (0, 0), (7, 0)]);
}

#[test]
fn a_series_lost_to_a_damaged_line_is_remembered_for_one_scrape() {
    let damaged = || format!("up 1\n{}", ok("9x"));
    assert_eq!(growth(&[ok(900), damaged(), ok(905)])[2], (5, 0));
    assert_eq!(growth(&[ok(900), damaged(), damaged(), ok(905)])[3], (905, 0));
}

#[test]
fn a_value_that_is_not_a_count_is_neither_growth_nor_a_reset() {
    for value in ["NaN", "-3", "+Inf"] {
        assert_eq!(growth(&[ok(900), ok(value), ok(905)]), [(0, 0), (0, 0), (5, 0)]);
        assert_eq!(growth(&[ok(value), ok(900), ok(905)]), [(0, 0), (0, 0), (5, 0)]);
    }
}

#[test]
fn fractions_add_up_over_scrapes() {
    assert_eq!(growth(&[ok(0.0), ok(0.6), ok(1.2)]), [(0, 0), (0, 0), (1, 0)]);
}

#[test]
fn the_order_of_labels_does_not_make_a_new_series() {
    let reordered = "http_server_requests_seconds_count{uri=\"/cart\",status=\"200\"} 901".to_owned();
    assert_eq!(growth(&[ok(900), reordered])[1], (1, 0));
}

#[test]
fn gauges_pass_through_even_when_named_total() {
    let body = r#"
        envoy_cluster_membership_total{envoy_cluster_name="stock"} 6
        envoy_cluster_outlier_detection_ejections_active{envoy_cluster_name="stock"} 2
        envoy_cluster_upstream_rq_retry{envoy_cluster_name="stock"} 70"#;
    let mut previous = Previous::default();
    for _ in 0..2 {
        let stock = only(previous.advance(exposition(body)).observed(|_| None));
        assert_eq!(
            (stock.hosts, stock.retries),
            (Some(Hosts { ejected: 2, total: 6 }), Some(Range::exactly(0)))
        );
    }
}
