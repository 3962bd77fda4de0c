//! An override for some tenants.

use fusebox_api::ReceiptState;
use serde_json::json;

use super::pods;
use crate::rig::{CHECKOUT, Server, Sidecar};

#[tokio::test]
async fn only_the_named_keys_are_degraded_and_only_where_the_labels_say() {
    let server = Server::with_shop().await;
    let agents = pods(&server, ["eu-1", "us-1"]).await;
    let flip = "engage checkout recommendations --for 1h --reason Test --wait";
    let allowed = |key: &str| {
        agents
            .each_ref()
            .map(|agent| agent.switch("recommendations").allows_for(key))
    };

    server
        .cli_ok(&format!("{flip} --key acme --key globex"))
        .await;
    server
        .cli_ok(&format!("{flip} --key initech --where region=us"))
        .await;

    assert_eq!([allowed("acme"), allowed("globex")], [[false; 2]; 2]);
    assert_eq!([allowed("Acme"), allowed("hooli")], [[true; 2]; 2]);
    assert_eq!(allowed("initech"), [true, false]);
    assert!(agents[0].switch("recommendations").allows());

    server
        .cli_ok("release checkout recommendations --key acme --key globex --wait")
        .await;
    assert_eq!(
        [allowed("acme"), allowed("initech")],
        [[true, true], [true, false]]
    );
}

#[tokio::test]
async fn open_feature_says_that_the_key_was_targeted() {
    let server = Server::with_shop().await;
    let sidecar = Sidecar::start(&server, "").await;
    let flip = server
        .admin
        .engage("new-orders", json!({ "keys": ["acme"] }))
        .await;
    assert_eq!(
        server.admin.delivered(&flip).await.state,
        ReceiptState::Complete
    );

    for (key, variant, reason) in [
        ("acme", "killed", "TARGETING_MATCH"),
        ("globex", "normal", "STATIC"),
    ] {
        let context = json!({ "context": { "targetingKey": key } });
        let flag = sidecar
            .post("/ofrep/v1/evaluate/flags/new-orders", context)
            .await
            .body;
        assert_eq!([&flag["variant"], &flag["reason"]], [variant, reason]);
    }
}

#[tokio::test]
async fn keys_are_refused_where_they_could_not_mean_what_they_say() {
    let server = Server::with_shop().await;
    let too_many: Vec<String> = (0..101).map(|number| number.to_string()).collect();
    for terms in [
        json!({ "keys": too_many }),
        json!({ "keys": [" "] }),
        json!({ "keys": ["acme"], "percent": 50 }),
    ] {
        server
            .admin
            .try_engage("recommendations", terms)
            .await
            .refused(422, "invalid_field");
    }
    let body = json!({ "keys": ["acme"], "for": "1h", "reason": "A test" });
    for path in [
        format!("{CHECKOUT}/breakers/pricing/open"),
        "/envs/production/callers/pricing/breakers/open".into(),
    ] {
        server
            .admin
            .post(&path, body.clone())
            .await
            .refused(422, "invalid_field");
    }
    assert_eq!(server.admin.checkout().await.overrides().count(), 0);
}
