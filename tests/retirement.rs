//! Retiring, restoring and renaming services.

use fusebox_api::{Service, ServiceSummary};
use reqwest::Method;
use serde_json::json;

use crate::rig::{SHOP, Server, checkout_agent};

async fn listed(server: &Server) -> Vec<String> {
    let all: Vec<ServiceSummary> = server.admin.list("/envs/production/services").await;
    all.iter().map(|service| service.name.to_string()).collect()
}

#[tokio::test]
async fn a_service_is_retired_only_when_unused_and_keeps_its_history_over_a_restore() {
    let mut server = Server::with_shop().await;
    let token = server.admin.agent_token().await;
    let agent = checkout_agent(&server.url, &token, "one")
        .start()
        .await
        .unwrap();
    server.admin.await_current_agents(1).await;
    server.admin.engage("new-orders", json!({})).await;

    server
        .cli("service retire checkout")
        .await
        .failed_with("1 live agent");
    agent.sign_off().await;
    server
        .cli("service retire checkout")
        .await
        .failed_with("1 engaged override");
    server.admin.release("new-orders").await;
    server
        .cli_ok("service retire checkout --reason Replaced")
        .await;
    server.cli_ok("backup copy.gz").await;
    server.restore("copy.gz").await;

    assert_eq!(listed(&server).await, ["pricing"]);
    assert!(server.cli_ok("service retired").await.contains("checkout"));
    assert!(
        server
            .cli_ok("policy history checkout")
            .await
            .contains("Stable")
    );
    assert!(
        server
            .cli_ok("audit --service checkout")
            .await
            .contains("engaged the kill switch")
    );
    server
        .admin
        .apply(SHOP)
        .await
        .refused(409, "service_retired");

    // An agent that starts after all gets the policy, and is not hidden.
    let _agent = checkout_agent(&server.url, &token, "two")
        .start()
        .await
        .unwrap();
    server.admin.await_current_agents(1).await;
    assert_eq!(listed(&server).await, ["checkout", "pricing"]);
    assert!(server.admin.checkout().await.summary.retired.is_some());

    server.cli_ok("service restore checkout").await;
    let summary = server.admin.checkout().await.summary;
    assert_eq!((summary.retired, summary.policy_version), (None, Some(1)));
}

#[tokio::test]
async fn a_rename_keeps_the_policy_with_its_comments_and_links_to_the_earlier_history() {
    let server = Server::with_shop().await;
    let before = server.cli_ok("policy show checkout").await;

    server
        .cli("service rename checkout pricing")
        .await
        .failed_with("already a service called pricing");
    server.cli_ok("service rename checkout basket").await;

    assert_eq!(listed(&server).await, ["basket", "pricing"]);
    assert_eq!(
        server.cli_ok("policy show basket").await,
        before.replace("service: checkout", "service: basket")
    );
    let basket: Service = server
        .admin
        .get("/envs/production/services/basket")
        .await
        .read();
    assert_eq!(basket.renamed_from.as_deref(), Some("checkout"));
    assert!(
        server
            .cli_ok("service rename pricing prices")
            .await
            .contains("still a dependency in the policy of basket")
    );

    server.cli_ok("service rename basket checkout").await;
    assert_eq!(server.cli_ok("policy show checkout").await, before);
    assert_eq!(listed(&server).await, ["checkout", "prices"]);
}

#[tokio::test]
async fn a_pipeline_does_not_bring_back_what_a_person_retired() {
    let server = Server::start().await;
    server.save("p.yaml", "service: checkout");
    let apply = "apply p.yaml --reason Merged --source acme/policies";
    server.cli_ok(apply).await;
    server.cli_ok("service retire checkout").await;

    server.cli(apply).await.failed_with("retired it");
    assert!(
        server
            .cli_ok(&format!("{apply} --overwrite"))
            .await
            .contains("is restored")
    );
}

#[tokio::test]
async fn a_rename_is_no_way_around_approval() {
    let server = Server::with_shop().await;
    server
        .admin
        .send(
            Method::PATCH,
            "/envs/production",
            json!({ "needs_approval": true }),
        )
        .await
        .ok();

    server
        .cli("service rename checkout basket")
        .await
        .failed_with("needs approval");
}
