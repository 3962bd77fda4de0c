//! A rollout whose stages are labels.

use serde_json::json;

use super::pods;
use crate::{
    rig::{CHECKOUT, Server},
    rollouts::cohorts,
};

#[tokio::test]
async fn a_rollout_goes_to_one_instance_then_to_a_region_and_then_to_all() {
    let server = Server::with_policy("dependencies: { db: { timeout: 60s } }").await;
    let _pods = pods(&server, ["ap-1", "ap-2", "eu-1", "eu-2", "us-1"]).await;
    server.save(
        "p.yaml",
        "service: checkout\ndependencies: { db: { timeout: 50s } }",
    );
    let apply = "apply p.yaml --reason Test --bake 1d --stages";
    let promote = async || {
        server
            .admin
            .post(&format!("{CHECKOUT}/rollouts/2/promote"), json!({}))
            .await
            .ok()
    };

    server
        .cli(&format!("{apply} 1,region=app,100%"))
        .await
        .failed_with("did you mean \"ap\"");
    server.cli_ok(&format!("{apply} 1,region=ap,100%")).await;
    assert_eq!(cohorts(&server).await[&2].len(), 1);

    promote().await;
    assert_eq!(cohorts(&server).await[&2], ["ap-1", "ap-2"]);

    promote().await;
    assert_eq!(cohorts(&server).await[&2].len(), 5);
}
