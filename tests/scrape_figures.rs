//! What a service looks like when its targets give figures that are easy to misread.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::SeqCst},
};

use axum::{Router, body::Body, extract::Path, routing::get};
use fusebox_api::{Calls, Service, ServiceState, Target, TargetState};
use futures_util::{StreamExt, stream};
use serde_json::json;

use crate::rig::{Mock, Server, until};

const TARGETS: &str = "/envs/production/targets";

/// A target whose answer depends on how many times it has been scraped before.
async fn target(answer: fn(u64) -> String) -> Mock {
    let scrapes = Arc::new(AtomicU64::new(0));
    Mock::start(Router::new().fallback(async move || answer(scrapes.fetch_add(1, SeqCst)))).await
}

async fn scrape(server: &Server, service: &str, url: &str) {
    server
        .admin
        .post(
            TARGETS,
            json!({ "service": service, "url": url, "interval": "5s" }),
        )
        .await
        .ok();
}

async fn service(server: &Server, name: &str) -> Service {
    server
        .admin
        .get(&format!("/envs/production/services/{name}"))
        .await
        .read()
}

/// The service once the last minute has at least 100 requests.
async fn with_requests(server: &Server, name: &str) -> Service {
    let has_requests = |service: &Service| {
        service
            .summary
            .health
            .requests
            .is_some_and(|all| all.total >= 100)
    };
    until(async || service(server, name).await, has_requests).await
}

fn calls(service: &Service, dependency: &str) -> Calls {
    let edge = service
        .calls
        .iter()
        .find(|edge| edge.dependency == dependency);
    edge.and_then(|edge| edge.calls)
        .unwrap_or_else(|| panic!("no calls to {dependency}: {:#?}", service.calls))
}

fn requests(uri: &str, status: u16, count: u64) -> String {
    format!("http_server_requests_seconds_count{{status=\"{status}\",uri=\"{uri}\"}} {count}\n")
}

/// 1,000 requests for each scrape, all of them good.
fn good_requests(scrapes: u64) -> String {
    requests("/carts", 200, 1000 * scrapes)
}

fn resilience4j(metric: &str, name: &str, kind: &str, count: u64) -> String {
    format!("resilience4j_{metric}{{name=\"{name}\",kind=\"{kind}\"}} {count}\n")
}

#[tokio::test]
async fn calls_with_no_series_for_their_outcome_are_unknown_and_never_healthy() {
    let target = target(|scrapes| {
        good_requests(scrapes)
            + &format!(
                "envoy_cluster_upstream_rq_completed{{envoy_cluster_name=\"stock\"}} {}\n",
                500 * scrapes
            )
    })
    .await;
    let server = Server::start().await;
    scrape(&server, "checkout", &target.url).await;

    let service = with_requests(&server, "checkout").await;
    assert_eq!(service.summary.state, ServiceState::Stale);
    assert_eq!(calls(&service, "stock").failed, None);
    let status = server.cli("status checkout").await.out;
    assert!(
        status.contains("to stock in the last minute is unknown"),
        "{status}"
    );
    assert!(
        status
            .lines()
            .any(|line| line.starts_with("stock ") && line.contains(" unknown ")),
        "{status}"
    );
}

#[tokio::test]
async fn stock_istio_shows_failing_calls_and_inbound_requests() {
    let target = target(|scrapes| {
        let series = [
            ("source", "stock", 503, ""),
            ("source", "payments", 200, "14"),
            ("destination", "checkout", 200, ""),
        ];
        let lines = series.map(|(reporter, name, status, grpc_code)| {
            format!(
                "istio_requests_total{{reporter=\"{reporter}\",destination_service=\"{name}.shop.svc.cluster.local\",\
                 response_code=\"{status}\",grpc_response_status=\"{grpc_code}\"}} {}\n",
                1000 * scrapes
            )
        });
        lines.concat()
    })
    .await;
    let server = Server::start().await;
    scrape(&server, "checkout", &target.url).await;

    let service = with_requests(&server, "checkout").await;
    assert_eq!(service.summary.state, ServiceState::Strained);
    assert_eq!(calls(&service, "stock").failed_share(), "100%");
    assert_eq!(calls(&service, "payments").failed_share(), "100%");
}

#[tokio::test]
async fn an_unused_breaker_does_not_hide_what_the_proxy_sees() {
    let target = target(|scrapes| {
        good_requests(scrapes)
            + &resilience4j("circuitbreaker_calls_seconds_count", "stock", "failed", 0)
            + &format!(
                "envoy_cluster_upstream_rq_completed{{envoy_cluster_name=\"stock\"}} {0}\n\
                 envoy_cluster_upstream_rq_xx{{envoy_cluster_name=\"stock\",envoy_response_code_class=\"5\"}} {0}\n",
                500 * scrapes
            )
    })
    .await;
    let server = Server::start().await;
    scrape(&server, "checkout", &target.url).await;

    assert_eq!(
        with_requests(&server, "checkout").await.summary.state,
        ServiceState::Strained
    );
}

#[tokio::test]
async fn a_breaker_that_takes_a_503_for_a_success_does_not_hide_what_the_proxy_sees() {
    let target = target(|scrapes| {
        good_requests(scrapes)
            + &resilience4j(
                "circuitbreaker_calls_seconds_count",
                "stock",
                "successful",
                500 * scrapes,
            )
            + &format!(
                "envoy_cluster_upstream_rq_5xx{{envoy_cluster_name=\"stock\"}} {}\n",
                500 * scrapes
            )
    })
    .await;
    let server = Server::start().await;
    scrape(&server, "checkout", &target.url).await;

    assert_eq!(
        with_requests(&server, "checkout").await.summary.state,
        ServiceState::Strained
    );
}

#[tokio::test]
async fn a_tcp_connection_that_is_in_use_is_unknown_unless_the_service_counts_its_calls() {
    fn with_database(scrapes: u64) -> String {
        let labels = r#"{reporter="source",destination_service="db.shop.svc.cluster.local",response_flags="-"}"#;
        good_requests(scrapes)
            + &format!("istio_tcp_connections_opened_total{labels} 1\n")
            + &format!(
                "istio_tcp_received_bytes_total{labels} {}\n",
                9000 * scrapes
            )
    }
    let uncounted = target(with_database).await;
    let counted = target(|scrapes| {
        with_database(scrapes)
            + &resilience4j(
                "circuitbreaker_calls_seconds_count",
                "db",
                "successful",
                500 * scrapes,
            )
    })
    .await;
    let server = Server::start().await;
    scrape(&server, "uncounted", &uncounted.url).await;
    scrape(&server, "counted", &counted.url).await;

    assert_eq!(
        with_requests(&server, "uncounted").await.summary.state,
        ServiceState::Stale
    );
    let status = server.cli("status uncounted").await.out;
    assert!(status.contains("unknown: plain TCP"), "{status}");
    assert_eq!(
        with_requests(&server, "counted").await.summary.state,
        ServiceState::Normal
    );
}

#[tokio::test]
async fn inbound_requests_that_may_be_grpc_are_not_healthy() {
    let target = target(|scrapes| {
        format!(
            "envoy_cluster_upstream_rq_2xx{{envoy_cluster_name=\"local_app\"}} {}\n\
             envoy_cluster_upstream_cx_http2_total{{envoy_cluster_name=\"local_app\"}} 1\n",
            1000 * scrapes
        )
    })
    .await;
    let server = Server::start().await;
    scrape(&server, "checkout", &target.url).await;

    let health = with_requests(&server, "checkout").await.summary.health;
    assert_eq!(health.condition, ServiceState::Stale);
    assert!(health.why.contains("grpc_stats"), "{}", health.why);
}

#[tokio::test]
async fn behind_a_load_balancer_old_failures_do_not_come_back_as_new() {
    // The second scrape reaches an older process, and later ones stay with it.
    let target = target(|scrapes| {
        let (start_time, failures) = if scrapes == 0 {
            (2000, 0)
        } else {
            (1000, 5000)
        };
        format!("process_start_time_seconds {start_time}\n")
            + &good_requests(scrapes)
            + &requests("/carts", 500, failures)
    })
    .await;
    let server = Server::start().await;
    scrape(&server, "checkout", &target.url).await;

    let targets = async || server.admin.list::<Target>(TARGETS).await;
    until(targets, |targets| {
        targets[0].health.detail.contains("load balancer")
    })
    .await;
    assert_eq!(
        with_requests(&server, "checkout")
            .await
            .summary
            .health
            .requests
            .unwrap()
            .failed,
        0
    );
}

#[tokio::test]
async fn probes_at_other_paths_do_not_dilute_failures() {
    let target = target(|scrapes| {
        requests("/carts", 500, 200 * scrapes)
            + &requests("/manage/health/**", 200, 9000 * scrapes)
            + &requests("/ops/figures", 200, 9000 * scrapes)
    })
    .await;
    let server = Server::start().await;
    scrape(&server, "checkout", &format!("{}/ops/figures", target.url)).await;

    let requests = with_requests(&server, "checkout")
        .await
        .summary
        .health
        .requests
        .unwrap();
    assert_eq!(requests.failed, requests.total);
}

#[tokio::test]
async fn past_500_dependencies_the_busiest_is_kept() {
    let target = target(|scrapes| {
        let idle: String = (0..600)
            .map(|number| {
                resilience4j(
                    "retry_calls_total",
                    &format!("a{number}"),
                    "successful_without_retry",
                    1,
                )
            })
            .collect();
        let busy = resilience4j(
            "retry_calls_total",
            "stock",
            "successful_without_retry",
            500 * scrapes,
        );
        good_requests(scrapes) + &idle + &busy
    })
    .await;
    let server = Server::start().await;
    scrape(&server, "checkout", &target.url).await;

    let service = with_requests(&server, "checkout").await;
    assert!(calls(&service, "stock").originals > Some(0));
    assert_eq!(service.dropped_names, 101);
}

#[tokio::test]
async fn old_failures_that_one_scrape_lacks_do_not_come_back_as_new() {
    fn whole(scrapes: u64) -> String {
        // No request comes until after the gap, so any figure that has some has seen the series
        // come back.
        requests("/carts", 200, 1000 * scrapes.saturating_sub(1)) + &requests("/carts", 500, 5000)
    }
    let lacking = target(|scrapes| {
        if scrapes == 1 {
            requests("/carts", 200, 0)
        } else {
            whole(scrapes)
        }
    })
    .await;
    let empty = target(|scrapes| {
        if scrapes == 1 {
            String::new()
        } else {
            whole(scrapes)
        }
    })
    .await;
    let server = Server::start().await;
    scrape(&server, "lacking", &lacking.url).await;
    scrape(&server, "empty", &empty.url).await;

    for name in ["lacking", "empty"] {
        let health = with_requests(&server, name).await.summary.health;
        assert_eq!(
            (health.requests.unwrap().failed, health.condition),
            (0, ServiceState::Normal),
            "{name}"
        );
    }
}

#[tokio::test]
async fn a_retry_with_the_breakers_name_does_not_change_the_failed_share() {
    let target = target(|scrapes| {
        let mut body = good_requests(scrapes);
        for (name, retry_successes) in [("unused-retry", 0), ("with-fallback", 100_000)] {
            body += &resilience4j(
                "circuitbreaker_calls_seconds_count",
                name,
                "successful",
                60_000 * scrapes,
            );
            body += &resilience4j(
                "circuitbreaker_calls_seconds_count",
                name,
                "failed",
                40_000 * scrapes,
            );
            body += &resilience4j(
                "retry_calls_total",
                name,
                "successful_without_retry",
                retry_successes * scrapes,
            );
        }
        body
    })
    .await;
    let server = Server::start().await;
    scrape(&server, "checkout", &target.url).await;

    let service = with_requests(&server, "checkout").await;
    for name in ["unused-retry", "with-fallback"] {
        assert_eq!(calls(&service, name).failed_share(), "40%", "{name}");
        assert!(calls(&service, name).originals >= Some(10_000), "{name}");
    }
}

#[tokio::test]
async fn older_spellings_are_read() {
    let server = Server::start().await;
    let spellings = [
        r#"resilience4j_retry_calls{name="a",kind="failed_with_retry"} 7"#,
        r#"resilience4j_circuitbreaker_calls_count{name="a",kind="failed"} 7"#,
        r#"base_ft_invocations_total{method="a",result="exceptionThrown"} 7"#,
        "application_ft_a_invocations_total 7\napplication_ft_a_invocations_failed_total 7",
        "application:ft_a_invocations_total 7\napplication:ft_a_invocations_failed_total 7",
        r#"envoy_cluster_upstream_rq_5xx{envoy_cluster_name="a"} 7"#,
    ];
    for body in spellings {
        server.save("saved.prom", body);
        let read: serde_json::Value =
            serde_json::from_str(&server.cli("inspect saved.prom --json").await.out).unwrap();
        assert_eq!(read["dependencies"][0]["originals"], 7, "{body}");
        assert_eq!(read["dependencies"][0]["failed"], 7, "{body}");
    }
}

/// The most memory that a process has had, in MiB.
#[cfg(target_os = "linux")]
fn peak_memory(process: u32) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap();
    line.trim()
        .trim_end_matches(" kB")
        .parse::<usize>()
        .unwrap()
        / 1024
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn many_large_answers_at_once_take_bounded_memory_and_do_not_hold_up_a_small_one() {
    const LARGE_TARGETS: usize = 30;
    static COMMENT: [u8; 1 << 20] = [b'#'; 1 << 20];
    // Each sends 30 MiB and then stalls, so that all of the answers are unfinished together.
    let large = async |Path(_): Path<usize>| {
        let chunks = stream::repeat(&COMMENT[..])
            .take(30)
            .chain(stream::pending());
        Body::from_stream(chunks.map(Ok::<_, String>))
    };
    let small = good_requests(1) + &"# padding\n".repeat(20_000);
    let target = Mock::start(
        Router::new()
            .route("/large/{number}", get(large))
            .route("/small", get(small)),
    )
    .await;
    let server = Server::start().await;
    let before = peak_memory(server.id());

    for number in 0..LARGE_TARGETS {
        scrape(&server, "large", &format!("{}/large/{number}", target.url)).await;
    }
    scrape(&server, "small", &format!("{}/small", target.url)).await;

    let is_settled = |targets: &Vec<Target>| {
        let has = |state| targets.iter().any(|target| target.health.state == state);
        has(TargetState::Up) && has(TargetState::Slow)
    };
    until(
        async || server.admin.list::<Target>(TARGETS).await,
        is_settled,
    )
    .await;
    let taken = peak_memory(server.id()) - before;
    println!("The scrapes took {taken} MiB.");
    assert!(taken < 300, "900 MiB of answers took {taken} MiB");
}
