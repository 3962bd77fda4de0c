//! What `fusebox status` and `/metrics` say is engaged.

use serde_json::{Value, json};

use crate::rig::{SHOP, Server, until};

#[tokio::test]
async fn status_and_metrics_name_a_kill_switch_in_another_environment() {
    let server = Server::with_shop().await;
    server
        .admin
        .post("/envs", json!({ "name": "eu" }))
        .await
        .ok();
    server
        .admin
        .post("/envs", json!({ "name": "empty" }))
        .await
        .ok();
    server.save("shop.yaml", SHOP);
    assert_eq!(
        server
            .cli("apply shop.yaml --reason test --env eu")
            .await
            .status,
        0
    );
    let quiet = server.cli("status").await.out;
    assert!(
        quiet.contains("Nothing is engaged in production.") && !quiet.contains("other"),
        "{quiet}"
    );

    assert_eq!(
        server
            .cli("engage checkout new-orders --for 1h --reason fraud --env eu")
            .await
            .status,
        0
    );

    for command in ["status", "status checkout", "status --env empty"] {
        let out = server.cli(command).await.out;
        let names_it =
            |line: &str| line.starts_with("eu / checkout / new-orders") && line.contains("KILLED");
        assert!(
            out.lines().any(names_it) && !out.contains("Nothing is engaged."),
            "{command}: {out}"
        );
    }
    assert!(
        !server
            .cli("status --env eu")
            .await
            .out
            .contains("other environments")
    );
    let listed: Value = serde_json::from_str(&server.cli("status --json").await.out).unwrap();
    assert_eq!(listed["overrides"], json!([]));
    assert_eq!(listed["overrides_elsewhere"][0]["environment"], "eu");

    let killed =
        r#"overrides{environment="eu",service="checkout",kind="kill",target="new-orders"}"#;
    assert_eq!(server.metric(killed).await, 1.0);
    assert_eq!(
        server
            .metric(r#"overrides{environment="production",service="checkout"}"#)
            .await,
        0.0
    );
}

#[tokio::test]
async fn status_works_with_a_token_for_one_environment() {
    let server = Server::with_shop().await;
    server
        .admin
        .post("/envs", json!({ "name": "eu" }))
        .await
        .ok();
    let token = server
        .cli("token create --role viewer --env production")
        .await
        .out;

    let ran = server
        .cli(&format!("status --token {}", token.trim()))
        .await;

    assert!(
        ran.status == 0 && ran.out.contains("Nothing is engaged in production."),
        "{ran:?}"
    );
}

#[tokio::test]
async fn what_users_lose_does_not_run_into_the_next_sentence() {
    let policy = "dependencies: { db: { timeout: 1ms } }
switches: { prices: { kind: brownout, users_lose: Live prices, relieves: [db] } }";
    let server = Server::with_policy(policy).await;
    let _instance = server.under_load(1).await;

    let out = until(
        async || server.cli("status checkout").await.out,
        |out| out.contains("Users lose"),
    )
    .await;

    assert!(
        out.contains("Users lose: Live prices. This switch has never been used."),
        "{out}"
    );
}
