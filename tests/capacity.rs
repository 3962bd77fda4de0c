//! A flood of one kind of work is refused, and leaves room for the rest.

use fusebox_api::Instance;
use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::rig::{Answer, Api, CHECKOUT, Server, checkout_agent, until};

/// About 900 kB, and slow to read.
fn long_report() -> Value {
    json!({ "boot": "b", "sequence": 1, "uptime_ms": 9, "agent_version": "0", "origin": "server", "warnings": vec![""; 300_000] })
}

#[tokio::test(flavor = "multi_thread")]
async fn in_a_flood_of_reports_they_are_shed_and_still_count_as_signs_of_life_and_a_flip_goes_through()
 {
    let server = Server::with_shop().await;
    let (token, body) = (server.admin.agent_token().await, long_report().to_string());
    let agent = checkout_agent(&server.url, &token, "real")
        .start()
        .await
        .unwrap();
    let api = Api::new(&server.direct_url).bearing(&token);
    let report = move |name: &str| {
        Answer::to(
            api.request(
                Method::POST,
                &format!("/api/v1{CHECKOUT}/instances/{name}/reports"),
            )
            .body(body.clone()),
        )
    };
    report("watched").await.ok();
    let mut flood = JoinSet::new();
    for report in std::iter::repeat_n(report.clone(), 12) {
        flood.spawn(async move {
            for _ in 0..1000 {
                report("flood").await;
            }
        });
    }
    let heard = async || {
        let all = server
            .admin
            .list::<Instance>(&format!("{CHECKOUT}/instances"))
            .await;
        all.into_iter()
            .find(|instance| instance.name.as_str() == "watched")
            .unwrap()
            .last_heard
    };

    let (before, shed) = until(
        async || (heard().await, report("watched").await),
        |(_, answer)| answer.status != 200,
    )
    .await;

    shed.refused(429, "overloaded");
    assert!(shed.headers.contains_key("retry-after") && heard().await > before);
    server.admin.engage("new-orders", json!({})).await;
    until(
        async || agent.switch("new-orders").allows(),
        |allows| !allows,
    )
    .await;
}

#[tokio::test]
async fn dashboards_past_their_limit_are_refused_and_take_no_room_from_agents_or_flips() {
    rlimit::increase_nofile_limit(1 << 16).unwrap();
    let server = Server::with_shop().await;
    let api = Api::new(&server.direct_url).bearing(&server.token);
    let mut open = Vec::new();
    for _ in 0..10 {
        open.extend(
            join_all((0..100).map(|_| api.request(Method::GET, "/api/v1/events").send())).await,
        );
    }
    assert!(
        open.iter()
            .all(|answer| answer.as_ref().unwrap().status() == 200)
    );

    api.get("/events").await.refused(429, "overloaded");

    let _agent = checkout_agent(&server.url, &api.agent_token().await, "one")
        .start()
        .await
        .unwrap();
    api.await_current_agents(1).await;
    api.delivered(&api.engage("new-orders", json!({})).await)
        .await;
}

#[tokio::test]
async fn writes_that_stall_fill_only_their_own_room() {
    use tokio::io::AsyncWriteExt;
    let server = Server::with_shop().await;
    let mut stalled = Vec::new();
    for _ in 0..32 {
        let mut connection = tokio::net::TcpStream::connect(&server.front.address)
            .await
            .unwrap();
        let head = format!(
            "POST /api/v1/envs/production/policies HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {}\r\ncontent-length: 9\r\n\r\n",
            server.token
        );
        connection.write_all(head.as_bytes()).await.unwrap();
        stalled.push(connection);
    }
    server
        .await_metric(r#"capacity_in_use{kind="other_writes"}"#, 32.0)
        .await;

    server
        .admin
        .apply("service: other")
        .await
        .refused(429, "overloaded");
    server.admin.engage("new-orders", json!({})).await;
}
