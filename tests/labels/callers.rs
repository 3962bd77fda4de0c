//! One change to every caller of a service.

use fusebox_agent::Agent;
use fusebox_api::BulkReceipt;
use serde_json::json;

use crate::rig::{Server, until};

const POLICIES: &str = "service: checkout
dependencies: { orders-db: { timeout: 1s }, cache: { timeout: 1s } }
---
service: billing
dependencies: { ledger: { service: orders-db, timeout: 1s } }
---
service: search
dependencies: { cache: { timeout: 1s } }
";

async fn passes(agent: &Agent, dependency: &str) -> bool {
    let dependency = agent.dependency(dependency);
    dependency
        .call(|_| async { Ok::<_, ()>(()) })
        .run()
        .await
        .is_ok()
}

#[tokio::test]
async fn it_is_one_change_with_one_receipt_and_one_undo() {
    let server = Server::start().await;
    server.admin.apply(POLICIES).await.ok();
    let token = server
        .admin
        .token(json!({ "role": "agent", "environment": "production" }))
        .await;
    let mut callers = Vec::new();
    for (service, dependency, region) in [
        ("checkout", "orders-db", "eu"),
        ("billing", "ledger", "eu"),
        ("billing", "ledger", "us"),
    ] {
        let builder = Agent::builder(service)
            .url(&server.url)
            .token(&token)
            .environment("production");
        callers.push((
            builder
                .instance(region)
                .label("region", region)
                .start()
                .await
                .unwrap(),
            dependency,
        ));
    }
    let live = async || {
        server
            .admin
            .list::<fusebox_api::ServiceSummary>("/envs/production/services")
            .await
    };
    until(live, |all| {
        all.iter()
            .map(|service| service.agents.current)
            .sum::<u32>()
            == 3
    })
    .await;
    let passing = async || {
        let mut all = Vec::new();
        for (agent, dependency) in &callers {
            all.push(passes(agent, dependency).await);
        }
        all
    };
    let terms = "--for 1h --reason Test --wait";

    server
        .cli(&format!("breaker open --callers-of order-db {terms}"))
        .await
        .failed_with("did you mean \"orders-db\"");
    let printed = server
        .cli_ok(&format!(
            "breaker open --callers-of orders-db --where region=eu {terms} --json"
        ))
        .await;

    let receipt: BulkReceipt = serde_json::from_str(&printed).unwrap();
    assert_eq!(
        (receipt.engaged, receipt.applied, receipt.agents),
        (2, 2, 2)
    );
    assert_eq!(passing().await, [false, false, true]);
    assert!(passes(&callers[0].0, "cache").await);

    server
        .cli_ok(&format!("retries stop --callers-of orders-db {terms}"))
        .await;
    server
        .cli_ok("breaker release --callers-of orders-db --wait")
        .await;
    assert_eq!(passing().await, [true; 3]);
    assert_eq!(server.admin.checkout().await.overrides().count(), 1);
}
