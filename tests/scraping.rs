//! Scrape targets, and `fusebox inspect`.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::SeqCst},
};

use axum::{
    Router,
    body::Body,
    extract::State,
    http::{HeaderMap, Method, StatusCode},
    response::{Html, Redirect},
    routing::get,
};
use fusebox_api::{Chart, History, Reporter, ServiceState, Target, TargetState};
use serde_json::{Value, json};

use crate::rig::{CHECKOUT, Mock, Server, Upstream, checkout_agent, until};

const TARGETS: &str = "/envs/production/targets";

/// A Spring service after this many rounds of 100 requests, each round with 10 calls to db.
fn exposition(rounds: u64) -> String {
    let retry = |kind, calls: u64| {
        format!(
            "resilience4j_retry_calls_total{{kind=\"{kind}\",name=\"db\"}} {}\n",
            calls * rounds
        )
    };
    let served = |status, requests: u64| {
        format!(
            "http_server_requests_seconds_count{{status=\"{status}\",uri=\"/orders/{{id}}\"}} {}\n",
            requests * rounds
        )
    };
    [
        retry("successful_without_retry", 7),
        retry("successful_with_retry", 2),
        retry("failed_with_retry", 1),
        retry("failed_without_retry", 0),
        "resilience4j_circuitbreaker_state{name=\"db\",state=\"open\"} 1\n".into(),
        served(200, 98),
        served(500, 2),
        "half a line{\n".into(),
    ]
    .concat()
}

async fn spring(rounds: &Arc<AtomicU64>) -> Mock {
    let guarded = async |State(rounds): State<Arc<AtomicU64>>, headers: HeaderMap| {
        let is_known = headers
            .get("authorization")
            .is_some_and(|value| value == "Bearer s3cret");
        is_known
            .then(|| exposition(rounds.load(SeqCst)))
            .ok_or(StatusCode::UNAUTHORIZED)
    };
    Mock::start(Router::new().fallback(guarded).with_state(rounds.clone())).await
}

async fn add(server: &Server, service: &str, url: &str) -> Target {
    server
        .admin
        .post(
            TARGETS,
            json!({ "service": service, "url": url, "interval": "5s", "secret": "s3cret" }),
        )
        .await
        .read()
}

async fn calls(server: &Server) -> Option<Chart> {
    server
        .admin
        .get(&format!("{CHECKOUT}/history"))
        .await
        .read::<History>()
        .calls
}

const POLICY: &str =
    "dependencies: { db: { timeout: 1s, idempotent: true, retry: { max_attempts: 3 } } }
slos: { availability: { target: 99.9% }, latency: { target: 99%, under: 300ms } }";

#[tokio::test]
async fn a_scraped_service_is_observed_only_and_its_secret_is_never_shown() {
    let (mut server, rounds) = (
        Server::with_policy(POLICY).await,
        Arc::new(AtomicU64::new(50)),
    );
    let target = spring(&rounds).await;
    server.save("token", "\u{feff}s3cret\r\n");
    let added = server
        .cli(&format!(
            "target add checkout {} --interval 5s --secret-file token",
            target.url
        ))
        .await;
    assert_eq!(added.status, 0, "{added:?}");
    let again = json!({ "service": "checkout", "url": target.url });
    server
        .admin
        .post(TARGETS, again)
        .await
        .refused(409, "target_exists");
    server.kill().await;
    server.start_again().await;
    let listed = until(
        async || server.cli("target list").await.out,
        |out| out.contains(" up "),
    )
    .await;
    assert!(
        listed.contains("SLO latency needs a histogram bucket")
            && listed.contains("line 8 is unreadable: half a line{")
    );

    rounds.store(51, SeqCst);

    let chart = until(
        async || calls(&server).await,
        |calls| {
            calls
                .as_ref()
                .is_some_and(|calls| calls.totals["calls"] >= 10)
        },
    )
    .await;
    let service = until(
        async || server.admin.checkout().await,
        |service| service.slos[0].period.total >= 100,
    )
    .await;
    let chart = chart.unwrap().totals.into_iter();
    let counted: Value = chart.filter(|(name, _)| !name.ends_with("_ms")).collect();
    assert_eq!(
        counted,
        json!({ "calls": 10, "successes": 9, "failures_of_unknown_cause": 5, "retries": 4, "possible_retries": 2 })
    );
    assert_eq!(
        (service.slos[0].period.burn, service.slos[1].period.burn),
        (Some(20.0), None)
    );
    let unenforced = Vec::from_iter(service.unenforced.iter().map(|setting| &*setting.field));
    assert_eq!(unenforced, ["slos.latency", "dependencies.db"]);
    let (health, edge) = (&service.summary.health, &service.calls[0]);
    assert!(health.observed_only && health.calls.unwrap().fallbacks.is_none());
    assert_eq!(
        (health.condition, edge.breakers_sentence().as_str()),
        (ServiceState::Burning, "open on 1 of 1 instance")
    );
    for path in [TARGETS, CHECKOUT, "/audit"] {
        assert!(
            !server
                .admin
                .get(path)
                .await
                .body
                .to_string()
                .contains("s3cret"),
            "{path}"
        );
    }

    let id = server.admin.list::<Target>(TARGETS).await.remove(0).id;
    assert_eq!(server.cli(&format!("target remove {id}")).await.status, 0);
    until(
        async || server.admin.checkout().await.summary.state,
        |state| *state == ServiceState::NoData,
    )
    .await;
}

#[tokio::test]
async fn a_service_with_an_agent_and_a_scrape_takes_its_calls_from_the_agent_alone() {
    let (server, rounds) = (
        Server::with_policy(POLICY).await,
        Arc::new(AtomicU64::new(1)),
    );
    let agent = checkout_agent(&server.url, &server.admin.agent_token().await, "one")
        .start()
        .await
        .unwrap();
    let (db, target) = (agent.dependency("db"), spring(&rounds).await);
    until(async || calls(&server).await, Option::is_some).await;
    add(&server, "checkout", &target.url).await;
    until(
        async || server.admin.list::<Target>(TARGETS).await,
        |all| all[0].health.state == TargetState::Up,
    )
    .await;

    for _ in 0..10 {
        db.call(|_| async { Ok::<_, std::io::Error>(()) })
            .run()
            .await
            .unwrap();
    }
    rounds.store(2, SeqCst);

    let has_both = |history: &History| {
        history.slos[0].total >= 100 && history.calls.as_ref().unwrap().totals["calls"] >= 10
    };
    let history = until(
        async || {
            server
                .admin
                .get(&format!("{CHECKOUT}/history"))
                .await
                .read()
        },
        has_both,
    )
    .await;
    let (calls, requests) = (history.calls.unwrap(), history.requests.unwrap());
    assert_eq!(
        (calls.totals["calls"], calls.reported_by),
        (10, vec![Reporter::Agent])
    );
    assert_eq!(
        (requests.totals["failed"], requests.reported_by),
        (2, vec![Reporter::Spring])
    );
    let health = server.admin.checkout().await.summary.health;
    assert!(!health.observed_only && health.breakers.is_empty());
}

#[tokio::test]
async fn a_bad_target_is_shown_as_what_it_is_and_delays_no_other() {
    let endless = async || {
        Body::from_stream(futures_util::stream::repeat_with(|| {
            Ok::<_, String>(vec![b'#'; 1 << 20])
        }))
    };
    let routes = Router::new()
        .route("/good", get(exposition(1)))
        .route("/slow", get(std::future::pending::<()>))
        .route("/large", get(endless))
        .route("/page", get(Html("<!doctype html><title>Sign in</title>")))
        .route("/json", get("{\"password\": \"hunter2\"}"))
        .route("/other", get("jvm_threads 12\n"))
        .route("/moved", get(Redirect::temporary("/good")));
    let (server, mock, (refusing, _port)) = (
        Server::start().await,
        Mock::start(routes).await,
        Upstream::refusing(),
    );
    let slow = json!({ "service": "slow", "url": format!("{}/slow", mock.url), "interval": "1m" });
    server.admin.post(TARGETS, slow).await.ok();
    add(&server, "good", &format!("{}/good", mock.url)).await;
    let states = async || {
        let targets = server.admin.list::<Target>(TARGETS).await.into_iter();
        Value::from_iter(
            targets.map(|target| (target.service.to_string(), target.health.state.as_str())),
        )
    };
    let first = until(states, |states| states["good"] == "up").await;
    assert_eq!(
        first["slow"], "waiting",
        "the scrape that began first is still held up"
    );

    add(&server, "down", &refusing).await;
    for name in ["large", "page", "json", "other", "moved", "absent"] {
        add(&server, name, &format!("{}/{name}", mock.url)).await;
    }
    let wanted = json!({
        "good": "up", "slow": "slow", "down": "down", "large": "too_large", "page": "not_metrics",
        "json": "not_metrics", "other": "nothing_known", "moved": "down", "absent": "down",
    });
    until(states, |states| *states == wanted).await;
    let seen = server
        .admin
        .get("/envs/production/services/json")
        .await
        .body;
    assert!(
        seen["state"] == "no_data" && !seen.to_string().contains("hunter2"),
        "{seen}"
    );

    let slips = [
        ("url", "localhost:9090"),
        ("url", "http://me:pw@127.0.0.1/"),
        ("interval", "1s"),
        ("secret", "a\nb"),
    ];
    for (field, value) in slips {
        let mut new = json!({ "service": "new", "url": mock.url });
        new[field] = value.into();
        assert_eq!(server.admin.post(TARGETS, new).await.body["field"], field);
    }
    server
        .admin
        .post(TARGETS, json!({ "service": "Good", "url": mock.url }))
        .await
        .refused(409, "similar_name");
    server
        .admin
        .send(Method::DELETE, &format!("{TARGETS}/nope"), json!({}))
        .await
        .refused(404, "unknown_target");
}

#[tokio::test]
async fn inspect_reads_a_file_or_a_url_and_gives_null_for_what_is_not_reported() {
    let (server, mock) = (
        Server::start().await,
        Mock::start(Router::new().fallback(exposition(1))).await,
    );
    server.save(
        "saved.prom",
        format!("\u{feff}{}", exposition(1).replace('\n', "\r\n")),
    );
    server.save("page.html", "<html></html>");

    for place in ["saved.prom", &mock.url] {
        let read: Value =
            serde_json::from_str(&server.cli(&format!("inspect {place} --json")).await.out)
                .unwrap();
        assert_eq!(
            read,
            json!({
                "dependencies": [{
                    "name": "db", "reported_by": "resilience4j", "breaker": "open", "originals": 10,
                    "answered": 9, "failed": 3,
                    "retries": { "min": 2, "max": null }, "retries_skipped": null, "fallbacks": null, "rejected": null, "hosts": null,
                }],
                "inbound": { "total": 100, "failed": 2 }, "unreadable_lines": [8], "unreadable": 1, "dropped_names": 0,
            })
        );
    }
    assert!(
        server
            .cli("inspect saved.prom")
            .await
            .out
            .contains("at least 2")
    );
    for (place, why) in [
        ("page.html", "HTML"),
        ("absent.prom", "cannot read absent.prom"),
    ] {
        let ran = server.cli(&format!("inspect {place}")).await;
        assert!(ran.status == 2 && ran.err.contains(why), "{ran:?}");
    }
}
