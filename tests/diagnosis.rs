//! The diagnosis of a real server, from a real agent's reports.

use serde_json::{Value, json};

use crate::rig::{CHECKOUT, Server, until};

async fn first_incident(server: &Server) -> Value {
    let first = async || {
        let incidents = server.admin.get("/envs/production/incidents").await.body;
        incidents["items"][0].clone()
    };
    until(first, |incident| !incident.is_null()).await
}

#[tokio::test]
async fn a_policy_from_before_a_restart_is_still_blamed() {
    let mut server = Server::with_policy("dependencies: { db: { timeout: 1s } }").await;
    server.push("dependencies: { db: { timeout: 2s } }").await;
    let _instance = server.under_load(1).await;
    server.push("dependencies: { db: { timeout: 1ms } }").await;
    server.stop().await;

    server.start_again().await;

    let incident = first_incident(&server).await;
    assert_eq!(incident["cause"], "bad_rollout", "{incident:#}");
    let changed = "It changed dependencies.db.timeout from 2s to 1ms.";
    let evidence = incident["evidence"].as_array().unwrap();
    assert!(evidence.contains(&changed.into()), "{incident:#}");
}

#[tokio::test]
async fn an_override_that_ended_before_a_restart_is_still_known() {
    let mut server = Server::with_policy("dependencies: { db: { timeout: 1ms } }").await;
    let terms = json!({ "for": "5m", "reason": "A test" });
    let retries = format!("{CHECKOUT}/retries/db");
    server
        .admin
        .post(&format!("{retries}/stop"), terms)
        .await
        .ok();
    server
        .admin
        .post(&format!("{retries}/release"), json!({}))
        .await
        .ok();
    server.stop().await;

    server.start_again().await;
    let _instance = server.under_load(1).await;

    let changes = first_incident(&server).await["changes"].to_string();
    assert!(
        changes.contains("An override on db retries ended."),
        "{changes}"
    );
}
