use serde_json::json;

use super::*;

const STOCK: &str = "stock.shop.svc.cluster.local";

/// What Istio's tag rules make of a cluster that has had this many responses of one class.
fn cluster(name: &str, class: &str, count: u64) -> String {
    format!(
        "envoy_cluster_upstream_rq_completed{{cluster_name=\"{name}\"}} {count}\n\
         envoy_cluster_upstream_rq{{cluster_name=\"{name}\",response_code_class=\"{class}\"}} {count}\n"
    )
}

fn outbound(host: &str) -> String {
    cluster(&format!("outbound|80||{host}"), "2xx", 5)
}

fn istio(reporter: &str, host: &str, status: u16, grpc_code: &str, count: u64) -> String {
    format!(
        "istio_requests_total{{reporter=\"{reporter}\",destination_service=\"{host}\",\
         response_code=\"{status}\",grpc_response_status=\"{grpc_code}\"}} {count}\n"
    )
}

#[test]
fn a_meshs_own_clusters_and_those_never_called_are_not_dependencies() {
    let others = [
        "xds-grpc",
        "sds-grpc",
        "prometheus_stats",
        "agent",
        "projectcontour_envoy-admin_9001",
        "projectcontour_contour_8001",
        "otel_metric_sink_0",
        "InboundPassthroughClusterIpv4",
        "inbound|8080||",
        "outbound|15012||istiod.istio-system.svc.cluster.local",
    ];
    let idle = "envoy_cluster_upstream_rq_completed{cluster_name=\"outbound|80||mail.shop.svc.cluster.local\"} 0\n";
    let body = others.map(|name| cluster(name, "5xx", 9)).concat() + idle + &outbound(STOCK);
    assert_eq!(names(&observe(&body)), ["stock"]);
}

#[test]
fn outside_istio_a_cluster_may_be_called_agent() {
    assert_eq!(
        names(&observe(
            r#"envoy_cluster_upstream_rq_completed{envoy_cluster_name="agent"} 1"#
        )),
        ["agent"]
    );
}

#[test]
fn a_hosts_ports_and_subsets_are_one_dependency() {
    let body = outbound(STOCK) + &cluster(&format!("outbound|9090|v2|{STOCK}"), "5xx", 3);
    assert_eq!(outcomes(&only(observe(&body))), (Some(8), Some(5), Some(3)));
}

#[test]
fn a_host_has_its_shortest_name_that_is_not_ambiguous() {
    let hosts = [
        STOCK,
        "stock.eu.svc.cluster.local",
        "mail.shop.svc.corp",
        "api.example.com",
    ];
    assert_eq!(
        names(&observe(&hosts.map(outbound).concat())),
        ["api.example.com", "mail", "stock.eu", "stock.shop"]
    );
}

#[test]
fn a_host_takes_the_name_of_its_entry_in_the_policy() {
    for (name, service) in [
        (STOCK, STOCK),
        ("stock.shop", "other"),
        ("stock", "stock"),
        ("inventory", "stock"),
    ] {
        let policy = policy(json!({ name: { "service": service, "timeout": "1s" } }));
        let observed = exposition(&outbound(STOCK)).observed(Context {
            policy: Some(&policy),
            path: "",
        });
        assert_eq!(names(&observed), [name]);
    }
}

#[test]
fn stock_istio_gives_calls_and_inbound_requests() {
    let body = [
        istio("source", STOCK, 200, "", 10),
        istio("source", STOCK, 404, "", 1),
        istio("source", STOCK, 200, "5", 1),
        istio("source", STOCK, 503, "", 2),
        istio("source", STOCK, 0, "", 3),
        istio("source", STOCK, 200, "14", 4),
        istio(
            "destination",
            "checkout.shop.svc.cluster.local",
            200,
            "",
            70,
        ),
        istio("destination", "checkout.shop.svc.cluster.local", 429, "", 5),
        istio(
            "destination",
            "checkout.shop.svc.cluster.local",
            200,
            "13",
            6,
        ),
        istio("destination", "checkout.shop.svc.cluster.local", 0, "", 9),
    ];
    let observed = observe(&body.concat());
    assert_eq!(
        (observed.inbound[0].total, observed.inbound[0].failed),
        (81, 6)
    );
    let found = only(observed);
    assert_eq!(
        (found.name.as_str(), outcomes(&found)),
        ("stock", (Some(21), Some(12), Some(9)))
    );
}

#[test]
fn istios_calls_without_a_status_have_no_outcome() {
    for labels in ["", r#"request_protocol="grpc",response_code="200""#] {
        let body = format!(
            "istio_requests_total{{reporter=\"source\",destination_service=\"stock\",{labels}}} 9"
        );
        assert_eq!(outcomes(&only(observe(&body))), (Some(9), None, None));
    }
}

#[test]
fn calls_that_both_istio_and_envoy_count_are_counted_once() {
    // Older tag rules let an outside host's name leak, which loses its hyphen.
    let body = istio("source", "api.pay-co.com:443", 200, "14", 5)
        + r#"envoy_cluster_pay_co_com_upstream_rq_2xx{cluster_name="outbound|443||api"} 5
             envoy_cluster_pay_co_com_upstream_rq_retry{cluster_name="outbound|443||api"} 2"#;
    let found = only(observe(&body));
    assert_eq!(found.name, "api.pay-co.com");
    assert_eq!(
        (found.originals, found.failed, found.retries),
        (Some(5), Some(5), Some(Range::exactly(2)))
    );
}

#[test]
fn inbound_clusters_give_inbound_requests_unless_istio_does() {
    let clusters = cluster("inbound|8080||", "5xx", 9);
    assert_eq!(observe(&clusters).inbound[0].failed, 9);
    let both = observe(&(clusters + &istio("destination", STOCK, 503, "", 10)));
    assert_eq!((both.inbound.len(), both.inbound[0].failed), (1, 10));
}

#[test]
fn istios_latency_is_judged_by_its_histograms_own_count() {
    let body = istio("destination", STOCK, 200, "", 12)
        + r#"istio_request_duration_milliseconds_count{reporter="destination",response_code="200"} 10
             istio_request_duration_milliseconds_bucket{reporter="destination",response_code="200",le="250"} 8
             istio_request_duration_milliseconds_count{reporter="source",response_code="200"} 70"#;
    let inbound = observe(&body).inbound.remove(0);
    assert_eq!(
        (inbound.total, inbound.timed, inbound.good_within),
        (12, 10, vec![(250_000, 8)])
    );
}

#[test]
fn a_few_failures_outside_the_mesh_may_be_all_the_calls_to_one_host() {
    let outside = |successes: u64, failures: u64| {
        let line = |class: &str, count: u64| {
            format!(
                "envoy_cluster_upstream_rq_{class}{{cluster_name=\"PassthroughCluster\"}} {count}\n"
            )
        };
        only(observe(&(line("2xx", successes) + &line("5xx", failures)))).blind_spot
    };
    assert_eq!(
        [outside(990, 0), outside(990, 10), outside(0, 10)],
        [None, Some(BlindSpot::Hosts), None]
    );
}

#[test]
fn calls_outside_the_mesh_that_istio_names_are_not_counted_again() {
    let body =
        cluster("PassthroughCluster", "5xx", 9) + &istio("source", "api.example.com", 503, "", 9);
    assert_eq!(names(&observe(&body)), ["api.example.com"]);
}

#[test]
fn istios_tcp_connections_have_failed_or_are_unknown() {
    let connections = |name: &str, flags: &str| {
        only(observe(&format!(
            "istio_tcp_connections_opened_total{{reporter=\"source\",destination_service=\"unknown\",\
             destination_service_name=\"{name}\",response_flags=\"{flags}\"}} 9"
        )))
    };
    for flags in ["UF,URX", "UH", "UO"] {
        let found = connections("db", flags);
        assert_eq!(
            (outcomes(&found), found.blind_spot),
            ((Some(9), None, Some(9)), None),
            "{flags}"
        );
    }
    let found = connections("PassthroughCluster", "-");
    assert_eq!(
        (outcomes(&found), found.blind_spot),
        ((Some(9), None, Some(0)), Some(BlindSpot::Tcp))
    );
    assert_eq!(found.name, "outside-mesh");
}

#[test]
fn consuls_subsets_are_named_for_their_service() {
    let body = r#"envoy_cluster_upstream_rq_5xx{envoy_cluster_name="v2",consul_destination_service="mail"} 9
                  envoy_cluster_upstream_rq_2xx{envoy_cluster_name="v2",consul_destination_service="stock"} 9"#;
    assert_eq!(names(&observe(body)), ["mail", "stock"]);
}
